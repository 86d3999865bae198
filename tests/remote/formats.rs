//! Every format gives the same from a URL as from a local disk, and fetches no more than it must.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use bunchline::{Compression, Dataset, Device, Loader, OpenOptions, Packer, Result, Tail};

use crate::server::Fault;
use crate::{Site, assert_refused};

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

pub fn write(site: &Site, key: &str, bytes: impl AsRef<[u8]>) {
    let path = site.folder.path().join(key);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

fn names(folder: &Path) -> Vec<String> {
    Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()))
}

/// Each bunch of a shuffled, streamed epoch of each column, with the numbers of its rows.
pub fn epochs(data: &Dataset) -> Result<Vec<Vec<u8>>> {
    let mut all = Vec::new();
    for column in data
        .columns()
        .iter()
        .filter(|column| column.shape().iter().fold(1, |all: u64, &axis| all.saturating_mul(axis)) < 1 << 18)
        .take(3)
    {
        all.push(format!("{} {} {:?}", column.name(), column.dtype(), column.shape()).into_bytes());
        let rows = column.shape().first().map_or(1, |rows| rows / 3 + 1);
        let builder = Loader::builder(data).device(Device::Cpu).columns([column.name(), "@row"]);
        let builder = builder.seed(7).bunch_size(rows as usize).cache_rows(2 * rows).tail(Tail::Short).threads(1);
        // A scalar or an empty column has no epoch.
        let Ok(loader) = builder.build() else { continue };
        for bunch in loader.epoch() {
            for tensor in bunch?.tensors() {
                let mut bytes = vec![0; tensor.byte_len()];
                tensor.copy_to_host(&mut bytes)?;
                all.push(bytes);
            }
        }
    }
    Ok(all)
}

/// Returns whether it had rows to compare. Errors must be the same too.
#[track_caller]
pub fn assert_same(site: &Site, source: &str, options: OpenOptions) -> bool {
    let folder = format!("{}/", site.folder.path().display());
    let outcome = |options: OpenOptions, root: &str| {
        let data = options.open(source.replace('@', root));
        data.and_then(|data| epochs(&data)).map_err(|error| error.to_string().replace(root, "@"))
    };
    let (near, far) = (outcome(options.clone().cache_dir(""), &folder), outcome(options, &site.server.s3("")));
    assert!(near == far, "{source}: {:?} and {:?}", near.map(|it| it.len()), far.map(|it| it.len()));
    near.is_ok_and(|all| all.len() > 3)
}

/// Serves the folder or the archive `fixtures`, and compares each of its entries that is `chosen`.
#[track_caller]
fn assert_all_same(fixtures: &str, at_least: usize, chosen: fn(&str) -> bool) {
    let site = Site::new();
    let folder = site.folder.path();
    if fixtures.ends_with(".tar.gz") {
        crate::archive::unpack(fixtures, "", folder);
    } else {
        let from = Path::new(FIXTURES).join(fixtures);
        names(&from).iter().for_each(|name| write(&site, name, fs::read(from.join(name)).unwrap()));
    }
    let options = site.options().fill(0.0).pack_hint(false);
    let compared = names(folder)
        .iter()
        .filter(|name| chosen(name) && assert_same(&site, &format!("@{name}"), options.clone()))
        .count();
    assert!(compared >= at_least, "only {compared} of {fixtures} had rows");
}

#[test]
fn arrays_and_packed_files_are_the_same() {
    for (fixtures, at_least) in [("arrays", 3), ("burnpack", 2), ("npy", 3), ("packed-v1", 5), ("megatron", 2)] {
        assert_all_same(fixtures, at_least, |name| !name.contains("_v0_") || name.starts_with("dataset"));
    }
}

#[test]
#[cfg(feature = "parquet")]
fn tables_are_the_same() {
    assert_all_same("tables", 3, |_| true);
}

#[test]
#[cfg(feature = "hdf5")]
fn hdf5_is_the_same() {
    assert_all_same("hdf5", 5, |_| true);
}

