//! The ring of pinned buffers through which uploads pass.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

use super::driver::{Context, OwnedEvent, OwnedStream, Pinned, call};
use crate::device::backend::Reader;
use crate::device::memory::Target;
use crate::error::Result;
use crate::fork::lock;

/// Buffers that may wait for the link. Each uploading thread fills one more.
const QUEUED: usize = 8;

struct Slot {
    buffer: Pinned,
    /// Done once the link has read the buffer.
    sent: OwnedEvent,
}

/// It grows only while the link is behind, so a small upload pins little.
pub(super) struct Ring {
    /// Oldest first.
    slots: Mutex<VecDeque<Slot>>,
    buffer_bytes: usize,
}

impl Ring {
    pub fn new(buffer_bytes: usize) -> Self {
        Self { slots: Mutex::default(), buffer_bytes }
    }

    fn slots(&self) -> MutexGuard<'_, VecDeque<Slot>> {
        lock(&self.slots)
    }

    fn take(&self, context: &'static Context) -> Result<Slot> {
        let mut slots = self.slots();
        let reuse = slots.len() >= QUEUED || slots.front().map_or(Ok(false), |slot| slot.sent.is_done())?;
        let oldest = if reuse { slots.pop_front() } else { None };
        drop(slots);
        match oldest {
            Some(slot) => slot.sent.synchronize().map(|()| slot),
            None => Ok(Slot { buffer: Pinned::new(context, self.buffer_bytes)?, sent: OwnedEvent::new(context)? }),
        }
    }

    /// Lends `queue` a buffer for the work that it puts on `stream`, and uses that again only once the work is done.
    pub fn send(
        &self,
        context: &'static Context,
        stream: &OwnedStream,
        queue: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let mut slot = self.take(context)?;
        queue(slot.buffer.bytes())?;
        // SAFETY: the event and the stream are alive.
        context.with(|| unsafe { call!(cuEventRecord(slot.sent.raw(), stream.raw())) })?;
        self.slots().push_back(slot);
        Ok(())
    }

    pub fn upload(&self, context: &'static Context, stream: &OwnedStream, target: Target, read: Reader) -> Result<()> {
        (0..target.len()).step_by(self.buffer_bytes).try_for_each(|offset| {
            self.send(context, stream, |buffer| {
                let piece = &mut buffer[..self.buffer_bytes.min(target.len() - offset)];
                read(offset, piece)?;
                let (to, from) = ((target.address() + offset) as u64, piece.as_ptr().cast());
                // SAFETY: the piece lies within the target, and the buffer is not written or freed until it is sent.
                context.with(|| unsafe { call!(cuMemcpyHtoDAsync_v2(to, from, piece.len(), stream.raw())) })
            })
        })
    }
}
