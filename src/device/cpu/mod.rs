//! The CPU device: host memory, and work that is done when the call returns.

mod allocate;
mod convert;
mod expand;
mod gather;
mod locate;
mod simd;

use std::ops::Range;

use super::{Backend, Device, Event, GatherColumn, Memory, Order, Origin, Queue, Reader, SMALLER_CACHE, Target};
use crate::error::Result;
use crate::{host, memory};

pub(super) struct Cpu;

impl Backend for Cpu {
    fn device(&self) -> Device {
        Device::Cpu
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

    fn set(&self, mut target: Target, byte: u8) -> Result<()> {
        target.host().fill(byte);
        Ok(())
    }
}
