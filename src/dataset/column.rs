//! A named array over one or more shards.

use std::collections::BTreeSet;
use std::fmt;
use std::mem::replace;
use std::path::Path;
use std::sync::Arc;

use super::numbering::{Numbering, Taken};
use crate::dtype::{DType, Element, Field, views_as};
use crate::error::{Error, Result};
use crate::format::Array;
use crate::source::{Coded, Picks, RowNumbers, Shards, Source, subset};
use crate::tile::shape_bytes;

const TOO_LARGE_TOGETHER: &str = "its shards together are too large to address";

/// One named array of a [`Dataset`](super::Dataset), whose first axis is its rows. Clones share the data.
#[derive(Clone)]
pub struct Column {
    name: String,
    dtype: DType,
    shape: Vec<u64>,
    source: Arc<dyn Source>,
    bytes: u64,
    /// The file of the first shard that has one.
    file: Option<Arc<Path>>,
    shards: usize,
    numbering: Numbering,
    origin: Option<Origin>,
    /// The rows of its whole at which a source of a mix starts, in order. No splice reaches across one.
    seams: Arc<[u64]>,
    classes: Option<Arc<[String]>>,
    /// For the weights of a mix: where each source ends in the whole, with the weight of its rows.
    levels: Option<Arc<[(u64, f64)]>>,
}

/// What a subset was taken from.
#[derive(Clone)]
struct Origin {
    whole: Arc<dyn Source>,
    rows: u64,
    picks: Picks,
}

impl Column {
    pub(super) fn new(name: String, array: Array, file: Option<Arc<Path>>) -> Self {
        let Array { dtype, shape, source, bytes, .. } = array;
        Self {
            classes: source.classes(),
            numbering: Numbering::new(shape.first().copied().unwrap_or(0)),
            levels: None,
            name,
            dtype,
            shape,
            source,
            bytes,
            file,
            shards: 1,
            origin: None,
            seams: Arc::default(),
        }
    }

    /// A column computed row by row from `parts`, of which there is at least one. `make` computes it from their
    /// sources. If they are the same subset, it also computes the whole from their wholes.
    pub(super) fn made_from(
        parts: &[&Self],
        name: String,
        dtype: DType,
        shape: Vec<u64>,
        make: impl Fn(Vec<Arc<dyn Source>>) -> Result<Arc<dyn Source>>,
    ) -> Result<Self> {
        let source = make(parts.iter().map(|part| part.source.clone()).collect())?;
        let same =
            |first: &Origin| parts.iter().all(|it| it.picks() == Some(&first.picks) && it.whole().1 == first.rows);
        let wholes = || parts.iter().map(|part| part.whole().0.clone()).collect();
        let origin = match parts[0].origin.clone().filter(same) {
            Some(first) => Some(Origin { whole: make(wholes())?, ..first }),
            None => None,
        };
        let bytes = shape_bytes(dtype, &shape).ok_or_else(|| Error::column(&name, "it is too large to address"))?;
        let file = parts.iter().find_map(|part| part.file.clone());
        let seams = if origin.is_some() == parts[0].origin.is_some() { parts[0].seams.clone() } else { Arc::default() };
        Ok(Self {
            name,
            dtype,
            shape,
            source,
            bytes,
            file,
            origin,
            seams,
            classes: None,
            levels: None,
            ..parts[0].clone()
        })
    }