#[test]
#[cfg(all(feature = "hdf5", feature = "zarr"))]
fn anndata_is_the_same() {
    assert_all_same("anndata/anndata-0.14.0.tar.gz", 2, |_| true);
}

#[test]
#[cfg(feature = "zarr")]
fn zarr_is_the_same() {
    assert_all_same("zarr/stores.tar.gz", 8, |name| {
        ["group", "v3_shard", "v2_bl", "v2_fo", "xarray", "fills"].iter().any(|it| name.starts_with(it))
    });
}

#[test]
#[cfg(feature = "tiledb")]
fn tiledb_is_the_same() {
    const CHOSEN: &str = "appended big_tile_filtered big_tile_plain col_major filter_chain overlapping_fragments \
                          refuse_delete schema_evolved soma_experiment sparse_fragments";
    assert_all_same("tiledb/arrays.tar.gz", 5, |name| CHOSEN.split(' ').any(|it| it == name));
}

#[test]
fn raw_rows_tokens_and_idx_are_the_same() {
    let (site, bytes) = (Site::new(), Vec::from_iter((0..3000u16).flat_map(u16::to_le_bytes)));
    let header = [20240520, 1, 3000].into_iter().chain([0; 253]).flat_map(u32::to_le_bytes);
    for shard in 0..3 {
        write(&site, &format!("raw/{shard}.bin"), &bytes[20 * shard..]);
        write(&site, &format!("tokens/t-{shard}.bin"), [&Vec::from_iter(header.clone()), &bytes[..]].concat());
    }
    write(&site, "x.idx", [&[0, 0, 8, 1, 0, 0, 0, 200], &bytes[..200]].concat());
    for source in ["x:u16[5]=@raw", "@tokens/t-*.bin", "@x.idx"] {
        assert!(assert_same(&site, source, site.options()), "{source}");
    }
}

/// 4 MB in `x`, and its rows' numbers in `y`.
pub fn rows() -> Dataset {
    let x = Dataset::from_vec("x", Vec::from_iter((0..1 << 20).map(|at: u32| at.wrapping_mul(at))), &[4096, 256]);
    Dataset::join([x.unwrap(), Dataset::from_vec("y", Vec::from_iter(0..4096i64), &[4096]).unwrap()]).unwrap()
}

#[test]
fn a_packed_set_opens_by_its_head_and_then_only_the_shards_that_are_read() {
    let site = Site::new();
    let shards = Packer::new().shard_size(1 << 18).pack(&rows(), site.folder.path().join("a.bpk")).unwrap().shards;
    let data = site.options().open(site.server.s3("a.bpk")).unwrap();
    let keys = || Vec::from_iter(site.server.take_requests().into_iter().map(|request| request.key));
    assert_eq!(keys(), ["a.bpk"]);
    assert_eq!(data.take(&[4095][..]).unwrap().column("y").unwrap().read::<i64>().unwrap(), [4095]);
    let last = keys();
    assert!(!last.is_empty() && last.iter().all(|key| shards[shards.len() - 1].ends_with(key)), "{last:?}");

    fs::copy(&shards[0], &shards[1]).unwrap();
    assert_refused(data.verify(), &["00001.shard", "not the shard"]);
    fs::remove_file(&shards[1]).unwrap();
    assert_refused(data.verify(), &["s3://bucket/a.bpk", "00001.shard", "is missing"]);
}

#[test]
fn new_sets_of_every_kind_of_column_are_the_same() {
    let codecs = [Some(Compression::None), cfg!(feature = "zstd").then_some(Compression::Zstd)];
    for (codec, name) in codecs.into_iter().flatten().flat_map(|it| ["none", "sparse", "ragged"].map(|name| (it, name)))
    {
        let (site, data) = (Site::new(), Dataset::open(format!("{FIXTURES}/packed-v1/{name}.bpk")).unwrap());
        let packer = Packer::new().compress(codec).tile_rows(4).shard_size(1);
        assert!(packer.pack(&data, site.folder.path().join("a.bpk")).unwrap().shards.len() > 2);
        assert!(assert_same(&site, "@a.bpk", site.options()), "{codec} {name}");
    }
}

