//! Zarr stores, as zarr-python writes them.

use std::fs;

#[cfg(feature = "zarr")]
use bunchline::Dataset;

use crate::assert_refused;
use crate::scratch::Folder;
#[cfg(feature = "zarr")]
use crate::{assert_matches, expected, names};

/// Copies of the stores whose names start with `prefix`.
pub fn stores(prefix: &str) -> Folder {
    Folder::unpacked("zarr/stores.tar.gz", prefix)
}

#[test]
fn a_zipped_store_and_a_file_of_metadata_are_named() {
    let stores = stores("v3_plain");
    assert_refused(stores.dataset("v3_plain/zarr.json"), &["Zarr's metadata", "open its folder"]);
    fs::write(stores.path("x.zip"), [&b"PK\x03\x04"[..], &[0; 22], b"\x09\0\0\0zarr.json"].concat()).unwrap();
    assert_refused(stores.dataset("x.zip"), &["zipped Zarr store", "unzip"]);
}

#[test]
#[cfg(not(feature = "zarr"))]
fn a_build_without_the_reader_names_the_feature() {
    let stores = stores("");
    for name in ["group2", "group3", "v2_plain", "group3/train/x", "group*", ""] {
        assert_refused(stores.dataset(name), &["Zarr", "cargo feature `zarr`"]);
    }
}

#[test]
#[cfg(feature = "zarr")]
fn every_store_reads_as_in_zarr_python() {
    let (stores, mut count) = (stores(""), 0);
    for (name, entry) in expected("zarr") {
        let Some(columns) = entry["columns"].as_object() else { continue };
        let data = stores.dataset(&name).unwrap();
        assert_eq!(names(&data), Vec::from_iter(columns.keys()), "{name}");
        data.columns().iter().for_each(|column| assert_matches(column, &columns[column.name()]));
        count += 1;
    }
    assert_eq!(count, 35);
}

#[test]
#[cfg(feature = "zarr")]
fn a_path_inside_a_store_opens() {
    let (stores, expected) = (stores(""), expected("zarr"));
    for store in ["group2", "group3", "stale2", "stale3"] {
        let picked = Dataset::open(format!("train/x={}", stores.path(store).display())).unwrap();
        let [group, array] = ["train", "train/x"].map(|path| stores.dataset(&format!("{store}/{path}")).unwrap());
        assert_eq!([&picked, &group, &array].map(names), [["train/x"], ["x"], ["x"]]);
        for data in [picked, group, array] {
            assert_matches(&data.columns()[0], &expected[store]["columns"]["train/x"]);
        }
    }
    // The root's consolidated metadata is older than these.
    assert_eq!(
        ["stale2/y", "stale3/y", "stale3/later"].map(|it| stores.dataset(it).unwrap().rows().unwrap()),
        [13, 13, 11]
    );
}

#[test]
#[cfg(feature = "zarr")]
fn the_stores_of_a_folder_or_a_glob_are_shards() {
    let stores = stores("group");
    fs::rename(stores.path("group3"), stores.path("group3.zarr")).unwrap();
    for source in ["", "group*", "**"] {
        let data = stores.dataset(source).unwrap();
        assert_eq!(names(&data), ["train/x", "y"]);
        assert_eq!(data.columns()[1].read::<i64>().unwrap(), Vec::from_iter(0..11).repeat(2));
    }
    assert_eq!(stores.dataset("*/train/x").unwrap().columns()[0].shape(), [22, 6, 4]);
    fs::remove_file(stores.path("group3.zarr/zarr.json")).unwrap();
    assert_refused(stores.dataset(""), &["group3.zarr", "no zarr.json"]);
}

#[test]
#[cfg(feature = "zarr")]
fn what_is_not_read_is_named() {
    let stores = stores("");
    for (name, words) in [
        ("refused_delta", ["codec \"delta\"", "save it with zstd"]),
        ("refused_lzma", ["codec \"lzma\"", "bl.lazy"]),
        ("refused_records", ["records", "each field"]),
        ("refused_dates", ["dates", "int64"]),
        ("refused_complex", ["complex", "pairs of floats"]),
        ("refused_twice", ["compressed twice", "one of them"]),
        ("refused_whole_shards", ["\"gzip\" over whole shards", "inside the shards"]),
        ("text_v2_wide", ["text", "integer codes"]),
    ] {
        assert_refused(stores.dataset(name), &words);
    }
}
