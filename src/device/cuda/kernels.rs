//! The kernels on one GPU, and which of them have been seen to work there.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Mutex;

use cudarc::driver::sys;

use super::driver::{Context, call, fetch};
use super::launch::THREADS;
use crate::error::Result;
use crate::fork::{Lazy, lock};

macro_rules! ptx {
    ($($file:literal),*) => {
        [$(concat!(include_str!(concat!(env!("OUT_DIR"), "/", $file, ".ptx")), "\0")),*]
    };
}

/// One for each file in `kernels/`.
const MODULES: [&str; 11] =
    ptx!("convert", "general", "image", "narrow", "picked", "ragged", "scalars", "scatter", "sparse", "upload", "wide");

/// The kernels that a module defines.
fn names(ptx: &str) -> impl Iterator<Item = &str> {
    ptx.split(".entry ").skip(1).filter_map(|entry| Some(entry.split_once('(')?.0))
}

struct Kernel {
    function: sys::CUfunction,
    /// Whether it passed the check at its first use.
    is_right: Lazy<bool>,
}

/// They last as long as their context does.
pub(super) struct Kernels {
    pub context: &'static Context,
    by_name: BTreeMap<&'static str, Kernel>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Sync for Kernels {}

impl Kernels {
    pub fn get(context: &'static Context) -> Result<&'static Self> {
        static LOADED: Mutex<BTreeMap<usize, &Kernels>> = Mutex::new(BTreeMap::new());
        // A forked child does not get into the context, so it never waits for the lock.
        context.with(|| {
            let mut loaded = lock(&LOADED);
            if let Some(&kernels) = loaded.get(&context.ordinal) {
                return Ok(kernels);
            }
            let kernels = Box::leak(Box::new(Self::load(context)?));
            Ok(*loaded.entry(context.ordinal).or_insert(kernels))
        })
    }

    /// All are loaded at once: loading can wait for the whole device, which must not happen in the midst of training.
    fn load(context: &'static Context) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for ptx in MODULES {
            // SAFETY: the context is current, and the PTX ends with a zero.
            let module = fetch(null_mut(), |module| unsafe { call!(cuModuleLoadData(module, ptx.as_ptr().cast())) })?;
            for name in names(ptx) {
                let text = CString::new(name).expect("a name has no zero");
                // SAFETY: the module is loaded, and the name ends with a zero.
                let function =
                    fetch(null_mut(), |it| unsafe { call!(cuModuleGetFunction(it, module, text.as_ptr())) })?;
                by_name.insert(name, Kernel { function, is_right: Lazy::default() });
            }
        }
        Ok(Self { context, by_name })
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Whether a kernel may be used. The first `check` that comes to a result decides for good.
    pub fn is_right(&self, name: &str, check: impl FnOnce() -> Result<bool>) -> Result<bool> {
        let check_aloud = || {
            let (passed, ordinal) = (check()?, self.context.ordinal);
            if !passed {
                log::warn!("the kernel {name} failed its check on cuda:{ordinal}; a slower way gives the same bytes");
            }
            Ok(passed)
        };
        self.by_name[name].is_right.get_or_make(check_aloud).copied()
    }

    /// Queues a kernel on a `grid` of blocks.
    ///
    /// # Safety
    ///
    /// `T` must be what the kernel takes, and with this grid it must keep the kernel within memory that it may use.
    pub unsafe fn launch<T>(&self, name: &str, stream: sys::CUstream, launch: (T, [u32; 2])) -> Result<()> {
        // SAFETY: the caller vouches for the same.
        unsafe { self.launch_with(THREADS, name, stream, launch) }
    }

    /// As [`launch`](Self::launch), for a kernel whose blocks have this many `threads`.
    ///
    /// # Safety
    ///
    /// As for that.
    pub unsafe fn launch_with<T>(
        &self,
        threads: u32,
        name: &str,
        stream: sys::CUstream,
        (mut argument, grid): (T, [u32; 2]),
    ) -> Result<()> {
        let (kernel, [x, y]) = (self.by_name[name].function, grid);
        let mut arguments = [(&raw mut argument).cast()];
        // SAFETY: the caller vouches for the argument, which the driver copies.
        self.context.with(|| unsafe {
            call!(cuLaunchKernel(kernel, x, y, 1, threads, 1, 1, 0, stream, arguments.as_mut_ptr(), null_mut()))
        })
    }
}
