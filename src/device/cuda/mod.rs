//! The CUDA device: one stream for uploads, one for gathers, and events between them.

#![allow(unsafe_code)]

mod barrier;
mod direct;
mod driver;
mod family;
mod gather;
mod kernels;
mod launch;
pub(crate) mod probe;
mod ragged;
mod ring;
mod scatter;
mod stepped;

use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;

use cudarc::driver::sys;
use direct::Direct;
use driver::{Context, OwnedEvent, OwnedStream, call};
use kernels::Kernels;
use ring::Ring;

use super::backend::{Backend, Event, Queue, Reader, STAGING_BYTES};
use super::cached::{GatherColumn, Order, Spaced};
use super::direct::{DirectUploads, Piece, Registered};
use super::formed::FormedColumn;
use super::memory::{Memory, Origin, Target};
use super::name::Device;
use super::policy::{FreeSlab, Policy};
use super::stepped::SteppedColumn;
use crate::error::Result;

const POLICY: Policy = Policy {
    // The device is not full while a launch starts and ends, so slabs are as few and as large as they can be.
    slab_bytes: 256 << 20,
    slab_share: 4,
    most_slabs: 8,
    // The other half holds the slabs that wait to be written again.
    depth: |slabs, _| slabs / 2,
    // Beyond these, the host's memory or the link is the limit.
    most_threads: 16,
    // One more may be waiting for the device.
    workers: |threads, _| threads + 1,
    // Tasks are left to threads that cannot disturb the caller's streams.
    consumer_helps: false,
    // A gather only queues a launch, and one at a time keeps them in order on their stream.
    most_gathers: 1,
    gathers_in_place: None,
    uploads_tables: true,
    joins_narrow_rows: true,
    // It is the likeliest to have no more readers.
    free_slab: FreeSlab::Oldest,
    queues_work: true,
    freeing_blocks: true,
};

fn recorded(event: &Event) -> Option<&OwnedEvent> {
    event.0.as_ref().map(|event| event.downcast_ref().expect("this device recorded it"))
}

pub(super) struct Cuda {
    context: &'static Context,
    kernels: &'static Kernels,
    ring: Ring,
    direct: Direct,
    uploads: OwnedStream,
    gathers: OwnedStream,
    downloads: OwnedStream,
}

impl Cuda {
    /// The GPUs that the driver sees.
    pub fn count() -> Result<usize> {
        driver::device_count()
    }

    pub fn open(ordinal: usize) -> Result<Self> {
        let context = Context::get(ordinal)?;
        let stream = || OwnedStream::new(context);
        let (kernels, ring) = (Kernels::get(context)?, Ring::new(STAGING_BYTES));
        let (uploads, gathers, downloads) = (OwnedStream::urgent(context)?, stream()?, stream()?);
        context.choose_barrier(&downloads);
        Ok(Self { context, kernels, ring, direct: Direct::new(kernels), uploads, gathers, downloads })
    }

    fn stream(&self, queue: Queue) -> sys::CUstream {
        match queue {
            Queue::Upload => self.uploads.raw(),
            Queue::Gather => self.gathers.raw(),
            Queue::Caller(stream) => with_exposed_provenance_mut(stream.0),
        }
    }
}

impl DirectUploads for Cuda {
    fn register(&self, pages: Memory) -> Result<Registered> {
        direct::register(self.context, pages)
    }

    fn upload(&self, target: Target, pieces: &[Piece], head: &dyn Fn(&mut [u8]) -> Result<()>) -> Result<bool> {
        self.direct.upload(&self.uploads, target, pieces, head)
    }
}

// Queued work outlives the borrows that these calls take. Device memory waits for the device before it is freed, and
// the host never holds a reference into it, so the host's memory is safe. Nothing here checks that the callers order
// their queues. Where they do not, a gather gives wrong bytes, or follows a stale table out of its column's memory.
impl Backend for Cuda {
    fn device(&self) -> Device {
        Device::Cuda(self.context.ordinal)
    }

