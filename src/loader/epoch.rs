//! One pass over the data, and the record of what the trainer has received.

use std::fmt;
use std::iter::FusedIterator;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use super::engine::Engine;
use super::pipeline::Pipeline;
use crate::error::{Error, Result};
use crate::fill::{Bunch, Bunches, WeakBunches};
use crate::fork;
use crate::order::{Plan, Point, Step};

/// The bunches that an epoch fetched last, with the step of the first, for its loader to peek at.
type Fetched = Mutex<(u64, WeakBunches)>;

/// Where a loader stands. Its epochs write here as they deliver.
#[derive(Default)]
pub(super) struct Standing {
    /// Where the next epoch starts.
    pub next: Point,
    /// The step after the last bunch received, while its epoch is the latest and has not ended.
    pub received: Option<(Arc<Plan>, u64)>,
    /// Alive while the epoch of that bunch can go on.
    reader: Weak<Fetched>,
    /// Counts the times that the user set the next point. Epochs from before then no longer move it.
    pub generation: u64,
    pub waited: Duration,
    warned_of_empty: bool,
}

/// With the process that made it.
#[derive(Clone)]
pub(super) struct SharedStanding(Arc<Mutex<Standing>>, u32);

impl SharedStanding {
    pub fn new() -> Self {
        Self(Arc::default(), fork::process())
    }

    pub fn lock(&self) -> MutexGuard<'_, Standing> {
        self.0.try_lock().unwrap_or_else(|_| {
            // In a child, the thread that held the lock at the fork would never release it.
            assert_eq!(self.1, fork::process(), "a loader cannot be used in a forked child; make a new one there");
            fork::lock(&self.0)
        })
    }

    /// The plan and the step of the next bunch, and that bunch if an epoch holds it already.
    pub fn upcoming(&self, pipeline: &Pipeline) -> (Arc<Plan>, u64, Option<Bunch>) {
        let standing = self.lock();
        if let Some(((plan, step), reader)) = standing.received.as_ref().zip(standing.reader.upgrade())
            && *step < plan.steps()
        {
            let (first, bunches) = &*fork::lock(&reader);
            return (plan.clone(), *step, step.checked_sub(*first).and_then(|nth| bunches.get(nth as usize)));
        }
        let mut plan = pipeline.plan(&standing.next);
        if plan.first_step() == plan.steps() {
            plan = pipeline.plan(&Point::start(plan.epoch().wrapping_add(1)));
        }
        let step = plan.first_step();
        (plan, step, None)
    }
}

/// The bunches of one epoch, from [`Loader::epoch`](crate::Loader::epoch).
///
/// It ends after its last bunch or after an error, never early in silence. It may be dropped at any point, and may
/// outlive its loader.
pub struct Epoch {
    engine: Arc<Engine>,
    standing: SharedStanding,
    generation: u64,
    plan: Arc<Plan>,
    step: u64,
    ready: Bunches,
    fetched: Arc<Fetched>,
    /// Found while waiting, and not yet reported.
    error: Option<Error>,
    begun: bool,
    ended: bool,
}

impl Epoch {
    pub(super) fn new(engine: Arc<Engine>, standing: SharedStanding) -> Self {
        let mut locked = standing.lock();
        locked.received = None;
        let (plan, generation) = (engine.pipeline().plan(&locked.next), locked.generation);
        drop(locked);
        let (step, ready, fetched) = (plan.first_step(), Bunches::default(), Arc::default());
        Self { engine, standing, generation, plan, step, ready, fetched, error: None, begun: false, ended: false }
    }

    /// The epoch's number, from 0.
    pub fn number(&self) -> u64 {
        self.plan.epoch()
    }

    /// The step of the bunch that comes next, which has seeds for randomness of your own.
    pub fn step(&self) -> Step {
        self.plan.step(self.step)
    }

    /// The bunches still to come.
    pub fn remaining(&self) -> u64 {
        if self.ended { 0 } else { self.plan.steps() - self.step }
    }

    /// The rows of this rank's share that the tail leaves out of this epoch.
    pub fn discarded(&self) -> u64 {
        self.plan.discarded()
    }

    /// Waits up to about `timeout`, and tells whether `next` will now return at once.
    ///
    /// A binding can use it to look for Ctrl-C while it waits.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        self.is_ready() || self.fetch(Instant::now().checked_add(timeout))
    }

    fn is_ready(&self) -> bool {
        self.ready.len() > 0 || self.error.is_some() || self.remaining() == 0
    }

    fn fetch(&mut self, deadline: Option<Instant>) -> bool {
        let start = Instant::now();
        let checked = if self.begun { Ok(()) } else { self.engine.check_files() };
        match checked.and_then(|()| self.engine.take(&self.plan, self.step, deadline)) {
            Ok(Some(bunches)) => {
                *fork::lock(&self.fetched) = (self.step, bunches.downgrade());
                self.ready = bunches;
            }
            Ok(None) => {}
            Err(error) => self.error = Some(error),
        }
        self.standing.lock().waited += start.elapsed();
        self.is_ready()
    }

    #[cold]
    fn warn_of_empty(&self) {
        if !std::mem::replace(&mut self.standing.lock().warned_of_empty, true) {
            log::warn!(
                "rank {} has no rows left for the epoch's last batch, and a mean over an empty batch is NaN; use the \
                 tail \"wrap\", which repeats a row there, and leave the repeat out of metrics with \"@mask\"",
                self.engine.pipeline().rank
            );
        }
    }

    fn report(&mut self) {
        let mut standing = self.standing.lock();
        let first = !std::mem::replace(&mut self.begun, true);
        if standing.generation != self.generation {
            return;
        }
        if first && standing.next.epoch == self.plan.epoch() {
            standing.next = Point::start(self.plan.epoch().wrapping_add(1));
        }
        match &mut standing.received {
            Some((plan, step)) if Arc::ptr_eq(plan, &self.plan) && !self.ended => *step = self.step,
            // The last bunch came from another epoch, which has not ended.
            Some((plan, _)) if !Arc::ptr_eq(plan, &self.plan) && self.ended => {}
            received => {
                *received = (!self.ended).then(|| (self.plan.clone(), self.step));
                standing.reader = Arc::downgrade(&self.fetched);
            }
        }
    }
}

impl Iterator for Epoch {
    type Item = Result<Bunch>;

    fn next(&mut self) -> Option<Result<Bunch>> {
        if self.ended {
            return None;
        }
        if !self.is_ready() {
            self.fetch(None);
        }
        if let Some(error) = self.error.take() {
            (self.ended, self.fetched) = (true, Arc::default());
            return Some(Err(error));
        }
        let bunch = self.ready.next();
        if bunch.as_ref().is_some_and(|bunch| bunch.rows() == 0) {
            self.warn_of_empty();
        }
        self.step += u64::from(bunch.is_some());
        self.ended = bunch.is_none();
        self.report();
        bunch.map(Ok)
    }

    /// Exact, unless an error ends the epoch.
    fn size_hint(&self) -> (usize, Option<usize>) {
        let remaining = usize::try_from(self.remaining()).unwrap_or(usize::MAX);
        (remaining.min(1), Some(remaining))
    }
}

impl FusedIterator for Epoch {}

impl fmt::Debug for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Epoch").field("number", &self.number()).field("remaining", &self.remaining()).finish()
    }
}
