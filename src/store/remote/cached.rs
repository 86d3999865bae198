//! An object as a file, through the disk cache.

use std::path::PathBuf;
use std::sync::Arc;

use super::object::Object;
use crate::error::{Error, Result};
use crate::store::File;

/// Where fetched bytes are kept, and how many.
#[derive(Clone, Debug)]
pub(crate) struct DiskCache {
    /// The user's `cache_dir`, if there is one.
    pub cache_dir: Option<PathBuf>,
    /// The user's `temp_dir`, or the system's.
    pub temp_dir: PathBuf,
    /// The user's `disk_cache`, if it was given.
    pub max_bytes: Option<u64>,
}

impl DiskCache {
    /// `fetched` has bytes that came with the object's description, each with its offset.
    pub(super) fn open(&self, object: Arc<dyn Object>, fetched: Vec<(u64, bytes::Bytes)>) -> Result<Arc<File>> {
        Err(Error::format(object.url(), format!("{self:?} {}", fetched.len())))
    }
}
