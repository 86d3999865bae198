//! The threads that run the user's Python code for a loader, or for a long call.
//!
//! The crate's threads are joined, so they must never wait for the GIL or for code that may not return. They hand such
//! work to a reader and wait in a way that can be stopped. Nobody joins a reader.

#![allow(unsafe_code)]

use std::collections::{HashSet, VecDeque};
use std::ffi::c_ulong;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, ThreadId};
use std::time::Duration;
use std::{fmt, io};

use pyo3::exceptions::{PyRuntimeError, PySystemExit};
use pyo3::prelude::*;

/// How often a thread that waits looks for a stop.
const POLL: Duration = Duration::from_millis(10);
/// A reader ends after this long without work.
const IDLE: Duration = Duration::from_secs(2);
/// Python code expects the stack of a main thread.
const STACK_BYTES: usize = 8 << 20;

unsafe extern "C" {
    /// Part of Python's stable interface.
    fn PyThread_get_thread_ident() -> c_ulong;
}

struct Job {
    key: Option<usize>,
    work: Box<dyn FnOnce(Python<'_>) + Send>,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    /// The keys of the jobs that are queued or running.
    taken: HashSet<usize>,
    /// Jobs that are queued or running. There are at least as many readers.
    unfinished: usize,
    readers: usize,
    /// Also counts readers that take no more jobs, but are still attached to the interpreter.
    attached: usize,
    /// Python's numbers for the readers that are running a job.
    busy: HashSet<c_ulong>,
    /// The thread that is ending the interpreter.
    closed_by: Option<ThreadId>,
}

#[derive(Default)]
struct Pool {
    process: u32,
    state: Mutex<State>,
    /// Signalled when there is a job, and on closing.
    work: Condvar,
    /// Signalled when a job or a reader ends.
    done: Condvar,
}

type Guard = MutexGuard<'static, State>;

fn wait_while(signal: &Condvar, state: Guard, most: Duration, holds: impl FnMut(&mut State) -> bool) -> Guard {
    signal.wait_timeout_while(state, most, holds).unwrap_or_else(PoisonError::into_inner).0
}

impl Pool {
    /// A forked child has none of its parent's readers, so it starts with a new pool in which every key is free.
    fn get() -> &'static Self {
        static POOL: AtomicPtr<Pool> = AtomicPtr::new(null_mut());
        let process = std::process::id();
        loop {
            let seen = POOL.load(Ordering::Acquire);
            // SAFETY: the pointer is null or comes from the box below, which is never freed.
            match unsafe { seen.as_ref() } {
                Some(pool) if pool.process == process => return pool,
                _ => {
                    let new = Box::into_raw(Box::new(Self { process, ..Self::default() }));
                    let _ = POOL.compare_exchange(seen, new, Ordering::AcqRel, Ordering::Acquire);
                }
            }
        }
    }

    /// No holder of this waits for the GIL.
    fn lock(&'static self) -> Guard {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queues `job` once its key is free.
    fn submit(&'static self, job: Job) -> Result<(), Refusal> {
        let is_taken = |state: &mut State| job.key.is_some_and(|key| state.taken.contains(&key));
        let mut state = loop {
            let mut state = wait_while(&self.done, self.lock(), POLL, is_taken);
            if let Some(thread) = state.closed_by {
                return Err(Refusal::Exiting(thread));
            }
            if !is_taken(&mut state) {
                break state;
            }
            drop(state);
            go_on()?;
        };
        if state.unfinished == state.readers {
            let reader = thread::Builder::new().name("bunchline-lazy".into()).stack_size(STACK_BYTES);
            reader.spawn(|| self.serve()).map_err(Refusal::NoThread)?;
            state.readers += 1;
            state.attached += 1;
        }
        state.unfinished += 1;
        state.taken.extend(job.key);
        state.jobs.push_back(job);
        self.work.notify_one();
        Ok(())
    }

    fn serve(&'static self) {
        Python::try_attach(|py| {
            while let Some(Job { key, work }) = py.detach(|| self.next_job()) {
                // SAFETY: this has no conditions.
                let thread = unsafe { PyThread_get_thread_ident() };
                self.lock().busy.insert(thread);
                // A panic drops the job's sender, which tells its caller.
                let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(py)));
                let mut state = self.lock();
                key.inspect(|key| _ = state.taken.remove(key));
                state.busy.remove(&thread);
                state.unfinished -= 1;
                self.done.notify_all();
            }
        });
        self.lock().attached -= 1;
        self.done.notify_all();
    }

    fn next_job(&'static self) -> Option<Job> {
        let is_idle = |state: &mut State| state.jobs.is_empty() && state.closed_by.is_none();
        let mut state = wait_while(&self.work, self.lock(), IDLE, is_idle);
        let job = state.jobs.pop_front();
        state.readers -= usize::from(job.is_none());
        job
    }
}

