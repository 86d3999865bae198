//! The transforms that a user asks for.

mod resolve;

use std::ops::{Bound, RangeBounds};

use super::fit::integers_of;
use super::pad::{Derived, Pad};
use super::steps::{Step, Written};
use super::values::Values;
use crate::dtype::DType;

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
        pad: None,
        derived: None,
        one_hot: None,
        normalize: None,
        cast: None,
        written: Written::default(),
        misuse: None,
    }
}

/// A column's name with its transforms; see [`col`].
///
/// A column with an image step or with arithmetic on rows takes its steps in the order written. Any other has a fixed
/// order: slice, splice, then one-hot or normalise, and last the cast. Padding comes between the slice and the rest,
/// and keeps its value.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Col {
    name: String,
    slices: Vec<(Bound<i64>, Bound<i64>)>,
    splice: Option<Splice>,
    pad: Option<Pad>,
    derived: Option<Derived>,
    one_hot: Option<usize>,
    normalize: Option<(Values, Values)>,
    cast: Option<DType>,
    written: Written,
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
        self.refuse(self.takes_form(), "a slice must come before pad and the like");
        let (start, end) = (range.start_bound().cloned(), range.end_bound().cloned());
        self.slices.push((start, end));
        self.then(Step::Slice(start, end))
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

    /// Gives rows one length along their first axis: a number, or a [`Pad`]. It takes ragged and dense columns alike.
    ///
    /// Without such a step, a ragged column comes [`unpadded`](Self::unpadded).
    ///
    /// ```
    /// use bunchline::{Dataset, Loader, Pad, Tile, col};
    /// let data = Dataset::from_ragged("ids", Tile::from_vec(vec![7i32, 8, 9], 3, 1)?, &[0, 2, 3], &[])?;
    /// let ids = col("ids").pad(Pad::longest());
    /// let loader = Loader::builder(&data).columns([ids.clone(), ids.lm_labels()]).shuffle(false).build()?;
    /// let bunch = loader.peek()?;
    /// assert_eq!(bunch["ids"].to_vec::<i32>()?, [7, 8, 9, 0]);
    /// assert_eq!(bunch["ids.labels"].to_vec::<i64>()?, [7, 8, 9, -100]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn pad(mut self, pad: impl Into<Pad>) -> Self {
        self.refuse(self.takes_form(), "pad must come once, and before mask, lengths and lm_labels");
        self.pad = Some(pad.into());
        self
    }

    /// Delivers `NAME.mask`: a bool for each place of the padded row, false at padding. Without a
    /// [`pad`](Self::pad), that is to the longest row.
    pub fn mask(self) -> Self {
        Self { normalize: None, cast: None, ..self.derive(Derived::Mask) }
    }

    /// Delivers `NAME.lengths`: as an i64, the entries that each row has after any slice and truncation.
    pub fn lengths(self) -> Self {
        Self { normalize: None, cast: None, ..self.derive(Derived::Lengths) }
    }

    /// Delivers `NAME.labels`: the padded row as i64 with -100 at padding, and in packed rows at each piece's start too.
    /// They are not shifted. Without a [`pad`](Self::pad), rows are padded to the longest.
    pub fn lm_labels(self) -> Self {
        Self { cast: None, ..self.derive(Derived::LmLabels) }
    }

    /// Turns each row's list of labels into `classes` numbers: 1 for those that it has, and 0 for the others.
    ///
    /// The result is f32 unless cast. A label outside `0..classes` is an error that names its row.
    pub fn multi_hot(mut self, classes: usize) -> Self {
        self.cast.take_if(|dtype| is_integer(*dtype));
        self.derive(Derived::MultiHot(classes))
    }

    /// Delivers two tensors: the entries of a bunch's rows end to end, and then `NAME.offsets`, with an i32 for the start
    /// of each row and one for the end of the last.
    pub fn unpadded(self) -> Self {
        self.derive(Derived::Unpadded)
    }

    fn derive(mut self, derived: Derived) -> Self {
        self.refuse(self.derived.is_some(), "it takes one of mask, lengths, lm_labels, multi_hot and unpadded");
        self.derived = Some(derived);
        self
    }

    pub(crate) fn derived(&self) -> Option<Derived> {
        self.derived
    }

    /// Whether it has a step for rows of any length.
    pub(crate) fn takes_form(&self) -> bool {
        self.pad.is_some() || self.derived.is_some()
    }

    /// Delivers `(x - mean) * (1 / std)`, computed in f32, and 0 times the difference where `std` is 0.
    ///
    /// Each argument is a number or an array that broadcasts over one delivered row as in NumPy. The result is f32 unless cast.
    pub fn normalize(mut self, mean: impl Into<Values>, std: impl Into<Values>) -> Self {
        self.refuse(self.normalize.is_some(), "it is normalised twice");
        self.refuse(self.cast == Some(DType::I64), "a cast to i64 must come after normalize");
        self.refuse(self.cast.is_some_and(is_integer), "normalize takes integers as they are; leave the cast out");
        let (mean, std) = (mean.into(), std.into());
        self.normalize = Some((mean.clone(), std.clone()));
        self.then(Step::Normalize(mean, std))
    }

    /// Delivers f32, f16, bf16 or i64, or from integers and bool any integer type.
    ///
    /// Floats round to nearest even. A cast to i64 truncates and saturates, and NaN gives 0. For any other integer
    /// type, a value that does not fit is an error that names its row.
    pub fn cast(mut self, dtype: DType) -> Self {
        self.cast = Some(dtype);
        self.then(Step::Cast(dtype))
    }

    pub(super) fn then(mut self, step: Step) -> Self {
        self.written.push(step);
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