    fn policy(&self) -> &Policy {
        &POLICY
    }

    fn total_bytes(&self) -> u64 {
        self.context.total_bytes
    }

    fn free_bytes(&self) -> Option<u64> {
        self.context.free_bytes().ok()
    }

    fn allocate(&self, bytes: usize, purpose: &str) -> Result<Memory> {
        self.context.allocate(bytes, purpose)
    }

    fn upload(&self, target: Target, read: Reader) -> Result<()> {
        self.ring.upload(self.context, &self.uploads, target, read)
    }

    fn direct(&self) -> Option<&dyn DirectUploads> {
        self.context.reads_mappings.then_some(self)
    }

    fn download(&self, origin: Origin, after: &Event, out: &mut [u8]) -> Result<()> {
        assert_eq!(origin.len(), out.len());
        self.block_on(after)?;
        let (address, stream) = (origin.address() as u64, self.downloads.raw());
        let (host, bytes) = (out.as_mut_ptr().cast(), out.len());
        // SAFETY: both sides have this length, and the stream is drained before `out` is released.
        self.context.with(|| unsafe {
            call!(cuMemcpyDtoHAsync_v2(host, address, bytes, stream))?;
            call!(cuStreamSynchronize(stream))
        })
    }

    fn copy(&self, queue: Queue, origin: Origin, target: Target) -> Result<()> {
        assert_eq!(origin.len(), target.len());
        let (to, from) = (target.address() as u64, origin.address() as u64);
        // SAFETY: both sides are device memory of this length.
        self.context.with(|| unsafe { call!(cuMemcpyDtoDAsync_v2(to, from, origin.len(), self.stream(queue))) })
    }

    fn gather(&self, order: Order, positions: Range<u64>, columns: &mut [GatherColumn]) -> Result<()> {
        self.kernels.gather(self, self.gathers.raw(), order, positions, columns)
    }

    fn gather_stepped(&self, order: Order, positions: Range<u64>, column: &mut SteppedColumn) -> Result<()> {
        self.kernels.gather_stepped(self, self.gathers.raw(), order, positions, column)
    }

    fn gather_formed(&self, order: Order, positions: Range<u64>, column: &mut FormedColumn) -> Result<()> {
        self.kernels.gather_formed(self, self.gathers.raw(), order, positions, column)
    }

    fn can_scatter(&self, scratch: &mut Memory) -> Result<bool> {
        self.kernels.can_scatter(self, scratch)
    }

    fn scatter(&self, queue: Queue, rows: Origin, row_bytes: usize, to: Spaced) -> Result<()> {
        self.kernels.scatter(self.stream(queue), rows, row_bytes, to)
    }

    fn set(&self, target: Target, byte: u8) -> Result<()> {
        // SAFETY: the target is device memory of this length.
        self.context
            .with(|| unsafe { call!(cuMemsetD8Async(target.address() as u64, byte, target.len(), self.gathers.raw())) })
    }

    fn record(&self, queue: Queue) -> Result<Event> {
        let event = OwnedEvent::new(self.context)?;
        // SAFETY: the stream is ours, or alive by the promise of `Stream::from_raw`.
        self.context.with(|| unsafe { call!(cuEventRecord(event.raw(), self.stream(queue))) })?;
        Ok(Event(Some(Box::new(event))))
    }

    fn wait(&self, queue: Queue, event: &Event) -> Result<()> {
        let Some(event) = recorded(event) else { return Ok(()) };
        // SAFETY: the stream is ours, or alive by the promise of `Stream::from_raw`.
        self.context.with(|| unsafe { call!(cuStreamWaitEvent(self.stream(queue), event.raw(), 0)) })
    }

    fn block_on(&self, event: &Event) -> Result<()> {
        recorded(event).map_or(Ok(()), OwnedEvent::synchronize)
    }

    fn synchronize(&self) -> Result<()> {
        self.context.synchronize()
    }
}
