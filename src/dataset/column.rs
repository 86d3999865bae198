//! A named array over one or more shards.

mod join;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::numbering::{Numbering, Taken};
use crate::dtype::{DType, Element, Field, views_as};
use crate::error::{ColumnKind, Error, Reason, Result};
use crate::format::Array;
use crate::source::Source;
use crate::tile::shape_bytes;
use crate::view::{Form, Layout, MAX_ROWS, Picks, Recipe, TimeUnit, View};

/// One named array of a [`Dataset`](super::Dataset), whose first axis is its rows. Clones share the data.
#[derive(Clone)]
pub struct Column {
    name: String,
    dtype: DType,
    shape: Vec<u64>,
    view: View,
    /// The file of the first shard that has one.
    file: Option<Arc<Path>>,
    shards: usize,
    numbering: Numbering,
    origin: Option<Origin>,
    /// The rows of its whole at which a source of a mix starts, in order. No splice reaches across one.
    seams: Arc<[u64]>,
    /// For the weights of a mix: where each source ends in the whole, with the weight of its rows.
    levels: Option<Arc<[(u64, f64)]>>,
    /// For packed sequences: the number of the piece at each place of its rows.
    segments: Option<Arc<Column>>,
}

/// What a subset was taken from.
#[derive(Clone)]
struct Origin {
    whole: View,
    picks: Picks,
}

impl Column {
    pub(super) fn new(name: String, array: Array, file: Option<Arc<Path>>) -> Self {
        let Array { dtype, shape, view, .. } = array;
        Self {
            numbering: Numbering::new(shape.first().copied().unwrap_or(0)),
            levels: None,
            segments: None,
            name,
            dtype,
            shape,
            view,
            file,
            shards: 1,
            origin: None,
            seams: Arc::default(),
        }
    }

    /// A column computed row by row from `parts`, of which there is at least one. `make` computes it from their
    /// views. If they are the same subset, it also computes the whole from their wholes.
    pub(super) fn made_from(
        parts: &[&Self],
        name: String,
        dtype: DType,
        shape: Vec<u64>,
        make: impl Fn(Vec<&View>) -> Result<View>,
    ) -> Result<Self> {
        shape_bytes(dtype, &shape)
            .ok_or_else(|| Error::column(&name, ColumnKind::Limit.because("it is too large to address")))?;
        let view = make(parts.iter().map(|part| &part.view).collect())?;
        let same = |first: &Origin| {
            parts.iter().all(|it| it.picks() == Some(&first.picks) && it.whole().rows == first.whole.rows)
        };
        let wholes = || parts.iter().map(|part| part.whole()).collect();
        let origin = match parts[0].origin.clone().filter(same) {
            Some(first) => Some(Origin { whole: make(wholes())?, ..first }),
            None => None,
        };
        let file = parts.iter().find_map(|part| part.file.clone());
        let seams = if origin.is_some() == parts[0].origin.is_some() { parts[0].seams.clone() } else { Arc::default() };
        let segments = parts[0].segments.clone().filter(|_| view.recipe.packed);
        Ok(Self { name, dtype, shape, view, file, origin, seams, levels: None, segments, ..parts[0].clone() })
    }

    /// A new whole in the same files, whose rows are made of this column's.
    pub(super) fn regrouped(&self, shape: Vec<u64>, make: impl FnOnce(&View) -> View) -> Result<Self> {
        shape_bytes(self.dtype, &shape)
            .ok_or_else(|| self.fault(ColumnKind::Limit.because("it is too large to address")))?;
        let numbering = Numbering::new(shape[0]);
        Ok(Self {
            shape,
            view: make(&self.view),
            numbering,
            levels: None,
            segments: None,
            origin: None,
            seams: Arc::default(),
            ..self.clone()
        })
    }

    /// Whether reading it may run the user's code, which can take any time.
    pub(crate) fn calls_user(&self) -> bool {
        self.view.calls_user
    }

    pub(super) fn segments(&self) -> Option<&Self> {
        self.segments.as_deref()
    }

    pub(super) fn within(self, segments: Option<Arc<Self>>) -> Self {
        Self { segments, ..self }
    }

    pub(super) fn behind_seam(&self) -> Self {
        Self { seams: [&[0], &self.seams[..]].concat().into(), ..self.clone() }
    }

    /// Notes that all its rows hold `value`.
    pub(super) fn at_level(self, value: f64) -> Self {
        Self { levels: Some([(self.shape[0], value)].into()), ..self }
    }

    /// Where each run of equal weights of a mix ends, with that weight, if that is known without a pass over the rows.
    pub(crate) fn levels(&self) -> Option<Vec<(u64, f64)>> {
        let (levels, picks) = (self.levels.as_ref()?, self.origin().picks);
        levels.iter().map(|&(end, value)| Some((picks.count_below(end)?, value))).collect()
    }

