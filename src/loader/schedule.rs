//! Decides what is read and gathered next. It runs under the engine's lock; the tasks that it hands out do not.
//!
//! Two cursors walk this rank's rows, on through the following epochs. One starts loads while a buffer is free. The
//! other cuts the loaded fills into slabs while the queue has room.

use std::collections::VecDeque;
use std::sync::Arc;

use super::ahead::Ahead;
use super::load::Load;
use super::pipeline::{Buffer, Pipeline};
use super::task::{Gather, Outcome, Task};
use crate::device::{Memory, Queue};
use crate::error::{Error, Result};
use crate::fill::{Bunches, Draft};
use crate::order::Plan;

/// The load or the slab that a task belongs to, by its serial number.
#[derive(Clone, Copy)]
pub(super) enum Ticket {
    Load(u64),
    Slab(u64),
}

/// A fill, from the start of its load until its last gather begins.
struct OpenFill {
    load: Load,
    ready: Option<Arc<Buffer>>,
    /// The rows still to gather from it. Resident data is never used up.
    rows_left: Option<u64>,
}

/// A bunch that spans fills, as some do after a change of world size or with a repeat, is gathered in parts.
#[derive(Default)]
enum Partial {
    #[default]
    None,
    Running,
    Waiting(Draft),
}

pub(super) struct Schedule {
    pipeline: Arc<Pipeline>,
    /// Buffers that no fill owns. Gathers may still hold one.
    spare: Vec<Arc<Buffer>>,
    /// Cache memory that was too small, and is freed with the loader.
    outgrown: Vec<Memory>,
    fills: VecDeque<OpenFill>,
    /// The serial number of the first of `fills`.
    first_fill: u64,
    /// The next row to load.
    load_cursor: Option<(Arc<Plan>, u64)>,
    /// What is fetched for the reads to come.
    ahead: Ahead,
    /// The epoch of the bunches that the consumer last asked for. The cursors may be in a later one.
    pub asked_epoch: u64,
    /// The next step to gather.
    gather_cursor: Option<(Arc<Plan>, u64)>,
    partial: Partial,
    /// The most bunches in the next slab. It doubles from one slab to the next.
    slab_bunches: u64,
    /// In order of delivery; `None` while it is gathered.
    slabs: VecDeque<Option<Bunches>>,
    first_slab: u64,
    running: usize,
    running_gathers: usize,
    /// The first error. What was loaded before it is still delivered.
    failure: Option<Error>,
    gathers_stopped: bool,
}

