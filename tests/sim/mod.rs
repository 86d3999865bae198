//! A simulated `libcuda.so`, so that the real CUDA code and the real kernel source run on a host with no GPU.
//!
//! A test binary declares `mod sim;` and has a test call [`assert_passes`], which runs other tests of that binary in a
//! child process on the simulated driver. A race, an access out of bounds or misaligned, or a use after free prints
//! one line, `simulated driver: KIND: ...`, and aborts that process. New memory is filled with [`POISON`].
//!
//! | Variable | Meaning |
//! |---|---|
//! | `BUNCHLINE_SIM_ORDER` | When queued work runs: `late` (the default), `eager` or `random:SEED` |
//! | `BUNCHLINE_SIM_READ_ONLY` | Whether read-only memory can be registered: `yes` (the default), `no`, `unknown` to an old driver, or with `wrong` bytes |
//! | `BUNCHLINE_SIM_MEMORY` | Bytes of each device; 1 GiB by default |
//! | `BUNCHLINE_SIM_DEVICES` | How many devices there are; 1 by default |
//! | `BUNCHLINE_SIM_FREE` | Whether `cuMemFree` `returns` at once (the default) or `waits` for the device. With `dawdles` it is slow and waits for nothing, and with `spares-older` it waits only if work was queued since the allocation |
//! | `BUNCHLINE_SIM_EVENT_CONTEXT` | Whether waiting for an event, or destroying it, takes a `current` context (the default) or uses its `own`, as cubecl expects |
//! | `BUNCHLINE_SIM_DROP_WAIT` | Plants a bug, by ignoring one kind of wait |
//!
//! The kinds of wait are `stream:K` (`cuStreamWaitEvent` on the K-th stream created, from 1; 0 is the legacy stream),
//! `stream:per-thread`, `stream:all`, `event-sync`, `event-sync:K` (only for events of that stream), `stream-sync`,
//! `stream-sync:per-thread` and `context-sync`.
//!
//! The driver's state belongs to the process, and all host threads count as one: a wait on any of them orders what all
//! do next. So a test that reads [`counters`], injects errors or expects a finding needs a child to itself
//! (`--exact NAME`), and a suite is checked most strictly with `--test-threads=1`.
//!
//! It cannot show speed, the PTX or its compilation, races between the threads of one kernel, overruns that stay inside
//! one allocation, or the host's own use of device memory.
#![allow(clippy::disallowed_types, reason = "these tests never fork")]
#![allow(dead_code, reason = "each test binary uses a part")]
#![allow(unsafe_code, reason = "the controls are C functions")]

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::{env, fs, io, ptr};

/// One value of `BUNCHLINE_SIM_ORDER` of each kind.
pub const ORDERS: [&str; 3] = ["late", "eager", "random:1"];

/// Every byte of new device, pinned and shared memory.
pub const POISON: u8 = 0xa5;

/// The status with which build.sh says that this host has no suitable compiler.
const CANNOT_BUILD: i32 = 77;

/// Whether this process can start children on the simulated driver. If not, says that the calling test is skipped.
pub fn available() -> bool {
    let Err(reason) = library() else { return true };
    // Not `eprintln!`, which the test harness hides when a test passes.
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    io::stderr().write_all(format!("skipped {test}: {reason}\n").as_bytes()).unwrap();
    false
}

/// A command whose process gets the simulated driver. Panics unless [`available`].
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let folder = library().as_ref().expect("the simulated driver is not available").clone();
    let inherited = env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty());
    let path = env::join_paths([folder].into_iter().chain(inherited.iter().flat_map(env::split_paths))).unwrap();
    let mut command = Command::new(program);
    command.env("LD_LIBRARY_PATH", path).env("BUNCHLINE_TEST_DEVICE", "cuda");
    command
}

/// Runs this binary's matching tests, ignored ones included, on the simulated driver. Panics unless [`available`].
///
/// `filter` is split at spaces, so it may hold several names and flags such as `--exact` or `--skip NAME`.
pub fn run(filter: &str, env: &[(&str, &str)]) -> Output {
    let mut command = command(env::current_exe().unwrap());
    command.arg("--include-ignored").args(filter.split_whitespace()).envs(env.iter().copied());
    command.output().expect("the test binary starts")
}

