//! Each kind of source, view, column step and weighting, as data with the columns to deliver.

use std::fs;
use std::ops::Deref;
use std::path::Path;

use bunchline::{Col, Compression, DType, Dataset, Device, Loader, LoaderBuilder, Packer, Values, col};
use tempfile::TempDir;

use crate::files;
use crate::frozen::{Result, fixture};
use crate::samples::{column, csv, dense, noise, sparse};

pub struct Case {
    pub name: String,
    pub data: Dataset,
    columns: Vec<Col>,
    settings: fn(LoaderBuilder) -> LoaderBuilder,
    pub weighted: bool,
    /// Whether `@row` is as in release 1, which gave two rows of a mix or a join of subsets one number.
    pub numbered: bool,
    /// Whether it is so like another case that one streamed run is enough.
    pub brief: bool,
}

impl Case {
    pub fn rows(&self) -> u64 {
        self.data.rows().unwrap()
    }

    pub fn bunch_size(&self) -> usize {
        (self.rows() / 24).clamp(1, 100) as usize
    }

    pub fn builder(&self) -> LoaderBuilder {
        let columns = self.columns.iter().cloned().chain(self.numbered.then(|| col("@row"))).chain([col("@mask")]);
        (self.settings)(Loader::builder(&self.data).columns(columns).bunch_size(self.bunch_size()).device(Device::Cpu))
    }

    fn columns(&mut self, columns: impl IntoIterator<Item = impl Into<Col>>) -> &mut Self {
        self.columns = columns.into_iter().map(Into::into).collect();
        self
    }

    fn drawn(&mut self, settings: fn(LoaderBuilder) -> LoaderBuilder) -> &mut Self {
        (self.settings, self.weighted) = (settings, true);
        self
    }

    fn unnumbered(&mut self) -> &mut Self {
        self.numbered = false;
        self
    }
}

