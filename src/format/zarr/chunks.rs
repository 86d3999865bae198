//! Finds an array's chunks by their names, in files of their own or in shards.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::cache::{Cached, Kept, Stored};
use super::described::{Described, Keys};
use super::documents::Head;
use super::shard::{Index, Sharding};
use crate::error::{Error, FormatKind, Result};
use crate::format::grid::{Place, Places};
use crate::store::{File, Kind, Location};

/// How long chunks are opened from a server before it is asked again whether the array's metadata is the same.
const CHECK_MILLISECONDS: u64 = 1000;

#[derive(Debug)]
pub(super) struct Chunks {
    folder: Location,
    head: Head,
    axes: usize,
    keys: Keys,
    shardings: Vec<Sharding>,
    cached: Cached,
    opened: Instant,
    /// In milliseconds since then.
    next_check: AtomicU64,
}

impl Chunks {
    pub fn new(folder: Location, head: Head, array: &Described) -> Self {
        let (axes, shardings) = (array.shape.len(), array.codecs.shardings.clone());
        let (opened, next_check) = (Instant::now(), CHECK_MILLISECONDS.into());
        Self {
            cached: Cached::new(folder.is_far()),
            folder,
            head,
            axes,
            keys: array.keys,
            shardings,
            opened,
            next_check,
        }
    }

    /// What lies within the first `depth` levels of shards: a whole file, an inner shard, or at last a chunk.
    fn place(&self, depth: usize, position: &[u64]) -> Result<Option<Place>> {
        let Some(outer) = depth.checked_sub(1) else {
            return Ok(self.file(position)?.map(|file| Place { bytes: 0..file.len(), file, skipped: 0 }));
        };
        let (shard, number) = self.shardings[outer].split(position);
        let place = |it: Arc<Stored>| Some(Place { file: it.file.clone(), bytes: it.index.get(number)?, skipped: 0 });
        Ok(self.stored(outer, &shard)?.and_then(place))
    }

    /// The same from the cache, with its index if it is a shard.
    fn stored(&self, depth: usize, position: &[u64]) -> Result<Kept> {
        self.cached.get(depth, position, || {
            let Some(Place { file, bytes, .. }) = self.place(depth, position)? else { return Ok(None) };
            let index = self.shardings.get(depth).map_or(Ok(Index::default()), |it| it.index(&file, bytes))?;
            Ok(Some(Stored { file, index }))
        })
    }

    /// A file that is not found stands for the fill value, so every other cause of its absence must be ruled out.
    fn file(&self, position: &[u64]) -> Result<Option<Arc<File>>> {
        for location in self.keys.of(position).map(|key| self.folder.join(key)) {
            match location.open() {
                Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => {}
                opened => return self.check_head_if_due().and(opened).map(Some),
            }
            if !location.is_url() && matches!(location.kind(), Ok(Kind::Other)) {
                let text = "this chunk is a link to a file that is not there; fetch it, as with `git annex get`";
                return Err(Error::format(&location, FormatKind::Missing.because(text)));
            }
        }
        self.check_head().map(|()| None)
    }

    /// A local head is checked with every read. A remote one is not, and a chunk that is opened late has no ETag to keep to.
    fn check_head_if_due(&self) -> Result<()> {
        let now = self.opened.elapsed().as_millis() as u64;
        let postpone = |due| (due <= now).then_some(now + CHECK_MILLISECONDS);
        if !self.folder.is_url() || self.next_check.fetch_update(Relaxed, Relaxed, postpone).is_err() {
            return Ok(());
        }
        self.check_head()
    }

    fn check_head(&self) -> Result<()> {
        let Head { file, location } = &self.head;
        let version = |file: &File| (file.len(), file.version().map(|version| version.tag));
        let is_same = match location.is_url() {
            true => location.open().map(|now| version(&now) == version(file)),
            false => location.kind().map(|_| true).map_err(|cause| Error::io(location, cause)),
        };
        let changed = |change: &str| Error::Changed { path: self.folder.path().into(), change: change.into() };
        let error = match is_same {
            Ok(true) => return Ok(()),
            Ok(false) => changed("its metadata was replaced"),
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => changed("it was moved or deleted"),
            Err(error) => error,
        };
        // Fetching ahead leaves its faults for the read, which must then ask again.
        self.next_check.store(0, Relaxed);
        Err(error)
    }
}

impl Places for Chunks {
    fn find(&self, position: &[u64]) -> Result<Option<Place>> {
        // The grid gives a scalar one axis, which is no part of its name.
        let position = &position[..self.axes];
        if !self.shardings.is_empty() {
            return self.place(self.shardings.len(), position);
        }
        Ok(self.stored(0, position)?.map(|it| Place { file: it.file.clone(), bytes: 0..it.file.len(), skipped: 0 }))
    }

    fn unknown(&self, position: &[u64]) -> Option<Vec<u64>> {
        let mut shards = Vec::new();
        for sharding in self.shardings.iter().rev() {
            shards.push(sharding.split(shards.last().map_or(&position[..self.axes], Vec::as_slice)).0);
        }
        // The innermost shard has the chunk's place, and the outermost is the file.
        let innermost = shards.first().map_or(&position[..self.axes], Vec::as_slice);
        let is_known = self.cached.has(shards.len().saturating_sub(1), innermost);
        (!is_known).then(|| shards.pop().unwrap_or_else(|| position.to_vec()))
    }

    fn head(&self) -> &File {
        &self.head.file
    }

    fn is_one_file(&self) -> bool {
        false
    }
}
