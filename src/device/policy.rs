//! How a device is best fed. No row's order and no delivered byte depends on any of it.

use crate::host;

/// Every choice that the loader, the cache and the slab pools make by device.
pub(crate) struct Policy {
    /// The size of a slab, over all columns, where the budget allows it.
    pub slab_bytes: u64,
    /// A slab takes at most this part of the bytes that are set aside for slabs.
    pub slab_share: u64,
    /// The most slabs of each column that are kept.
    pub most_slabs: u64,
    /// How many of the `slabs` that are kept are gathered ahead of the consumer.
    pub depth: fn(slabs: usize, threads: usize) -> usize,
    /// The most threads that a loader takes by default.
    pub most_threads: usize,
    /// The background threads of a loader that was given `threads`, and whose consumer is free to help or not.
    pub workers: fn(threads: usize, may_help: bool) -> usize,
    /// Whether the consumer runs tasks while it waits, given more than one thread.
    pub consumer_helps: bool,
    /// The most gathers that run at once.
    pub most_gathers: usize,
    /// Whether `bytes` that lie in so many mapped `extents` are gathered in place, rather than copied into the
    /// cache. `None` where a gather cannot read the host's memory.
    pub gathers_in_place: Option<fn(bytes: u64, extents: u64) -> bool>,
    /// Whether a gather reads means and deviations from a copy in the device's memory.
    pub uploads_tables: bool,
    /// Whether resident narrow rows are copied once more, with their small columns beside them.
    pub joins_narrow_rows: bool,
    pub free_slab: FreeSlab,
    /// Whether work on a bunch may still be queued when the bunch is dropped.
    pub queues_work: bool,
    /// Whether freeing memory waits for the whole device.
    pub freeing_blocks: bool,
}

/// Which of the free slabs a gather writes next.
#[derive(Clone, Copy)]
#[cfg_attr(not(all(feature = "cpu", feature = "cuda")), allow(dead_code))]
pub(crate) enum FreeSlab {
    /// The one that has been free longest.
    Oldest,
    /// The one that this thread wrote last, or else a new one while there is room.
    Own,
}

impl Policy {
    /// Threads for a loader that was given no number.
    pub fn default_threads(&self) -> usize {
        host::cores().min(self.most_threads)
    }
}
