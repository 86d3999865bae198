//! Storage through the public API: tiles, file formats and datasets.

#[cfg(all(feature = "cpu", feature = "hdf5"))]
mod anndata;
mod archives;
#[cfg(feature = "arrow")]
mod batches;
mod burnpack;
#[cfg(all(feature = "deflate", feature = "safetensors"))]
mod converted;
mod csv;
mod damage;
mod dataset;
mod fashion;
mod flat;
mod folders;
#[cfg(feature = "hdf5")]
mod hdf5;
#[cfg(all(feature = "arrow", feature = "cpu", feature = "deflate", feature = "parquet"))]
mod kept;
mod kinds;
mod labels;
mod like;
mod megatron;
mod npy;
mod packed;
mod packed_faults;
mod packed_sparse;
mod ragged;
mod scratch;
#[cfg(all(feature = "arrow", feature = "parquet"))]
mod shards;
mod stopping;
mod stratify;
#[cfg(all(feature = "arrow", feature = "parquet"))]
mod tables;
mod tile;
#[cfg(feature = "tiledb")]
mod tiledb;
#[cfg(feature = "tiledb")]
mod tiledb_faults;
mod writer;
mod zarr;
#[cfg(feature = "zarr")]
mod zarr_faults;

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use bunchline::{Column, Dataset, Result};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn expected(folder: &str) -> Map<String, Value> {
    serde_json::from_slice(&fs::read(fixture(folder).join("expected.json")).unwrap()).unwrap()
}

/// Compares a column's shape and bytes with its entry in an `expected.json`.
#[track_caller]
fn assert_matches(column: &Column, entry: &Value) {
    let hash: String = Sha256::digest(column.read_bytes().unwrap()).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(Value::from(column.shape()), entry["shape"], "{column:?}");
    assert_eq!(hash, entry["sha256"], "{column:?}");
}

/// Opens `bytes` as a file called `x`, which is gone by the time that the dataset is read.
fn open_bytes(bytes: &[u8]) -> Result<Dataset> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("x"), bytes).unwrap();
    Dataset::open(folder.path().join("x"))
}

fn npy_file(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn names(data: &Dataset) -> Vec<&str> {
    data.columns().iter().map(Column::name).collect()
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "expected {words:?} in: {message}");
    assert!(!message.contains(char::is_control), "{message:?}");
}
