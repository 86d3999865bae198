//! From a fill to slabs of its delivered columns.

use std::ops::Range;
use std::sync::Arc;

use super::bunch::{Bunch, Bunches};
use super::joined::Joined;
use super::output::Output;
use super::pool::{Pool, Reuse, Slab};
use super::shapes::Shapes;
use super::size::SlabSize;
use super::tables::{Table, send};
use crate::device::{Backend, Cached, FormedColumn, GatherColumn, Memory, Order, Places, Queue, SteppedColumn};
use crate::error::Result;
use crate::fork::Lazy;
use crate::memory;
use crate::order::{Bijection, Chance};
use crate::transform::{Kind, Transform};

/// The rows of a slab, in order.
#[derive(Default)]
pub(crate) struct Listing {
    /// Each in its own fill.
    pub cache_rows: Vec<u64>,
    pub data_rows: Vec<u64>,
}

/// The transform's tables end to end, where the device needs a copy of them.
fn upload_tables(backend: &dyn Backend, transform: &Transform) -> Result<Option<Memory>> {
    const PURPOSE: &str = "a table of means and deviations, or of the places that steps pick";

    if !backend.policy().uploads_tables || transform.table_bytes() == 0 {
        return Ok(None);
    }
    let mut tables = backend.allocate(transform.table_bytes() as usize, PURPOSE)?;
    let values = memory::concat(&transform.tables(), PURPOSE)?;
    backend.upload_bytes(tables.target(0..tables.len()), bytemuck::cast_slice(&values))?;
    Ok(Some(tables))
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
    /// For a slab's listed rows, and for the places of one column's.
    listed: Table,
    places: Table,
}

