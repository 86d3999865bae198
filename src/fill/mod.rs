//! Rows on a device, and the slabs gathered from them. Written once for both devices.

mod bunch;
mod pool;

use std::ops::Range;
use std::sync::Arc;

pub use bunch::{Bunch, Tensor};
pub use pool::Reuse;
use pool::{Pool, Slab};

use crate::device::{Backend, Cached, GatherColumn, Memory, Order, Queue, Segment};
use crate::dtype::Field;
use crate::error::{Error, Result};
use crate::memory;
use crate::transform::{Action, Transform};

/// The largest bunch size. Row counts within a launch are 32-bit.
const MAX_BUNCH_SIZE: usize = 1 << 30;
/// The fewest slabs that a column works with: two gathered ahead, and two on their way back.
const MIN_SLABS: u64 = 4;

pub(crate) fn check_bunch_size(bunch_size: usize) -> Result<()> {
    match bunch_size {
        1..=MAX_BUNCH_SIZE => Ok(()),
        _ => Err(Error::usage(format!("the bunch size is {bunch_size}; it must be from 1 to {MAX_BUNCH_SIZE}"))),
    }
}

/// The part of a budget that is set aside for slabs. Frozen, because the cache rows follow from the rest.
pub(crate) fn slab_reserve(bunch_bytes: u64, budget: u64) -> u64 {
    (budget / 8).min(1 << 30).max(bunch_bytes.saturating_mul(MIN_SLABS))
}

/// One row of every delivered column.
pub(crate) fn delivered_row_bytes(outputs: &[Output]) -> u64 {
    outputs.iter().map(|output| output.transform.delivered.row_bytes() as u64).sum()
}

/// One stored column's rows on the device. A fill is a list of these.
#[derive(Default)]
pub(crate) struct Stored {
    pub segments: Vec<Segment>,
    /// A u64 for each cache row, where rows are not simply end to end.
    pub table: Option<Memory>,
}

impl Stored {
    pub fn dense(memory: Memory) -> Self {
        Self { segments: vec![Segment { first_row: 0, memory }], table: None }
    }

    pub fn table(&self) -> &Memory {
        self.table.as_ref().expect("the layout has a table")
    }
}

/// Room for `rows` rows of `field`.
pub(crate) fn allocate(backend: &dyn Backend, field: &Field, rows: u64, what: &str) -> Result<Memory> {
    let bytes = usize::try_from(rows.saturating_mul(field.row_bytes() as u64)).unwrap_or(usize::MAX);
    backend
        .allocate(bytes, &format!("{what} of column {:?} ({rows} rows of {} bytes)", field.name(), field.row_bytes()))
}

/// Where a delivered column's rows come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Input {
    /// This column of the fill.
    Stored(usize),
    /// This column of the fill, which holds entries.
    Sparse(usize),
    /// This column of the fill, which holds frames of this many bytes.
    Windows(usize, usize),
    /// Each row's place in the fill.
    Number,
    /// True for every row.
    Present,
}

/// A column to deliver.
#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub input: Input,
    pub transform: Transform,
    /// The byte that padding is made of.
    pub padding: u8,
}

/// How large and how many the slabs are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SlabSize {
    /// Bunches in a slab.
    pub bunches: u64,
    /// Slabs of each column that are kept, apart from those that the user holds.
    pub count: usize,
}

impl SlabSize {
    /// Slabs that fit `reserve_bytes` in all, for bunches of `bunch_bytes` of which `most` can follow each other.
    pub fn new(backend: &dyn Backend, bunch_bytes: u64, most: u64, reserve_bytes: u64) -> Self {
        // Large enough to hide a launch, or a hand-over to Python. Larger ones would fall out of the CPU's caches.
        let (bytes, count) = if backend.is_host() { (2 << 20, 64) } else { (128 << 20, 8) };
        let bunch_bytes = bunch_bytes.max(1);
        let bunches = ((reserve_bytes / 8).min(bytes) / bunch_bytes).min(most).clamp(1, 1024);
        Self { bunches, count: (reserve_bytes / (bunches * bunch_bytes)).clamp(MIN_SLABS, count) as usize }
    }
}

struct Column {
    output: Output,
    tables: Option<Memory>,
    pool: Arc<Pool>,
}

/// Makes slabs from fills.
pub(crate) struct Gatherer {
    backend: Arc<dyn Backend>,
    columns: Vec<Column>,
    bunch_size: usize,
}

/// One slab for each column, while they are written.
pub(crate) struct Draft {
    slabs: Vec<Slab>,
    rows: usize,
}

impl Draft {
    /// The rows gathered so far.
    pub fn rows(&self) -> u64 {
        self.rows as u64
    }
}

