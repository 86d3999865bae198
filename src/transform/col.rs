//! The transforms that a user asks for.

use std::ops::{Bound, Range, RangeBounds};

use super::fit::integers_of;
use super::values::{Values, normalization};
use super::{Action, MAX_CONTEXT, Transform};
use crate::dtype::{DType, Field};
use crate::error::{ColumnKind, Error, Result};

/// Names a column to deliver, as it is stored until a transform is added.
///
/// ```
/// use bunchline::{DType, col};
/// let images = col("images").normalize(72.9, 90.0).cast(DType::BF16);
/// ```
///
/// Two virtual columns exist in a loader: `@row` (i64: the row's number in the files, -1 for padding) and `@mask`
/// (bool: false for padding, and for the repeats of [`Tail::Wrap`](crate::Tail::Wrap)).
pub fn col(name: impl Into<String>) -> Col {
    Col {
        name: name.into(),
        slices: Vec::new(),
        splice: None,
        one_hot: None,
        normalize: None,
        cast: None,
        misuse: None,
    }
}

/// A column's name with its transforms; see [`col`].
///
/// They apply in a fixed order: slice, splice, then one-hot or normalise, and last the cast.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Col {
    name: String,
    slices: Vec<(Bound<i64>, Bound<i64>)>,
    splice: Option<Splice>,
    one_hot: Option<usize>,
    normalize: Option<(Values, Values)>,
    cast: Option<DType>,
    /// A call whose meaning the fixed order would change.
    misuse: Option<&'static str>,
}

/// The neighbours that come with each row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Splice {
    pub before: usize,
    pub after: usize,
    pub groups: Option<String>,
}

fn is_integer(dtype: DType) -> bool {
    dtype != DType::Bool && integers_of(dtype).is_some()
}

impl Col {
    /// Keeps a range along the row's first axis. As in Python, a negative bound counts from the end.
    ///
    /// ```
    /// use bunchline::col;
    /// let (inputs, targets) = (col("tokens").slice(..-1), col("tokens").slice(1..));
    /// ```
    pub fn slice(mut self, range: impl RangeBounds<i64>) -> Self {
        self.refuse(self.splice.is_some() || self.one_hot.is_some(), "a slice must come before splice and one_hot");
        self.slices.push((range.start_bound().cloned(), range.end_bound().cloned()));
        self
    }

    /// Delivers each row between its neighbours in the files, along a new first axis of `before + 1 + after`.
    ///
    /// At the edges of the data the first or last row is repeated. So it is at the edges of a group: a run of rows with
    /// one value in the column `groups`. The cache holds each row once. The limit is 4,095 rows on each side.
    pub fn splice(mut self, before: usize, after: usize, groups: Option<&str>) -> Self {
        self.refuse(self.splice.is_some(), "it is spliced twice");
        self.splice = Some(Splice { before, after, groups: groups.map(Into::into) });
        self
    }

    /// Turns each integer into `classes` numbers along a new last axis: 1 at its own place, and 0 elsewhere.
    ///
    /// The result is f32 unless cast. A label outside `0..classes` is an error that names its row.
    pub fn one_hot(mut self, classes: usize) -> Self {
        self.refuse(self.one_hot.is_some(), "one_hot is asked for twice");
        // Here a cast to an integer was meant for the labels, which need none.
        self.cast.take_if(|dtype| is_integer(*dtype));
        self.one_hot = Some(classes);
        self
    }

    /// Delivers `(x - mean) * (1 / std)`, computed in f32, and 0 times the difference where `std` is 0.
    ///
    /// Each argument is a number or an array that broadcasts over one delivered row as in NumPy. The result is f32 unless cast.
    pub fn normalize(mut self, mean: impl Into<Values>, std: impl Into<Values>) -> Self {
        self.refuse(self.normalize.is_some(), "it is normalised twice");
        self.refuse(self.cast == Some(DType::I64), "a cast to i64 must come after normalize");
        self.refuse(self.cast.is_some_and(is_integer), "normalize takes integers as they are; leave the cast out");
        self.normalize = Some((mean.into(), std.into()));
        self
    }

    /// Delivers f32, f16, bf16 or i64, or from integers and bool any integer type.
    ///
    /// Floats round to nearest even. A cast to i64 truncates and saturates, and NaN gives 0. For any other integer
    /// type, a value that does not fit is an error that names its row.
    pub fn cast(mut self, dtype: DType) -> Self {
        self.cast = Some(dtype);
        self
    }

