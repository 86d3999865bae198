//! Zarr stores that are damaged, changed, or written otherwise than by zarr-python 3.

use std::fs;
use std::os::unix::fs::symlink;

use bunchline::Result;
use serde_json::{Value, json};

use crate::scratch::Folder;
use crate::zarr::stores;
use crate::{assert_refused, names};

impl Folder {
    fn read(&self, name: &str) -> Result<Vec<u8>> {
        self.dataset(name)?.columns()[0].read_bytes()
    }

    /// Reads the store that `document` starts with, after setting one of its keys.
    fn read_with(&self, document: &str, key: &str, value: Value) -> Result<Vec<u8>> {
        let before = fs::read(self.path(document)).unwrap();
        let mut edited: Value = serde_json::from_slice(&before).unwrap();
        edited[key] = value;
        fs::write(self.path(document), edited.to_string()).unwrap();
        let read = self.read(document.rsplit_once('/').unwrap().0);
        fs::write(self.path(document), before).unwrap();
        read
    }
}

#[test]
fn a_file_that_is_empty_or_cut_is_an_error_that_names_it() {
    let stores = stores("");
    let chunks =
        ["v2_plain/1.0.0", "v2_blosc/1.0.0", "v2_zlib/1.0.0", "v2_lz4/1.0.0", "v3_gzip/c/1/0/0", "v3_zstd/c/1/0/0"];
    let shards = ["end", "start", "unchecked", "absent", "nested"].map(|it| format!("v3_shard_{it}/c/0/0/0"));
    let documents = ["v2_gzip/.zarray", "group2/.zattrs", "group3/y/zarr.json", "stale2/.zmetadata"];
    for file in chunks.into_iter().chain(shards.iter().map(String::as_str)).chain(documents) {
        let whole = fs::read(stores.path(file)).unwrap();
        for length in (0..whole.len()).step_by(whole.len() / 20 + 1).chain([whole.len() - 16, whole.len() - 1]) {
            fs::write(stores.path(file), &whole[..length]).unwrap();
            assert_refused(stores.read(file.split('/').next().unwrap()), &[file]);
        }
    }
}

#[test]
fn checksums_catch_every_changed_byte() {
    let stores = stores("v3");
    // The shard has eight chunks, and only its index has a checksum.
    for (file, covered) in [("v3_zstd/c/0/0/0", usize::MAX), ("v3_shard_start/c/0/0/0", 8 * 16 + 4)] {
        let whole = fs::read(stores.path(file)).unwrap();
        for at in 0..whole.len().min(covered) {
            let mut changed = whole.clone();
            changed[at] ^= 4;
            fs::write(stores.path(file), changed).unwrap();
            assert_refused(stores.read(file.split('/').next().unwrap()), &[file, "CRC-32C"]);
        }
    }
}

#[test]
fn only_a_chunk_that_was_never_written_is_filled() {
    let stores = stores("v3_zstd");
    let (chunk, written) = (stores.path("v3_zstd/c/0/0/0"), stores.read("v3_zstd").unwrap());
    fs::remove_file(&chunk).unwrap();
    let filled = stores.read("v3_zstd").unwrap();
    assert_eq!((&written[..8], &filled[..8]), (&[0, 0, 7, 0, 14, 0, 21, 0][..], &[0, 0, 0, 0, 0, 0, 21, 0][..]));

    symlink("not-fetched", &chunk).unwrap();
    assert_refused(stores.read("v3_zstd"), &["c/0/0/0", "link"]);
    fs::remove_file(&chunk).unwrap();
    fs::create_dir(&chunk).unwrap();
    assert_refused(stores.read("v3_zstd"), &["c/0/0/0", "folder"]);

    let data = stores.dataset("v3_zstd").unwrap();
    fs::rename(stores.path("v3_zstd"), stores.path("moved")).unwrap();
    assert_refused(data.columns()[0].read_bytes(), &["v3_zstd", "moved or deleted"]);
}

