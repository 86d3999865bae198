//! Reading from URLs, against a server of the tests' own.

#[path = "../fixtures/archive.rs"]
mod archive;
mod faults;
mod formats;
mod packing;
mod reading;
mod secrets;
mod server;
mod sources;
mod waits;

use std::fmt::Debug;
use std::fs;
use std::ops::Range;
use std::path::Path;

use bunchline::{Dataset, OpenOptions, Result};
use server::Server;
use tempfile::TempDir;

/// A served folder, and another for all that the client writes.
struct Site {
    server: Server,
    folder: TempDir,
    local: TempDir,
}

impl Site {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { server: Server::start(&folder), folder, local: TempDir::new().unwrap() }
    }

    /// Serves a NumPy file of these numbers.
    fn put(&self, key: &str, numbers: Range<u32>) {
        write_npy(&self.folder.path().join(key), numbers);
    }

    /// With a cache that nothing has used.
    fn options(&self) -> OpenOptions {
        let fresh = TempDir::new_in(&self.local).unwrap().keep();
        self.server.options().temp_dir(&fresh).cache_dir(fresh)
    }

    /// The object as S3 and as plain HTTP.
    fn urls(&self, key: &str) -> [String; 2] {
        [self.server.s3(key), self.server.http(key)]
    }

    fn read(&self, source: &str) -> Result<Vec<u32>> {
        numbers(&self.options().open(source)?)
    }
}

/// It replaces any file at `path` in one step.
fn write_npy(path: &Path, numbers: Range<u32>) {
    let header =
        format!("{:117}\n", format!("{{'descr': '<u4', 'fortran_order': False, 'shape': ({},)}}", numbers.len()));
    let data = Vec::from_iter(numbers.flat_map(u32::to_le_bytes));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path.with_extension("new"), [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &data].concat()).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
}

fn numbers(data: &Dataset) -> Result<Vec<u32>> {
    data.columns()[0].read()
}

#[track_caller]
fn assert_counts(read: Result<Vec<u32>>, expected: Range<u32>) {
    assert!(read.unwrap().into_iter().eq(expected.clone()), "the numbers are not {expected:?}");
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, words: &[&str]) {
    let message = result.map(drop).unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "expected {words:?} in: {message}");
}
