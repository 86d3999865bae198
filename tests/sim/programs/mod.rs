//! The programs that tests/sim_driver.rs runs on the simulated driver, and what they share.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaStream, DeviceRepr, LaunchConfig, PushKernelArg, result};
use cudarc::nvrtc::Ptx;

/// Declares ignored tests that do nothing but say so unless the driver is the simulated one.
macro_rules! programs {
    ($(fn $name:ident() $body:block)*) => {$(
        #[test]
        #[ignore = "another test runs it on the simulated driver"]
        fn $name() {
            if crate::sim::active() $body else {
                eprintln!("skipped: this is not the simulated driver");
            }
        }
    )*};
}

mod controls;
mod correct;
mod planted;
mod registered;

/// The argument of the kernels in kernels/probes.cu.
#[repr(C)]
struct Probe {
    to: u64,
    from: u64,
    step: u64,
}
unsafe impl DeviceRepr for Probe {}

/// A context that orders nothing on its own, its first two streams, and the probe kernels.
struct Gpu {
    context: Arc<CudaContext>,
    one: Arc<CudaStream>,
    two: Arc<CudaStream>,
    copy: CudaFunction,
    reverse: CudaFunction,
}

impl Gpu {
    fn new() -> Self {
        let context = CudaContext::new(0).unwrap();
        unsafe { context.disable_event_tracking() };
        let module = context.load_module(Ptx::from_src(".entry probe_copy() .entry probe_reverse()")).unwrap();
        Self {
            one: context.new_stream().unwrap(),
            two: context.new_stream().unwrap(),
            copy: module.load_function("probe_copy").unwrap(),
            reverse: module.load_function("probe_reverse").unwrap(),
            context,
        }
    }

    /// Copies `count` units of 16 bytes, each `step` units after the last, with one block for each along the y axis.
    fn copy(&self, stream: &CudaStream, to: u64, from: u64, count: u32, step: u64) {
        let config = LaunchConfig { grid_dim: (1, count, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        unsafe { stream.launch_builder(&self.copy).arg(&Probe { to, from, step }).launch(config) }.unwrap();
    }

    /// Reverses two runs of `words` words.
    fn reverse(&self, to: u64, from: u64, words: u32, barrier: bool) {
        let config = LaunchConfig { grid_dim: (2, 1, 1), block_dim: (words, 1, 1), shared_mem_bytes: 0 };
        let probe = Probe { to, from, step: barrier.into() };
        unsafe { self.one.launch_builder(&self.reverse).arg(&probe).launch(config) }.unwrap();
    }
}

fn alloc(bytes: usize) -> u64 {
    unsafe { result::malloc_sync(bytes) }.unwrap()
}

fn free(pointer: u64) {
    unsafe { result::free_sync(pointer) }.unwrap();
}

fn pinned(bytes: usize) -> &'static mut [u8] {
    unsafe { std::slice::from_raw_parts_mut(result::malloc_host(bytes, 0).unwrap().cast(), bytes) }
}

fn free_pinned(buffer: &mut [u8]) {
    unsafe { result::free_host(buffer.as_mut_ptr().cast()) }.unwrap();
}

fn memset(stream: &CudaStream, to: u64, value: u8, bytes: usize) {
    unsafe { result::memset_d8_async(to, value, bytes, stream.cu_stream()) }.unwrap();
}

fn upload<T>(stream: &CudaStream, to: u64, from: &[T]) {
    unsafe { result::memcpy_htod_async(to, from, stream.cu_stream()) }.unwrap();
}

fn download<T: Clone + Default>(stream: &CudaStream, from: u64, count: usize) -> Vec<T> {
    let mut values = vec![T::default(); count];
    unsafe { result::memcpy_dtoh_async(&mut values, from, stream.cu_stream()) }.unwrap();
    stream.synchronize().unwrap();
    values
}