    /// A new whole in the same files, whose rows are made of this column's.
    pub(super) fn regrouped(&self, shape: Vec<u64>, source: Arc<dyn Source>) -> Result<Self> {
        let bytes = shape_bytes(self.dtype, &shape).ok_or_else(|| self.fault("it is too large to address"))?;
        let numbering = Numbering::new(shape[0]);
        Ok(Self { shape, source, bytes, numbering, levels: None, origin: None, seams: Arc::default(), ..self.clone() })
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

    pub(super) fn with_classes(self, classes: &Arc<[String]>) -> Self {
        Self { classes: Some(Arc::clone(classes)), ..self }
    }

    /// Joins columns of one name, at least one, end to end.
    pub(super) fn join(mut shards: Vec<Self>) -> Result<Self> {
        if shards.len() == 1 {
            return Ok(shards.remove(0));
        }
        Self::share_classes(&mut shards)?;
        let first = &shards[0];
        let differs = |shard: &&Self| shard.dtype != first.dtype || shard.shape.get(1..) != first.shape.get(1..);
        if let Some(other) = shards.iter().find(differs) {
            let [first_is, other_is] = [first, other].map(|it| format!("{} {:?} {}", it.dtype, it.shape, it.place()));
            return Err(first.fault(format!(
                "its shards must agree in dtype and row shape, but it is {first_is} and {other_is}; to make them \
                 separate columns, name each as NAME=PATH"
            )));
        }
        let mut shape = first.shape.clone();
        if let Some(rows) = shape.first_mut() {
            *rows = shards.iter().fold(0, |rows: u64, shard| rows.saturating_add(shard.shape[0]));
        }
        let bytes = shards.iter().try_fold(0u64, |bytes, shard| bytes.checked_add(shard.bytes));
        let (Some(bytes), Some(_)) = (bytes, shape_bytes(first.dtype, &shape)) else {
            return Err(first.fault(TOO_LARGE_TOGETHER));
        };
        let source = Arc::new(Shards::new(shards.iter().map(|shard| (Arc::clone(&shard.source), shard.bytes))));
        let origin =
            shards.iter().any(|shard| shard.origin.is_some()).then(|| Self::join_origins(&shards)).transpose()?;
        let numbering = Numbering::join(shards.iter().map(|shard| &shard.numbering));
        let file = shards.iter().find_map(|shard| shard.file.clone());
        let (mut seams, mut levels, mut start) = (Vec::new(), Vec::new(), 0u64);
        for shard in &shards {
            seams.extend(shard.seams.iter().map(|seam| start + seam));
            levels.extend(shard.levels.iter().flat_map(|it| it.iter()).map(|&(end, value)| (start + end, value)));
            start = start.saturating_add(shard.whole().1);
        }
        let levels = shards.iter().all(|shard| shard.levels.is_some()).then(|| levels.into());
        let (shards, seams) = (shards.iter().map(|shard| shard.shards).sum(), seams.into());
        Ok(Self { shape, source, bytes, file, shards, numbering, origin, seams, levels, ..first.clone() })
    }

    /// Where shards differ in their classes, recodes each to the sorted names of all.
    fn share_classes(shards: &mut [Self]) -> Result<()> {
        let Some(coded) = shards.iter().find(|shard| shard.classes.is_some()) else { return Ok(()) };
        if let Some(plain) = shards.iter().find(|shard| shard.classes.is_none()) {
            let (text, numbers) = (coded.place(), plain.place());
            return Err(coded.fault(format!("its shards must agree, but it is text {text} and numbers {numbers}")));
        }
        if shards.iter().any(|shard| shard.classes != coded.classes) {
            let names: BTreeSet<_> = shards.iter().filter_map(Self::classes).flatten().collect();
            let names: Arc<[String]> = names.into_iter().cloned().collect();
            for shard in shards {
                *shard = shard.recode(&names)?;
            }
        }
        Ok(())
    }

    /// A column of text, with each code changed to its name's place in `classes`.
    pub(super) fn recode(&self, classes: &Arc<[String]>) -> Result<Self> {
        let old = self.classes().unwrap_or_default();
        let recode = |sources: Vec<Arc<dyn Source>>| -> Result<Arc<dyn Source>> {
            Ok(Arc::new(Coded::recode(&self.name, sources[0].clone(), (0..).zip(old), classes)?))
        };
        Ok(Self::made_from(&[self], self.name.clone(), self.dtype, self.shape.clone(), recode)?.with_classes(classes))
    }

    /// `picks` lie within its rows. A column that has none stays whole.
    pub(super) fn take(&self, picks: &Picks) -> Result<Self> {
        if !self.has_rows() {
            return Ok(self.clone());
        }
        self.check_numbered(self.shape[0])?;
        let shape = [&[picks.rows()], &self.shape[1..]].concat();
        let bytes = shape_bytes(self.dtype, &shape).ok_or_else(|| self.fault("its subset is too large to address"))?;
        let (row_bytes, old) = (self.bytes.checked_div(self.shape[0]).unwrap_or(0), self.origin());
        Ok(Self {
            shape,
            source: subset(&self.source, self.shape[0], row_bytes, picks),
            bytes,
            origin: Some(Origin { picks: old.picks.take(picks), ..old }),
            numbering: self.numbering.take(picks),
            ..self.clone()
        })
    }

    /// A column with `times` rows of `row_shape` for each of its own. `make` is given a source, that source's rows and
    /// the bytes of a new row.
    pub(super) fn multiply(
        &self,
        times: u64,
        row_shape: &[u64],
        make: impl Fn(Arc<dyn Source>, u64, u64) -> Arc<dyn Source>,
    ) -> Result<Self> {
        let bytes_of = |rows: u64| {
            self.check_numbered(rows)?;
            let bytes = shape_bytes(self.dtype, &[&[rows], row_shape].concat());
            bytes.ok_or_else(|| self.fault(format!("{rows} rows of it are too large to address")))
        };
        let (rows, row_bytes) = (self.shape[0].saturating_mul(times), bytes_of(1)?);
        let bytes = bytes_of(rows)?;
        bytes_of(self.whole().1.saturating_mul(times))?;
        let origin = |old: Origin| Origin {
            whole: make(old.whole, old.rows, row_bytes),
            rows: old.rows * times,
            picks: old.picks.times(times),
        };
        Ok(Self {
            shape: [&[rows], row_shape].concat(),
            source: make(self.source.clone(), self.shape[0], row_bytes),
            bytes,
            origin: self.origin.clone().map(origin),
            numbering: self.numbering.times(times),
            levels: self.levels.as_ref().map(|all| all.iter().map(|&(end, value)| (end * times, value)).collect()),
            seams: self.seams.iter().map(|seam| seam * times).collect(),
            ..self.clone()
        })
    }

    /// It has rows. If it is no subset, it is all of itself.
    fn origin(&self) -> Origin {
        let rows = self.shape[0];
        self.origin.clone().unwrap_or_else(|| Origin { whole: self.source.clone(), rows, picks: Picks::range(0..rows) })
    }

    /// The wholes of `shards` end to end.
    fn join_origins(shards: &[Self]) -> Result<Origin> {
        let (first, origins): (_, Vec<_>) = (&shards[0], shards.iter().map(Self::origin).collect());
        let rows = origins.iter().fold(0, |rows: u64, origin| rows.saturating_add(origin.rows));
        first.check_numbered(rows.max(origins.iter().fold(0, |all, it| all.saturating_add(it.picks.rows()))))?;
        let bytes = |rows| shape_bytes(first.dtype, &[&[rows], &first.shape[1..]].concat());
        let row_bytes = bytes(rows).and(bytes(1)).ok_or_else(|| first.fault(TOO_LARGE_TOGETHER))?;
        let whole = Arc::new(Shards::new(origins.iter().map(|origin| (origin.whole.clone(), origin.rows * row_bytes))));
        let shifted = |next: &mut u64, origin: Origin| Some((replace(next, *next + origin.rows), origin.picks));
        Ok(Origin { whole, rows, picks: Picks::chain(origins.into_iter().scan(0, shifted)) })
    }

    fn check_numbered(&self, rows: u64) -> Result<()> {
        if rows <= RowNumbers::MAX_ROWS {
            return Ok(());
        }
        Err(self.fault(format!("it has {rows} rows, which is past the limit of 2^60")))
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
        self.source.is_sparse()
    }

    /// For a column of text, the names that its i64 codes stand for: code `n` is the `n`th.
    pub fn classes(&self) -> Option<&[String]> {
        self.classes.as_deref()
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
        /// Read in steps, each fetched ahead, since the kernel's own read-ahead is off for our files.
        const STEP_BYTES: usize = 8 << 20;

        if self.shards > 1 && !self.has_rows() {
            let reason = format!("{} shards hold it, and it has no rows to join; open one alone", self.shards);
            return Err(self.fault(reason));
        }
        let length = usize::try_from(self.bytes / size_of::<T>() as u64).unwrap_or(usize::MAX);
        let mut values = Vec::new();
        values
            .try_reserve_exact(length)
            .map_err(|_| self.fault(format!("its {} bytes do not fit in memory", self.bytes)))?;
        while values.len() < length {
            let (first, offset) = (values.len(), size_of_val(&values[..]) as u64);
            crate::watch::tick("reading", offset, self.bytes)?;
            values.resize(length.min(first + STEP_BYTES / size_of::<T>()), T::zeroed());
            let end = size_of_val(&values[..]) as u64;
            self.source.prefetch(end..self.bytes.min(end + STEP_BYTES as u64));
            self.source.read(offset, bytemuck::cast_slice_mut(&mut values[first..]))?;
        }
        self.source.check(std::slice::from_ref(&(0..self.bytes)))?;
        Ok(values)
    }

    /// Whether it is made of rows, as scalars and quantized tensors are not.
    pub(crate) fn has_rows(&self) -> bool {
        !self.shape.is_empty() && self.dtype != DType::QFloat
    }

    /// What each row holds.
    pub(crate) fn field(&self) -> Result<Field> {
        self.refuse_quantized()?;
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

    /// The length of its source.
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Its bytes, over all shards.
    pub(crate) fn source(&self) -> &Arc<dyn Source> {
        &self.source
    }

    /// Its rows' numbers, unless each is the row's place in the column.
    pub(crate) fn taken(&self) -> Option<&Taken> {
        self.numbering.taken()
    }

    /// The bytes and the rows of what it is a subset of, or else its own. Joined subsets have their wholes end to end.
    pub(crate) fn whole(&self) -> (&Arc<dyn Source>, u64) {
        let own = (&self.source, self.shape.first().copied().unwrap_or(0));
        self.origin.as_ref().map_or(own, |origin| (&origin.whole, origin.rows))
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

    fn place(&self) -> String {
        self.file().map_or_else(|| "in memory".into(), |path| format!("in {path:?}"))
    }

    fn fault(&self, reason: impl Into<String>) -> Error {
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