impl Schedule {
    pub fn new(pipeline: Arc<Pipeline>, buffers: Vec<Buffer>) -> Self {
        Self {
            spare: buffers.into_iter().map(Arc::new).collect(),
            pipeline,
            outgrown: Vec::new(),
            fills: VecDeque::new(),
            first_fill: 0,
            load_cursor: None,
            ahead: Ahead::default(),
            asked_epoch: 0,
            gather_cursor: None,
            partial: Partial::None,
            slab_bunches: 1,
            slabs: VecDeque::new(),
            first_slab: 0,
            running: 0,
            running_gathers: 0,
            failure: None,
            gathers_stopped: false,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.running == 0
    }

    /// Drops the work done ahead, and goes on from `step` of `plan`. No task may be running.
    pub fn seek(&mut self, plan: &Arc<Plan>, step: u64) {
        let failed = self.failure.take().is_some() || self.gathers_stopped;
        (self.partial, self.gathers_stopped) = (Partial::None, false);
        self.slabs.clear();
        // At first, nearly every row that is streamed in place costs a page fault.
        self.slab_bunches = if self.pipeline.streams_in_place() { 1 } else { self.pipeline.slab_bunches };
        // Resident data stays, unless its load may have failed.
        if !self.pipeline.geometry.is_resident() || (failed && self.fills.iter().all(|fill| fill.ready.is_none())) {
            for mut fill in self.fills.drain(..) {
                self.spare.push(fill.ready.unwrap_or_else(|| Arc::new(fill.load.take_buffer())));
            }
        }
        if self.fills.is_empty() {
            self.ahead = Ahead::from(plan, plan.rows_until(step));
        }
        self.load_cursor = Some((plan.clone(), plan.rows_until(step)));
        self.gather_cursor = Some((plan.clone(), step));
    }

    pub fn first_slab(&self) -> Option<&Bunches> {
        self.slabs.front()?.as_ref()
    }

    pub fn take_slab(&mut self) -> Option<Bunches> {
        let bunches = self.slabs.front_mut()?.take()?;
        self.slabs.pop_front();
        self.first_slab += 1;
        Some(bunches)
    }

    /// The error, once nothing more can be delivered before it. Only a seek goes on from there.
    pub fn take_failure(&mut self) -> Option<Error> {
        self.failure.as_ref()?;
        let has_fill = self.fills.front().is_some_and(|fill| fill.ready.is_some() || fill.load.is_sealable());
        // A rank's last bunch can be empty, and then needs no fill.
        let is_empty = |(plan, step): &(Arc<Plan>, u64)| *step < plan.steps() && plan.rows_until(*step) == plan.rows();
        let goes_on = !self.gathers_stopped && (has_fill || self.gather_cursor.as_ref().is_some_and(is_empty));
        let failure = self.failure.take_if(|_| self.running == 0 && !goes_on)?;
        (self.gathers_stopped, self.ahead) = (true, Ahead::default());
        Some(failure)
    }

    pub fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        self.gathers_stopped = true;
    }

    pub fn next_task(&mut self) -> Option<(Ticket, Task)> {
        if self.gathers_stopped {
            return None;
        }
        // Reads are bound by memory bandwidth and gathers by its latency, so they are faster side by side than in turns.
        let reads_first = self.running - self.running_gathers < self.running_gathers;
        let read = reads_first.then(|| self.next_read()).flatten();
        let task = read.or_else(|| self.next_gather()).or_else(|| self.next_seal()).or_else(|| self.next_read())?;
        self.running += 1;
        Some(task)
    }

    pub fn complete(&mut self, ticket: Ticket, outcome: Result<Outcome>) {
        self.running -= 1;
        match ticket {
            Ticket::Load(serial) => {
                let fill = &mut self.fills[(serial - self.first_fill) as usize];
                match outcome {
                    Ok(Outcome::Sealed(rows)) => fill.ready = Some(Arc::new(fill.load.finish(rows))),
                    Ok(_) => fill.load.read_succeeded(),
                    // The fills before it lie in that file too.
                    Err(error @ Error::Changed { .. }) if self.pipeline.streams_in_place() => self.fail(error),
                    Err(error) => drop(self.failure.get_or_insert(error)),
                }
            }
            Ticket::Slab(serial) => {
                self.running_gathers -= 1;
                match outcome {
                    Ok(Outcome::Part(draft)) => self.partial = Partial::Waiting(draft),
                    Ok(Outcome::Slab(bunches)) => self.slabs[(serial - self.first_slab) as usize] = Some(bunches),
                    Ok(_) => unreachable!("a gather gives a slab or a part"),
                    Err(error) => self.fail(error),
                }
            }
        }
    }

    fn next_seal(&mut self) -> Option<(Ticket, Task)> {
        let mut fills = (self.first_fill..).zip(&mut self.fills);
        fills.find_map(|(serial, fill)| Some((Ticket::Load(serial), Task::Seal(fill.load.next_seal()?))))
    }

