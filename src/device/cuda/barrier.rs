//! A wait for the whole device that leaves graph captures alone.
//!
//! `cuCtxSynchronize` and `cuCtxRecordEvent` invalidate every capture in their context, whatever its thread and mode,
//! and no call tells whether one is under way. Freeing memory also waits for the device, and a thread in the relaxed
//! mode may do that beside any capture. NVIDIA says only that a free *may* wait, so each driver has to show that it does.

use std::ffi::c_void;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUdeviceptr, CUresult};

use crate::fork::lock;

/// A failure has the driver function's name, and its status.
type Result<T> = std::result::Result<T, (&'static str, CUresult)>;

macro_rules! call {
    ($function:ident $arguments:tt) => {
        (sys::$function $arguments).result().map_err(|error| (stringify!($function), error.0))
    };
}

/// A whole page of the device. A driver could take back a part of one without unmapping it, and so without waiting.
const TOKEN_BYTES: usize = 2 << 20;
/// A free that is merely slow could pass one trial, if its thread is held up at the wrong moment.
const TRIALS: usize = 3;
const SHORTEST_HOLD: Duration = Duration::from_millis(5);
/// It also ends the hold under a driver that runs work as it is queued, as with `CUDA_LAUNCH_BLOCKING`.
const LONGEST_HOLD: Duration = Duration::from_millis(500);

fn allocate(bytes: usize) -> Result<CUdeviceptr> {
    let mut address = 0;
    // SAFETY: the pointer is valid.
    unsafe { call!(cuMemAlloc_v2(&mut address, bytes)) }.map(|()| address)
}

fn free(address: CUdeviceptr) -> Result<()> {
    // SAFETY: only this file's own allocations come here, once no queued work uses them.
    unsafe { call!(cuMemFree_v2(address)) }
}

/// Blocks until all work in the current context is done. Unless `frees_wait`, or on a card with no room for the token,
/// that breaks a capture, which is better than writing over what is still being read.
pub(super) fn wait(frees_wait: bool) -> Result<()> {
    match frees_wait.then(|| allocate(TOKEN_BYTES)) {
        Some(Ok(token)) => free(token),
        // SAFETY: it has no preconditions.
        _ => unsafe { call!(cuCtxSynchronize()) },
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Queueing,
    Freeing,
    Released,
}

/// Work that keeps a stream busy until a free has returned, or has had ample time to.
struct Hold {
    stage: Mutex<Stage>,
    moved: Condvar,
    lasts: Duration,
}

impl Hold {
    /// Moves on to `next`, and tells whether it had not got there yet.
    fn advance(&self, next: Stage) -> bool {
        let mut stage = lock(&self.stage);
        let is_first = *stage < next;
        if is_first {
            *stage = next;
            self.moved.notify_all();
        }
        is_first
    }

    fn sleep_during(&self, now: Stage, longest: Duration) {
        let woken = self.moved.wait_timeout_while(lock(&self.stage), longest, |stage| *stage == now);
        drop(woken.unwrap_or_else(PoisonError::into_inner));
    }

    unsafe extern "C" fn run(hold: *mut c_void) {
        // SAFETY: `outlasts` gave up this reference, and the driver calls once.
        let hold = unsafe { Arc::from_raw(hold.cast::<Self>()) };
        hold.sleep_during(Stage::Queueing, LONGEST_HOLD);
        hold.sleep_during(Stage::Freeing, hold.lasts);
        hold.advance(Stage::Released);
    }
}

/// Whether a free outlasts work on `stream` that takes so long.
///
/// # Safety
///
/// As for [`frees_wait`], and `written` must be a byte of device memory that nothing else uses.
unsafe fn outlasts(lasts: Duration, stream: sys::CUstream, written: CUdeviceptr) -> Result<bool> {
    let hold = Arc::new(Hold { stage: Mutex::new(Stage::Queueing), moved: Condvar::new(), lasts });
    // SAFETY: the caller vouches for the stream and the byte.
    let waited = (|| unsafe {
        call!(cuLaunchHostFunc(stream, Some(Hold::run), Arc::into_raw(hold.clone()).cast_mut().cast()))?;
        call!(cuMemsetD8Async(written, 0, 1, stream))?;
        // As in `wait`, the token is younger than the work. A driver could know that none of that work uses it.
        let was_held = hold.advance(Stage::Freeing);
        free(allocate(TOKEN_BYTES)?)?;
        let returned_first = hold.advance(Stage::Released);
        Ok(was_held && !returned_first && sys::cuStreamQuery(stream) == CUresult::CUDA_SUCCESS)
    })();
    hold.advance(Stage::Released);
    // SAFETY: the caller vouches for the stream.
    unsafe { call!(cuStreamSynchronize(stream)) }.and(waited)
}

/// Whether a free waits for work that has nothing to do with the freed memory. It holds `stream` up for a moment.
///
/// # Safety
///
/// `stream` must be a live, non-blocking stream of the current context, which no other thread uses.
pub(super) unsafe fn frees_wait(stream: sys::CUstream) -> Result<bool> {
    let written = allocate(1)?;
    let trials = || {
        // This one may have to wait for the caller's own work.
        free(allocate(TOKEN_BYTES)?)?;
        for _ in 0..TRIALS {
            // Where many processes start at once, even a free that waits for nothing takes long.
            let start = Instant::now();
            free(allocate(TOKEN_BYTES)?)?;
            // SAFETY: the caller vouches for the stream, and the byte is ours.
            if !unsafe { outlasts((SHORTEST_HOLD + 4 * start.elapsed()).min(LONGEST_HOLD), stream, written)? } {
                return Ok(false);
            }
        }
        Ok(true)
    };
    let verdict = trials();
    free(written).and(verdict)
}
