//! Owned handles over cudarc's raw bindings.
//!
//! cudarc's safe layer is not used here. It leaves its context current on the caller's thread, and its event tracking
//! makes disjoint parts of one allocation wait for each other.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut, with_exposed_provenance_mut};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use cudarc::driver::sys::{self, CUresult};

use super::barrier;
use crate::device::backend::SMALLER_CACHE;
use crate::device::memory::Memory;
use crate::error::{Error, Result};
use crate::fork::{self, Lazy, lock};
use crate::memory;

/// Calls a driver function, and names it if it fails.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::device::cuda::driver::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
pub(super) use call;

pub(super) fn check(function: &str, status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut name = null();
    // SAFETY: the driver writes a pointer to a static string, or leaves the null.
    let name = unsafe {
        let _ = sys::cuGetErrorName(status, &mut name);
        if name.is_null() { c"an unknown error" } else { CStr::from_ptr(name) }
    };
    let hint = match status {
        CUresult::CUDA_ERROR_STUB_LIBRARY => "; a toolkit's stubs folder is on the library path, ahead of the driver",
        CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => "; bunchline needs NVIDIA driver 525 or later",
        CUresult::CUDA_ERROR_INVALID_PTX => "; bunchline needs compute capability 7.0 or later",
        _ => "",
    };
    Err(Error::Device(format!("CUDA's {function} failed with {} ({}){hint}", name.to_string_lossy(), status as u32)))
}

/// Makes a call that writes one value.
pub(super) fn fetch<T>(mut value: T, call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    call(&mut value)?;
    Ok(value)
}

fn forked() -> Error {
    Error::Device("CUDA cannot be used in a forked child; start it with spawn instead".into())
}

/// Loads the driver, and counts the GPUs. In the child of a process that has begun to, this fails before any call.
pub(super) fn device_count() -> Result<usize> {
    static STARTED_BY: AtomicU32 = AtomicU32::new(0);

    let missing = || Error::Device("no NVIDIA driver was found (libcuda.so.1 did not load)".into());
    #[cfg(feature = "cudarc-dynamic-loading")]
    // SAFETY: it only tries to open the driver's library.
    if !unsafe { sys::is_culib_present() } {
        return Err(missing());
    }
    let process = fork::process();
    if STARTED_BY.compare_exchange(0, process, SeqCst, SeqCst).is_err_and(|other| other != process) {
        return Err(forked());
    }
    // SAFETY: cuInit has no preconditions. cudarc panics if another crate chose dynamic loading and there is no driver.
    std::panic::catch_unwind(|| unsafe { call!(cuInit(0)) }).map_err(|_| missing())??;
    // SAFETY: the pointer is valid.
    Ok(fetch(0, |count| unsafe { call!(cuDeviceGetCount(count)) })? as usize)
}

/// A driver that is too old to know of one of these abilities says no.
fn reads_mappings(device: sys::CUdevice) -> bool {
    use sys::CUdevice_attribute::*;
    let needed = [
        CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED,
        CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY,
        // With this, a kernel finds pinned memory at its address on the host.
        CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING,
    ];
    // SAFETY: the driver is initialised, and the pointer is valid.
    let ask = |attribute| fetch(0, |value| unsafe { call!(cuDeviceGetAttribute(value, attribute, device)) });
    needed.into_iter().all(|attribute| ask(attribute).is_ok_and(|value| value != 0))
}

/// A GPU's primary context, the one that PyTorch and cudarc use. It lasts as long as the
/// process, because making one takes a large part of a second.
pub(super) struct Context {
    pub ordinal: usize,
    pub total_bytes: u64,
    pub multiprocessors: u32,
    /// Whether it can read a read-only mapping of the host's.
    pub reads_mappings: bool,
    handle: sys::CUcontext,
    /// Whether freeing memory waits for the whole device, once that is known.
    frees_wait: Lazy<bool>,
    process: u32,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Sync for Context {}

impl Context {
    pub fn get(ordinal: usize) -> Result<&'static Self> {
        static OPEN: Mutex<BTreeMap<usize, &Context>> = Mutex::new(BTreeMap::new());
        // A forked child gets no further, so it never waits for the lock.
        let count = device_count()?;
        if ordinal >= count {
            return Err(Error::Device(format!("there is no cuda:{ordinal}: the driver sees {count} GPU(s)")));
        }
        let mut open = lock(&OPEN);
        if let Some(context) = open.get(&ordinal) {
            return Ok(context);
        }
        let context = Box::leak(Box::new(Self::new(ordinal)?));
        Ok(open.entry(ordinal).or_insert(context))
    }

