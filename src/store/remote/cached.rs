//! An object as a file, through the disk cache.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use super::cache::{Folder, Stock};
use super::object::Object;
use crate::error::{Error, Result};
use crate::fork::OnceBox;
use crate::store::fetched::private_folder;
use crate::store::file::{Contents, File, Mapping, RemoteFile, Version};
use crate::store::held::{Held, note_remote};
use crate::store::ranges::Request;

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
        let folder = match &self.cache_dir {
            _ if self.max_bytes == Some(0) => None,
            Some(cache) => Folder::open(cache, false),
            None => Folder::open(&private_folder(&self.temp_dir), true),
        };
        let (url, length) = (object.url().to_owned(), object.len());
        let stock = Stock::new(object, folder, self.max_bytes)?;
        fetched.iter().for_each(|(offset, bytes)| stock.add(*offset, bytes));
        note_remote();
        Ok(File::new(url, length, Cached { stock, change: OnceBox::new() }))
    }
}

struct Cached {
    stock: Stock,
    /// What differs, once a read has found the object replaced.
    change: OnceBox<String>,
}

impl Contents for Cached {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        self.stock.read(requests).inspect_err(|error| {
            if let Error::Changed { change, .. } = error {
                let _ = self.change.set(Box::new(change.clone()));
            }
        })
    }

    /// That of the disk. A gap this short has no page of its own, so merging fetches nothing more.
    fn call_bytes(&self) -> u64 {
        4 << 10
    }

    fn is_at_hand(&self, _offset: u64) -> bool {
        false
    }

    fn fetch(&self, ranges: &[Range<u64>]) {
        self.stock.fetch(ranges, None);
    }

    /// The server is not asked. All bytes that were read, from wherever, are of the version that was opened.
    fn check(&self) -> Result<()> {
        let changed = |change: &String| Error::Changed { path: self.stock.object.url().into(), change: change.clone() };
        self.change.get().map(changed).map_or(Ok(()), Err)
    }

    fn mapping(&self) -> Option<&dyn Mapping> {
        None
    }

    fn version(&self) -> Option<Version> {
        self.stock.object.identity().map(|tag| Version { tag: tag.into(), settled: SystemTime::UNIX_EPOCH })
    }

    fn remote(&self) -> Option<&dyn RemoteFile> {
        Some(self)
    }
}

impl RemoteFile for Cached {
    fn hold(&self, ranges: &[Range<u64>], held: &mut Held) {
        self.stock.fetch(ranges, Some(held));
    }
}