impl Gatherer {
    pub fn new(
        backend: Arc<dyn Backend>,
        outputs: &[Output],
        bunch_size: usize,
        size: SlabSize,
        reuse: Reuse,
    ) -> Result<Self> {
        let column = |output: &Output| {
            let tables = match &output.transform.action {
                Action::NormalizeEach { means, scales } if !backend.is_host() && !means.is_empty() => {
                    let mut tables = backend.allocate(8 * means.len(), "a table of means and deviations")?;
                    backend.upload_bytes(
                        tables.target(0..tables.len()),
                        bytemuck::cast_slice(&memory::concat(&[means, scales], "a table of means and deviations")?),
                    )?;
                    Some(tables)
                }
                _ => None,
            };
            if let Action::NormalizeEach { means, .. } = &output.transform.action {
                memory::require(2 * size_of_val(&means[..]), "a copy of the means and deviations")?;
            }
            let (field, rows) = (output.transform.delivered.clone(), size.bunches * bunch_size as u64);
            Ok(Column {
                output: output.clone(),
                tables,
                pool: Pool::new(backend.clone(), field, rows, size.count, reuse)?,
            })
        };
        let columns = outputs.iter().map(column).collect::<Result<_>>()?;
        backend.sequence(Queue::Upload, Queue::Gather)?;
        Ok(Self { backend, columns, bunch_size })
    }

    /// Empty slabs. On a GPU this may wait for the work that still reads used ones.
    pub fn begin(&self) -> Result<Draft> {
        Ok(Draft { slabs: Pool::acquire(&*self.backend, self.columns.iter().map(|column| &column.pool))?, rows: 0 })
    }

    /// Appends the rows of `fill` that `order` puts at `positions`.
    pub fn gather(&self, draft: &mut Draft, fill: &[Stored], order: Order, positions: Range<u64>) -> Result<()> {
        let rows = draft.rows..draft.rows + (positions.end - positions.start) as usize;
        let mut columns = Vec::with_capacity(self.columns.len());
        for (Column { output, tables, .. }, slab) in self.columns.iter().zip(&mut draft.slabs) {
            let Some(target) = slab.target(rows.clone()) else { continue };
            let source = match output.input {
                Input::Stored(index) => Cached::Dense(&fill[index].segments),
                Input::Sparse(index) => {
                    Cached::Sparse { ends: fill[index].table(), entries: &fill[index].segments[0].memory }
                }
                Input::Windows(index, frame_bytes) => {
                    Cached::Windows { places: fill[index].table(), frames: &fill[index].segments, frame_bytes }
                }
                Input::Number => Cached::Numbers,
                Input::Present => {
                    self.backend.set(target, 1)?;
                    continue;
                }
            };
            columns.push(GatherColumn { source, transform: &output.transform, tables: tables.as_ref(), target });
        }
        self.backend.gather(order, positions, &mut columns)?;
        draft.rows = rows.end;
        Ok(())
    }

    /// Closes a draft as `bunches` bunches. The last may be short, or with `pad` is filled up.
    pub fn finish(&self, mut draft: Draft, bunches: u64, pad: bool) -> Result<Bunches> {
        let end = if pad { bunches as usize * self.bunch_size } else { draft.rows };
        for (column, slab) in self.columns.iter().zip(&mut draft.slabs) {
            if let Some(target) = slab.target(draft.rows..end) {
                self.backend.set(target, column.output.padding)?;
            }
        }
        let ready = Arc::new(self.backend.record(Queue::Gather)?);
        let slabs = draft.slabs.into_iter().map(|slab| slab.seal(end, ready.clone())).collect();
        Ok(Bunches { slabs, bunch_size: self.bunch_size, real_rows: draft.rows, left: 0..bunches as usize })
    }
}

impl Drop for Gatherer {
    fn drop(&mut self) {
        self.columns.iter().for_each(|column| column.pool.close());
    }
}

/// The bunches of one finished slab per column. Taking one only makes views.
#[derive(Default)]
pub(crate) struct Bunches {
    slabs: Vec<Arc<Slab>>,
    bunch_size: usize,
    real_rows: usize,
    left: Range<usize>,
}

impl Iterator for Bunches {
    type Item = Bunch;

    fn next(&mut self) -> Option<Bunch> {
        let index = self.left.next()?;
        if index == 0 {
            self.slabs.iter().for_each(|slab| slab.hand_over());
        }
        let start = index * self.bunch_size;
        let view = |slab: Arc<Slab>| Tensor::new(start..slab.rows().min(start + self.bunch_size), slab);
        // The last bunch takes the slabs along, so that they go back as soon as the user is done.
        let tensors = match self.left.is_empty() {
            true => self.slabs.drain(..).map(view).collect(),
            false => self.slabs.iter().cloned().map(view).collect(),
        };
        Some(Bunch::new(tensors, self.bunch_size.min(self.real_rows - start)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl ExactSizeIterator for Bunches {}