    fn new(ordinal: usize) -> Result<Self> {
        // SAFETY: the driver is initialised, and every pointer is valid.
        unsafe {
            let device = fetch(0, |device| call!(cuDeviceGet(device, ordinal as i32)))?;
            let attribute = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
            Ok(Self {
                ordinal,
                total_bytes: fetch(0, |bytes| call!(cuDeviceTotalMem_v2(bytes, device)))? as u64,
                multiprocessors: fetch(0, |count| call!(cuDeviceGetAttribute(count, attribute, device)))? as u32,
                reads_mappings: reads_mappings(device),
                handle: fetch(null_mut(), |handle| call!(cuDevicePrimaryCtxRetain(handle, device)))?,
                frees_wait: Lazy::default(),
                process: fork::process(),
            })
        }
    }

    /// Runs `work` with this context current and in the relaxed capture mode, then gives the thread its own back. In
    /// the default mode, allocating or waiting would break a graph that another thread is capturing.
    pub fn with<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        struct Restore(sys::CUstreamCaptureMode);
        impl Drop for Restore {
            fn drop(&mut self) {
                // SAFETY: this undoes the exchange and the push below.
                unsafe {
                    let _ = sys::cuThreadExchangeStreamCaptureMode(&mut self.0);
                    let _ = sys::cuCtxPopCurrent_v2(&mut null_mut());
                }
            }
        }
        // This also makes every handle leak in a forked child, where the driver must not be called.
        if self.process != fork::process() {
            return Err(forked());
        }
        // SAFETY: the context is retained for good.
        unsafe { call!(cuCtxPushCurrent_v2(self.handle))? };
        let mut restore = Restore(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
        // SAFETY: the pointer is valid.
        let _ = unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut restore.0) };
        work()
    }

    /// Finds out, once, how to wait for the device. If that fails, as on a full card, the next call tries again.
    pub fn choose_barrier(&self, stream: &OwnedStream) {
        let try_out = || {
            // SAFETY: the stream is ours, and so non-blocking. Its device is still being opened.
            unsafe { barrier::frees_wait(stream.raw()) }.or_else(|(name, status)| check(name, status).map(|()| false))
        };
        let _ = self.with(|| self.frees_wait.get_or_make(try_out));
    }

    /// Blocks until all work on the device is done, and leaves graph captures alone where the driver allows it.
    pub fn synchronize(&self) -> Result<()> {
        self.with(|| barrier::wait(self.frees_wait.get() == Some(&true)).or_else(|(name, status)| check(name, status)))
    }

    pub fn free_bytes(&self) -> Result<u64> {
        // SAFETY: a context is current, and the pointers are valid.
        Ok(self.with(|| fetch(0, |free| unsafe { call!(cuMemGetInfo_v2(free, &mut 0)) }))? as u64)
    }

    pub fn allocate(&'static self, bytes: usize, purpose: &str) -> Result<Memory> {
        struct Allocation(&'static Context, sys::CUdeviceptr);
        impl Drop for Allocation {
            fn drop(&mut self) {
                // Queued work may still use the memory, and the driver does not promise to wait for it.
                if self.0.synchronize().is_ok() {
                    // SAFETY: the pointer came from cuMemAlloc, and nothing uses it any more.
                    let _ = self.0.with(|| unsafe { call!(cuMemFree_v2(self.1)) });
                }
            }
        }
        let mut address = 0;
        // SAFETY: a context is current, and the pointers are valid.
        self.with(|| unsafe {
            // A driver may call an absurd size invalid rather than too large.
            if bytes as u64 <= self.total_bytes {
                let status = sys::cuMemAlloc_v2(&mut address, bytes.max(1));
                if status != CUresult::CUDA_ERROR_OUT_OF_MEMORY {
                    return check("cuMemAlloc", status);
                }
            }
            Err(Error::OutOfMemory {
                device: format!("cuda:{}", self.ordinal),
                purpose: purpose.into(),
                bytes: bytes as u64,
                free_bytes: self.free_bytes()?,
                total_bytes: self.total_bytes,
                remedy: SMALLER_CACHE.into(),
            })
        })?;
        // SAFETY: the allocation is new, and lasts until its owner is dropped.
        Ok(unsafe { Memory::owned(address as usize, bytes, false, Allocation(self, address)) })
    }
}