    fn next_read(&mut self) -> Option<(Ticket, Task)> {
        let pipeline = &*self.pipeline;
        // While a server is slow, one thread is left to gather what has been loaded.
        let is_crowded = !pipeline.remote.is_empty() && self.running - self.running_gathers >= pipeline.threads;
        if self.failure.is_some() || is_crowded {
            return None;
        }
        let next = |OpenFill { load, .. }: &mut OpenFill| {
            let read = load.next_read(|| self.ahead.next_fetch(pipeline, self.asked_epoch));
            read.map(Task::Read).or_else(|| load.next_verify().map(Task::Verify))
        };
        if let Some(task) = self.fills.back_mut().and_then(next) {
            return Some((Ticket::Load(self.first_fill + self.fills.len() as u64 - 1), task));
        }
        self.start_load()?;
        self.next_seal().or_else(|| self.next_read())
    }

    fn start_load(&mut self) -> Option<()> {
        let free = self.spare.iter().position(|buffer| Arc::strong_count(buffer) == 1)?;
        let (plan, first, rows) = self.pipeline.next_fill(self.load_cursor.as_mut()?)?;
        let buffer = Arc::get_mut(&mut self.spare[free]).expect("no gather holds the buffer");
        let begun = self.pipeline.contents(&plan, &first).map(Arc::new).and_then(|contents| {
            self.pipeline.make_room(buffer, &contents, &mut self.outgrown)?;
            // Gathers that are queued may still read the buffer.
            self.pipeline.backend.sequence(Queue::Gather, Queue::Upload)?;
            Ok(contents)
        });
        let contents = begun.map_err(|error| self.failure = Some(error)).ok()?;
        let buffer = Arc::into_inner(self.spare.swap_remove(free)).expect("no gather holds the buffer");
        let rows_left = (!self.pipeline.geometry.is_resident()).then_some(rows);
        self.fills.push_back(OpenFill {
            load: Load::new(self.pipeline.clone(), contents, buffer),
            ready: None,
            rows_left,
        });
        Some(())
    }

    fn next_gather(&mut self) -> Option<(Ticket, Task)> {
        let pipeline = &*self.pipeline;
        let gathered = match &self.partial {
            _ if self.running_gathers >= pipeline.backend.policy().most_gathers => return None,
            Partial::Running => return None,
            Partial::None if self.slabs.len() >= pipeline.depth => return None,
            Partial::None => 0,
            Partial::Waiting(draft) => draft.rows(),
        };
        let (plan, step) = self.gather_cursor.as_mut()?;
        if *step == plan.steps() {
            (*plan, *step) = (pipeline.next_epoch(plan), 0);
        }
        let start = plan.rows_until(*step) + gathered;
        let mut bunches = if gathered > 0 { 1 } else { self.slab_bunches.min(plan.steps() - *step) };
        let mut count = plan.rows_until(*step + bunches) - start;
        let (mut rows, repeat) = (None, plan.is_repeat(start));
        if count > 0 {
            let fill = self.fills.front_mut()?;
            let buffer = fill.ready.clone()?;
            let (located, run) = plan.locate(start);
            // A slab ends with its fill, so that it never waits for the next one.
            if run.end - run.start < count {
                bunches = (run.end - run.start) / pipeline.geometry.bunch_size;
                count = if bunches > 0 { bunches * pipeline.geometry.bunch_size } else { run.end - run.start };
            }
            fill.rows_left = fill.rows_left.map(|left| left - count);
            if fill.rows_left == Some(0) {
                self.spare.push(buffer.clone());
                self.fills.pop_front();
                self.first_fill += 1;
            }
            rows = Some((buffer, located, run.start..run.start + count));
        }
        let start = (plan.clone(), *step);
        *step += bunches;
        self.slab_bunches = pipeline.slab_bunches.min(2 * self.slab_bunches);
        let next = if bunches == 0 { Partial::Running } else { Partial::None };
        let draft = match std::mem::replace(&mut self.partial, next) {
            Partial::Waiting(draft) => Some(draft),
            _ => {
                self.slabs.push_back(None);
                None
            }
        };
        self.running_gathers += 1;
        let ticket = Ticket::Slab(self.first_slab + self.slabs.len() as u64 - 1);
        Some((ticket, Task::Gather(Box::new(Gather { draft, start, rows, repeat, bunches }))))
    }
}
