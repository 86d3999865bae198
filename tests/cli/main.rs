//! The `bunchline` command, run as a user runs it.

#[cfg(feature = "hdf5")]
mod anndata;
#[cfg(any(feature = "hdf5", feature = "tiledb"))]
#[path = "../fixtures/archive.rs"]
mod archive;
mod bench;
mod cache;
mod csv;
mod demo;
mod feed;
mod images;
mod inspect;
mod pack;
mod padding;
mod regroup;
mod save;
#[cfg(feature = "cuda")]
#[path = "../sim/mod.rs"]
mod sim;
mod steps;
mod tables;
mod terminal;
#[cfg(feature = "tiledb")]
mod tiledb;
mod views;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use bunchline::{BurnpackWriter, DType, Dataset, Element, Field};
use serde_json::Value;
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_bunchline");

/// A temporary working folder, which starts with the 100 rows of `data.bpk`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("data.bpk", 100);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Row `n` has the columns `x`, which is [`x_of`] `n`, and `y`, which is `n`.
    fn write(&self, name: &str, rows: i64) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let fields = [Field::new("x", DType::F32, &[2]), Field::new("y", DType::I64, &[])];
        let columns = fields.map(|field| (field.unwrap(), rows as u64));
        let mut writer = BurnpackWriter::create(self.path(name), &columns).unwrap();
        for row in 0..rows {
            writer.append(0, bytemuck::cast_slice(&x_of(row))).unwrap();
            writer.append(1, &row.to_le_bytes()).unwrap();
        }
        writer.finish().unwrap();
    }

    fn read<T: Element>(&self, name: &str, column: &str) -> Vec<T> {
        Dataset::open(self.path(name)).unwrap().column(column).unwrap().read().unwrap()
    }

    /// `arguments` is split at spaces. `auto` means the CPU, so that a GPU host gives the same output.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(arguments.split_whitespace()).current_dir(&self.0).env("BUNCHLINE_DEVICE", "cpu");
        command.env_remove("BUNCHLINE_CACHE_DIR");
        command
    }

    #[track_caller]
    fn stdout(&self, arguments: &str) -> String {
        succeeded(self.command(arguments).output().unwrap())
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.stdout(&format!("{arguments} --json"))).unwrap()
    }

    #[track_caller]
    fn assert_fails(&self, arguments: &str, status: i32, words: &str) {
        let output = self.command(arguments).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}: {message}");
        assert!(message.contains(words), "{arguments}: expected {words:?} in: {message}");
        assert!(output.stdout.is_empty(), "{arguments}");
    }
}

fn x_of(row: i64) -> [f32; 2] {
    [row as f32 + 0.5, -row as f32]
}

/// The stdout of a run that succeeded, with neither a warning nor progress on stderr.
#[track_caller]
fn succeeded(output: Output) -> String {
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""));
    String::from_utf8(output.stdout).unwrap()
}
