//! The trait that every device implements.

use std::any::Any;
use std::ops::Range;

use super::cached::{GatherColumn, Order, Spaced};
use super::direct::DirectUploads;
use super::formed::FormedColumn;
use super::memory::{Memory, Origin, Target};
use super::name::Device;
use super::policy::Policy;
use super::stepped::SteppedColumn;
use super::stream::Stream;
use crate::dtype::Field;
use crate::error::Result;

/// The size of a pinned staging buffer, and so of the reads that fill one.
pub(crate) const STAGING_BYTES: usize = 4 << 20;
/// The remedy where a device has too little memory, unless the caller knows a better one.
pub(super) const SMALLER_CACHE: &str = "choose a smaller cache";

/// A line of device work. Work on one queue runs in order; only events order two queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queue {
    Upload,
    Gather,
    Caller(Stream),
}

/// A point on a queue. The CPU does its work at once, so there it holds nothing.
#[derive(Default)]
pub(crate) struct Event(
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))] pub(super) Option<Box<dyn Any + Send + Sync>>,
);

/// Fills a piece of an upload: it gets the piece's offset in the target, and the bytes to write.
pub(crate) type Reader<'a> = &'a mut dyn FnMut(usize, &mut [u8]) -> Result<()>;

/// What the layers above need from a device. Many threads call it at once.
///
/// The defaults suit a device whose work is done when the call returns.
pub(crate) trait Backend: Send + Sync {
    fn device(&self) -> Device;

    fn policy(&self) -> &Policy;

    /// The memory that this process may count on.
    fn total_bytes(&self) -> u64;

    /// The memory that nobody has taken, where the device can tell.
    fn free_bytes(&self) -> Option<u64> {
        None
    }

    /// Memory aligned to 256 bytes. `purpose` names it if there is too little.
    fn allocate(&self, bytes: usize, purpose: &str) -> Result<Memory>;

    /// Queues on [`Queue::Upload`] what `read` writes. Pieces start at multiples of 8 bytes.
    fn upload(&self, target: Target, read: Reader) -> Result<()>;

    /// None where the device cannot fetch an upload from a file's own pages.
    fn direct(&self) -> Option<&dyn DirectUploads> {
        None
    }

    /// Waits for `after`, then copies to the host.
    fn download(&self, origin: Origin, after: &Event, out: &mut [u8]) -> Result<()>;

    /// Queues a copy within the device.
    fn copy(&self, queue: Queue, origin: Origin, target: Target) -> Result<()>;

    /// Queues on [`Queue::Gather`] the rows that `order` puts at `positions`.
    fn gather(&self, order: Order, positions: Range<u64>, columns: &mut [GatherColumn]) -> Result<()>;

    /// As [`gather`](Self::gather), for a column of rows of any length. It has some bytes to write.
    fn gather_formed(&self, order: Order, positions: Range<u64>, column: &mut FormedColumn) -> Result<()>;

    /// As [`gather`](Self::gather), for a column with steps. It has some bytes to write.
    fn gather_stepped(&self, order: Order, positions: Range<u64>, column: &mut SteppedColumn) -> Result<()>;

    /// Whether [`scatter`](Self::scatter) may be used. To find out, it may write to `scratch`, which nothing else uses.
    fn can_scatter(&self, _scratch: &mut Memory) -> Result<bool> {
        Ok(false)
    }

    /// Queues a copy within the device that takes rows of `row_bytes` apart.
    fn scatter(&self, _queue: Queue, _rows: Origin, _row_bytes: usize, _to: Spaced) -> Result<()> {
        unreachable!("this device cannot scatter")
    }

    /// Queues on [`Queue::Gather`] a write of `byte` to all of `target`.
    fn set(&self, target: Target, byte: u8) -> Result<()>;

    /// Marks the work queued so far.
    fn record(&self, _queue: Queue) -> Result<Event> {
        Ok(Event::default())
    }

    /// Holds later work on `queue` back until `event`, without blocking the host.
    fn wait(&self, _queue: Queue, _event: &Event) -> Result<()> {
        Ok(())
    }

    /// Blocks until `event`.
    fn block_on(&self, _event: &Event) -> Result<()> {
        Ok(())
    }

    /// Blocks until all work on the device is done, other people's too.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    /// Holds later work on `then` back until the work now on `first` is done.
    fn sequence(&self, first: Queue, then: Queue) -> Result<()> {
        self.wait(then, &self.record(first)?)
    }

    /// Whether the host can address its memory. What is merely faster on one device belongs in the [`Policy`].
    fn is_host(&self) -> bool {
        self.device() == Device::Cpu
    }

    /// Room for `rows` rows of `field`.
    fn allocate_rows(&self, field: &Field, rows: u64, what: &str) -> Result<Memory> {
        let (name, row_bytes) = (field.name(), field.row_bytes());
        let bytes = usize::try_from(rows.saturating_mul(row_bytes as u64)).unwrap_or(usize::MAX);
        self.allocate(bytes, &format!("{what} of column {name:?} ({rows} rows of {row_bytes} bytes)"))
    }

    /// [`upload`](Self::upload) from a slice.
    fn upload_bytes(&self, target: Target, bytes: &[u8]) -> Result<()> {
        self.upload(target, &mut |offset, piece| {
            piece.copy_from_slice(&bytes[offset..][..piece.len()]);
            Ok(())
        })
    }
}
