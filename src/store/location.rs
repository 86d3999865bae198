//! Stores, and the places in them.

use std::ffi::OsString;
use std::fmt::Debug;
use std::io;
use std::panic::RefUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::{File, Version};
use crate::error::{Error, Result};

/// What lies at a path, once links are followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File {
        bytes: u64,
    },
    Folder,
    /// A pipe, a device or a broken link. Opening it says which.
    Other,
}

/// Somewhere that files lie.
pub(crate) trait Store: Debug + Send + Sync + RefUnwindSafe {
    fn kind(&self, path: &Path) -> io::Result<Kind>;

    /// The names in a folder, in any order.
    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>>;

    /// The paths that match a glob, in any order. One that is not valid matches none.
    fn matching(&self, pattern: &str) -> Result<Vec<PathBuf>>;

    /// The path with its links followed.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf>;

    /// Opens a regular file that is not empty.
    fn open(&self, path: &Path) -> Result<Arc<File>>;

    /// That of the file which [`open`](Self::open) would give.
    fn version(&self, path: &Path) -> Option<Version> {
        self.open(path).ok()?.version()
    }

    /// As [`File::is_far`].
    fn is_far(&self, _path: &Path) -> bool {
        true
    }

    /// Where a path that a user typed leads, if not to that very path in this store.
    fn enter(&self, _typed: &Path) -> Result<Option<Location>> {
        Ok(None)
    }

    /// Ends an opening, whose own error is `failure`. Fails if a server left one of its questions open.
    fn settle(&self, _failure: Option<&Error>) -> Result<()> {
        Ok(())
    }

    /// Copies a local file to `path`, where it appears whole or not at all. Only buckets do this.
    fn upload(&self, _local: &Path, path: &Path) -> Result<()> {
        Err(Error::io(path, io::ErrorKind::Unsupported.into()))
    }

    /// Removes a file, if there is one. Only buckets do this.
    fn delete(&self, path: &Path) -> Result<()> {
        Err(Error::io(path, io::ErrorKind::Unsupported.into()))
    }
}

/// A file or a folder in a store.
#[derive(Clone, Debug)]
pub(crate) struct Location {
    store: Arc<dyn Store>,
    path: PathBuf,
    /// What [`open`](Self::open) gives, where that is at hand.
    file: Option<Arc<File>>,
}

impl Location {
    pub fn new(store: Arc<dyn Store>, path: impl Into<PathBuf>) -> Self {
        Self { store, path: path.into(), file: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Another path in the same store.
    pub fn at(&self, path: impl Into<PathBuf>) -> Self {
        Self::new(self.store.clone(), path)
    }

    /// As [`at`](Self::at), for a path that a user typed. A URL's secrets go to the store, and not into the new path.
    pub fn enter(&self, typed: impl AsRef<Path>) -> Result<Self> {
        Ok(self.store.enter(typed.as_ref())?.unwrap_or_else(|| self.at(typed.as_ref())))
    }

    /// Ends the opening that gave `outcome`. [`exists`](Self::exists) and its like say no where a server fails, so that
    /// failure takes the place of whatever came of it.
    pub fn settle<T>(&self, outcome: Result<T>) -> Result<T> {
        self.store.settle(outcome.as_ref().err()).and(outcome)
    }

    pub fn is_url(&self) -> bool {
        super::url::is_url(&self.path)
    }

    /// As [`Store::upload`].
    pub fn upload(&self, local: &Path) -> Result<()> {
        self.store.upload(local, &self.path)
    }

    /// As [`Store::delete`].
    pub fn delete(&self) -> Result<()> {
        self.store.delete(&self.path)
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        self.at(self.path.join(name))
    }

    /// The same place, which opens as `file`: itself if it is open already, or what it decompresses to.
    pub fn holding(&self, file: Arc<File>) -> Self {
        Self { file: Some(file), ..self.clone() }
    }

    pub fn open(&self) -> Result<Arc<File>> {
        self.file.clone().map_or_else(|| self.store.open(&self.path), Ok)
    }

    /// That of its file, without opening it where the store can tell.
    pub fn version(&self) -> Option<Version> {
        self.store.version(&self.path)
    }

    /// As [`File::is_far`].
    pub fn is_far(&self) -> bool {
        self.store.is_far(&self.path)
    }

    pub fn kind(&self) -> io::Result<Kind> {
        match &self.file {
            Some(file) if file.is_far() && file.len() > 0 => Ok(Kind::File { bytes: file.len() }),
            _ => self.store.kind(&self.path),
        }
    }

    pub fn exists(&self) -> bool {
        self.kind().is_ok()
    }

    pub fn is_folder(&self) -> bool {
        self.kind().is_ok_and(|kind| kind == Kind::Folder)
    }

    /// The names in this folder, in any order.
    pub fn names(&self) -> Result<Vec<OsString>> {
        let names = self.store.list(&self.path).map_err(|cause| Error::io(self, cause))?;
        crate::watch::check().map(|()| names)
    }

    /// The paths in its store that match a glob, in any order. One that is not valid matches none.
    pub fn matching(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        self.store.matching(pattern)
    }

    /// Where its links lead.
    pub fn resolved(&self) -> Option<Self> {
        self.store.resolve(&self.path).ok().map(|path| self.at(path))
    }
}

impl AsRef<Path> for Location {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}
