//! TileDB arrays and SOMA experiments, as the real library writes them.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use bunchline::{Column, Dataset};
use tempfile::TempDir;

use crate::scratch::Folder;
use crate::{assert_matches, assert_refused, expected, names};

/// Copies of the arrays whose names start with `prefix`.
pub fn arrays(prefix: &str) -> Folder {
    Folder::unpacked("tiledb/arrays.tar.gz", prefix)
}

/// The files in and below a folder, sorted.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let mut entries = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    entries.sort();
    entries.into_iter().flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// Stores a small file of one generic tile, such as a schema, without its gzip, and lets `edit` change its contents.
pub fn rewrite(path: &Path, edit: impl FnOnce(&mut [u8])) {
    let (old, mut contents) = (fs::read(path).unwrap(), Vec::new());
    flate2::read::ZlibDecoder::new(&old[88..]).read_to_end(&mut contents).unwrap();
    edit(&mut contents);
    let bytes = contents.len() as u32;
    let sizes = [u64::from(bytes) + 20, bytes.into()];
    let pipeline_and_chunk = [8, 1 << 16, 0, 1, 0, bytes, bytes, 0];
    let (sizes, rest) = (bytemuck::cast_slice(&sizes), bytemuck::cast_slice(&pipeline_and_chunk));
    fs::write(path, [&old[..4], sizes, &old[20..30], rest, &contents].concat()).unwrap();
}

fn copy(from: &Path, to: &Path) {
    for file in files(from) {
        let target = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::copy(file, target).unwrap();
    }
}

/// Visits each array that has columns, with their entries.
fn each_readable(mut visit: impl FnMut(&str, &Dataset, &serde_json::Value)) {
    let (arrays, mut count) = (arrays(""), 0);
    for (name, entry) in expected("tiledb").iter().filter(|(_, entry)| entry.get("columns").is_some()) {
        visit(name, &arrays.dataset(name).unwrap(), &entry["columns"]);
        count += 1;
    }
    assert_eq!(count, 83);
}

#[test]
fn each_array_has_the_bytes_that_tiledb_reads() {
    each_readable(|name, data, columns| {
        assert_eq!(data.columns().len(), columns.as_object().unwrap().len(), "{name}");
        for column in data.columns() {
            assert_eq!(column.dtype().to_string(), columns[column.name()]["dtype"], "{name}");
            assert_eq!(column.is_sparse(), name.contains("sparse") || name.contains("/X/"), "{name}");
            assert_matches(column, &columns[column.name()]);
        }
    });
}

#[cfg(feature = "cpu")]
#[test]
fn each_array_is_fed_in_order_shuffled_and_streamed() {
    use bunchline::{Device, Loader, Tail};

    each_readable(|name, data, columns| {
        let rows = data.rows().unwrap();
        let bunch_size = (rows / 30).max(2);
        for (shuffle, cache_rows) in [(false, rows), (true, rows), (false, 3 * bunch_size), (true, 3 * bunch_size)] {
            let loader = Loader::builder(data).columns(names(data).into_iter().chain(["@row"])).device(Device::Cpu);
            let loader = loader.bunch_size(bunch_size as usize).tail(Tail::Short).threads(2);
            let loader = loader.shuffle(shuffle).cache_rows(cache_rows).build().unwrap();
            assert_eq!(loader.is_resident(), cache_rows == rows, "{name}");
            let bunches = Vec::from_iter(loader.epoch().map(Result::unwrap));
            let numbers = |bunch: &bunchline::Bunch| bunch.get("@row").unwrap().to_vec::<i64>().unwrap();
            let order = Vec::from_iter(bunches.iter().flat_map(numbers));
            assert_eq!(order.is_sorted(), !shuffle, "{name}");
            for column in data.columns() {
                let fed = bunches.iter().map(|bunch| bunch.get(column.name()).unwrap().as_bytes().unwrap());
                let fed = Vec::from_iter(fed).concat();
                let mut sorted = Vec::from_iter(order.iter().zip(fed.chunks(fed.len() / rows as usize)));
                sorted.sort();
                let hash =
                    <sha2::Sha256 as sha2::Digest>::digest(Vec::from_iter(sorted.iter().map(|it| it.1)).concat());
                let hash = String::from_iter(hash.iter().map(|byte| format!("{byte:02x}")));
                assert_eq!(hash, columns[column.name()]["sha256"], "{name}, shuffle {shuffle}, {cache_rows} rows");
            }
        }
    });
}

