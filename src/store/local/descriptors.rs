//! A process-wide, bounded cache of open files, so that thousands of shards fit the usual limit on descriptors.
//!
//! Each mapping has a slot of its own, so a hit takes no shared lock. Only a miss visits the queue.
//!
//! A fork copies descriptors and memory at two moments, between which other threads open and close files. So a child
//! neither reads nor closes the descriptors of its parent.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::{Arc, Mutex, Weak};

use rustix::process::{Resource, getrlimit};

use crate::fork::{PerProcess, lock};

const MAX_OPEN: u64 = 256;

type Shared = PerProcess<Mutex<Option<Arc<File>>>>;

/// The slots that hold a file, oldest first.
static FILLED: PerProcess<Mutex<VecDeque<Weak<Shared>>>> = PerProcess::new();

/// One file's place in the cache. Dropping it closes the file.
#[derive(Debug, Default)]
pub(super) struct Slot(Arc<Shared>);

impl Slot {
    pub(super) fn get(&self) -> Option<Arc<File>> {
        lock(self.0.get()).clone()
    }

    /// Keeps `file`, unless another thread was first, and closes the oldest to make room.
    pub(super) fn fill(&self, file: File) -> Arc<File> {
        let file = {
            let mut held = lock(self.0.get());
            if let Some(earlier) = &*held {
                return Arc::clone(earlier);
            }
            Arc::clone(held.insert(Arc::new(file)))
        };
        lock(FILLED.get()).push_back(Arc::downgrade(&self.0));
        // Most of the process's descriptors belong to the program around us.
        let share = getrlimit(Resource::Nofile).current.map_or(MAX_OPEN, |limit| limit / 4);
        shrink_to(share.clamp(1, MAX_OPEN) as usize);
        file
    }
}

/// Closes all but the newest `count` files. One that is being read stays open until that read ends.
pub(super) fn shrink_to(count: usize) {
    let oldest: Vec<_> = {
        let mut filled = lock(FILLED.get());
        let excess = filled.len().saturating_sub(count);
        filled.drain(..excess).collect()
    };
    for slot in oldest.iter().filter_map(Weak::upgrade) {
        *lock(slot.get()) = None;
    }
}