/// The watcher behind this may take the GIL, so the pool must not be locked.
fn go_on() -> Result<(), Refusal> {
    if bunchline::stop_requested() { Err(Refusal::Stopped) } else { Ok(()) }
}

/// Tells work whether there is any use in going on.
pub struct Wanted(Weak<()>);

impl Wanted {
    pub fn still(&self) -> bool {
        self.0.strong_count() > 0 && Pool::get().lock().closed_by.is_none()
    }
}

/// Runs `work` on a reader, never beside other work with the same `key`. The caller does not hold the GIL.
pub fn run<T: Send + 'static>(
    key: Option<usize>,
    work: impl FnOnce(Python<'_>, Wanted) -> T + Send + 'static,
) -> Result<T, Refusal> {
    let (pool, waiting, (sender, receiver)) = (Pool::get(), Arc::new(()), mpsc::channel());
    let wanted = Wanted(Arc::downgrade(&waiting));
    pool.submit(Job { key, work: Box::new(move |py| drop(sender.send(work(py, wanted)))) })?;
    loop {
        let received = receiver.recv_timeout(POLL);
        // Work that was cut short by the exit has no result to trust.
        if let Some(thread) = pool.lock().closed_by {
            return Err(Refusal::Exiting(thread));
        }
        match received {
            Ok(result) => return Ok(result),
            Err(RecvTimeoutError::Timeout) => go_on()?,
            Err(RecvTimeoutError::Disconnected) => return Err(Refusal::Panicked),
        }
    }
}

/// Refuses all further work, and gives what is under way up to `seconds` to end. A thread that the interpreter's exit
/// freezes may hold a lock, such as h5py's, that the exit then needs. So after a tenth of the time, `SystemExit` is raised
/// in what still runs.
#[pyfunction]
pub fn close_readers(py: Python<'_>, seconds: f64) {
    let pool = Pool::get();
    pool.lock().closed_by = Some(thread::current().id());
    pool.work.notify_all();
    let wait = |share: f64| {
        let most = Duration::from_secs_f64(share * seconds);
        py.detach(|| drop(wait_while(&pool.done, pool.lock(), most, |it| it.attached > 0)));
    };
    wait(0.1);
    let busy = pool.lock().busy.clone();
    for thread in busy {
        // SAFETY: this thread is attached, and the exception is static. Python ignores a number that it does not know.
        unsafe { pyo3::ffi::PyThreadState_SetAsyncExc(thread as _, pyo3::ffi::PyExc_SystemExit) };
    }
    wait(0.9);
}

/// Why work has no result.
#[derive(Debug)]
pub enum Refusal {
    Stopped,
    Exiting(ThreadId),
    NoThread(io::Error),
    Panicked,
}

impl Refusal {
    pub fn to_error(&self, message: String) -> PyErr {
        match self {
            // This ends a daemon thread without a traceback.
            Self::Exiting(main) if *main != thread::current().id() => PySystemExit::new_err(message),
            _ => PyRuntimeError::new_err(message),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopped => f.write_str("it was stopped"),
            Self::Exiting(_) => f.write_str("the interpreter is exiting"),
            Self::NoThread(cause) => write!(f, "its thread did not start: {cause}"),
            Self::Panicked => f.write_str("its thread panicked"),
        }
    }
}

impl std::error::Error for Refusal {}
