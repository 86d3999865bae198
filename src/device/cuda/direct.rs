//! Uploads from registered host memory: by the copy engine for long pieces, and by `kernels/upload.cu` for short ones.

use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::Mutex;

use cudarc::driver::sys;

use super::driver::{Context, OwnedEvent, OwnedStream, call, fetch};
use super::kernels::Kernels;
use super::launch::WARP;
use super::ring::Ring;
use crate::device::backend::STAGING_BYTES;
use crate::device::direct::{Piece, Registered};
use crate::device::memory::{Memory, Target};
use crate::error::Result;
use crate::fork::lock;
use crate::memory;

/// On an H100, one call for each piece of this size reaches 88% of the link, and for a quarter of it 63%.
const ENGINE_BYTES: usize = 1 << 20;
/// On an H100, 2 to 4 multiprocessors fill the link, and more only slow the model down.
const BLOCKS: u32 = 4;
const THREADS: u32 = 1024;
/// What one warp fetches. No system's page is smaller.
const SEGMENT_BYTES: usize = 4096;
/// The most in one launch: enough for a task's 4 MiB in blocks that each cross a border.
const SEGMENTS: usize = 4096;
/// The bytes that are compared at a method's first use: all of a usual upload, so every block and piece has a part.
const CHECKED_BYTES: usize = STAGING_BYTES;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Segment {
    from: u64,
    to: u32,
    bytes: u32,
}

#[repr(C)]
struct Upload {
    segments: u64,
    target: u64,
    count: u64,
}

pub(super) fn register(context: &'static Context, pages: Memory) -> Result<Registered> {
    struct Registration(&'static Context, Memory);
    impl Drop for Registration {
        fn drop(&mut self) {
            let start = with_exposed_provenance_mut(self.1.all().address());
            // SAFETY: this address was registered, and whoever queued copies from it has waited for them.
            if self.0.with(|| unsafe { call!(cuMemHostUnregister(start)) }).is_err() {
                // Whatever was mapped there next would pass for these pages.
                std::mem::forget(std::mem::take(&mut self.1));
            }
        }
    }
    let (host_address, bytes) = (pages.all().address(), pages.len());
    let start = with_exposed_provenance_mut(host_address);
    let flags = sys::CU_MEMHOSTREGISTER_READ_ONLY | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
    // SAFETY: a context is current, the pointers are valid, and the pages stay mapped until they are unregistered.
    context.with(|| unsafe {
        call!(cuMemHostRegister_v2(start, bytes, flags))?;
        let _owner = Box::new(Registration(context, pages));
        let device_address = fetch(0, |address| call!(cuMemHostGetDevicePointer_v2(address, start, 0)))?;
        Ok(Registered { host_address, device_address, bytes, _owner })
    })
}

pub(super) struct Direct {
    kernels: &'static Kernels,
    /// It holds the kernel's segments. It also keeps few copies queued, so that a wait for the device stays short.
    ring: Ring,
    /// Whether the kernel and the copy engine gave the right bytes, once they have been tried.
    verdicts: [Mutex<Option<bool>>; 2],
}

impl Direct {
    pub fn new(kernels: &'static Kernels) -> Self {
        Self { kernels, ring: Ring::new(SEGMENTS * size_of::<Segment>()), verdicts: Default::default() }
    }

    /// As [`DirectUploads::upload`](crate::device::DirectUploads::upload).
    pub fn upload(
        &self,
        stream: &OwnedStream,
        target: Target,
        pieces: &[Piece],
        head: &dyn Fn(&mut [u8]) -> Result<()>,
    ) -> Result<bool> {
        assert!(pieces.iter().all(|(pages, bytes)| bytes.end <= pages.bytes));
        assert_eq!(pieces.iter().map(|(_, bytes)| bytes.len()).sum::<usize>(), target.len());
        let context = self.kernels.context;
        let by_engine = pieces.len() == 1 || target.len() / ENGINE_BYTES >= pieces.len();
        let method = if by_engine { Self::copy } else { Self::launch };
        let queue = || method(self, context, stream, target.address() as u64, pieces);
        let mut verdict = lock(&self.verdicts[usize::from(by_engine)]);
        if let Some(is_right) = *verdict {
            drop(verdict);
            return if is_right { queue().map(|()| true) } else { Ok(false) };
        }
        let bytes = target.len().min(CHECKED_BYTES);
        let mut both = memory::filled(2 * bytes, 0, "the check of a direct upload")?;
        let (due, found) = both.split_at_mut(bytes);
        head(due)?;
        // The target may hold the right bytes already, from an earlier fill or loader, or as zeros.
        // SAFETY: these are the first bytes of the target.
        context.with(|| unsafe { call!(cuMemsetD8Async(target.address() as u64, !due[0], bytes, stream.raw())) })?;
        queue()?;
        // The download below would spin while it waited.
        let done = OwnedEvent::new(context)?;
        // SAFETY: both sides have this length, and the stream is drained before `found` is released.
        context.with(|| unsafe {
            call!(cuEventRecord(done.raw(), stream.raw()))?;
            done.synchronize()?;
            call!(cuMemcpyDtoHAsync_v2(found.as_mut_ptr().cast(), target.address() as u64, bytes, stream.raw()))?;
            call!(cuStreamSynchronize(stream.raw()))
        })?;
        Ok(*verdict.insert(due == found))
    }

    fn copy(&self, context: &'static Context, stream: &OwnedStream, mut to: u64, pieces: &[Piece]) -> Result<()> {
        self.ring.send(context, stream, |_| {
            context.with(|| {
                for (pages, bytes) in pieces {
                    let from = with_exposed_provenance(pages.host_address + bytes.start);
                    // SAFETY: the piece lies within its pages, and the pieces fill the target.
                    unsafe { call!(cuMemcpyHtoDAsync_v2(to, from, bytes.len(), stream.raw()))? };
                    to += bytes.len() as u64;
                }
                Ok(())
            })
        })
    }

    fn launch(&self, context: &'static Context, stream: &OwnedStream, mut target: u64, pieces: &[Piece]) -> Result<()> {
        let cut = |(pages, bytes): &Piece| {
            let (base, start, end) = (pages.device_address, bytes.start, bytes.end);
            (start / SEGMENT_BYTES..end.div_ceil(SEGMENT_BYTES)).map(move |page| {
                let part = start.max(page * SEGMENT_BYTES)..end.min((page + 1) * SEGMENT_BYTES);
                (base + part.start as u64, part.len() as u32)
            })
        };
        let mut segments = pieces.iter().flat_map(cut).peekable();
        while segments.peek().is_some() {
            self.ring.send(context, stream, |buffer| {
                let (mut upload, mut to) = (Upload { segments: buffer.as_ptr().addr() as u64, target, count: 0 }, 0);
                for (out, (from, bytes)) in bytemuck::cast_slice_mut(buffer).iter_mut().zip(&mut segments) {
                    *out = Segment { from, to, bytes };
                    (to, upload.count) = (to + bytes, upload.count + 1);
                }
                target += u64::from(to);
                let grid = [(upload.count as u32).div_ceil(THREADS / WARP).min(BLOCKS), 1];
                // SAFETY: the kernel takes one `Upload`. It reads within the pages of the pieces, which fill the target.
                unsafe { self.kernels.launch_with(THREADS, "upload", stream.raw(), (upload, grid)) }
            })?;
        }
        Ok(())
    }
}