/// With the folder that holds their files.
pub struct Cases(Vec<Case>, #[expect(dead_code, reason = "dropping it deletes the files")] TempDir);

impl Deref for Cases {
    type Target = [Case];

    fn deref(&self) -> &[Case] {
        &self.0
    }
}

impl Cases {
    /// A case that delivers all columns as they are stored.
    fn add(&mut self, name: &str, data: Dataset) -> &mut Case {
        let columns = data.columns().iter().filter(|it| it.name() != "@weight").map(|it| col(it.name())).collect();
        let (name, settings) = (name.into(), |it| it);
        self.0.push(Case { name, data, columns, settings, weighted: false, numbered: true, brief: false });
        self.0.last_mut().unwrap()
    }
}

/// Those that this build can run.
pub fn all() -> Cases {
    let folder = TempDir::new().unwrap();
    let path = folder.path().to_owned();
    let mut cases = Cases(Vec::new(), folder);
    for add in [arrays, packed, tables, views, steps, weights] {
        add(&mut cases, &path).unwrap();
    }
    #[cfg(feature = "tiledb")]
    tiledb(&mut cases, &path).unwrap();
    cases
}

fn frozen(name: &str) -> Result<Dataset> {
    Ok(Dataset::open(fixture("release-1").join(name))?)
}

/// The rows of [`dense`] and of [`sparse`], plain and compressed: a view has to pass on what each of them is.
fn wholes() -> Result<Vec<(&'static str, Dataset)>> {
    let mut wholes = vec![("plain", frozen("burnpack.bpk")?), ("sparse", frozen("sparse.bpk")?)];
    if cfg!(feature = "lz4") {
        wholes.push(("lz4", frozen("lz4.bpk")?));
    }
    Ok(wholes)
}

fn arrays(cases: &mut Cases, folder: &Path) -> Result<()> {
    cases.add("memory", dense(0..403));
    // A fill of plain rows has blocks of several only when it is this long.
    cases.add("long", column("id", 0..20_011, &[], |row| row as u16));
    cases.add("blocks", dense(0..403)).settings = |it| it.block_rows(7);
    cases.add("csr", sparse(0..403));
    cases.add("csr-shards", Dataset::join([sparse(0..150), sparse(150..151), sparse(151..403)])?);
    let half_dense = Dataset::from_vec("x", sparse(90..200).column("x")?.read::<f32>()?, &[110, 40])?;
    cases.add("csr-and-dense-shards", Dataset::join([sparse(0..90).select(["x"])?, half_dense])?);

    // Natural order puts 10 after 2, and the columns' borders differ.
    for (number, rows) in [(1, 0..100), (2, 100..101), (10, 101..403)] {
        fs::write(folder.join(format!("x-{number}.bin")), dense(rows).column("x")?.read_bytes()?)?;
    }
    let x = Dataset::open_raw("x", folder.join("x-*.bin"), DType::F32, &[4, 2], 0)?;
    cases.add("shards", Dataset::join([x, dense(0..250).select(["id"])?, dense(250..403).select(["id"])?])?);

    let mut idx = [0x0B02_u32, 60, 3].map(u32::to_be_bytes).concat();
    idx.extend((0..180).flat_map(|at| (noise(at) as i16).to_be_bytes()));
    fs::write(folder.join("numbers-idx2-short"), idx)?;
    cases.add("idx", Dataset::open(folder.join("numbers-idx2-short"))?).brief = true;
    let mut files = vec!["npy/f4.npy", "npy/big_fortran_f4.npy", "burnpack/dataset_v0_19.bpk"];
    files.extend(cfg!(feature = "safetensors").then_some("arrays/torch.safetensors"));
    for file in files {
        cases.add(file, Dataset::open(fixture(file))?).brief = true;
    }
    for file in ["arrays/stored.npz"].into_iter().chain(cfg!(feature = "deflate").then_some("arrays/deflated.npz")) {
        cases.add(file, Dataset::open(fixture(file))?.select(["x", "y", "turned"])?).brief = true;
    }
    Ok(())
}

fn packed(cases: &mut Cases, folder: &Path) -> Result<()> {
    for file in files::all() {
        cases.add(file.name, frozen(file.name)?);
    }
    let mut older = vec!["none.bpk", "sparse.bpk"];
    older.extend(if cfg!(feature = "lz4") { &["lz4.bpk", "sparse-lz4.bpk"][..] } else { &[] });
    older.extend(cfg!(feature = "zstd").then_some("zstd-set.bpk"));
    for file in older.into_iter().map(|name| format!("packed-v1/{name}")) {
        cases.add(&file, Dataset::open(fixture(&file))?).brief = true;
    }
    if cfg!(all(feature = "lz4", feature = "zstd")) {
        cases.add("unlike-shards", Dataset::join([frozen("plain.bpk")?, frozen("zstd.bpk")?, frozen("lz4.bpk")?])?);
        cases.add("compressed-blocks", frozen("lz4.bpk")?).settings = |it| it.block_rows(24);
        // The packer's own choice of tile decides the order.
        for (name, data) in [("packed-anew", dense(0..3001)), ("packed-anew-sparse", sparse(0..3001))] {
            Packer::new().compression(Compression::Lz4).pack(&data, folder.join(name))?;
            cases.add(name, Dataset::open(folder.join(name))?).brief = true;
        }
    }
    Ok(())
}

fn tables(cases: &mut Cases, folder: &Path) -> Result<()> {
    fs::write(folder.join("t-1.csv"), csv(0..80))?;
    fs::write(folder.join("t-2.csv"), csv(80..203))?;
    let (shards, options) = (folder.join("t-*.csv"), Dataset::options().fill(-1.0).codes(["city"]));
    cases.add("csv", options.clone().skip(["kind"]).open(&shards)?);
    cases.add("csv-label", options.clone().label("kind").open(&shards)?);
    cases.add("csv-classes", options.label("kind").classes(["dog", "emu", "cat"]).skip(["id"]).open(&shards)?);
    if cfg!(all(feature = "arrow", feature = "parquet")) {
        for file in ["tables/types.parquet", "tables/types.arrow", "tables/lz4.feather", "tables/zstd.arrows"] {
            let data = Dataset::open(fixture(file))?.select(["b1", "i8", "f2", "list", "nested", "cents"])?;
            cases.add(file, data).brief = true;
        }
    }
    Ok(())
}

fn views(cases: &mut Cases, _: &Path) -> Result<()> {
    for (kind, data) in wholes()? {
        let rows = data.rows()?;
        let mut add = |name: &str, view| {
            cases.add(&format!("{name}-{kind}"), view).columns(["x"]).numbered = !name.contains("join");
        };
        add("range", data.take(37..390)?);
        add("sorted-list", data.take(Vec::from_iter((0..rows).filter(|row| noise(row / 3) % 5 < 3)))?);
        add("unsorted-list", data.take(Vec::from_iter((0..250).map(|at| noise(at) % rows)))?);
        add("stepped", data.take(Vec::from_iter((5..rows).step_by(3)))?);
        add("mask", data.take(Vec::from_iter((0..rows).map(|row| noise(row) % 3 < 2)))?);
        add("split", data.split([0.7, 0.3], 5)?.remove(0));
        add("split-by-group", data.split_by("g", [0.4, 0.6], 5)?.remove(1));
        add("range-of-split", data.split([100.0, 303.0], 6)?[1].take(20..290)?);
        add("join-of-subsets", Dataset::join([data.take(200..403)?, data.split([0.5, 0.5], 1)?.remove(0)])?);
        let mut add = |name: &str, view| _ = cases.add(&format!("{name}-{kind}"), view);
        add("label", data.with_label("y")?);
        add("label-of-one-column", data.select(["x", "y"])?.with_label("y")?);
        add("stack", data.stack("stack", ["w", "id", "x"])?.select(["stack", "y"])?);
        add("flatten", data.take(3..70)?.select(["x", "id"])?.flatten()?);
        add("windows", data.select(["x"])?.windows("x", 5, 3)?);
    }
    let long = column("id", 0..3001, &[], |row| row as u16);
    for (index, part) in long.split([0.05, 0.8, 0.15], 9)?.into_iter().enumerate() {
        cases.add(&format!("long-split-{index}"), part).brief = true;
    }
    let plain = frozen("plain.bpk")?;
    cases.add("flatten-whole", plain.flatten()?);
    cases.add("flatten-only", Dataset::join([dense(0..90), column("z", 0..90, &[3], noise)])?.flatten_only(["z"])?);
    cases.add("split-of-flatten", plain.flatten()?.split([0.2, 0.8], 2)?.remove(0)).brief = true;
    let tokens = Dataset::join([0..700, 700..2003].map(|rows| column("t", rows, &[], |at| noise(at) as u16)))?;
    let shifted = [col("t").cast(DType::I64).slice(..-1), col("t").cast(DType::I64).slice(1..)];
    cases.add("token-windows", tokens.windows("t", 9, 8)?).columns(shifted);
    cases.add("windows-apart", tokens.windows("t", 4, 11)?);
    cases.add("windows-end-to-end", tokens.windows("t", 8, 8)?);
    cases.add("split-of-windows", tokens.windows("t", 9, 4)?.split([0.6, 0.4], 3)?.remove(0));
    cases.add("windows-of-range", tokens.take(100..1900)?.windows("t", 9, 8)?);
    Ok(())
}

fn steps(cases: &mut Cases, _: &Path) -> Result<()> {
    for (kind, data) in wholes()? {
        let mut add = |name: &str, data: &Dataset, columns: &[Col]| {
            cases.add(&format!("{name}-{kind}"), data.clone()).columns(columns.to_vec());
        };
        let (x, stats) = (|| col("x"), data.stats("x")?);
        add("casts", &data, &[x().cast(DType::BF16), x().normalize(1.5, 3.0).cast(DType::F16), col("y").one_hot(5)]);
        add("normalized", &data, &[x().normalize_with(&stats), col("id").cast(DType::I64)]);
        add("slice", &data, &[x().slice(1..).slice(..-1)]);
        add("splice", &data, &[x().splice(2, 1, None), col("id")]);
        let grouped = [x().slice(..2).splice(1, 3, Some("g"))];
        add("splice-in-groups", &data, &grouped);
        add("splice-of-split", &data.split([0.7, 0.3], 5)?[0], &grouped);
    }
    let means = Values::shaped([1.0, 2.0, 3.0, 4.0], &[4, 1]);
    cases.add("broadcast", dense(0..403)).columns([col("x").normalize(means, [0.5, 0.0])]);
    Ok(())
}

fn weights(cases: &mut Cases, _: &Path) -> Result<()> {
    for (kind, data) in wholes()? {
        cases.add(&format!("weights-{kind}"), data.clone()).columns(["x"]).drawn(|it| it.weights("w"));
        cases.add(&format!("balance-{kind}"), data.clone()).columns(["x"]).drawn(|it| it.balance("y").draws(555));
        let mix = Dataset::mix([(data.take(0..300)?, 0.3), (data.split([0.3, 0.7], 4)?.remove(0), 0.7)])?;
        cases.add(&format!("mix-of-subsets-{kind}"), mix).columns(["x"]).unnumbered().drawn(|it| it);
    }
    let spliced = [col("x").splice(1, 2, None), col("id")];
    let part = dense(0..403).split([0.7, 0.3], 5)?.remove(0);
    cases.add("balance-of-split", part).columns(["y"]).drawn(|it| it.balance("y"));
    cases.add("weights-with-splice", dense(0..403)).columns(spliced.clone()).drawn(|it| it.weights("w"));
    cases.add("balance-long", dense(0..9001).select(["id", "y"])?).drawn(|it| it.balance("y"));
    let mix = Dataset::mix([(dense(0..50), 2.0), (dense(1000..1353), 1.0), (dense(2000..2020), 0.0)])?;
    cases.add("mix", mix.clone()).unnumbered().drawn(|it| it.draws(700));
    cases.add("mix-with-splice", mix.clone()).columns(spliced).unnumbered().drawn(|it| it);
    cases.add("mix-in-order", mix).unnumbered().settings = |it| it.shuffle(false);
    Ok(())
}

#[cfg(feature = "tiledb")]
fn tiledb(cases: &mut Cases, folder: &Path) -> Result<()> {
    const FULL: [&str; 4] = ["dense_2d", "filter_zstd", "sparse_many_tiles", "soma_sparse_resized"];
    // Between them, these take each way to a smallest block.
    const BRIEF: &str = "appended big_tile_filtered big_tile_multi_value big_tile_plain big_tile_unchunked col_major \
        col_major_cells col_major_tiles dense_1d dense_3d dense_4d domain_offset edge_tiles filter_checksums \
        from_numpy_2d huge_domain multi_value overlapping_fragments several_attributes soma_dense soma_sparse_tuned \
        sparse_col_major sparse_default sparse_fragments sparse_hilbert split_columns v10_dense v10_sparse";
    crate::archive::unpack("tiledb/arrays.tar.gz", "", folder);
    let open = |name| Dataset::open(folder.join(name));
    for name in FULL.into_iter().chain(BRIEF.split(' ')) {
        cases.add(&format!("tiledb/{name}"), open(name)?).brief = !FULL.contains(&name);
    }
    for name in ["filter_zstd", "sparse_many_tiles"] {
        cases.add(&format!("tiledb/split-of-{name}"), open(name)?.split([0.8, 0.2], 1)?.remove(0));
        cases.add(&format!("tiledb/flatten-of-{name}"), open(name)?.flatten()?).brief = true;
    }
    cases.add("tiledb/shards", Dataset::join([open("sparse_fragments")?, open("sparse_hilbert")?])?);
    let experiment = Dataset::options().label("cell_type").open(folder.join("soma_experiment"))?;
    cases.add("tiledb/soma_experiment", experiment).brief = true;
    Ok(())
}
