//! The columns that a loader reads, and those that it delivers.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use super::formed::{Formed, Held, spans};
use super::sliced::{keep_sparse, takes_entries};
use super::supply::{Dense, FillBounds, Frames, Labels, Supply, Weighing, Weights};
use crate::dataset::{Column, Dataset, Taken, WEIGHT};
use crate::dtype::{DType, Field};
use crate::error::{Error, Result};
use crate::fill::Output;
use crate::transform::{Col, Derived, Spans, Transform, Width, col};
use crate::view::{MAX_ROWS, Picks, View};

const ROW: &str = "@row";
const MASK: &str = "@mask";

/// The columns asked for, checked against the data. One that is asked for twice is read once.
#[derive(Clone, Debug)]
pub(super) struct Columns {
    pub rows: u64,
    /// The stored columns behind the outputs.
    pub fed: Vec<Column>,
    /// The columns of a fill, each with its name.
    pub supplies: Vec<(String, Arc<Supply>)>,
    pub outputs: Vec<Output>,
    /// One row of every output before any narrowing, which must not change what a budget holds.
    pub asked_row_bytes: u64,
    /// The weights, and their index in `supplies`.
    pub weights: Option<(usize, Arc<Weights>)>,
    /// The lengths that bunches are bucketed by.
    pub bucket: Option<Spans>,
    /// The rows' numbers, unless each is the row's place in the data.
    pub taken: Option<Taken>,
    /// A budget counts these bytes for each row of sliced sparse columns, and not these of the `supplies`.
    sliced_row_bytes: u64,
    uncounted: Vec<usize>,
}

