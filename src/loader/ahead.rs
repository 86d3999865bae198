//! Fetching remote rows well before they are read, in the order of the reads, across columns, fills and epochs.
//!
//! A cursor cuts the coming fills into the same portions as their loads will, and gives each a slot. A read starts to
//! fetch for the slots that have newly come within reach, and then reads what its own slot holds.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use super::pipeline::Pipeline;
use super::supply::{Portion, Supply};
use crate::fork::lock;
use crate::memory;
use crate::order::Plan;
use crate::store::Held;

/// How far the cursor goes beyond the reads, in bytes of rows.
const REACH_BYTES: u64 = 128 << 20;
/// A portion counts for at least this much, since a small one may have as many requests.
const SLOT_BYTES: u64 = 1 << 20;
/// Chunks and pages may take more than their rows. No more than this is held for reads that have not begun.
const WAITING_BYTES: u64 = 160 << 20;
/// Nor more than this in all.
const HELD_BYTES: u64 = 192 << 20;

/// What is fetched for one read. Dropping it ends its requests.
struct Slot {
    supply: Arc<Supply>,
    portion: Portion,
    /// The bytes of the source to fetch instead of the portion's.
    whole: Option<Range<u64>>,
    started: Mutex<(bool, Held)>,
}

impl Slot {
    /// Faults are left for the read.
    fn start(&self, most_bytes: u64) {
        let (is_started, held) = &mut *lock(&self.started);
        if !std::mem::replace(is_started, true) || std::mem::take(&mut held.is_short) {
            held.most_bytes = most_bytes;
            let blocks = || memory::collect(self.supply.byte_runs(&self.portion), "the blocks to fetch ahead");
            let ranges = self.whole.clone().map_or_else(|| blocks().unwrap_or_default(), |whole| vec![whole]);
            self.supply.source().inspect(|source| source.hold(&ranges, held));
        }
    }
}

/// A read's part in fetching ahead. The read keeps it until it ends.
pub(super) struct Fetch {
    own: Arc<Slot>,
    reached: Vec<Arc<Slot>>,
}

impl Fetch {
    pub fn start(&mut self) {
        self.own.start(HELD_BYTES);
        for slot in self.reached.drain(..).take_while(|_| crate::watch::check().is_ok()) {
            slot.start(WAITING_BYTES);
        }
    }
}

#[derive(Default)]
pub(super) struct Ahead {
    /// This rank's next row whose fill has no slots.
    cursor: Option<(Arc<Plan>, u64)>,
    /// Of the fill before that, the columns that have slots to come, each with its rest.
    rest: VecDeque<(usize, Portion)>,
    /// For the reads to come, in their order, each with what it counts for.
    slots: VecDeque<(Arc<Slot>, u64)>,
    slot_bytes: u64,
    held_bytes: Arc<AtomicU64>,
}

impl Ahead {
    /// For the loads from this rank's `row` on.
    pub fn from(plan: &Arc<Plan>, row: u64) -> Self {
        Self { cursor: Some((plan.clone(), row)), ..Self::default() }
    }

    /// For the next read of a remote column, while bunches of `epoch` are delivered.
    pub fn next_fetch(&mut self, pipeline: &Pipeline, epoch: u64) -> Option<Fetch> {
        let mut reached = Vec::new();
        while self.slot_bytes < REACH_BYTES {
            let Some((slot, bytes)) = self.next_slot(pipeline, epoch) else { break };
            reached.push(slot.clone());
            self.slots.push_back((slot, bytes));
            self.slot_bytes += bytes;
        }
        let (own, bytes) = self.slots.pop_front()?;
        self.slot_bytes -= bytes;
        Some(Fetch { own, reached })
    }

    fn next_slot(&mut self, pipeline: &Pipeline, epoch: u64) -> Option<(Arc<Slot>, u64)> {
        if self.rest.is_empty() {
            let (plan, row) = self.cursor.as_ref()?;
            // The next epoch may never be run, so no more than its first fill is fetched before a load asks.
            let is_doubtful = plan.epoch() != epoch && *row > 0;
            if is_doubtful && !self.slots.is_empty() {
                return None;
            }
            let (plan, fill, _) = pipeline.next_fill(self.cursor.as_mut()?)?;
            let contents = Arc::new(pipeline.contents(&plan, &fill).ok()?);
            let all = Portion { rows: 0..contents.rows(), contents };
            self.rest.extend(pipeline.remote.columns().map(|column| (column, all.clone())));
            self.cursor.take_if(|_| pipeline.geometry.is_resident());
        }
        let (column, rest) = self.rest.front_mut()?;
        let (supply, whole) = (pipeline.supplies[*column].1.clone(), pipeline.remote.whole(*column));
        let (portion, bytes) = supply.cut(rest);
        rest.rows.start = portion.rows.end;
        if rest.rows.is_empty() {
            self.rest.pop_front();
        }
        let started = Mutex::new((false, Held::new(self.held_bytes.clone(), 0)));
        Some((Arc::new(Slot { supply, portion, whole, started }), bytes.max(SLOT_BYTES)))
    }
}
