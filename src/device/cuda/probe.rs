//! What the benchmark needs beyond the backend: a GPU's identity, and copies that bypass the ring.

use std::ffi::{CStr, c_char};

use super::driver::{self, Context, OwnedStream, Pinned, call, fetch};
use crate::device::memory::Memory;
use crate::error::Result;
use crate::memory;

pub(crate) fn device_count() -> Result<usize> {
    driver::device_count()
}

/// A GPU's name and PCI address.
pub(crate) fn identify(ordinal: usize) -> Result<(String, String)> {
    fn text(write: impl FnOnce(*mut c_char, i32) -> Result<()>) -> Result<String> {
        let mut bytes = [0u8; 256];
        write(bytes.as_mut_ptr().cast(), bytes.len() as i32 - 1)?;
        Ok(CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into_owned())
    }
    // SAFETY: the driver is initialised, and each buffer is as long as it is said to be.
    Context::get(ordinal)?.with(|| unsafe {
        let device = fetch(0, |device| call!(cuDeviceGet(device, ordinal as i32)))?;
        let name = text(|name, length| call!(cuDeviceGetName(name, length, device)))?;
        Ok((name, text(|address, length| call!(cuDeviceGetPCIBusId(address, length, device)))?.to_lowercase()))
    })
}

/// Pageable and pinned memory of one size, and room for it on a GPU.
pub(crate) struct Link {
    context: &'static Context,
    stream: OwnedStream,
    target: Memory,
    pageable: Vec<u8>,
    pinned: Pinned,
}

impl Link {
    pub fn new(ordinal: usize, bytes: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Self> {
        let context = Context::get(ordinal)?;
        let mut pinned = Pinned::new(context, bytes)?;
        fill(pinned.bytes())?;
        let (stream, target) = (OwnedStream::new(context)?, context.allocate(bytes, "the benchmark's target")?);
        Ok(Self {
            context,
            stream,
            target,
            pageable: memory::concat(&[pinned.bytes()], "the benchmark's source")?,
            pinned,
        })
    }

    /// Uploads the first `count` pieces of `size` bytes, one call each, and waits for them.
    pub fn upload(&mut self, pinned: bool, size: usize, count: usize) -> Result<()> {
        let source = if pinned { self.pinned.bytes() } else { &mut self.pageable[..] };
        self.context.with(|| {
            let queued = source.chunks_exact(size).take(count).enumerate().try_for_each(|(index, piece)| {
                let address = self.target.origin(index * size..(index + 1) * size).address() as u64;
                // SAFETY: both sides have this size, and the stream is drained before either is released.
                unsafe { call!(cuMemcpyHtoDAsync_v2(address, piece.as_ptr().cast(), size, self.stream.raw())) }
            });
            // SAFETY: the stream is alive.
            unsafe { call!(cuStreamSynchronize(self.stream.raw())) }.and(queued)
        })
    }
}