#[test]
fn each_array_packs_to_the_same_bytes_and_stays_sparse() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("packed.bpk");
    each_readable(|name, data, columns| {
        bunchline::Packer::new().pack(data, &path).unwrap();
        let packed = Dataset::open(&path).unwrap();
        assert_eq!(names(&packed), names(data));
        for (column, original) in packed.columns().iter().zip(data.columns()) {
            assert_eq!(column.is_sparse(), original.is_sparse(), "{name}");
            assert_matches(column, &columns[column.name()]);
        }
    });
}

#[test]
fn the_other_arrays_are_refused_with_their_cause() {
    let (arrays, mut count) = (arrays("refuse"), 0);
    for (name, entry) in expected("tiledb") {
        if let Some(cause) = entry["refuse"].as_str() {
            assert_refused(Dataset::open(arrays.path(&name)), &[&name, cause]);
            count += 1;
        }
    }
    assert_eq!(count, 6);
}

#[test]
fn a_version_outside_10_to_23_is_named() {
    for (version, remedy) in [(9, "later TileDB"), (24, "upgrade bunchline")] {
        let arrays = arrays("dense_2d");
        rewrite(&files(&arrays.path("dense_2d/__schema"))[0], |schema| schema[0] = version);
        assert_refused(Dataset::open(arrays.path("dense_2d")), &[&format!("version {version},"), remedy]);
    }
}

#[test]
fn a_coordinate_stored_twice_is_summed_where_duplicates_are_allowed() {
    let arrays = arrays("sparse_fragments");
    let array = arrays.path("sparse_fragments");
    let read = || {
        let data = Dataset::open(&array).unwrap();
        (data.columns()[0].read::<f32>().unwrap(), data.columns()[0].shape()[1] as usize)
    };
    let (newest, width) = read();
    let (commits, mut sum) = (files(&array.join("__commits")), vec![0.0; newest.len()]);
    commits.iter().for_each(|commit| fs::remove_file(commit).unwrap());
    for commit in &commits {
        fs::write(commit, "").unwrap();
        let (alone, its_width) = read();
        alone.iter().enumerate().for_each(|(at, value)| sum[at / its_width * width + at % its_width] += value);
        fs::remove_file(commit).unwrap();
    }
    assert_refused(Dataset::open(&array), &["no committed write", "__commits"]);
    commits.iter().for_each(|commit| fs::write(commit, "").unwrap());
    rewrite(&files(&array.join("__schema"))[0], |schema| schema[4] = 1);
    assert_ne!(sum, newest);
    assert_eq!(read().0, sum);
}

fn rows(data: &Dataset, rows: std::ops::Range<u64>) -> bunchline::Result<Vec<u8>> {
    data.take(rows).unwrap().columns()[0].read_bytes()
}

/// Overwrites the magic number of one of a file's zstd frames.
fn spoil(array: &Path, file: &str, frame: impl FnOnce(usize) -> usize) {
    let path = files(array).into_iter().find(|path| path.ends_with(file)).unwrap();
    let mut bytes = fs::read(&path).unwrap();
    let frames = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"\x28\xB5\x2F\xFD")));
    bytes[frames[frame(frames.len())]] = 0;
    fs::write(path, bytes).unwrap();
}

#[test]
fn only_the_chunks_that_hold_the_rows_are_decoded() {
    // The first tile has 451 rows of 204 bytes, so its second chunk starts in row 321. Each chunk is two frames.
    let arrays = arrays("big_tile_filtered");
    let before = [0..321, 451..901].map(|range| rows(&arrays.dataset("big_tile_filtered").unwrap(), range).unwrap());
    spoil(&arrays.path(""), "a0.tdb", |_| 3);
    let data = arrays.dataset("big_tile_filtered").unwrap();
    assert_eq!([0..321, 451..901].map(|range| rows(&data, range).unwrap()), before);
    assert_refused(rows(&data, 321..322), &["a0.tdb", "damaged"]);
}