impl Columns {
    /// With no `wanted`, every column that has rows. `narrowing` is the remedy given to [`narrow`](crate::LoaderBuilder::narrow).
    pub fn resolve(
        data: &Dataset,
        wanted: Option<&[Col]>,
        weights: Option<(&str, Weighing)>,
        narrowing: Option<&str>,
        bucket: Option<&str>,
        bunch_size: usize,
    ) -> Result<Self> {
        let all: Vec<_> = data.default_columns().iter().map(|column| col(column.name())).collect();
        let (named, wanted) = (wanted.is_some(), wanted.unwrap_or(&all));
        if wanted.is_empty() {
            return Err(Error::Data(
                "there is no column to feed: none was chosen, or none in the data has rows".into(),
            ));
        }
        let is_virtual = |column: &Col| named && [ROW, MASK].contains(&column.name());
        let transform = |column| {
            if is_virtual(column) {
                return virtual_transform(column).map(Some);
            }
            let stored = data.column(column.name())?;
            (!stored.is_ragged() && !column.takes_form())
                .then(|| column.resolve_named(&stored.field()?, stored.names()))
                .transpose()
        };
        let mut transforms = wanted.iter().map(transform).collect::<Result<Vec<_>>>()?;
        let stored = || wanted.iter().filter(|column| !is_virtual(column));
        let fed = stored().map(Col::name);
        let groups = stored().filter_map(|column| column.spliced()?.groups.as_deref());
        let used: Vec<_> = fed
            .clone()
            .chain(groups)
            .chain(weights.map(|(name, _)| name))
            .chain(bucket)
            .filter(|&it| it != WEIGHT)
            .collect();
        for name in &used {
            let column = data.column(name)?;
            if column.is_ragged() { column.entry_field() } else { column.field() }?;
        }
        let used = if used.is_empty() { data.select(all.iter().map(Col::name))? } else { data.select(used)? };
        let rows = used.rows()?;
        if used.columns().iter().any(|column| column.shape().first() != Some(&rows)) {
            return Err(Error::column(WEIGHT, format!("it does not have the other columns' {rows} rows; mix last")));
        }
        if rows > MAX_ROWS {
            return Err(Error::Data(format!("the data has {rows} rows, which is past the limit of 2^60")));
        }
        if rows == 0 {
            return Err(Error::Data("an epoch would have no bunch: the data has no rows".into()));
        }
        let mut seen = HashSet::new();
        let fed =
            fed.filter(|&name| seen.insert(name)).map(|name| data.column(name).cloned()).collect::<Result<_>>()?;
        let taken = used.columns()[0].taken().cloned();
        let asked_row_bytes = transforms.iter().flatten().map(|transform| transform.delivered.row_bytes() as u64).sum();
        let bucket = bucket.map(|name| spans(data.column(name)?)).transpose()?;
        let (supplies, outputs) = (Vec::new(), Vec::new());
        let sliced = keep_sparse(data, wanted, &mut transforms)?;
        let sliced_row_bytes = sliced.iter().map(|it| it.row_bytes).sum();
        let mut columns = Self {
            rows,
            fed,
            supplies,
            outputs,
            asked_row_bytes,
            weights: None,
            bucket,
            taken,
            sliced_row_bytes,
            uncounted: Vec::new(),
        };
        let mut shared = HashMap::new();
        for (column, transform) in wanted.iter().zip(transforms) {
            let name = column.name();
            let Some(mut transform) = transform else {
                if matches!(column.derived(), Some(Derived::LmLabels | Derived::Mask)) {
                    data.refuse_copied_packing(data.column(name)?)?;
                }
                let formed = Formed::new(data.column(name)?, column, narrowing)?;
                let cached = match shared.entry((name, None, formed.held)) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(slot) => *slot.insert(columns.add(name, formed.supply()?)),
                };
                columns.add_formed(name, cached, formed, bunch_size)?;
                continue;
            };
            let (cached, padding) = match name {
                ROW if named => (columns.add(ROW, Supply::Numbers), 0xFF),
                MASK if named => (columns.add(MASK, Supply::Present), 0),
                _ => {
                    // Outputs that need the same rows share them.
                    let as_entries = data.column(name)?.is_sparse() && takes_entries(&transform);
                    let held = if as_entries { Held::Entries } else { Held::Stored };
                    let cached = match shared.entry((name, column.spliced(), held)) {
                        Entry::Occupied(known) => *known.get(),
                        Entry::Vacant(slot) => {
                            *slot.insert(columns.add(name, supply(data, column, &transform, weights.is_some())?))
                        }
                    };
                    let (stored, mut remedy) = (data.column(name)?, "cast it to a wider type");
                    // The check would have the user's code read every row twice.
                    let narrow = transform.narrowed()?.filter(|it| !(it.may_overflow() && stored.calls_user()));
                    if let Some(narrowed) = narrow.zip(narrowing) {
                        (transform, remedy) = narrowed;
                    }
                    if let Some(labels) = Labels::new(stored, &transform, remedy, || spliced(data, column))? {
                        columns.add(name, Supply::Labels(Box::new(labels)));
                    }
                    (cached, 0)
                }
            };
            let is_random = transform.steps.as_ref().is_some_and(|steps| steps.is_random());
            if is_random && weights.is_some() && columns.bucket.is_some() {
                // A draw's dice go by its position, and buckets move it by the bunch size and the world size.
                return Err(Error::column(name, "random steps cannot have both weights and bucket; leave one out"));
            }
            let numbers = is_random.then(|| columns.add(ROW, Supply::Numbers));
            columns.outputs.push(Output { cached, numbers, transform: Arc::new(transform), form: None, padding });
        }
        let alone = sliced.iter().filter(|it| !it.is_shared);
        columns.uncounted = alone.map(|it| shared[&(it.name, None, Held::Entries)]).collect();
        // A device holds the list of a slab's rows too.
        columns.asked_row_bytes += if columns.needs_listing() { 8 } else { 0 };
        if let Some((name, weighing)) = weights {
            let weights = Arc::new(Weights::new(data.column(name)?, weighing)?);
            columns.weights = Some((columns.add(name, Supply::Weights(weights.clone())), weights));
        }
        Ok(columns)
    }

    /// Adds the outputs of a column that takes a form, and its check.
    fn add_formed(&mut self, name: &str, cached: usize, formed: Formed, bunch_size: usize) -> Result<()> {
        if let Some(check) = formed.check()? {
            self.add(name, check);
        }
        let Formed { transform, form, asked_bytes, .. } = formed;
        let offsets = (form.width == Width::Own).then(|| form.offsets(bunch_size)).transpose()?;
        self.asked_row_bytes += asked_bytes + offsets.as_ref().map_or(0, |(_, form)| 4 * form.most_width);
        for (transform, form) in [(transform, form)].into_iter().chain(offsets) {
            self.outputs.push(Output {
                cached,
                numbers: None,
                transform: transform.into(),
                form: Some(form.into()),
                padding: 0,
            });
        }
        Ok(())
    }

    /// Whether the host must know the rows of each slab.
    pub fn needs_listing(&self) -> bool {
        self.bucket.is_some() || self.outputs.iter().any(|output| output.field().varies())
    }

    /// Adds a column to every fill, and gives its index there.
    fn add(&mut self, name: &str, supply: Supply) -> usize {
        self.supplies.push((name.into(), Arc::new(supply)));
        self.supplies.len() - 1
    }

    /// A resident row's place in the cache is its number, unless the rows were taken from more.
    pub fn for_residence(&self) -> Self {
        if self.taken.is_some() { self.for_streaming() } else { self.clone() }
    }

    /// A streamed row's place in the cache is not its number, so there the numbers are loaded like any column.
    pub fn for_streaming(&self) -> Self {
        let mut columns = self.clone();
        let is_number = |index: usize| matches!(*self.supplies[index].1, Supply::Numbers);
        if (0..self.supplies.len()).any(is_number) {
            let numbers = self.taken.as_ref().map_or_else(|| Picks::range(0..self.rows), |taken| taken.numbers.clone());
            let cached = columns.add(ROW, Supply::Dense(Dense::of(&View::numbers(&numbers))));
            let used = columns.outputs.iter_mut().flat_map(|it| it.numbers.iter_mut().chain([&mut it.cached]));
            used.filter(|index| is_number(**index)).for_each(|index| *index = cached);
        }
        columns
    }

    /// The room that any such fill fits in.
    pub fn fill_bytes(&self, fill: FillBounds) -> u64 {
        let counted = self.supplies.iter().enumerate().filter(|(index, _)| !self.uncounted.contains(index));
        let sliced = fill.rows.saturating_mul(self.sliced_row_bytes);
        counted.map(|(_, (_, supply))| supply.fill_bytes(fill)).fold(sliced, u64::saturating_add)
    }
}

