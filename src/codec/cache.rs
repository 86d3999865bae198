//! The chunk cache: decoded chunks of which only a part has been read, kept for the reads of the rest.
//!
//! One serves the process, so that its memory does not grow with the number of shards or threads. A chunk leaves once as
//! many bytes have been read as it has, or when it is the one used longest ago and the cache is full.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use crate::error::Result;
use crate::fork::{OnceBox, PerProcess, lock};
use crate::memory::{self, Scratch};
use crate::{parallel, watch};

/// Chunks of many sizes come and go, and the gaps that this leaves in the heap take the rest of the promised 256 MiB.
const MAX_BYTES: usize = 192 << 20;
/// What a chunk counts for beside its bytes.
const OVERHEAD_BYTES: usize = 256;
const PURPOSE: &str = "a decoded chunk";

static CACHE: PerProcess<Mutex<Cache>> = PerProcess::new();

/// An owner's serial, and the number of one of its chunks.
type Key = (u64, u64);
type Decoded = Arc<Slot>;

#[derive(Default)]
struct Slot {
    bytes: OnceBox<Vec<u8>>,
    decoding: Mutex<bool>,
    turn_ended: Condvar,
}

impl Slot {
    /// One thread decodes at a time. The wait for it can be stopped, since it may be running the user's code.
    fn get_or_decode(&self, decode: impl FnOnce() -> Result<Vec<u8>>) -> Result<&[u8]> {
        struct Turn<'a>(&'a Slot);

        impl Drop for Turn<'_> {
            fn drop(&mut self) {
                *lock(&self.0.decoding) = false;
                self.0.turn_ended.notify_all();
            }
        }

        loop {
            if let Some(bytes) = self.bytes.get() {
                return Ok(bytes);
            }
            let waited = self.turn_ended.wait_timeout_while(lock(&self.decoding), watch::POLL, |busy| *busy);
            let was_busy = std::mem::replace(&mut *waited.unwrap_or_else(PoisonError::into_inner).0, true);
            if !was_busy {
                let _turn = Turn(self);
                return self.bytes.get_or_try_init(|| decode().map(Box::new)).map(Vec::as_slice);
            }
            watch::check()?;
        }
    }
}

struct Entry {
    decoded: Decoded,
    bytes: usize,
    unread: usize,
    used_at: u64,
}

struct Cache {
    entries: BTreeMap<Key, Entry>,
    by_use: BTreeMap<u64, Key>,
    clock: u64,
    bytes: usize,
    max_bytes: usize,
    /// The owners that need more than that, each with its need.
    needs: BTreeMap<u64, usize>,
    /// Each reading thread has a chunk under way, so this many stay whatever their size.
    min_entries: usize,
}

impl Default for Cache {
    fn default() -> Self {
        let (entries, by_use, min_entries) = (BTreeMap::new(), BTreeMap::new(), parallel::threads(16) + 2);
        Self { entries, by_use, clock: 0, bytes: 0, max_bytes: MAX_BYTES, needs: BTreeMap::new(), min_entries }
    }
}

impl Cache {
    fn remove(&mut self, key: Key) -> Option<Entry> {
        let entry = self.entries.remove(&key)?;
        self.by_use.remove(&entry.used_at);
        self.bytes -= entry.bytes + OVERHEAD_BYTES;
        Some(entry)
    }

    /// The place of a chunk of `bytes`, of which `reading` are about to be read. None if it needs no place.
    fn claim(&mut self, key: Key, bytes: usize, reading: usize) -> Option<Decoded> {
        let (decoded, unread) = match self.remove(key) {
            Some(entry) => (entry.decoded, entry.unread),
            None if reading >= bytes => return None,
            None => (Decoded::default(), bytes),
        };
        if reading < unread {
            self.clock += 1;
            self.bytes += bytes + OVERHEAD_BYTES;
            self.by_use.insert(self.clock, key);
            self.entries
                .insert(key, Entry { decoded: decoded.clone(), bytes, unread: unread - reading, used_at: self.clock });
        }
        let max_bytes = self.needs.values().copied().fold(self.max_bytes, usize::max);
        while self.bytes > max_bytes && self.entries.len() > self.min_entries {
            self.remove(*self.by_use.values().next().expect("there are entries"));
        }
        Some(decoded)
    }
}

/// One source's chunks in the cache. They leave when this is dropped.
#[derive(Debug)]
pub(crate) struct CachedChunks {
    /// Unlike an address, it is never used again.
    serial: u64,
    used: AtomicBool,
}

impl CachedChunks {
    pub fn new() -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        Self { serial: SERIAL.fetch_add(1, Relaxed), used: false.into() }
    }

    /// Lets the cache grow to `bytes` while this lives, where fewer would have its chunks decoded again and again.
    #[cfg(feature = "_grids")]
    pub fn need(&self, bytes: usize) {
        if bytes > MAX_BYTES {
            self.used.store(true, Relaxed);
            lock(CACHE.get()).needs.insert(self.serial, bytes);
        }
    }

    /// Lends `read` a chunk of `bytes`, of which it takes `reading`. Threads that want one chunk wait for one `decode`.
    pub fn read(
        &self,
        chunk: u64,
        bytes: usize,
        reading: usize,
        decode: impl FnOnce(&mut [u8]) -> Result<()>,
        read: impl FnOnce(&[u8]),
    ) -> Result<()> {
        self.used.store(true, Relaxed);
        let Some(decoded) = lock(CACHE.get()).claim((self.serial, chunk), bytes, reading) else {
            let mut scratch = Scratch::new(bytes, PURPOSE)?;
            return decode(&mut scratch).map(|()| read(&scratch));
        };
        let fresh = || {
            let mut fresh = memory::filled(bytes, 0, PURPOSE)?;
            decode(&mut fresh).map(|()| fresh)
        };
        decoded.get_or_decode(fresh).map(read)
    }
}

impl Drop for CachedChunks {
    fn drop(&mut self) {
        if *self.used.get_mut() {
            let mut cache = lock(CACHE.get());
            cache.needs.remove(&self.serial);
            while let Some((&key, _)) = cache.entries.range((self.serial, 0)..=(self.serial, u64::MAX)).next() {
                cache.remove(key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_is_decoded_once_and_leaves_when_all_of_it_is_read() {
        let (cached, mut decodes) = (CachedChunks::new(), 0);
        let kept = |owner| lock(CACHE.get()).entries.keys().filter(|key| key.0 == owner).count();
        for chunk in [0, 1, 0, 2, 1] {
            let decode = |out: &mut [u8]| {
                decodes += 1;
                out.fill(chunk);
                Ok(())
            };
            cached.read(chunk.into(), 8, 4, decode, |bytes| assert_eq!(bytes, [chunk; 8])).unwrap();
        }
        let owner = cached.serial;
        assert_eq!((decodes, kept(owner)), (3, 1));
        drop(cached);
        assert_eq!(kept(owner), 0);
    }

    #[test]
    fn a_full_cache_drops_the_chunk_that_was_used_longest_ago() {
        let mut cache = Cache { max_bytes: 3 * (100 + OVERHEAD_BYTES), min_entries: 1, ..Cache::default() };
        [0, 1, 2, 0, 3].into_iter().for_each(|chunk| drop(cache.claim((0, chunk), 100, 1)));
        assert_eq!(Vec::from_iter(cache.entries.keys().map(|key| key.1)), [0, 2, 3]);
        cache.claim((0, 4), 10_000, 1);
        assert_eq!((cache.entries.len(), cache.bytes), (1, 10_000 + OVERHEAD_BYTES));
    }
}
