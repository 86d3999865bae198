//! The CPU device: host memory, and work that is done when the call returns.

mod allocate;
mod convert;
mod expand;
mod gather;
mod locate;
mod ragged;
mod rows;
mod simd;
mod steps;

use std::ops::Range;

use super::backend::{Backend, Event, Queue, Reader, SMALLER_CACHE};
use super::cached::{GatherColumn, Order};
use super::formed::FormedColumn;
use super::memory::{Memory, Origin, Target};
use super::name::Device;
use super::policy::{FreeSlab, Policy};
use super::stepped::SteppedColumn;
use crate::error::Result;
use crate::{host, memory};

const POLICY: Policy = Policy {
    // Large enough to hide a hand-over to Python. Larger ones would fall out of the processor's caches.
    slab_bytes: 2 << 20,
    slab_share: 8,
    most_slabs: 64,
    depth: |slabs, threads| (slabs - 2).min(2 * threads + 2),
    // Beyond these, the memory is the limit.
    most_threads: 8,
    // The consumer is one of the threads where it may be, since working beats sleeping.
    workers: |threads, may_help| if may_help { (threads - 1).max(1) } else { threads + 1 },
    consumer_helps: true,
    most_gathers: usize::MAX,
    // Among a great many short extents, finding and joining rows takes about twice as long as gathering a copy.
    gathers_in_place: Some(|bytes, extents| extents <= 1024 || bytes / extents >= 16 << 10),
    uploads_tables: false,
    joins_narrow_rows: false,
    // Writing over another core's cached lines is slow enough to be worth a few more slabs.
    free_slab: FreeSlab::Own,
    queues_work: false,
    freeing_blocks: false,
};

pub(super) struct Cpu;

impl Backend for Cpu {
    fn device(&self) -> Device {
        Device::Cpu
    }

    fn policy(&self) -> &Policy {
        &POLICY
    }

    fn total_bytes(&self) -> u64 {
        host::share_bytes()
    }

    fn allocate(&self, bytes: usize, purpose: &str) -> Result<Memory> {
        allocate::allocate(bytes).ok_or_else(|| memory::out_of_memory(bytes, purpose).advising(SMALLER_CACHE))
    }

    fn upload(&self, mut target: Target, read: Reader) -> Result<()> {
        read(0, target.host())
    }

    fn download(&self, origin: Origin, _after: &Event, out: &mut [u8]) -> Result<()> {
        out.copy_from_slice(origin.host());
        Ok(())
    }

    fn copy(&self, _queue: Queue, origin: Origin, mut target: Target) -> Result<()> {
        target.host().copy_from_slice(origin.host());
        Ok(())
    }

    fn gather(&self, order: Order, positions: Range<u64>, columns: &mut [GatherColumn]) -> Result<()> {
        gather::gather(simd::Level::detect(), order, positions, columns)
    }

    fn gather_formed(&self, order: Order, positions: Range<u64>, column: &mut FormedColumn) -> Result<()> {
        ragged::gather(simd::Level::detect(), order, positions, column)
    }

    fn gather_stepped(&self, order: Order, positions: Range<u64>, column: &mut SteppedColumn) -> Result<()> {
        steps::gather(simd::Level::detect(), order, positions, column)
    }

    fn set(&self, mut target: Target, byte: u8) -> Result<()> {
        target.host().fill(byte);
        Ok(())
    }
}