/// Asserts that [`run`] runs at least one test and that all pass, or says that it is skipped.
#[track_caller]
pub fn assert_passes(filter: &str, env: &[(&str, &str)]) {
    if available() {
        let output = run(filter, env);
        let report = report(filter, env, &output);
        assert!(output.status.success(), "{report}");
        let passed = report.rsplit_once("test result: ok. ").map(|(_, summary)| summary);
        assert!(passed.is_some_and(|summary| !summary.starts_with("0 passed")), "no test ran: {report}");
    }
}

/// Asserts that [`run`] ends in a finding of this kind, such as `race`, or says that it is skipped.
#[track_caller]
pub fn assert_finds(kind: &str, filter: &str, env: &[(&str, &str)]) {
    if available() {
        let output = run(filter, env);
        let report = report(filter, env, &output);
        let found = report.contains(&format!("simulated driver: {kind}:"));
        assert!(found && !output.status.success(), "expected a finding of kind `{kind}`: {report}");
    }
}

fn report(filter: &str, env: &[(&str, &str)], output: &Output) -> String {
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    format!("`{filter}` with {env:?} ended with {}\n{stdout}{stderr}", output.status)
}

/// The folder that holds the library, built on first use, or why there is none.
fn library() -> &'static Result<PathBuf, String> {
    static FOLDER: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let script = root.join("tests/sim/build.sh");
        if active() {
            return Err("it already runs on the simulated driver".into());
        } else if !cfg!(target_os = "linux") {
            return Err("the simulated driver needs Linux".into());
        } else if !script.exists() {
            return Err("the simulated driver's sources are not on this host".into());
        }

        let mut hasher = DefaultHasher::new();
        // The PTX holds a hash of the kernels' sources.
        for source in ["kernels/ptx", "tests/sim/build.sh", "tests/sim/driver", "tests/sim/kernels"] {
            hash_files(&root.join(source), &mut hasher);
        }
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("sim-{:016x}", hasher.finish()));
        // The script builds aside and renames, so processes that get here together do no harm.
        if !folder.join("libcuda.so").exists() {
            let output = Command::new("sh").arg(script).arg(&folder).output().expect("sh starts");
            let errors = String::from_utf8_lossy(&output.stderr);
            if output.status.code() == Some(CANNOT_BUILD) {
                return Err(errors.trim().into());
            }
            assert!(output.status.success(), "the simulated driver does not build:\n{errors}");
        }
        Ok(folder)
    })
}

fn hash_files(path: &Path, hasher: &mut DefaultHasher) {
    if path.is_dir() {
        let mut entries: Vec<_> = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()).collect();
        entries.sort();
        entries.iter().for_each(|entry| hash_files(entry, hasher));
    } else {
        fs::read(path).unwrap().hash(hasher);
    }
}

/// Whether this process runs on the simulated driver.
pub fn active() -> bool {
    symbol(c"bunchline_sim_counters").is_some()
}

/// What the driver holds now and has done so far, over all devices and threads.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Device memory allocated and not freed.
    pub device_bytes: u64,
    /// The most that `device_bytes` has been since [`reset_peak`].
    pub peak_device_bytes: u64,
    /// Pinned memory allocated and not freed.
    pub pinned_bytes: u64,
    /// Streams created and not destroyed.
    pub streams: u64,
    /// Events created and not destroyed.
    pub events: u64,
    /// Bytes queued for copying from host to device.
    pub uploaded_bytes: u64,
    /// Kernels launched.
    pub launches: u64,
    /// Waits for a whole device: calls of `cuCtxSynchronize`, and frees that wait.
    pub context_syncs: u64,
    /// Calls that [`fail_any`] counts: all but those that describe an error.
    pub calls: u64,
}

/// Reads the counters. Like the other controls, panics unless [`active`].
pub fn counters() -> Counters {
    let mut counters = Counters::default();
    // SAFETY: the signature is that in control.cpp, and `Counters` has the layout of the struct in driver.h.
    unsafe { control::<extern "C" fn(&mut Counters)>(c"bunchline_sim_counters")(&mut counters) };
    counters
}

