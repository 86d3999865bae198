//! The machine's own file system.

#[cfg(target_os = "linux")]
mod aio;
mod descriptors;
mod file;
mod pages;
mod system;
#[cfg(target_os = "linux")]
mod uncached;

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(target_os = "linux")]
pub(crate) use uncached::read_uncached;

use super::file::{File, Version};
use super::location::{Kind, Location, Store};
use crate::error::{Error, Result};
use crate::watch;

/// Only Linux reads past the page cache.
#[cfg(not(target_os = "linux"))]
pub(crate) fn read_uncached(reads: Vec<(&File, super::ranges::Request)>) -> Result<()> {
    reads.into_iter().try_for_each(|(file, request)| file.read_at(request.offset, request.out))
}

#[derive(Debug)]
pub(crate) struct Local;

impl Location {
    pub fn local(path: impl Into<PathBuf>) -> Self {
        Self::new(Arc::new(Local), path)
    }
}

impl Store for Local {
    fn kind(&self, path: &Path) -> io::Result<Kind> {
        match fs::metadata(path) {
            Ok(entry) if entry.is_file() => Ok(Kind::File { bytes: entry.len() }),
            Ok(entry) if entry.is_dir() => Ok(Kind::Folder),
            Err(cause) if fs::symlink_metadata(path).is_err() => Err(cause),
            _ => Ok(Kind::Other),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        // A stop holds, and the caller's next check meets it.
        fs::read_dir(folder)?.take_while(|_| watch::check().is_ok()).map(|entry| Ok(entry?.file_name())).collect()
    }

    fn matching(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        let found = |found: glob::GlobResult| {
            watch::check()?;
            found.map_err(|error| Error::Io { path: error.path().to_owned(), cause: error.into() })
        };
        glob::glob(pattern).into_iter().flatten().map(found).collect()
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        fs::canonicalize(path)
    }

    fn open(&self, path: &Path) -> Result<Arc<File>> {
        file::open(path)
    }

    fn version(&self, path: &Path) -> Option<Version> {
        file::version(path)
    }

    fn is_far(&self, _path: &Path) -> bool {
        false
    }
}
