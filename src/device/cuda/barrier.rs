//! A wait for the whole device that leaves graph captures alone.
//!
//! `cuCtxSynchronize` and `cuCtxRecordEvent` invalidate every capture in their context, whatever its thread and mode,
//! and no call tells whether one is under way. Freeing memory also waits for the device, and a thread in the relaxed
//! mode may do that beside any capture. NVIDIA says only that a free *may* wait, so each driver has to show that it does.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use cudarc::driver::sys::{self, CUdeviceptr, CUresult};

/// A failure has the driver function's name, and its status.
type Result<T> = std::result::Result<T, (&'static str, CUresult)>;

macro_rules! call {
    ($function:ident $arguments:tt) => {
        (sys::$function $arguments).result().map_err(|error| (stringify!($function), error.0))
    };
}

/// A whole page of the device. A driver could take back a part of one without unmapping it, and so without waiting.
const TOKEN_BYTES: usize = 2 << 20;
/// Far longer than a free that waits for nothing.
const HELD_FOR: Duration = Duration::from_millis(10);

fn allocate(bytes: usize) -> Result<CUdeviceptr> {
    let mut address = 0;
    // SAFETY: the pointer is valid.
    unsafe { call!(cuMemAlloc_v2(&mut address, bytes)) }.map(|()| address)
}

/// Blocks until all work in the current context is done. Unless `frees_wait`, or on a card with no room for the token,
/// that breaks a capture, which is better than writing over what is still being read.
pub(super) fn wait(frees_wait: bool) -> Result<()> {
    // SAFETY: nothing else knows of the token.
    unsafe {
        match frees_wait.then(|| allocate(TOKEN_BYTES)) {
            Some(Ok(token)) => call!(cuMemFree_v2(token)),
            _ => call!(cuCtxSynchronize()),
        }
    }
}

unsafe extern "C" fn hold(released: *mut c_void) {
    // SAFETY: `frees_wait` gave up this reference, and the driver calls once.
    let released = unsafe { Arc::from_raw(released.cast::<AtomicBool>()) };
    std::thread::sleep(HELD_FOR);
    released.store(true, SeqCst);
}

/// Whether a free waits for work that has nothing to do with the freed memory. It holds `stream` up for a moment.
///
/// # Safety
///
/// `stream` must be a live, non-blocking stream of the current context.
pub(super) unsafe fn frees_wait(stream: sys::CUstream) -> Result<bool> {
    let (released, written) = (Arc::new(AtomicBool::new(false)), allocate(1)?);
    // SAFETY: the caller vouches for the stream, and `written` is freed only once that is drained.
    unsafe {
        let waited = allocate(TOKEN_BYTES).and_then(|token| {
            let queued = call!(cuLaunchHostFunc(stream, Some(hold), Arc::into_raw(released.clone()).cast_mut().cast()))
                .and_then(|()| call!(cuMemsetD8Async(written, 0, 1, stream)));
            let held = !released.load(SeqCst);
            call!(cuMemFree_v2(token)).and(queued).map(|()| held && released.load(SeqCst))
        });
        call!(cuStreamSynchronize(stream)).and(call!(cuMemFree_v2(written))).and(waited)
    }
}
