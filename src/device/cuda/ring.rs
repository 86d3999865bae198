//! The ring of pinned buffers through which uploads pass.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::driver::{Context, OwnedEvent, OwnedStream, Pinned, call};
use crate::device::backend::{Reader, STAGING_BYTES};
use crate::device::memory::Target;
use crate::error::Result;

/// Buffers that may wait for the link. Each uploading thread fills one more.
const QUEUED: usize = 8;

struct Slot {
    buffer: Pinned,
    /// Done once the link has read the buffer.
    sent: OwnedEvent,
}

/// Oldest first. It grows only while the link is behind, so a small upload pins little.
#[derive(Default)]
pub(super) struct Ring(Mutex<VecDeque<Slot>>);

impl Ring {
    fn slots(&self) -> MutexGuard<'_, VecDeque<Slot>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, context: &'static Context) -> Result<Slot> {
        let mut slots = self.slots();
        let reuse = slots.len() >= QUEUED || slots.front().map_or(Ok(false), |slot| slot.sent.is_done())?;
        let oldest = if reuse { slots.pop_front() } else { None };
        drop(slots);
        match oldest {
            Some(slot) => slot.sent.synchronize().map(|()| slot),
            None => Ok(Slot { buffer: Pinned::new(context, STAGING_BYTES)?, sent: OwnedEvent::new(context)? }),
        }
    }

    pub fn upload(&self, context: &'static Context, stream: &OwnedStream, target: Target, read: Reader) -> Result<()> {
        for offset in (0..target.len()).step_by(STAGING_BYTES) {
            let mut slot = self.take(context)?;
            let piece = &mut slot.buffer.bytes()[..STAGING_BYTES.min(target.len() - offset)];
            read(offset, piece)?;
            let address = (target.address() + offset) as u64;
            // SAFETY: the piece lies within the target, and the buffer is not written or freed until `sent` is done.
            context.with(|| unsafe {
                call!(cuMemcpyHtoDAsync_v2(address, piece.as_ptr().cast(), piece.len(), stream.raw()))?;
                call!(cuEventRecord(slot.sent.raw(), stream.raw()))
            })?;
            self.slots().push_back(slot);
        }
        Ok(())
    }
}
