//! The threads that run a schedule, and the hand-over to the consumer.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Instant;

use super::pipeline::Pipeline;
use super::schedule::{Schedule, Ticket};
use super::task::Task;
use crate::error::{Error, Result};
use crate::fill::{Bunch, Bunches};
use crate::fork;
use crate::order::{Plan, Point};

struct Guarded {
    schedule: Schedule,
    /// Where the next slab starts. `None` holds the workers back: before the first epoch, and during a seek.
    next_slab: Option<Point>,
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
        fork::lock(&self.guarded)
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
        let mut guard = self.lock();
        while !self.stopping.load(Relaxed) {
            if let Some(task) = guard.next_slab.is_some().then(|| guard.schedule.next_task()).flatten() {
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

    fn populate(&self) {
        self.pipeline.mapped.populate(&|| !self.stopping.load(Relaxed));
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
}

/// Keeps slabs ready ahead of the consumer. Dropping it ends its threads.
pub(super) struct Engine {
    /// `None` only while it is dropped.
    shared: Option<Arc<Shared>>,
    /// Also lets one consumer in at a time.
    threads: Mutex<Vec<JoinHandle<()>>>,
    process: u32,
}

impl Engine {
    /// Allocates the cache. Threads start with the first seek.
    pub fn new(mut pipeline: Pipeline) -> Result<Self> {
        let mut buffers = pipeline.allocate_buffers()?;
        pipeline.choose_uploads(&mut buffers[0])?;
        pipeline.find_remote()?;
        let pipeline = Arc::new(pipeline);
        let schedule = Schedule::new(pipeline.clone(), buffers);
        let guarded = Mutex::new(Guarded { schedule, next_slab: None, idle_workers: 0, waiting_consumers: 0 });
        let shared = Shared { pipeline, guarded, work: Condvar::new(), done: Condvar::new(), stopping: false.into() };
        Ok(Self { shared: Some(Arc::new(shared)), threads: Mutex::default(), process: fork::process() })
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
        self.pipeline().mapped.check()
    }

    fn check_process(&self) -> Result<()> {
        match self.process == fork::process() {
            true => Ok(()),
            false => {
                Err(Error::usage("a loader cannot be used in a forked child; make a new one in a spawned process"))
            }
        }
    }

    fn start(&self, threads: &mut Vec<JoinHandle<()>>) -> Result<()> {
        let mut spawn = |body: fn(&Shared)| {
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
        let pipeline @ Pipeline { backend, threads: count, mapped, .. } = self.pipeline();
        (0..(backend.policy().workers)(*count, !pipeline.reads_may_stall())).try_for_each(|_| spawn(Shared::work))?;
        if mapped.is_empty() { Ok(()) } else { spawn(Shared::populate) }
    }

    /// The bunches from `step` of `plan` on, as many as one slab has, or `None` if `deadline` comes first.
    ///
    /// Asking for anything but what follows the last answer drops the work done ahead.
    pub fn take(&self, plan: &Arc<Plan>, step: u64, deadline: Option<Instant>) -> Result<Option<Bunches>> {
        self.await_slab(plan, step, deadline, |guarded| {
            let bunches = guarded.schedule.take_slab()?;
            let end = step + bunches.len() as u64;
            let next_epoch = || Point::start(plan.epoch().wrapping_add(1));
            guarded.next_slab = Some(if end == plan.steps() { next_epoch() } else { plan.point(end) });
            Some(bunches)
        })
    }

    /// A view of the bunch at `step` of `plan`, which stays there for [`take`](Self::take).
    pub fn look(&self, plan: &Arc<Plan>, step: u64, deadline: Instant) -> Result<Option<Bunch>> {
        self.await_slab(plan, step, Some(deadline), |guarded| guarded.schedule.first_slab()?.downgrade().get(0))
    }

    /// Works towards the slab that starts at `step` of `plan`, until `found` gives something.
    fn await_slab<T>(
        &self,
        plan: &Arc<Plan>,
        step: u64,
        deadline: Option<Instant>,
        found: impl Fn(&mut Guarded) -> Option<T>,
    ) -> Result<Option<T>> {
        self.check_process()?;
        let mut threads = fork::lock(&self.threads);
        if threads.is_empty() {
            self.start(&mut threads)?;
        }
        let shared = &**self.shared();
        let expired = || deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let wanted = Some(plan.point(step));
        let mut guard = shared.lock();
        guard.schedule.asked_epoch = plan.epoch();
        if guard.next_slab != wanted {
            guard.next_slab = None;
            while !guard.schedule.is_idle() {
                if expired() {
                    return Ok(None);
                }
                guard = shared.wait(guard, deadline);
            }
            guard.schedule.seek(plan, step);
            guard.next_slab = wanted;
            shared.wake_worker(&guard);
        }
        let helps = shared.pipeline.backend.policy().consumer_helps
            && shared.pipeline.threads > 1
            && !shared.pipeline.reads_may_stall();
        let mut helped = false;
        loop {
            if let Some(found) = found(&mut guard) {
                shared.wake_worker(&guard);
                return Ok(Some(found));
            }
            if let Some(error) = guard.schedule.take_failure() {
                guard.next_slab = None;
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
