//! The threads that run a schedule, and the hand-over to the consumer.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Instant;

use super::layout::InPlace;
use super::pipeline::Pipeline;
use super::schedule::{Schedule, Task, Ticket};
use crate::error::{Error, Result};
use crate::fill::Bunches;
use crate::order::{Plan, Progress};

struct Guarded {
    schedule: Schedule,
    /// Where the next slab starts. `None` holds the workers back: before the first epoch, and during a seek.
    position: Option<Progress>,
    idle_workers: usize,
    waiting_consumers: usize,
}

struct Shared {
    pipeline: Arc<Pipeline>,
    guarded: Mutex<Guarded>,
    /// Signalled when there may be a task.
    work: Condvar,
    /// Signalled when a task ends.
    done: Condvar,
    stopping: AtomicBool,
}

type Guard<'a> = MutexGuard<'a, Guarded>;

fn panic_error(payload: Box<dyn Any + Send>) -> Error {
    Error::Worker(format!("it panicked: {}", crate::error::panic_text(&*payload)))
}

impl Shared {
    fn lock(&self) -> Guard<'_> {
        self.guarded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wake_worker(&self, guard: &Guard) {
        if guard.idle_workers > 0 {
            self.work.notify_one();
        }
    }

    fn run<'a>(&'a self, guard: Guard<'a>, (ticket, task): (Ticket, Task)) -> Guard<'a> {
        // Each thread that finds a task wakes one more.
        self.wake_worker(&guard);
        drop(guard);
        let run = || crate::source::with_chunks_up_to(self.pipeline.whole_chunk_rows(), || task.run(&self.pipeline));
        let outcome = catch_unwind(AssertUnwindSafe(run));
        let mut guard = self.lock();
        guard.schedule.complete(ticket, outcome.unwrap_or_else(|payload| Err(panic_error(payload))));
        if guard.waiting_consumers > 0 {
            self.done.notify_all();
        }
        guard
    }

    fn work(&self) {
        self.pipeline.backend.adopt_thread();
        let mut guard = self.lock();
        while !self.stopping.load(Relaxed) {
            if let Some(task) = guard.position.is_some().then(|| guard.schedule.next_task()).flatten() {
                guard = self.run(guard, task);
                continue;
            }
            // Looking for a task can itself fail.
            if guard.waiting_consumers > 0 && guard.schedule.is_idle() {
                self.done.notify_all();
            }
            guard.idle_workers += 1;
            guard = self.work.wait(guard).unwrap_or_else(PoisonError::into_inner);
            guard.idle_workers -= 1;
        }
    }

    /// Sleeps until a task ends, or `deadline`.
    fn wait<'a>(&'a self, mut guard: Guard<'a>, deadline: Option<Instant>) -> Guard<'a> {
        guard.waiting_consumers += 1;
        guard = match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
            Some(left) => self.done.wait_timeout(guard, left).unwrap_or_else(PoisonError::into_inner).0,
            None => self.done.wait(guard).unwrap_or_else(PoisonError::into_inner),
        };
        guard.waiting_consumers -= 1;
        guard
    }

    /// Maps in the columns that are gathered in place, in file order. A shuffle would fault them in at random.
    fn warm(&self, columns: &[InPlace]) {
        for (_, tile) in columns.iter().flat_map(|column| &*column.tiles) {
            tile.populate(|| !self.stopping.load(Relaxed));
        }
    }
}

/// Keeps slabs ready ahead of the consumer. Dropping it ends its threads.
pub(super) struct Engine {
    /// `None` only while it is dropped.
    shared: Option<Arc<Shared>>,
    /// Also lets one consumer in at a time.
    threads: Mutex<Vec<JoinHandle<()>>>,
    in_place: Vec<InPlace>,
    process: u32,
}

impl Engine {
    /// Allocates the cache. Threads start with the first seek.
    pub fn new(pipeline: Pipeline) -> Result<Self> {
        let pipeline = Arc::new(pipeline);
        let schedule = Schedule::new(pipeline.clone())?;
        let guarded = Mutex::new(Guarded { schedule, position: None, idle_workers: 0, waiting_consumers: 0 });
        let in_place = pipeline.jobs().into_iter().filter_map(|job| job.in_place).collect();
        let shared = Shared { pipeline, guarded, work: Condvar::new(), done: Condvar::new(), stopping: false.into() };
        Ok(Self { shared: Some(Arc::new(shared)), threads: Mutex::default(), in_place, process: std::process::id() })
    }

    fn shared(&self) -> &Arc<Shared> {
        self.shared.as_ref().expect("the engine is alive")
    }