/// One slab for each column, while they are written.
pub(crate) struct Draft {
    slabs: Vec<Slab>,
    rows: usize,
    /// How many of the last of them are not real rows.
    unreal: usize,
    /// The cache rows of all that is to be gathered, if the host has listed them.
    listed: Option<Vec<u64>>,
    /// With those, for each output whose shape varies.
    shapes: Vec<Option<Shapes>>,
    /// For the random steps of the rows that are gathered next.
    pub chance: Chance,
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
            let (field, rows) = (output.field().clone(), size.bunches * bunch_size as u64);
            let (unit, units) = match output.form.as_ref().filter(|form| form.varies()) {
                Some(form) => (output.transform.delivered.clone(), rows * form.most_width),
                None => (field.clone(), rows),
            };
            Pool::new(backend.clone(), field, unit, units, size.count, reuse)
        };
        let tables = outputs.iter().map(|output| upload_tables(&*backend, &output.transform)).collect::<Result<_>>()?;
        let pools = outputs.iter().map(pool).collect::<Result<_>>()?;
        backend.sequence(Queue::Upload, Queue::Gather)?;
        Ok(Self {
            listed: Table::new(&*backend, 0)?,
            places: Table::new(&*backend, 0)?,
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

    /// Readies it for slabs of up to `bunches` that are [begun with a listing](Self::begin_listed).
    pub fn for_listings(mut self, bunches: u64) -> Result<Self> {
        let (rows, varies) = (bunches * self.bunch_size as u64, self.outputs.iter().any(|it| it.field().varies()));
        self.listed = Table::new(&*self.backend, rows)?;
        self.places = Table::new(&*self.backend, if varies { rows + 1 } else { 0 })?;
        Ok(self)
    }

    /// The fill's narrow columns side by side, which the first gather makes if there is room.
    fn joined(&self, fill: &[Cached]) -> Result<Option<&Joined>> {
        if self.spare_bytes == 0 || !self.backend.policy().joins_narrow_rows {
            return Ok(None);
        }
        let join = || {
            let plain = self
                .outputs
                .iter()
                .map(|it| (it.form.is_none() && it.transform.steps.is_none()).then_some((it.cached, &*it.transform)));
            let outputs = Vec::from_iter(plain);
            Joined::new(&*self.backend, fill, &outputs, self.spare_bytes)
        };
        Ok(self.joined.get_or_make(join)?.as_ref())
    }

    /// Empty slabs. On a GPU this may wait for the work that still reads used ones.
    pub fn begin(&self) -> Result<Draft> {
        let slabs = Pool::acquire(&*self.backend, &self.pools)?;
        Ok(Draft { slabs, rows: 0, unreal: 0, listed: None, shapes: Vec::new(), chance: Chance::default() })
    }

    /// Empty slabs for just these rows, which are to be [finished](Self::finish) as `bunches` and with `pad`.
    pub fn begin_listed(&self, listing: Listing, bunches: u64, pad: bool) -> Result<Draft> {
        let (mut draft, bunches) = (self.begin()?, bunches as usize);
        let rows = if pad { bunches * self.bunch_size } else { listing.data_rows.len() };
        for (output, slab) in self.outputs.iter().zip(&mut draft.slabs) {
            let form = output.form.as_ref().filter(|form| form.varies());
            let shapes = form.map(|form| Shapes::new(form, &listing.data_rows, rows, self.bunch_size, bunches));
            let mut shapes = shapes.transpose()?;
            if let Some(Shapes { offsets, cuts, .. }) = &mut shapes {
                slab.cuts = std::mem::take(cuts);
                if let Some(target) = slab.target(0..offsets.len()) {
                    send(&*self.backend, target, bytemuck::cast_slice(offsets))?;
                }
            }
            draft.shapes.push(shapes);
        }
        draft.listed = Some(listing.cache_rows);
        Ok(draft)
    }

    /// Appends the rows of `fill` that `order` puts at `positions`, or as many of the draft's listed rows.
    pub fn gather(&self, draft: &mut Draft, fill: &[Cached], order: Order, positions: Range<u64>) -> Result<()> {
        let Some(listed) = draft.listed.take() else { return self.append(draft, fill, order, positions) };
        let count = positions.end - positions.start;
        self.listed.with(&*self.backend, &listed[draft.rows..][..count as usize], |table| {
            self.append(draft, fill, Order::Listed { rows: order.rows(), table }, 0..count)
        })?;
        draft.listed = Some(listed);
        Ok(())
    }

    /// Writes the next rows of the outputs that have a form. Without a `fill`, they are empty.
    fn append_formed(
        &self,
        draft: &mut Draft,
        fill: Option<&[Cached]>,
        order: Order,
        positions: Range<u64>,
    ) -> Result<()> {
        let (backend, count) = (&*self.backend, (positions.end - positions.start) as usize);
        for (index, (output, slab)) in self.outputs.iter().zip(&mut draft.slabs).enumerate() {
            let Some(form) = output.form.as_ref().filter(|form| form.kind != Kind::Offsets) else { continue };
            let listed = draft.shapes.get(index).and_then(|it| Some(&it.as_ref()?.places[draft.rows..][..=count]));
            let units = listed.map_or(draft.rows..draft.rows + count, |it| it[0] as usize..it[count] as usize);
            let Some(target) = slab.target(0..units.end).filter(|_| !units.is_empty()) else { continue };
            let cached = fill.map_or(&Cached::Nothing, |fill| &fill[output.cached]);
            let tables = self.tables[index].as_ref();
            let column = GatherColumn { cached, transform: &output.transform, tables, target };
            let gather = |places: Places| {
                backend.gather_formed(order, positions.clone(), &mut FormedColumn { column, form, places })
            };
            match listed {
                Some(on_host) => {
                    self.places.with(backend, on_host, |it| gather(Places::Listed { on_host, on_device: it }))
                }
                None => gather(Places::Even { first: draft.rows as u64 * form.most_width, width: form.most_width }),
            }?;
        }
        Ok(())
    }

    fn append(&self, draft: &mut Draft, fill: &[Cached], order: Order, positions: Range<u64>) -> Result<()> {
        self.append_formed(draft, Some(fill), order, positions.clone())?;
        let rows = draft.rows..draft.rows + (positions.end - positions.start) as usize;
        let mut columns = Vec::with_capacity(self.outputs.len());
        let joined = self.joined(fill)?;
        let outputs = self.outputs.iter().zip(&mut draft.slabs).enumerate();
        for (index, (output, slab)) in outputs.filter(|(_, (output, _))| output.form.is_none()) {
            let Some(target) = slab.target(rows.clone()) else { continue };
            if let Some(steps) = &output.transform.steps {
                let (cached, tables) = (&fill[output.cached], self.tables[index].as_ref());
                let column = GatherColumn { cached, transform: &output.transform, tables, target };
                let numbers = output.numbers.map_or(&Cached::Numbers, |numbers| &fill[numbers]);
                let mut stepped = SteppedColumn { column, steps, numbers, chance: draft.chance };
                self.backend.gather_stepped(order, positions.clone(), &mut stepped)?;
                continue;
            }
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
            if let Cached::Present = fill[output.cached]
                && let Some(target) = slab.target(draft.rows - 1..draft.rows)
            {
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
            let cut = tensor.cut();
            if let Some(target) = slab.target(cut.entries.clone()) {
                self.backend.copy(Queue::Gather, tensor.origin(), target)?;
            }
            slab.cuts.extend(tensor.field().varies().then_some(cut));
        }
        let copy = self.finish(draft, 1, false)?.next().expect("it was closed as one bunch");
        // The original's owner may write to it as soon as this returns.
        copy[0].synchronize()?;
        Ok(copy)
    }

    /// Closes a draft as `bunches` bunches. The last may be short, or with `pad` is filled up.
    pub fn finish(&self, mut draft: Draft, bunches: u64, pad: bool) -> Result<Bunches> {
        let end = if pad { bunches as usize * self.bunch_size } else { draft.rows };
        if let count @ 1.. = (end - draft.rows) as u64 {
            self.append_formed(&mut draft, None, Order::Permuted(&Bijection::identity(count)), 0..count)?;
        }
        for (output, slab) in self.outputs.iter().zip(&mut draft.slabs).filter(|(output, _)| output.form.is_none()) {
            if let Some(target) = slab.target(draft.rows..end) {
                self.backend.set(target, output.padding)?;
            }
        }
        let ready = Arc::new(self.backend.record(Queue::Gather)?);
        let seal = |slab: Slab| {
            let units = slab.cuts.last().map_or(end, |cut| cut.entries.end);
            slab.seal(units, ready.clone())
        };
        let slabs = draft.slabs.into_iter().map(seal).collect();
        Ok(Bunches::new(slabs, self.bunch_size, end, draft.rows - draft.unreal, bunches as usize))
    }
}

impl Drop for Gatherer {
    fn drop(&mut self) {
        self.pools.iter().for_each(|pool| pool.close());
    }
}
