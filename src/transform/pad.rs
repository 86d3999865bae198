//! The steps that a user asks for on rows of any length.

/// How [`Col::pad`](super::Col::pad) gives rows one length. A number stands for [`Pad::to`].
///
/// ```
/// use bunchline::{Pad, col};
/// let fixed = col("ids").pad(Pad::to(128).truncate());
/// let tight = col("ids").pad(Pad::longest().multiple(8).value(50256).left());
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Pad {
    pub(super) length: Option<usize>,
    pub(super) multiple: usize,
    pub(super) value: f64,
    pub(super) left: bool,
    pub(super) truncate: bool,
}

impl Pad {
    /// To `length` entries. A longer row is an error that names it.
    pub fn to(length: usize) -> Self {
        Self { length: Some(length), ..Self::longest() }
    }

    /// To the longest row of each bunch.
    pub fn longest() -> Self {
        Self { length: None, multiple: 1, value: 0.0, left: false, truncate: false }
    }

    /// Rounds the longest row's length up to a multiple of this.
    pub fn multiple(self, multiple: usize) -> Self {
        Self { multiple, ..self }
    }

    /// What padding holds, as it is delivered. Default: 0.
    pub fn value(self, value: impl Into<f64>) -> Self {
        Self { value: value.into(), ..self }
    }

    /// Puts the padding before the row.
    pub fn left(self) -> Self {
        Self { left: true, ..self }
    }

    /// Keeps the start of a row that is too long. [`Loader::truncated`](crate::Loader::truncated) counts what is cut.
    pub fn truncate(self) -> Self {
        Self { truncate: true, ..self }
    }
}

impl From<usize> for Pad {
    fn from(length: usize) -> Self {
        Self::to(length)
    }
}

/// What is delivered in place of padded values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Derived {
    Mask,
    /// A mask that is read from a column of its own, as that of packed rows is.
    StoredMask,
    Lengths,
    LmLabels,
    MultiHot(usize),
    Unpadded,
}

/// What [`Pad::truncate`] cuts from one column, in one pass over all rows.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Truncated {
    /// The column's name.
    pub column: String,
    /// The length that its rows are cut to.
    pub length: u64,
    /// The rows that are longer.
    pub rows: u64,
    /// The entries that they lose.
    pub entries: u64,
}
