//! What the public API does not show: text, attributes and the requests to a store.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::hierarchy::Hierarchy;
use crate::format::tree::Tree;
use crate::store::Location;
use crate::store::slow::Slow;

#[path = "../../../tests/fixtures/archive.rs"]
mod archive;

fn unpacked(prefix: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    archive::unpack("zarr/stores.tar.gz", prefix, folder.path());
    folder
}

fn open(folder: &TempDir, name: &str) -> Hierarchy {
    Hierarchy::open(&Location::local(folder.path().join(name))).unwrap()
}

#[test]
fn text_is_what_zarr_python_reads() {
    let expected: Value = serde_json::from_str(include_str!("../../../tests/fixtures/zarr/expected.json")).unwrap();
    let texts = Vec::from_iter(expected.as_object().unwrap().iter().filter(|(name, _)| name.starts_with("text")));
    let folder = unpacked("text");
    assert_eq!(texts.len(), 10);
    for (name, entry) in texts {
        assert_eq!(json!(open(&folder, name).strings("").unwrap().unwrap()), entry["strings"], "{name}");
    }
}

#[test]
fn a_cut_chunk_of_text_is_an_error_that_names_it() {
    let folder = unpacked("text");
    for chunk in ["v3_plain/c/1", "v3_zstd/c/1", "v3_gzip/c/1", "v3_shards/c/1", "v2_blosc/1", "v2_lz4/1", "v2_wide/1"]
    {
        let (path, name) = (folder.path().join(format!("text_{chunk}")), chunk.split('/').next().unwrap());
        let whole = fs::read(&path).unwrap();
        for length in 0..whole.len() {
            fs::write(&path, &whole[..length]).unwrap();
            let error = open(&folder, &format!("text_{name}")).strings("").unwrap_err().to_string();
            assert!(error.contains(chunk), "{error}");
        }
    }
}

#[test]
fn attributes_are_read_as_python_and_xarray_write_them() {
    let folder = unpacked("");
    for version in [2, 3] {
        let odd = open(&folder, &format!("group{version}")).attribute("", "odd").unwrap();
        assert_eq!(odd, Some(json!(["NaN", "-Infinity", "a \"NaN\\"])));
        let tree = open(&folder, &format!("xarray{version}"));
        let masked = ["scaled", "masked", "plain"].map(|name| tree.attribute(name, "_FillValue").unwrap());
        assert_eq!(masked, [Some(json!(-1)), Some(json!(-999.0)), None]);
    }
    assert_eq!(open(&folder, "v2_fortran").attribute("", "_FillValue").unwrap(), None);
}

#[test]
fn no_path_leads_out_of_the_store() {
    let folder = unpacked("group3");
    let tree = open(&folder, "group3/train");
    assert!(tree.node("x").unwrap().is_some());
    for path in ["../y", "./x", "x/c", folder.path().join("group3/y").to_str().unwrap()] {
        assert!(tree.node(path).unwrap().is_none(), "{path}");
    }
}

#[test]
fn a_far_store_is_asked_little() {
    let (folder, store) = (unpacked(""), Slow::new(Duration::ZERO));
    let columns = |name: &str| {
        let location = Location::new(Arc::new(store.clone()), folder.path().join(name));
        let opened = super::open(&location, &Default::default()).unwrap();
        let crate::format::Opened::Arrays(arrays) = opened else { panic!("{name} is no text") };
        (arrays.len(), store.take_round_trips())
    };
    // Opening a file is one request, and reading it another.
    assert_eq!(["xarray3", "xarray2", "v3_shard_end"].map(columns), [(3, 2), (3, 8), (1, 2)]);
    // Telling it from AnnData looks for `obs` and `var`.
    assert_eq!(columns("fills"), (8, 2 + 1 + 8 * 2 + 2 * 2));
}