    pub fn pipeline(&self) -> &Pipeline {
        &self.shared().pipeline
    }

    /// Fails if a file that is gathered in place has changed, before a gather can fault on it.
    pub fn check_files(&self) -> Result<()> {
        self.check_process()?;
        let mut checked = std::collections::HashSet::new();
        let files = self.in_place.iter().flat_map(|column| &*column.tiles).map(|(extent, _)| &extent.file);
        files.filter(|file| checked.insert(Arc::as_ptr(file))).try_for_each(|file| file.check())
    }

    fn check_process(&self) -> Result<()> {
        match self.process == std::process::id() {
            true => Ok(()),
            false => {
                Err(Error::usage("a loader cannot be used in a forked child; make a new one in a spawned process"))
            }
        }
    }

    fn start(&self, threads: &mut Vec<JoinHandle<()>>) -> Result<()> {
        let mut spawn = |body: Box<dyn FnOnce(&Shared) + Send>| {
            let shared = self.shared().clone();
            let spawned = std::thread::Builder::new().name("bunchline".into()).spawn(move || {
                let stoppable = || crate::watch::together(&shared.stopping, || body(&shared));
                if let Err(payload) = catch_unwind(AssertUnwindSafe(stoppable)) {
                    shared.lock().schedule.fail(panic_error(payload));
                    shared.done.notify_all();
                }
            });
            spawned
                .map(|thread| threads.push(thread))
                .map_err(|error| Error::Worker(format!("it did not start: {error}")))
        };
        // On the CPU the consumer is a worker too. With a GPU one more may be waiting for the device.
        let Pipeline { backend, threads: count, calls_user, .. } = self.pipeline();
        let workers = if backend.is_host() && !calls_user { (count - 1).max(1) } else { count + 1 };
        (0..workers).try_for_each(|_| spawn(Box::new(Shared::work)))?;
        let columns = self.in_place.clone();
        if columns.is_empty() { Ok(()) } else { spawn(Box::new(move |shared| shared.warm(&columns))) }
    }

    /// The bunches from `step` of `plan` on, as many as one slab has, or `None` if `deadline` comes first.
    ///
    /// Asking for anything but what follows the last answer drops the work done ahead.
    pub fn take(&self, plan: &Arc<Plan>, step: u64, deadline: Option<Instant>) -> Result<Option<Bunches>> {
        self.check_process()?;
        let mut threads = self.threads.lock().unwrap_or_else(PoisonError::into_inner);
        if threads.is_empty() {
            self.start(&mut threads)?;
        }
        let shared = &**self.shared();
        let expired = || deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let wanted = Some(plan.progress(step));
        let mut guard = shared.lock();
        if guard.position != wanted {
            guard.position = None;
            while !guard.schedule.is_idle() {
                if expired() {
                    return Ok(None);
                }
                guard = shared.wait(guard, deadline);
            }
            guard.schedule.seek(plan, step);
            guard.position = wanted;
            shared.wake_worker(&guard);
        }
        // Working beats sleeping, but a GPU's tasks are left to threads that cannot disturb the caller's streams.
        let helps = shared.pipeline.backend.is_host() && shared.pipeline.threads > 1 && !shared.pipeline.calls_user;
        let mut helped = false;
        loop {
            if let Some(bunches) = guard.schedule.take_slab() {
                let end = step + bunches.len() as u64;
                let next_epoch = || Progress::start(plan.epoch().wrapping_add(1));
                guard.position = Some(if end == plan.steps() { next_epoch() } else { plan.progress(end) });
                shared.wake_worker(&guard);
                return Ok(Some(bunches));
            }
            if let Some(error) = guard.schedule.take_failure() {
                guard.position = None;
                return Err(error);
            }
            if expired() {
                if helped {
                    shared.wake_worker(&guard);
                }
                return Ok(None);
            }
            guard = match helps.then(|| guard.schedule.next_task()).flatten() {
                Some(task) => {
                    helped = true;
                    shared.run(guard, task)
                }
                None => shared.wait(guard, deadline),
            };
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let shared = self.shared.take().expect("the engine is dropped once");
        let threads = std::mem::take(self.threads.get_mut().unwrap_or_else(PoisonError::into_inner));
        // A forked child has none of the threads, and one of them may have held a lock.
        if self.check_process().is_err() {
            return std::mem::forget((shared, threads));
        }
        let guard = shared.lock();
        shared.stopping.store(true, Relaxed);
        drop(guard);
        shared.work.notify_all();
        // The user's source may drop the loader on one of these threads.
        for thread in threads.into_iter().filter(|it| it.thread().id() != std::thread::current().id()) {
            let _ = thread.join();
        }
    }
}
