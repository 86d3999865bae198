//! AnnData as several versions of anndata wrote it.

use std::fs;
use std::path::PathBuf;

use bunchline::{CacheDir, Col, DType, Dataset, Device, Loader, OpenOptions, Packer, Result, col};

use crate::scratch::Folder;
use crate::{assert_refused, names};

const GENES: [&str; 7] = ["CD4", "CD8A", "MT-CO1", "RP11-34P13.3", "C1orf112", "7", "β-actin"];

struct Files(Folder);

impl Files {
    fn of(version: &str) -> Self {
        Self(Folder::unpacked(&format!("anndata/anndata-{version}.tar.gz"), ""))
    }

    fn new() -> Self {
        Self::of("0.14.0")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path(name)
    }

    fn open(&self, options: OpenOptions, names: &[&str]) -> Result<Dataset> {
        options.open_all(names.iter().map(|name| self.path(name)))
    }

    fn labelled(&self, names: &[&str]) -> Result<Dataset> {
        self.open(options().label("cell_type"), names)
    }
}

fn options() -> OpenOptions {
    Dataset::options()
}

fn counts(genes: impl IntoIterator<Item = usize> + Clone) -> Vec<f32> {
    let count = |row, gene| if (row + gene) % 3 == 0 { (10 * row + gene + 1) as f32 } else { 0.0 };
    (0..60).flat_map(|row| genes.clone().into_iter().map(move |gene| count(row, gene))).collect()
}

fn read<T: bunchline::Element>(data: &Dataset, name: &str) -> Vec<T> {
    data.column(name).unwrap().read().unwrap()
}

fn texts(data: &Dataset, name: &str) -> Vec<String> {
    let classes = data.column(name).unwrap().classes().unwrap();
    read::<i64>(data, name).into_iter().map(|code| classes[code as usize].clone()).collect()
}

fn fed(data: &Dataset, column: Col) -> Result<Vec<f32>> {
    let rows = data.rows()? as usize;
    let loader = Loader::builder(data).device(Device::Cpu).bunch_size(rows).shuffle(false).columns([column]).build()?;
    loader.epoch().next().unwrap()?[0].to_vec()
}

#[test]
fn every_version_and_container_gives_the_same_columns() {
    for (version, more) in [("0.7.8", &[][..]), ("0.14.0", &["numbered.h5ad"])] {
        let (files, zarr) = (Files::of(version), cfg!(feature = "zarr").then_some("cells.zarr"));
        for name in ["cells.h5ad", "gzip.h5ad"].iter().chain(more).chain(&zarr) {
            let data = files.open(options(), &[name]).unwrap();
            let matrices = ["X", "layers/by_columns", "layers/dense", "obsm/X_pca", "obsm/protein", "raw/X"];
            let obs = ["cell_type", "depth", "donor", "stage", "obs/X", "age"];
            assert_eq!(names(&data), [&matrices, &obs[..5 + more.len()]].concat(), "{version} {name}");
            let sparse = matrices.map(|name| data.column(name).unwrap().is_sparse());
            assert_eq!(sparse, [true, true, false, false, false, true]);
            for (name, genes) in [("X", 7), ("layers/dense", 7), ("obsm/X_pca", 2), ("raw/X", 9)] {
                assert_eq!(read::<f32>(&data, name), counts(0..genes), "{name}");
            }
            assert!(read::<f64>(&data, "layers/by_columns").into_iter().eq(counts(0..7).into_iter().map(f64::from)));
            assert_eq!(read::<f64>(&data, "obsm/protein")[..6], [0.0, 0.0, 1.0, 0.25, 2.0, 0.5]);
            let named = matrices.map(|name| data.column(name).unwrap().names().map(|names| names.concat()));
            let genes = Some(GENES.concat());
            assert_eq!(named[..3], [genes.clone(), genes.clone(), genes]);
            assert_eq!(named[3..], [None, Some("pq".into()), Some("abcdefghi".into())]);
            assert_eq!(data.column("cell_type").unwrap().classes().unwrap(), ["T", "B", "NK"]);
            assert!(read::<i64>(&data, "cell_type").into_iter().eq((0..60).map(|row| row / 20)));
            assert_eq!(texts(&data, "donor")[..3], ["30", "4", "30"]);
            assert_eq!((read::<f64>(&data, "depth")[59], read::<i16>(&data, "obs/X")[59]), (29.5, 59));
            let coded = files.open(options().codes(["barcode"]), &[name]).unwrap();
            assert_eq!((read::<i64>(&coded, "barcode")[0], &*texts(&coded, "barcode")[1]), (59, "b98"));
        }
    }
    assert_refused(
        Files::of("0.6.22.post1").open(options(), &["cells.h5ad"]),
        &["before version 0.7", "write it again"],
    );
}