/// How often the kernel of this name has been launched.
pub fn launches(kernel: &str) -> u64 {
    let name = CString::new(kernel).unwrap();
    // SAFETY: the signature is that in kernels.cpp, and the name is a C string.
    let count = unsafe { control::<extern "C" fn(*const c_char) -> i64>(c"bunchline_sim_launches")(name.as_ptr()) };
    count.try_into().unwrap_or_else(|_| panic!("there is no kernel {kernel}"))
}

/// Makes a kernel wrong from now on: it leaves out its last block. It must not have been launched yet.
pub fn break_kernel(kernel: &str) {
    assert_eq!(launches(kernel), 0);
    let name = CString::new(kernel).unwrap();
    // SAFETY: the signature is that in kernels.cpp, and the name is a C string that names a kernel.
    unsafe { control::<extern "C" fn(*const c_char)>(c"bunchline_sim_break_kernel")(name.as_ptr()) }
}

/// Lowers the peak of device memory to what is allocated now.
pub fn reset_peak() {
    // SAFETY: the signature is that in control.cpp.
    unsafe { control::<extern "C" fn()>(c"bunchline_sim_reset_peak")() }
}

/// What has become of registered host memory.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Registered {
    /// Registered and not unregistered.
    pub bytes: u64,
    /// Registrations so far.
    pub calls: u64,
    /// Bytes queued for copying from it, which leaves out what kernels read.
    pub copied_bytes: u64,
}

/// As [`counters`].
pub fn registered() -> Registered {
    let mut registered = Registered::default();
    // SAFETY: the signature and the layout are those in register.cpp.
    unsafe { control::<extern "C" fn(&mut Registered)>(c"bunchline_sim_registered")(&mut registered) };
    registered
}

/// Makes the `nth` call from now (1 is the next) of an entry point, such as `cuMemAlloc`, return the `CUresult` `code`.
///
/// The call has no effect, unless it waits, frees, destroys or pops: a real error leaves no work running either.
pub fn fail(entry_point: &str, nth: u64, code: u32) {
    inject(Some(&CString::new(entry_point).unwrap()), nth, code);
}

/// Like [`fail`], but counts the calls of all entry points.
pub fn fail_any(nth: u64, code: u32) {
    inject(None, nth, code);
}

/// Withdraws the injected errors that have not happened yet, and returns how many they were.
pub fn clear_failures() -> u64 {
    // SAFETY: the signature is that in control.cpp.
    unsafe { control::<extern "C" fn() -> u64>(c"bunchline_sim_clear_failures")() }
}

fn inject(entry_point: Option<&CStr>, nth: u64, code: u32) {
    assert!(nth > 0, "calls are counted from 1");
    let name = entry_point.map_or(ptr::null(), CStr::as_ptr);
    // SAFETY: the signature is that in control.cpp, and the name is null or a C string, which the function copies.
    unsafe { control::<extern "C" fn(*const c_char, u64, c_int)>(c"bunchline_sim_fail")(name, nth, code as c_int) }
}

/// # Safety
/// `F` must be the function pointer type of the named function.
unsafe fn control<F>(name: &CStr) -> F {
    let address = symbol(name).expect("this test must run on the simulated driver");
    // SAFETY: the caller names the right type.
    unsafe { std::mem::transmute_copy(&address) }
}

#[cfg(target_os = "linux")]
fn symbol(name: &CStr) -> Option<*mut c_void> {
    const RTLD_LAZY: c_int = 1;
    unsafe extern "C" {
        fn dlopen(file: *const c_char, flags: c_int) -> *mut c_void;
        fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    }
    // SAFETY: this opens the library that cudarc opens, and never closes it.
    let library = unsafe { dlopen(c"libcuda.so".as_ptr(), RTLD_LAZY) };
    // SAFETY: the library is open, and the name is a C string.
    (!library.is_null()).then(|| unsafe { dlsym(library, name.as_ptr()) }).filter(|address| !address.is_null())
}

#[cfg(not(target_os = "linux"))]
fn symbol(_name: &CStr) -> Option<*mut c_void> {
    None
}
