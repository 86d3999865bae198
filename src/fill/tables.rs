//! Tables that the host makes for one gather.

use std::sync::Mutex;

use crate::device::{Backend, Memory, Queue, Target};
use crate::error::Result;
use crate::fork::lock;
use crate::memory;

const PURPOSE: &str = "a table of a slab's rows";

/// Writes `bytes` to `target`, after the gathers that are queued and before those to come.
pub(super) fn send(backend: &dyn Backend, target: Target, bytes: &[u8]) -> Result<()> {
    backend.sequence(Queue::Gather, Queue::Upload)?;
    backend.upload_bytes(target, bytes)?;
    backend.sequence(Queue::Upload, Queue::Gather)
}

/// Room on the device for one table at a time. The host needs none.
pub(super) struct Table(Option<Mutex<Memory>>);

impl Table {
    pub fn new(backend: &dyn Backend, most_words: u64) -> Result<Self> {
        let is_needed = most_words > 0 && backend.policy().uploads_tables;
        Ok(Self(is_needed.then(|| backend.allocate(8 * most_words as usize, PURPOSE)).transpose()?.map(Mutex::new)))
    }

    /// Lets `gather` queue work that reads `words` from the start of some memory.
    pub fn with(&self, backend: &dyn Backend, words: &[u64], gather: impl FnOnce(&Memory) -> Result<()>) -> Result<()> {
        let Some(room) = &self.0 else {
            return gather(&Memory::lent(memory::concat(&[words], PURPOSE)?, |words| bytemuck::cast_slice(words)));
        };
        let mut room = lock(room);
        send(backend, room.target(0..8 * words.len()), bytemuck::cast_slice(words))?;
        gather(&room)
    }
}
