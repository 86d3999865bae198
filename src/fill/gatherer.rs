//! From a fill to slabs of its delivered columns.

use std::ops::Range;
use std::sync::Arc;

use super::bunch::{Bunch, Bunches};
use super::joined::Joined;
use super::pool::{Pool, Reuse, Slab};
use super::size::SlabSize;
use crate::device::{Backend, Cached, GatherColumn, Memory, Order, Queue};
use crate::error::Result;
use crate::fork::Lazy;
use crate::memory;
use crate::transform::{Action, Transform};

/// A column to deliver.
#[derive(Clone, Debug)]
pub(crate) struct Output {
    /// The column of the fill that it is gathered from. Several outputs may share one.
    pub cached: usize,
    pub transform: Arc<Transform>,
    /// The byte that padding is made of.
    pub padding: u8,
}

/// One row of every delivered column.
pub(crate) fn delivered_row_bytes(outputs: &[Output]) -> u64 {
    outputs.iter().map(|output| output.transform.delivered.row_bytes() as u64).sum()
}

/// The transform's means and then its scales, where the device needs a copy of them.
fn upload_tables(backend: &dyn Backend, transform: &Transform) -> Result<Option<Memory>> {
    const PURPOSE: &str = "a table of means and deviations";

    match &transform.action {
        Action::NormalizeEach { means, scales } if backend.policy().uploads_tables && !means.is_empty() => {
            let mut tables = backend.allocate(8 * means.len(), PURPOSE)?;
            let values = memory::concat(&[means, scales], PURPOSE)?;
            backend.upload_bytes(tables.target(0..tables.len()), bytemuck::cast_slice(&values))?;
            Ok(Some(tables))
        }
        _ => Ok(None),
    }
}

/// Makes slabs from fills.
pub(crate) struct Gatherer {
    backend: Arc<dyn Backend>,
    outputs: Vec<Output>,
    /// For each output, as are the pools.
    tables: Vec<Option<Memory>>,
    pools: Vec<Arc<Pool>>,
    bunch_size: usize,
    /// The bytes that `joined` may take.
    spare_bytes: u64,
    joined: Lazy<Option<Joined>>,
}

/// One slab for each column, while they are written.
pub(crate) struct Draft {
    slabs: Vec<Slab>,
    rows: usize,
    /// How many of the last of them are not real rows.
    unreal: usize,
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
        let pool = |output: &Output| {
            let (field, rows) = (output.transform.delivered.clone(), size.bunches * bunch_size as u64);
            Pool::new(backend.clone(), field, rows, size.count, reuse)
        };
        let tables = outputs.iter().map(|output| upload_tables(&*backend, &output.transform)).collect::<Result<_>>()?;
        let pools = outputs.iter().map(pool).collect::<Result<_>>()?;
        backend.sequence(Queue::Upload, Queue::Gather)?;
        Ok(Self {
            backend,
            outputs: outputs.to_vec(),
            tables,
            pools,
            bunch_size,
            spare_bytes: 0,
            joined: Lazy::default(),
        })
    }

    /// Promises that every gather is from one fill that never changes, and allows `spare_bytes` to gather it faster.
    pub fn for_one_fill(mut self, spare_bytes: u64) -> Self {
        self.spare_bytes = spare_bytes;
        self
    }

    /// The fill's narrow columns side by side, which the first gather makes if there is room.
    fn joined(&self, fill: &[Cached]) -> Result<Option<&Joined>> {
        if self.spare_bytes == 0 || !self.backend.policy().joins_narrow_rows {
            return Ok(None);
        }
        let join = || {
            let outputs: Vec<_> = self.outputs.iter().map(|output| (output.cached, &*output.transform)).collect();
            Joined::new(&*self.backend, fill, &outputs, self.spare_bytes)
        };
        Ok(self.joined.get_or_make(join)?.as_ref())
    }

    /// Empty slabs. On a GPU this may wait for the work that still reads used ones.
    pub fn begin(&self) -> Result<Draft> {
        Ok(Draft { slabs: Pool::acquire(&*self.backend, &self.pools)?, rows: 0, unreal: 0 })
    }

    /// Appends the rows of `fill` that `order` puts at `positions`.
    pub fn gather(&self, draft: &mut Draft, fill: &[Cached], order: Order, positions: Range<u64>) -> Result<()> {
        let rows = draft.rows..draft.rows + (positions.end - positions.start) as usize;
        let mut columns = Vec::with_capacity(self.outputs.len());
        let joined = self.joined(fill)?;
        for (index, (output, slab)) in self.outputs.iter().zip(&mut draft.slabs).enumerate() {
            let Some(target) = slab.target(rows.clone()) else { continue };
            let beside = joined.and_then(|joined| Some((&joined.rows, joined.transforms[index].as_ref()?)));
            match beside.unwrap_or((&fill[output.cached], &output.transform)) {
                (Cached::Present, _) => self.backend.set(target, 1)?,
                (cached, transform) => {
                    columns.push(GatherColumn { cached, transform, tables: self.tables[index].as_ref(), target })
                }
            }
        }
        self.backend.gather(order, positions, &mut columns)?;
        draft.rows = rows.end;
        Ok(())
    }

    /// Marks the draft's last row as a repeat, which is not a real row. No row may follow it.
    pub fn mark_repeat(&self, draft: &mut Draft, fill: &[Cached]) -> Result<()> {
        draft.unreal = 1;
        for (output, slab) in self.outputs.iter().zip(&mut draft.slabs) {
            if let (Cached::Present, Some(target)) = (&fill[output.cached], slab.target(draft.rows - 1..draft.rows)) {
                self.backend.set(target, output.padding)?;
            }
        }
        Ok(())
    }

    /// One of its own bunches again, in other slabs.
    pub fn copy(&self, bunch: &Bunch) -> Result<Bunch> {
        let mut draft = self.begin()?;
        (draft.rows, draft.unreal) = (bunch.rows(), bunch.rows() - bunch.real_rows());
        for (tensor, slab) in bunch.tensors().iter().zip(&mut draft.slabs) {
            if let Some(target) = slab.target(0..bunch.rows()) {
                self.backend.copy(Queue::Gather, tensor.origin(), target)?;
            }
        }
        let copy = self.finish(draft, 1, false)?.next().expect("it was closed as one bunch");
        // The original's owner may write to it as soon as this returns.
        copy[0].synchronize()?;
        Ok(copy)
    }

    /// Closes a draft as `bunches` bunches. The last may be short, or with `pad` is filled up.
    pub fn finish(&self, mut draft: Draft, bunches: u64, pad: bool) -> Result<Bunches> {
        let end = if pad { bunches as usize * self.bunch_size } else { draft.rows };
        for (output, slab) in self.outputs.iter().zip(&mut draft.slabs) {
            if let Some(target) = slab.target(draft.rows..end) {
                self.backend.set(target, output.padding)?;
            }
        }
        let ready = Arc::new(self.backend.record(Queue::Gather)?);
        let slabs = draft.slabs.into_iter().map(|slab| slab.seal(end, ready.clone())).collect();
        Ok(Bunches::new(slabs, self.bunch_size, draft.rows - draft.unreal, bunches as usize))
    }
}

impl Drop for Gatherer {
    fn drop(&mut self) {
        self.pools.iter().for_each(|pool| pool.close());
    }
}