    /// The column's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn refuse(&mut self, wrong: bool, reason: &'static str) {
        self.misuse = self.misuse.or(wrong.then_some(reason));
    }

    pub(crate) fn spliced(&self) -> Option<&Splice> {
        self.splice.as_ref()
    }

    /// Checks the transforms against the stored column.
    pub(crate) fn resolve(&self, stored: &Field) -> Result<Transform> {
        let fail = |reason: String| Error::column(&self.name, reason);
        if let Some(misuse) = self.misuse {
            return Err(fail(misuse.into()));
        }
        let (part, mut shape) = self.sliced(stored).map_err(fail)?;
        let (before, after) = self.splice.as_ref().map_or((0, 0), |splice| (splice.before, splice.after));
        if before.max(after) > MAX_CONTEXT {
            return Err(Error::column(
                &self.name,
                ColumnKind::Limit.because(format!(
                    "a splice of {before} and {after} rows is past the limit of {MAX_CONTEXT} a side"
                )),
            ));
        }
        shape.splice(..0, self.splice.is_some().then_some(before + 1 + after));
        // The rows on their way through the gather have the same limit as any.
        Field::new(stored.name(), stored.dtype(), &shape)?;
        shape.extend(self.one_hot);

        let computed = self.normalize.is_some() || self.one_hot.is_some();
        let to = self.cast.unwrap_or(if computed { DType::F32 } else { stored.dtype() });
        let plain = !computed && to == stored.dtype();
        let from = if self.normalize.is_some() { DType::F32 } else { stored.dtype() };
        let between_integers = is_integer(to) && !from.is_float();
        if !plain && !between_integers && !matches!(to, DType::F32 | DType::F16 | DType::BF16 | DType::I64) {
            let offered = "casts give f32, f16, bf16 or i64, and from integers or bool any integer type";
            return Err(fail(format!("cannot cast {from} to {to}; {offered}")));
        }
        let delivered = Field::new(stored.name(), to, &shape)?;
        let action = match (&self.normalize, self.one_hot) {
            (Some(_), Some(_)) => return Err(fail("one_hot cannot be combined with normalize".into())),
            (None, Some(0)) => return Err(fail("one_hot needs at least one class".into())),
            (None, Some(_)) if stored.dtype().is_float() => {
                return Err(fail(format!("one_hot needs integer labels, and these are {}", stored.dtype())));
            }
            (None, Some(classes)) => Action::OneHot { classes },
            (None, None) if plain => Action::Copy,
            (None, None) => Action::Cast,
            (Some((mean, std)), None) => {
                normalization(mean, std, &shape).map_err(|failure| failure.or(|it| fail(it.text)))?
            }
        };
        Ok(Transform { stored: stored.clone(), part, before, after, delivered, action })
    }

    /// The bytes of a stored row that the slices keep, and their shape.
    fn sliced(&self, stored: &Field) -> Result<(Range<usize>, Vec<usize>), String> {
        let (mut part, mut shape) = (0..stored.row_bytes(), stored.row_shape().to_vec());
        for &(start, end) in &self.slices {
            let Some(length) = shape.first_mut() else {
                return Err("its rows are single values, so they cannot be sliced; `take` chooses rows".into());
            };
            let place = |bound: i64, past: bool| {
                let from_start = if bound < 0 { bound + *length as i64 } else { bound };
                from_start.saturating_add(past.into()).clamp(0, *length as i64) as usize
            };
            let start = match start {
                Bound::Included(bound) => place(bound, false),
                Bound::Excluded(bound) => place(bound, true),
                Bound::Unbounded => 0,
            };
            let end = match end {
                Bound::Included(bound) => place(bound, true),
                Bound::Excluded(bound) => place(bound, false),
                Bound::Unbounded => *length,
            };
            if start >= end {
                return Err(format!("the slice leaves nothing of a first axis of {length}"));
            }
            let step = part.len() / *length;
            (part, *length) = (part.start + start * step..part.start + end * step, end - start);
        }
        Ok((part, shape))
    }
}

impl From<&str> for Col {
    fn from(name: &str) -> Self {
        col(name)
    }
}

impl From<String> for Col {
    fn from(name: String) -> Self {
        col(name)
    }
}

impl From<&String> for Col {
    fn from(name: &String) -> Self {
        col(name)
    }
}
