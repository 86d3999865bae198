//! The process's open chunk files and shard indexes. It is bounded, since a store may have millions of files.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use super::shard::Index;
use crate::error::Result;
use crate::fork::{PerProcess, lock};
use crate::store::File;

/// Each local file takes one of the 65,530 mappings that Linux allows a process.
const MAX_ENTRIES: usize = 4096;
const MAX_BYTES: usize = 128 << 20;
/// A far file has no mapping, and must stay from when it is fetched ahead until it is read.
const MAX_FAR_ENTRIES: usize = 1 << 16;

static NEAR: PerProcess<Mutex<Cache>> = PerProcess::new();
static FAR: PerProcess<Mutex<Cache>> = PerProcess::new();

/// A chunk's file with an empty index, or a shard's with its own.
pub(super) struct Stored {
    pub file: Arc<File>,
    pub index: Index,
}

/// None for what was never written.
pub(super) type Kept = Option<Arc<Stored>>;
/// An owner's serial, the depth of a shard within others, and its position.
type Key = (u64, usize, Vec<u64>);

#[derive(Default)]
struct Cache {
    /// With the time of their last use.
    entries: BTreeMap<Key, (Kept, u64)>,
    by_use: BTreeMap<u64, Key>,
    clock: u64,
    bytes: usize,
}

fn bytes(kept: &Kept) -> usize {
    kept.as_ref().map_or(0, |stored| stored.index.bytes())
}

impl Cache {
    fn get(&mut self, key: &Key) -> Option<Kept> {
        let (kept, used_at) = self.entries.get_mut(key)?;
        self.clock += 1;
        let key = self.by_use.remove(&std::mem::replace(used_at, self.clock))?;
        self.by_use.insert(self.clock, key);
        Some(kept.clone())
    }

    fn remove(&mut self, key: &Key) -> Kept {
        let (kept, used_at) = self.entries.remove(key)?;
        self.by_use.remove(&used_at);
        self.bytes -= bytes(&kept);
        kept
    }

    /// Gives those that had to leave, to be closed once the lock is free.
    fn insert(&mut self, key: Key, kept: Kept, max_entries: usize) -> Vec<Kept> {
        let mut left = vec![self.remove(&key)];
        (self.clock, self.bytes) = (self.clock + 1, self.bytes + bytes(&kept));
        self.by_use.insert(self.clock, key.clone());
        self.entries.insert(key, (kept, self.clock));
        while self.entries.len() > max_entries || self.bytes > MAX_BYTES {
            let oldest = self.by_use.values().next().expect("there are entries").clone();
            left.push(self.remove(&oldest));
        }
        left
    }
}

/// One array's part of the cache, which leaves when this is dropped.
#[derive(Debug)]
pub(super) struct Cached {
    serial: u64,
    is_far: bool,
}

impl Cached {
    pub fn new(is_far: bool) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        Self { serial: SERIAL.fetch_add(1, Relaxed), is_far }
    }

    fn cache(&self) -> MutexGuard<'static, Cache> {
        lock(if self.is_far { &FAR } else { &NEAR }.get())
    }

    pub fn has(&self, depth: usize, position: &[u64]) -> bool {
        self.cache().get(&(self.serial, depth, position.to_vec())).is_some()
    }

    /// No lock is held during `read`, so two threads may both call theirs.
    pub fn get(&self, depth: usize, position: &[u64], read: impl FnOnce() -> Result<Option<Stored>>) -> Result<Kept> {
        let key = (self.serial, depth, position.to_vec());
        if let Some(kept) = self.cache().get(&key) {
            return Ok(kept);
        }
        let kept = read()?.map(Arc::new);
        let _left = self.cache().insert(key, kept.clone(), if self.is_far { MAX_FAR_ENTRIES } else { MAX_ENTRIES });
        Ok(kept)
    }
}

impl Drop for Cached {
    fn drop(&mut self) {
        let _left = {
            let mut cache = self.cache();
            let own = cache.entries.range((self.serial, 0, Vec::new())..(self.serial + 1, 0, Vec::new()));
            let keys = Vec::from_iter(own.map(|(key, _)| key.clone()));
            Vec::from_iter(keys.iter().map(|key| cache.remove(key)))
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_drops_what_was_used_longest_ago() {
        let (mut cache, key) = (Cache::default(), |at: usize| (0, 0, vec![at as u64]));
        (0..MAX_ENTRIES).for_each(|at| drop(cache.insert(key(at), None, MAX_ENTRIES)));
        assert!(cache.get(&key(0)).is_some());
        cache.insert(key(MAX_ENTRIES), None, MAX_ENTRIES);
        assert_eq!([0, 1, 2].map(|at| cache.get(&key(at)).is_some()), [true, false, true]);
        assert_eq!([cache.entries.len(), cache.by_use.len()], [MAX_ENTRIES; 2]);
    }
}