/// How fills get the stored rows that `transform` needs. With `repeats`, a fill can hold a row more than once.
fn supply(data: &Dataset, wanted: &Col, transform: &Transform, repeats: bool) -> Result<Supply> {
    let column = data.column(wanted.name())?;
    if transform.stored.row_bytes() == 0 {
        return Ok(Supply::Dense(Dense::of(column.view())));
    }
    let mut supply = match spliced(data, wanted)? {
        Some(frames) => Supply::Windows(frames.into()),
        None => Supply::of(column, takes_entries(transform))?,
    };
    if let (Supply::Windows(frames), true) = (&mut supply, repeats) {
        frames.measure_runs()?;
    }
    Ok(supply)
}

fn spliced(data: &Dataset, wanted: &Col) -> Result<Option<Frames>> {
    let Some(splice) = wanted.spliced() else { return Ok(None) };
    let groups = splice.groups.as_deref().map(|name| data.column(name)).transpose()?;
    Frames::spliced(data.column(wanted.name())?, splice, groups).map(Some)
}

fn virtual_transform(column: &Col) -> Result<Transform> {
    let field = Field::new(column.name(), if column.name() == ROW { DType::I64 } else { DType::Bool }, &[])?;
    let transform = column.resolve(&field)?;
    if transform != Transform::copy(&field) {
        return Err(Error::column(column.name(), "a virtual column takes no transforms"));
    }
    Ok(transform)
}