#[test]
fn metadata_that_is_not_understood_is_never_ignored() {
    let stores = stores("v");
    let grid = |shape: Value| json!({"name": "regular", "configuration": {"chunk_shape": shape}});
    let transposed = |order: Value| json!([{"name": "transpose", "configuration": {"order": order}}, "bytes"]);
    for (key, value, words) in [
        ("extra", json!({"must_understand": true}), "extension \"extra\""),
        ("extra\u{1b}", json!(1), "extension"),
        ("zarr_format", json!(4), "format 4"),
        ("storage_transformers", json!([{"name": "manifest"}]), "storage transformer \"manifest\""),
        ("chunk_grid", json!({"name": "rectilinear"}), "chunk grid \"rectilinear\""),
        ("chunk_key_encoding", json!("fanout"), "encoding \"fanout\""),
        ("data_type", json!("float8_e4m3"), "float8_e4m3"),
        ("chunk_grid", grid(json!([8, 4])), "cannot cover"),
        ("chunk_grid", grid(json!([8, 0, 4])), "cannot cover"),
        ("chunk_grid", grid(json!([7, 4, 4])), "do not divide"),
        ("chunk_grid", grid(json!([1u64 << 40, 1u64 << 40, 4])), "past the limit"),
        ("shape", json!([u64::MAX, 6, 4]), "too large"),
        ("codecs", json!([]), "none of its codecs"),
        ("codecs", transposed(json!([0, 0, 1])), "no order"),
        ("codecs", json!([{"name": "bytes", "configuration": {"endian": "\u{1b}"}}]), "not valid"),
        ("fill_value", json!(32768), "fill value 32768"),
        ("fill_value", json!("NaN"), "fill value"),
    ] {
        assert_refused(stores.read_with("v3_shard_end/zarr.json", key, value), &["v3_shard_end", words]);
    }
    let snappy = json!({"id": "blosc", "cname": "snappy"});
    assert_refused(stores.read_with("v2_blosc/.zarray", "compressor", snappy), &["snappy"]);
    assert_refused(stores.read_with("v2_blosc/.zarray", "dtype", json!("|O")), &["Python objects"]);
    let outside = json!({"kind": "inline", "metadata": {"../v3_plain": {"zarr_format": 3, "node_type": "group"}}});
    let stores = crate::zarr::stores("fills");
    assert_refused(stores.read_with("fills/zarr.json", "consolidated_metadata", outside), &["no path in a store"]);
}

#[test]
fn other_spellings_read_the_same() {
    let stores = stores("v");
    let due = stores.read("v3_plain").unwrap();
    for (document, key, value) in [
        ("v3_plain/zarr.json", "extra", json!({"must_understand": false})),
        ("v3_plain/zarr.json", "chunk_key_encoding", json!("default")),
        ("v3_old_keys/zarr.json", "chunk_key_encoding", json!({"name": "v2"})),
        ("v3_plain/zarr.json", "fill_value", json!(0.0)),
        ("v2_plain/.zarray", "filters", json!([])),
        ("v2_plain/.zarray", "dimension_separator", Value::Null),
        ("v2_slash/.zarray", "dimension_separator", Value::Null),
    ] {
        assert_eq!(stores.read_with(document, key, value).unwrap(), due, "{document}: {key}");
    }
}

#[test]
fn strays_and_rings_of_links_leave_the_arrays_readable() {
    let stores = stores("group");
    for store in ["group2", "group3"] {
        fs::write(stores.path(store).join("README"), "notes").unwrap();
        fs::create_dir(stores.path(store).join("plots")).unwrap();
        ["up", "back"].iter().for_each(|name| symlink("..", stores.path(store).join("train").join(name)).unwrap());
        assert_eq!(names(&stores.dataset(store).unwrap()), ["train/x", "y"]);
        assert_refused(bunchline::Dataset::open(format!("plots={}", stores.path(store).display())), &["no metadata"]);
    }
}