#[test]
fn only_the_sparse_tiles_that_meet_the_rows_are_decoded() {
    let arrays = arrays("sparse_many_tiles");
    let before = rows(&arrays.dataset("sparse_many_tiles").unwrap(), 0..32).unwrap();
    spoil(&arrays.path(""), "a0.tdb", |frames| frames - 1);
    let data = arrays.dataset("sparse_many_tiles").unwrap();
    assert_eq!(rows(&data, 0..32).unwrap(), before);
    assert_refused(rows(&data, 99..100), &["a0.tdb", "damaged"]);
}

#[test]
fn arrays_are_named_and_sharded_as_files_are() {
    let arrays = arrays("filter_");
    let whole = |name: &str| arrays.dataset(name).unwrap().columns()[0].read_bytes().unwrap();
    let shards = ["filter_gzip", "filter_xor"];
    shards.iter().for_each(|name| copy(&arrays.path(name), &arrays.path("shards").join(name)));
    for source in ["shards", "shards/filter_*"] {
        assert_eq!(whole(source), shards.map(whole).concat());
    }
    let named = |name: &str, array| Dataset::open(format!("{name}={}", arrays.path(array).display())).unwrap();
    assert_eq!(names(&named("input", "filter_xor")), ["input"]);
    let (picked, all) = (named("b", "filter_rle"), arrays.dataset("filter_rle").unwrap());
    assert_eq!(picked.columns().iter().map(Column::shape).collect::<Vec<_>>(), [all.column("b").unwrap().shape()]);
}

#[test]
fn an_experiment_gives_its_layer_and_its_obs_columns() {
    let arrays = arrays("soma_experiment");
    let matrix = &expected("tiledb")["soma_experiment/ms/RNA/X/data"]["columns"]["soma_data"];
    let data = arrays.dataset("soma_experiment").unwrap();
    assert_eq!(names(&data), ["X", "cell_type", "n"]);
    assert_matches(&data.columns()[0], matrix);
    assert_eq!(data.columns()[1].classes().unwrap(), ["B", "NK", "T"]);
    for label in ["cell_type", "n"] {
        let labelled = Dataset::options().label(label).open(arrays.path("soma_experiment")).unwrap();
        let ([features, labels], column) = (labelled.columns(), data.column(label).unwrap()) else { panic!() };
        assert!(features.is_sparse());
        assert_matches(features, matrix);
        assert_eq!(labels.classes(), column.classes());
        assert_eq!(labels.read::<i64>().unwrap(), column.read::<i64>().unwrap());
    }
    let text = Dataset::options().label("obs_id").open(arrays.path("soma_experiment"));
    assert_refused(text, &["\"obs_id\"", "categorical"]);
    let unknown = Dataset::options().label("kind").open(arrays.path("soma_experiment"));
    assert_refused(unknown, &["\"kind\"", "\"cell_type\""]);
}

#[test]
fn an_experiment_without_exactly_one_layer_lists_the_choices() {
    let arrays = arrays("soma_experiment");
    let (experiment, layers) = (arrays.path("soma_experiment"), arrays.path("soma_experiment/ms/RNA/X"));
    copy(&layers.join("data"), &layers.join("raw"));
    assert_refused(Dataset::open(&experiment), &["2 X layers", "\"ms/RNA/X/data\", \"ms/RNA/X/raw\""]);
    assert_refused(Dataset::open(&layers), &["group", "\"data\", \"raw\""]);
    let sources = [format!("X={}", layers.join("raw").display()), format!("cell_type={}", experiment.display())];
    let chosen = Dataset::open_all(sources).unwrap();
    assert_eq!((names(&chosen), chosen.rows().unwrap()), (vec!["X", "cell_type"], 200));
    fs::remove_dir_all(layers).unwrap();
    assert_refused(Dataset::open(&experiment), &["0 X layers", "\"obs\""]);
}