/// One of our streams. It has no implicit order with the default stream.
pub(super) struct OwnedStream(&'static Context, usize);

impl OwnedStream {
    pub fn new(context: &'static Context) -> Result<Self> {
        Self::with_priority(context, 0)
    }

    /// One whose kernels take the next multiprocessor that comes free, instead of waiting for the whole of a model's.
    pub fn urgent(context: &'static Context) -> Result<Self> {
        Self::with_priority(context, -1)
    }

    fn with_priority(context: &'static Context, priority: i32) -> Result<Self> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: a context is current, and the pointer is valid. The driver clamps the priority to those that it has.
        let create = |handle| unsafe { call!(cuStreamCreateWithPriority(handle, flags, priority)) };
        Ok(Self(context, context.with(|| fetch(null_mut(), create))?.expose_provenance()))
    }

    pub fn raw(&self) -> sys::CUstream {
        with_exposed_provenance_mut(self.1)
    }
}

impl Drop for OwnedStream {
    fn drop(&mut self) {
        // SAFETY: the stream is ours. The driver lets its queued work finish.
        let _ = self.0.with(|| unsafe { call!(cuStreamDestroy_v2(self.raw())) });
    }
}

/// An event that a waiting thread sleeps on.
pub(super) struct OwnedEvent(&'static Context, usize);

impl OwnedEvent {
    pub fn new(context: &'static Context) -> Result<Self> {
        use sys::CUevent_flags::{CU_EVENT_BLOCKING_SYNC, CU_EVENT_DISABLE_TIMING};
        let flags = CU_EVENT_DISABLE_TIMING as u32 | CU_EVENT_BLOCKING_SYNC as u32;
        // SAFETY: a context is current, and the pointer is valid.
        let handle = context.with(|| fetch(null_mut(), |handle| unsafe { call!(cuEventCreate(handle, flags)) }))?;
        Ok(Self(context, handle.expose_provenance()))
    }

    pub fn raw(&self) -> sys::CUevent {
        with_exposed_provenance_mut(self.1)
    }

    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        self.0.with(|| match unsafe { sys::cuEventQuery(self.raw()) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => check("cuEventQuery", status).map(|()| true),
        })
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is alive.
        self.0.with(|| unsafe { call!(cuEventSynchronize(self.raw())) })
    }
}

impl Drop for OwnedEvent {
    fn drop(&mut self) {
        // SAFETY: the event is ours. Waits that are already queued stay valid.
        let _ = self.0.with(|| unsafe { call!(cuEventDestroy_v2(self.raw())) });
    }
}

/// Page-locked host memory, which the GPU reads without the processor's help.
pub(super) struct Pinned {
    context: &'static Context,
    address: usize,
    bytes: usize,
}

impl Pinned {
    pub fn new(context: &'static Context, bytes: usize) -> Result<Self> {
        let mut pointer: *mut c_void = null_mut();
        // Not write-combined: decoders read back what they write.
        // SAFETY: a context is current, and the pointer is valid.
        context.with(|| match unsafe { sys::cuMemHostAlloc(&mut pointer, bytes, 0) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(memory::out_of_memory(bytes, "a pinned staging buffer")),
            status => check("cuMemHostAlloc", status),
        })?;
        // SAFETY: the driver just allocated these bytes.
        unsafe { pointer.cast::<u8>().write_bytes(0, bytes) };
        Ok(Self { context, address: pointer.expose_provenance(), bytes })
    }

    /// No queued copy may be reading the buffer, or it uploads a mix of old and new bytes.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are ours and initialised.
        unsafe { std::slice::from_raw_parts_mut(with_exposed_provenance_mut(self.address), self.bytes) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if self.context.synchronize().is_ok() {
            // SAFETY: the pointer came from cuMemHostAlloc, and no copy reads it any more.
            let _ = self.context.with(|| unsafe { call!(cuMemFreeHost(with_exposed_provenance_mut(self.address))) });
        }
    }
}