#[test]
fn missing_values_follow_the_rules_of_tables() {
    let files = Files::new();
    let data = files.open(options(), &["cells.h5ad"]).unwrap();
    assert_refused(data.column("stage").unwrap().read_bytes(), &["cells.h5ad", "row 5", "\"stage\"", "--unknown"]);
    assert_refused(data.column("age").unwrap().read_bytes(), &["cells.h5ad", "row 7", "\"age\"", "--fill"]);
    let data = files.open(options().fill(-1.0).unknown("?"), &["cells.h5ad"]).unwrap();
    assert_eq!(read::<i32>(&data, "age")[6..9], [6, -1, 8]);
    assert_eq!(texts(&data, "stage")[3..6], ["late", "early", "?"]);
    assert_eq!(data.column("cell_type").unwrap().classes().unwrap(), ["T", "B", "NK", "?"]);
    let data = files.open(options().fill(0.5), &["cells.h5ad"]).unwrap();
    assert_refused(data.column("age").unwrap().read_bytes(), &["0.5 does not fit i32"]);
    let data = files.open(options().codes(["age"]).unknown("?").skip(["stage"]), &["cells.h5ad"]).unwrap();
    assert!(texts(&data, "age")[6..9] == ["6", "?", "8"] && data.column("stage").is_err());
}

#[test]
fn the_features_of_a_label_are_the_sparse_matrix_alone() {
    let files = Files::new();
    for name in ["cells.h5ad", "unsorted.h5ad", "csc.h5ad"] {
        let data = files.labelled(&[name]).unwrap();
        assert!(names(&data) == ["features", "labels"] && data.columns()[0].is_sparse());
        assert_eq!(
            (read::<f32>(&data, "features"), data.columns()[0].names().unwrap()),
            (counts(0..7), &GENES.map(String::from)[..])
        );
    }
    let integers = files.labelled(&["reversed.h5ad"]).unwrap();
    assert!(integers.columns()[0].is_sparse() && read::<f32>(&integers, "features") == counts((0..7).rev()));
    let picks = ["raw/X", "donor"].map(|name| format!("{name}={}", files.path("cells.h5ad").display()));
    assert_eq!(read::<f32>(&options().label("donor").open_all(picks).unwrap(), "features"), counts(0..9));
    assert_refused(files.open(options().label("donor").skip(["X"]), &["cells.h5ad"]), &["\"raw/X\"", "NAME=PATH"]);
}

#[test]
fn shards_merge_their_categories_and_genes_by_name() {
    let files = Files::new();
    let data = files.labelled(&["cells.h5ad", "reversed.h5ad", "csc.h5ad"]).unwrap();
    assert!(data.columns()[0].is_sparse() && read::<f32>(&data, "features") == counts(0..7).repeat(3));
    let types = Vec::from_iter(texts(&data, "labels").into_iter().step_by(20));
    assert_eq!(types, ["T", "B", "NK", "NK", "DC", "T", "T", "B", "NK"]);

    let parts = ["reversed.h5ad", "cells.h5ad"].map(|name| files.labelled(&[name]).unwrap());
    let joined = Dataset::join(parts.map(|part| part.take(10..12).unwrap())).unwrap();
    assert_eq!(read::<f32>(&joined, "features"), counts((0..7).rev())[70..84].repeat(2));

    let words = ["1 of those", "\"CD4\"", "cells.h5ad", "fewer.h5ad", "--like"];
    assert_refused(files.labelled(&["cells.h5ad", "fewer.h5ad"]), &words);
    assert_refused(files.labelled(&["fewer.h5ad", "cells.h5ad"]), &words);
    assert_refused(files.labelled(&["cells.h5ad", "twice.h5ad"]), &["\"β-actin\""]);
    assert_eq!(files.labelled(&["twice.h5ad", "twice.h5ad"]).unwrap().rows().unwrap(), 120);
    let plain = Dataset::from_vec("features", counts(0..7), &[60, 7]).unwrap();
    assert_refused(Dataset::join([data, plain]), &["have names", "none in memory"]);
}

#[test]
fn a_column_that_a_shard_lacks_is_a_gap() {
    let files = Files::new();
    for first in ["cells.h5ad"].into_iter().chain(cfg!(feature = "zarr").then_some("cells.zarr")) {
        let data = files.open(options().fill_column("depth", -1.0), &[first, "reversed.h5ad"]).unwrap();
        assert_eq!(read::<f64>(&data, "depth")[59..61], [29.5, -1.0]);
        assert!(data.column("X").unwrap().is_sparse());
        assert!(read::<f64>(&data, "X").into_iter().eq(counts(0..7).repeat(2).into_iter().map(f64::from)));
        assert_refused(data.column("raw/X").unwrap().read_bytes(), &["reversed.h5ad", "lacks the column"]);
    }
}

