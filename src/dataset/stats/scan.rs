//! One pass over a column on many threads. Tasks are cut by size alone and merged in order, so the result does not
//! depend on the threads.

use std::ops::Range;
use std::sync::Arc;

use super::moments::{Lanes, Moments, PURPOSE};
use super::stepped::Stepped;
use crate::dataset::Column;
use crate::dtype::{DType, NO_ELEMENT};
use crate::error::Result;
use crate::source::Source;
use crate::view::widen;
use crate::{memory, parallel, watch};

pub(super) const TASK: &str = "measuring";
/// Narrow rows are summed several side by side, up to this many values.
const LANES: usize = 256;
/// For the sums of all threads.
const MEMORY_BYTES: usize = 1 << 30;
const AHEAD_BYTES: u64 = 64 << 20;

pub(super) struct Scan {
    /// Rows, or a sparse column's entries.
    source: Arc<dyn Source>,
    sparse: bool,
    dtype: DType,
    rows: u64,
    features: usize,
    lanes: usize,
    /// The elements or the entries, and the size of one.
    items: u64,
    item_bytes: u64,
    task_items: u64,
    /// With these, an item is a whole stored row, and the features are those of a delivered one.
    steps: Option<Stepped>,
}

/// A task's sums, and for a sparse column the NaNs of each feature.
type Sums = (Lanes, Vec<u64>);

impl Scan {
    /// There is at least one feature. A task has about `task_items`, or more for wide rows.
    pub fn new(column: &Column, features: usize, task_items: u64) -> Result<Self> {
        let (dtype, rows, sparse) = (column.dtype(), column.shape()[0], column.view().sparse()?);
        let (source, items, item_bytes, lanes) = match &sparse {
            Some(sparse) => (sparse.entries.clone(), sparse.starts[rows as usize], sparse.entry_bytes, features),
            None => {
                (column.source(), rows * features as u64, dtype.size() as u64, (LANES / features).max(1) * features)
            }
        };
        // A merge costs as much as several values in each lane.
        let task_items = (task_items / lanes as u64).max(16) * lanes as u64;
        let sparse = sparse.is_some();
        Ok(Self { source, sparse, dtype, rows, features, lanes, items, item_bytes, task_items, steps: None })
    }

    /// The same for what `steps` make of the rows.
    pub fn with_steps(column: &Column, steps: Stepped, task_items: u64) -> Self {
        let (stored, features) = (&steps.transform.stored, steps.transform.delivered.row_elements());
        let (source, dtype, rows, item_bytes) =
            (column.source(), column.dtype(), column.shape()[0], stored.row_bytes() as u64);
        let (task_items, steps) = ((task_items / stored.row_elements() as u64).max(16), Some(steps));
        Self {
            source,
            sparse: false,
            dtype,
            rows,
            features,
            lanes: features,
            items: rows,
            item_bytes,
            task_items,
            steps,
        }
    }

    pub fn run(&self, threads: usize) -> Result<Vec<Moments>> {
        let threads = threads.min(MEMORY_BYTES / (self.lanes * size_of::<Moments>())).max(1);
        let (mut all, mut next) = (memory::filled(self.features, Moments::NONE, PURPOSE)?, 0);
        let is_far = self.source.is_far(0..self.items * self.item_bytes);
        while next < self.items {
            let starts = (next..self.items).step_by(self.task_items as usize).take(threads);
            let tasks: Vec<_> = starts.map(|start| start..self.items.min(start + self.task_items)).collect();
            next = tasks[tasks.len() - 1].end;
            if is_far {
                // The next round's rows arrive during this one.
                let ahead = self.items.min(next + (next - tasks[0].start).min(AHEAD_BYTES / self.item_bytes));
                self.source.prefetch(next * self.item_bytes..ahead * self.item_bytes);
            }
            for (lanes, nans) in parallel::map(tasks.len(), threads, |task| self.sum(&tasks[task]))? {
                for (lane, feature) in lanes.moments().zip((0..self.features).cycle()) {
                    all[feature].merge(lane);
                    watch::check_turn(feature as u64 + 1)?;
                }
                all.iter_mut().zip(nans).for_each(|(feature, nans)| feature.nans += nans);
            }
            watch::tick(TASK, next, self.items)?;
        }
        self.source.check(0..self.items * self.item_bytes)?;
        for feature in &mut all {
            let unseen = self.rows.saturating_sub(feature.count + feature.nans);
            feature.merge(if self.sparse { Moments::zeros(unseen) } else { Moments { nans: unseen, ..Moments::NONE } });
        }
        Ok(all)
    }

    fn sum(&self, items: &Range<u64>) -> Result<Sums> {
        const STEP_BYTES: u64 = 1 << 20;

        let nans = memory::filled(if self.sparse { self.lanes } else { 0 }, 0, PURPOSE)?;
        let (mut sums, mut lane) = ((Lanes::new(self.lanes)?, nans), 0);
        let bytes = items.start * self.item_bytes..items.end * self.item_bytes;
        let mut steps = self.steps.as_ref().map(|steps| steps.room().map(|room| (steps, room))).transpose()?;
        // Only all tasks together tell how far the work has come.
        watch::quietly(|| {
            self.source.scan(TASK, bytes, STEP_BYTES.next_multiple_of(self.item_bytes), |_, bytes| {
                if let Some((steps, room)) = &mut steps {
                    steps.add(bytes, room, &mut sums.0)
                } else if self.sparse {
                    self.add_entries(bytes, &mut sums)
                } else {
                    self.add_elements(bytes, &mut lane, &mut sums.0)
                }
                Ok(())
            })
        })?;
        Ok(sums)
    }

    fn add_elements(&self, mut bytes: &[u8], lane: &mut usize, lanes: &mut Lanes) {
        let mut values = [0.0; LANES];
        while !bytes.is_empty() {
            let values = &mut values[..LANES.min(self.lanes - *lane).min(bytes.len() / self.dtype.size())];
            widen(self.dtype, bytes, values);
            lanes.add(*lane, values);
            (bytes, *lane) = (&bytes[values.len() * self.dtype.size()..], (*lane + values.len()) % self.lanes);
        }
    }

    fn add_entries(&self, bytes: &[u8], (lanes, nans): &mut Sums) {
        let mut value = [0.0];
        for (element, bytes) in self.dtype.entries(bytes).filter(|&(element, _)| element != NO_ELEMENT) {
            widen(self.dtype, bytes, &mut value);
            lanes.add(element as usize, &value);
            nans[element as usize] += u64::from(value[0].is_nan());
        }
    }
}