    pub(super) fn renamed(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    pub(super) fn with_recipe(mut self, change: impl FnOnce(&mut Recipe)) -> Self {
        change(Arc::make_mut(&mut self.view.recipe));
        self
    }

    /// The same rows under the name, unit and recipe of `form`, whose dtype it has.
    pub(super) fn known_as(mut self, form: &Form) -> Self {
        // Whether rows are packed is a fact of these rows, whatever the training set's are.
        let names = self.view.names().or(form.recipe.names.as_ref()).cloned();
        let recipe = Recipe { packed: self.view.recipe.packed, names, ..Recipe::clone(&form.recipe) };
        (self.name, self.view.unit, self.view.recipe) = (form.name.clone(), form.unit, recipe.into());
        self
    }

    /// It has rows.
    pub(crate) fn form(&self) -> Form {
        let (name, dtype, row_shape) = (self.name.clone(), self.dtype, self.shape[1..].into());
        let View { classes, unit, recipe, .. } = self.view.clone();
        Form { name, dtype, row_shape, ragged: self.is_ragged(), classes, unit, recipe }
    }

    /// `picks` lie within its rows. A column that has none stays whole.
    pub(super) fn take(&self, picks: &Picks) -> Result<Self> {
        if !self.has_rows() {
            return Ok(self.clone());
        }
        self.check_numbered(self.shape[0])?;
        let shape = [&[picks.rows()], &self.shape[1..]].concat();
        shape_bytes(self.dtype, &shape)
            .ok_or_else(|| self.fault(ColumnKind::Limit.because("its subset is too large to address")))?;
        let old = self.origin();
        Ok(Self {
            shape,
            view: self.view.pick(picks),
            origin: Some(Origin { picks: old.picks.take(picks), ..old }),
            numbering: self.numbering.take(picks),
            segments: self.segments().map(|segments| segments.take(picks).map(Arc::new)).transpose()?,
            ..self.clone()
        })
    }

    /// A column with `times` rows of `row_shape` for each of its own. `make` is given a view, and the bytes of a
    /// new row.
    pub(super) fn multiply(&self, times: u64, row_shape: &[u64], make: impl Fn(&View, u64) -> View) -> Result<Self> {
        let bytes_of = |rows: u64| {
            self.check_numbered(rows)?;
            let bytes = shape_bytes(self.dtype, &[&[rows], row_shape].concat());
            bytes.ok_or_else(|| {
                self.fault(ColumnKind::Limit.because(format!("{rows} rows of it are too large to address")))
            })
        };
        let (rows, row_bytes) = (self.shape[0].saturating_mul(times), bytes_of(1)?);
        bytes_of(rows)?;
        bytes_of(self.whole().rows.saturating_mul(times))?;
        let origin = |old: Origin| Origin { whole: make(&old.whole, row_bytes), picks: old.picks.times(times) };
        Ok(Self {
            shape: [&[rows], row_shape].concat(),
            view: make(&self.view, row_bytes),
            origin: self.origin.clone().map(origin),
            numbering: self.numbering.times(times),
            segments: None,
            levels: self.levels.as_ref().map(|all| all.iter().map(|&(end, value)| (end * times, value)).collect()),
            seams: self.seams.iter().map(|seam| seam * times).collect(),
            ..self.clone()
        })
    }

    /// It has rows. If it is no subset, it is all of itself.
    fn origin(&self) -> Origin {
        let rows = self.shape[0];
        self.origin.clone().unwrap_or_else(|| Origin { whole: self.view.clone(), picks: Picks::range(0..rows) })
    }

    fn check_numbered(&self, rows: u64) -> Result<()> {
        if rows <= MAX_ROWS {
            return Ok(());
        }
        Err(self.fault(ColumnKind::Limit.because(format!("it has {rows} rows, which is past the limit of 2^60"))))
    }

    /// The column's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The whole shape, rows first. A scalar's is empty.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// Whether its rows are stored as lists of entries. They stay so in a loader's cache, and are delivered dense.
    pub fn is_sparse(&self) -> bool {
        match self.view.layout {
            Layout::Sparse(_) => true,
            Layout::Dense(_) | Layout::Ragged(_) | Layout::Windows(..) => false,
        }
    }

    /// For a column of text, the names that its i64 codes stand for: code `n` is the `n`th.
    pub fn classes(&self) -> Option<&[String]> {
        self.view.classes.as_deref()
    }

    /// For a column of timestamps, dates or durations, what its i64 values count.
    pub fn unit(&self) -> Option<TimeUnit> {
        self.view.unit
    }

    /// Copies the whole column into memory, row-major. `T` must be its dtype, or `u8` for `bool`.
    pub fn read<T: Element>(&self) -> Result<Vec<T>> {
        self.refuse_quantized()?;
        if !views_as::<T>(self.dtype) {
            return Err(self.fault(format!("it holds {}, which cannot be read as {}", self.dtype, T::DTYPE)));
        }
        self.read_as()
    }

    /// Copies the whole column into memory as row-major, little-endian bytes. A quantized tensor gives its bytes as
    /// they are stored.
    pub fn read_bytes(&self) -> Result<Vec<u8>> {
        self.read_as()
    }

    fn read_as<T: Element>(&self) -> Result<Vec<T>> {
        const STEP_BYTES: u64 = 256 << 10;

        if self.shards > 1 && !self.has_rows() {
            let reason = format!("{} shards hold it, and it has no rows to join; open one alone", self.shards);
            return Err(self.fault(reason));
        }
        self.refuse_ragged()?;
        let (source, bytes, mut values) = (self.source(), self.bytes(), Vec::new());
        crate::memory::reserve(&mut values, bytes as usize / size_of::<T>(), "a column")
            .map_err(|_| self.fault(ColumnKind::Limit.because(format!("its {bytes} bytes do not fit in memory"))))?;
        source.scan("reading", 0..bytes, STEP_BYTES, |_, step| {
            values.extend_from_slice(bytemuck::cast_slice(step));
            Ok(())
        })?;
        source.check(0..bytes)?;
        Ok(values)
    }

    /// Whether it is made of rows, as scalars and quantized tensors are not.
    pub(crate) fn has_rows(&self) -> bool {
        !self.shape.is_empty() && self.dtype != DType::QFloat
    }

    /// What each row holds.
    pub(crate) fn field(&self) -> Result<Field> {
        self.refuse_quantized()?;
        self.refuse_ragged()?;
        let Some(row_shape) = self.shape.get(1..) else {
            return Err(self.fault(format!("it is a scalar {}, so it has no rows; leave it out", self.place())));
        };
        let row_shape: Vec<_> = row_shape.iter().map(|&axis| usize::try_from(axis).unwrap_or(usize::MAX)).collect();
        Field::new(&self.name, self.dtype, &row_shape)
    }

    /// The file of the first shard that has one.
    pub(super) fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    pub(crate) fn view(&self) -> &View {
        &self.view
    }

    /// The length of its source.
    pub(crate) fn bytes(&self) -> u64 {
        self.view.bytes()
    }

    /// Its rows as row-major bytes, over all shards.
    pub(crate) fn source(&self) -> Arc<dyn Source> {
        self.view.source()
    }

    pub(super) fn numbering(&self) -> &Numbering {
        &self.numbering
    }

    /// Its rows' numbers, unless each is the row's place in the column.
    pub(crate) fn taken(&self) -> Option<&Taken> {
        self.numbering.taken()
    }

    /// What it is a subset of, or else its own view. Joined subsets have their wholes end to end.
    pub(crate) fn whole(&self) -> &View {
        self.origin.as_ref().map_or(&self.view, |origin| &origin.whole)
    }

    /// Which rows of its [`whole`](Self::whole) it has, if it is a subset.
    pub(crate) fn picks(&self) -> Option<&Picks> {
        self.origin.as_ref().map(|origin| &origin.picks)
    }

    /// The rows of its [`whole`](Self::whole) at which a source of a mix starts.
    pub(crate) fn seams(&self) -> &Arc<[u64]> {
        &self.seams
    }

    fn refuse_quantized(&self) -> Result<()> {
        if self.dtype != DType::QFloat {
            return Ok(());
        }
        Err(self.fault(format!("it is quantized {}, so its rows cannot be read; save it as floats", self.place())))
    }

    /// An error in one of its rows. The file is named where the row's number is also its place there.
    pub(super) fn fault_at(&self, row: u64, reason: impl fmt::Display) -> Error {
        let file = self.file().filter(|_| self.shards == 1 && self.origin.is_none());
        let file = file.map(|path| format!(" of {path:?}")).unwrap_or_default();
        self.fault(ColumnKind::BadValue.because(format!("row {row} (counted from 0){file}: {reason}")))
    }

    pub(super) fn place(&self) -> String {
        self.file().map_or_else(|| "in memory".into(), |path| format!("in {path:?}"))
    }

    pub(super) fn fault(&self, reason: impl Into<Reason<ColumnKind>>) -> Error {
        Error::column(&self.name, reason)
    }
}

impl fmt::Debug for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Column")
            .field("name", &self.name)
            .field("dtype", &self.dtype)
            .field("shape", &self.shape)
            .field("shards", &self.shards)
            .finish_non_exhaustive()
    }
}