#[test]
fn opening_an_array_fetches_little_of_it() {
    let site = Site::new();
    site.put("x.npy", 0..1 << 20);
    Packer::new().pack(&rows(), site.folder.path().join("x.bpk")).unwrap();
    write(&site, "x.raw", vec![7; 4 << 20]);
    for source in ["s3://bucket/x.npy", "s3://bucket/x.bpk", "x:u8=s3://bucket/x.raw"] {
        site.options().open(source).unwrap();
        let (requests, bytes) = (site.server.take_requests().len(), site.server.take_bytes());
        assert!(requests <= 2 && bytes < 128 << 10, "{source}: {requests} requests for {bytes} bytes");
    }
}

#[test]
fn a_conversion_is_kept_until_its_object_is_replaced() {
    let site = Site::new();
    let table = |first: i64| format!("y\n{}", String::from_iter((first..first + 50_000).map(|row| format!("{row}\n"))));
    (0..3).for_each(|part| write(&site, &format!("t/{part}.csv"), table(50_000 * part)));
    let options = site.options();
    let read = || options.open("s3://bucket/t/").unwrap().column("y").unwrap().read::<i64>().unwrap();
    assert!(read().into_iter().eq(0..150_000));
    site.server.take_requests();
    assert!(read().into_iter().eq(0..150_000));
    assert!(site.server.take_requests().iter().all(|request| request.is_listing()));
    write(&site, "t/0.csv", table(7));
    assert_eq!(read()[0], 7);
}

#[test]
#[cfg(feature = "parquet")]
fn nothing_is_looked_for_above_a_bucket() {
    let site = Site::new();
    write(&site, "a.parquet", fs::read(format!("{FIXTURES}/tables/codecs.parquet")).unwrap());
    for source in ["s3://bucket/*.parquet", "s3://bucket"] {
        site.options().fill(0.0).open(source).unwrap();
        let targets = Vec::from_iter(site.server.take_requests().into_iter().map(|request| request.target));
        assert!(!targets.is_empty() && targets.iter().all(|it| it.starts_with("/bucket")), "{targets:?}");
    }
}

/// Much of opening only asks whether a file is of some kind, and goes on without it if not.
#[test]
fn a_file_that_cannot_be_fetched_is_never_passed_over() {
    let (site, fixture) = (Site::new(), |name: &str| fs::read(format!("{FIXTURES}/{name}")).unwrap());
    let mut sources = vec!["x=@arrays", "x=@pairs", "x=@pairs/*", "@table"];
    for part in 0..2 {
        site.put(&format!("arrays/x-{part}.npy"), 0..10);
        write(&site, &format!("pairs/t-{part}.bin"), fixture("megatron/items.bin"));
        write(&site, &format!("pairs/t-{part}.idx"), fixture("megatron/items.idx"));
        write(&site, &format!("table/a={part}/0"), "y,z\n1,2\n");
        write(&site, &format!("table/a={part}/1.csv"), "y,z\n1,2\n");
        write(&site, &format!("pets/{part}/0.png"), fixture("images/palette.png"));
    }
    sources.extend(cfg!(feature = "image").then_some("@pets"));
    for source in sources {
        let read = || {
            let options = site.options().storage_options([("max_retries", "0")]).pack_hint(false);
            let options = if source == "@pets" { options.image_size(4, 4) } else { options };
            let data = options.open(source.replace('@', "s3://bucket/"))?;
            data.verify()
        };
        site.server.set_faults(|_| None);
        site.server.take_requests();
        read().unwrap();
        let keys = BTreeSet::from_iter(site.server.take_requests().into_iter().map(|request| request.key));
        let files = Vec::from_iter(keys.into_iter().filter(|key| site.folder.path().join(key).is_file()));
        assert!(files.len() >= 2, "{source}");
        for (key, status) in files.iter().flat_map(|key| [403, 500].map(|status| (key.clone(), status))) {
            let failing = key.clone();
            site.server.set_faults(move |request| (request.key == failing).then_some(Fault::Status(status)));
            assert_refused(read(), &[&key, &format!("answered {status}")]);
        }
    }
}