#[test]
fn a_test_set_gets_the_genes_of_the_training_set() {
    let files = Files::new();
    let (all, fewer) = (files.labelled(&["cells.h5ad"]).unwrap(), files.labelled(&["fewer.h5ad"]).unwrap());
    Packer::new().pack(&all, files.path("all.bpk")).unwrap();
    let test = files.open(options().like(&fewer), &["cells.h5ad", "csc.h5ad"]).unwrap();
    Packer::new().pack(&test, files.path("test.bpk")).unwrap();
    let packed = files.open(options().like(&fewer), &["all.bpk"]).unwrap();
    for data in
        [test.take(60..120).unwrap(), packed, Dataset::open(files.path("test.bpk")).unwrap().take(0..60).unwrap()]
    {
        assert!(data.columns()[0].is_sparse() && data.columns()[0].names() == fewer.columns()[0].names());
        assert_eq!(read::<f32>(&data, "features"), counts((1..7).rev()));
        let shares = col("features").normalize_total(1.0);
        assert_eq!(fed(&data, shares.clone()).unwrap(), fed(&fewer, shares).unwrap());
    }

    let like = options().like_source(files.path("all.bpk")).unwrap();
    assert_refused(files.open(like.clone(), &["fewer.h5ad"]), &["1 of the 7 names", "\"CD4\"", "--fill 0"]);
    let mut due = counts(0..7);
    due.iter_mut().step_by(7).for_each(|first| *first = 0.0);
    assert_eq!(read::<f32>(&files.open(like.clone().fill(0.0), &["fewer.h5ad"]).unwrap(), "features"), due);
    assert_refused(files.open(like, &["twice.h5ad"]), &["\"CD4\" comes twice", "twice.h5ad"]);
}

#[test]
fn select_takes_names_and_views_keep_them() {
    let files = Files::new();
    let (data, features) = (files.labelled(&["cells.h5ad"]).unwrap(), || col("features"));
    assert_eq!(fed(&data, features().select(["7", "CD4", "7"])).unwrap(), counts([5, 0, 5]));
    assert_eq!(fed(&data, features().slice(2..).select([3, 0]).select(["MT-CO1"])).unwrap(), counts([2]));
    assert_eq!(data.stats_of(&features().select(["CD4"])).unwrap().max, [571.0]);
    assert_eq!(fed(&data.take(3..4).unwrap(), features().select(["CD4"])).unwrap(), [31.0]);
    assert_refused(fed(&data, features().select(["cd4", "CD8A", "X"])), &["\"cd4\", \"X\"", "its 7 names"]);
    assert_refused(fed(&data, features().slice(1..).select(["CD4"])), &["its 6 names"]);
    assert_refused(fed(&data, features().select(["CD4"]).select([1])), &["outside"]);
    let twice = files.labelled(&["twice.h5ad"]).unwrap();
    assert_refused(fed(&twice, features().select(["CD4"])), &["\"CD4\"", "twice"]);
    assert_eq!(fed(&twice, features().select(["CD8A"])).unwrap(), counts([2]));
    // These rows have seven elements too, but not the genes.
    let cut = data.flatten().unwrap().windows("features", 7, 1).unwrap();
    assert_refused(fed(&cut, features().select(["CD4"])), &["have no names"]);
}

#[test]
fn a_matrix_by_columns_is_converted_when_it_is_read_and_kept_in_a_cache_folder() {
    let files = Files::new();
    let nowhere = || options().temp_dir(files.path("nowhere"));
    let data = files.open(nowhere(), &["csc.h5ad"]).unwrap();
    assert_refused(data.column("X").unwrap().read_bytes(), &["csc.h5ad", "converted copy"]);
    for options in [options(), nowhere()] {
        let data = files.open(options.cache_dir(files.path("cache")), &["csc.h5ad"]).unwrap();
        assert!(read::<f32>(&data, "X") == counts(0..7) && data.columns()[0].names().unwrap() == GENES);
    }
    let data = files.open(options().cache_dir(files.path("cache")), &["cells.h5ad"]).unwrap();
    assert_eq!(data.column("layers/by_columns").unwrap().dtype(), DType::F64);
    assert_eq!(read::<f64>(&data, "layers/by_columns")[0], 1.0);
    assert_eq!(CacheDir::new(files.path("cache")).entries().unwrap().len(), 1);
}

#[test]
fn damage_is_named_when_it_is_read_and_opening_reads_no_matrix() {
    let files = Files::new();
    for (name, column, words) in [
        ("bad-index.h5ad", "features", "row 1 has the index 7"),
        ("bad-indptr.h5ad", "features", "row 3 ends at entry 999"),
        ("bad-code.h5ad", "labels", "its code is 3, but there are 3 categories"),
    ] {
        assert_refused(files.labelled(&[name]).unwrap().column(column).unwrap().read_bytes(), &[name, words]);
    }
    assert_refused(files.labelled(&["future.h5ad"]), &["\"X\"", "\"csr_matrix\" in version \"9.0.0\""]);
    let whole = fs::read(files.path("gzip.h5ad")).unwrap();
    for length in (100..whole.len()).step_by(4999) {
        fs::write(files.path("cut.h5ad"), &whole[..length]).unwrap();
        assert_refused(files.labelled(&["cut.h5ad"]), &["cut.h5ad"]);
    }
}
