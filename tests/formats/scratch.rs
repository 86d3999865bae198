//! A temporary folder of files to open. Some modules add methods that only their own tests need.

use std::fs;
use std::path::PathBuf;

use bunchline::{Dataset, OpenOptions, Result};
use tempfile::TempDir;

#[path = "../fixtures/archive.rs"]
mod archive;

pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Each file with its text.
    pub fn of(files: &[(&str, &str)]) -> Self {
        let folder = Self::new();
        files.iter().for_each(|(name, text)| _ = folder.write(name, text));
        folder
    }

    /// The files in an archive of fixtures whose names start with `prefix`.
    pub fn unpacked(archive: &str, prefix: &str) -> Self {
        let folder = Self::new();
        archive::unpack(archive, prefix, folder.0.path());
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    pub fn open(&self, options: OpenOptions, source: &str) -> Result<Dataset> {
        options.open(self.path(source))
    }

    /// As [`open`](Self::open), with the default options.
    pub fn dataset(&self, source: &str) -> Result<Dataset> {
        Dataset::open(self.path(source))
    }
}
