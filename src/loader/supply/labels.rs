//! The check that integers are within their classes, or fit the type that they are cast to. It takes no room in the cache.

use std::ops::{Range, RangeInclusive};

use super::dense::{Dense, file_row};
use super::portion::Portion;
use super::windows::Frames;
use crate::dataset::Column;
use crate::dtype::DType;
use crate::error::{ColumnKind, Error, Result};
use crate::source::Source;
use crate::transform::fit::{first_outside, integers_of};
use crate::transform::{Action, Transform};
use crate::view::Layout;

/// Small enough to stay in the processor's cache between the read and the search.
pub(super) const STEP_BYTES: u64 = 128 << 10;

#[derive(Debug)]
pub(super) enum Limit {
    Classes { step: &'static str, classes: usize },
    Type { dtype: DType, remedy: String },
}

impl Limit {
    /// That of `transform`, if it has one. `step` names what takes labels, and `remedy` is for a value that does not fit.
    pub fn of(transform: &Transform, step: &'static str, remedy: &str) -> Option<Self> {
        match transform.action {
            Action::OneHot { classes } => Some(Self::Classes { step, classes }),
            _ => transform
                .may_overflow()
                .then(|| Self::Type { dtype: transform.delivered.dtype(), remedy: remedy.into() }),
        }
    }

    pub fn allowed(&self) -> RangeInclusive<i128> {
        match *self {
            Self::Classes { classes, .. } => 0..=classes as i128 - 1,
            Self::Type { dtype, .. } => integers_of(dtype).expect("only integers overflow"),
        }
    }

    pub fn refusal(&self, column: &str, row: u64, value: i128) -> Error {
        let (first, last) = self.allowed().into_inner();
        let reason = match self {
            Self::Classes { step, classes } => ColumnKind::BadValue
                .because(format!("row {row} has the label {value}, but {step}({classes}) takes 0 to {last}")),
            Self::Type { dtype, remedy } => ColumnKind::Overflow.because(format!(
                "in row {row}, {value} does not fit {dtype}, which holds {first} to {last}; {remedy}"
            )),
        };
        Error::column(column, reason)
    }
}

#[derive(Debug)]
pub(in crate::loader) struct Labels {
    column: Column,
    pub rows: Dense,
    /// Where the neighbours of each row are delivered too.
    splice: Option<Frames>,
    /// Where the rows overlap, so that their frames are quicker to search than they are.
    windows: Option<Frames>,
    /// The elements of a row that are delivered.
    elements: Range<u64>,
    /// Which of them fixed steps keep, in order.
    kept: Option<Vec<u32>>,
    limit: Limit,
    allowed: RangeInclusive<i128>,
}

impl Labels {
    /// The check that `transform` needs, if any. `remedy` is for a value that does not fit.
    pub fn new(
        column: &Column,
        transform: &Transform,
        remedy: &str,
        splice: impl FnOnce() -> Result<Option<Frames>>,
    ) -> Result<Option<Self>> {
        let Some(limit) = Limit::of(transform, "one_hot", remedy).filter(|_| !transform.part.is_empty()) else {
            return Ok(None);
        };
        let element = |byte: usize| (byte / column.dtype().size()) as u64;
        let (elements, splice) = (element(transform.part.start)..element(transform.part.end), splice()?);
        let windows = match &column.view().layout {
            Layout::Windows(windows, picks) if splice.is_none() => Some(Frames::of_windows(column, windows, picks)?),
            Layout::Windows(..) | Layout::Dense(_) | Layout::Sparse(_) | Layout::Ragged(_) => None,
        };
        let fixed = transform.steps.as_ref().filter(|steps| !steps.is_random());
        let mut kept = fixed.map(|steps| steps.sources(transform.delivered.row_elements())).transpose()?;
        kept.iter_mut().for_each(|kept| kept.sort_unstable());
        Ok(Some(Self {
            column: column.clone(),
            rows: Dense::of(column.view()),
            splice,
            windows,
            elements,
            kept,
            allowed: limit.allowed(),
            limit,
        }))
    }

    /// `number` gives a row's number in the files.
    fn check(&self, source: &dyn Source, rows: Range<u64>, number: impl Fn(u64) -> u64) -> Result<()> {
        let (dtype, row_bytes) = (self.column.dtype(), self.rows.row_bytes);
        let (size, width) = (dtype.size() as u64, row_bytes / dtype.size() as u64);
        source.scan("reading", rows.start * row_bytes..rows.end * row_bytes, STEP_BYTES, |offset, bytes| {
            let element = |index: usize| offset / size + index as u64;
            let is_delivered = |index| {
                let place = element(index) % width;
                self.elements.contains(&place)
                    && self.kept.as_ref().is_none_or(|kept| kept.binary_search(&(place as u32)).is_ok())
            };
            first_outside(dtype, bytes, &self.allowed, is_delivered).map_or(Ok(()), |(index, value)| {
                Err(self.limit.refusal(self.column.name(), number(element(index) / width), value))
            })
        })
    }

    fn all_fit(&self, frames: &Frames, portion: &Portion) -> Result<bool> {
        let mut fit = true;
        for bytes in frames.byte_runs(portion) {
            frames.source().scan("reading", bytes, STEP_BYTES, |_, bytes| {
                fit &= first_outside(self.column.dtype(), bytes, &self.allowed, |_| true).is_none();
                Ok(())
            })?;
        }
        Ok(fit)
    }

    pub fn cut(&self, rest: &Portion) -> Portion {
        self.splice.as_ref().or(self.windows.as_ref()).map_or_else(|| self.rows.cut(rest), |frames| frames.cut(rest)).0
    }

    pub fn inspect(&self, portion: &Portion) -> Result<()> {
        if self.windows.as_ref().map_or(Ok(false), |frames| self.all_fit(frames, portion))? {
            return Ok(());
        }
        let Some(splice) = &self.splice else {
            return portion
                .runs()
                .try_for_each(|rows| self.check(&*self.rows.source, rows, |row| file_row(&self.column, row)));
        };
        splice.reach(portion)?.into_iter().try_for_each(|(frames, row, frame)| {
            self.check(splice.source(), frames, |other| (file_row(&self.column, row) + other).saturating_sub(frame))
        })
    }
}
