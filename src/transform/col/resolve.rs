//! Checking what a user asks for against the stored column.

use std::ops::{Bound, Range};

use super::{Col, is_integer};
use crate::dtype::{DType, Field};
use crate::error::{ColumnKind, Error, Result};
use crate::transform::form::RowSteps;
use crate::transform::pad::Derived;
use crate::transform::slice::range_in;
use crate::transform::steps::{self, Step};
use crate::transform::values::normalization;
use crate::transform::{Action, MAX_CONTEXT, Transform};

const STEPS: &str = "image steps, permute, select, normalize_total, log1p and clip";

fn check_cast(from: DType, to: DType) -> Result<(), String> {
    let between_integers = is_integer(to) && !from.is_float();
    if between_integers || matches!(to, DType::F32 | DType::F16 | DType::BF16 | DType::I64) {
        return Ok(());
    }
    Err(format!(
        "cannot cast {from} to {to}; casts give f32, f16, bf16 or i64, and from integers or bool any integer type"
    ))
}

impl Col {
    /// Fails if its steps cannot follow one another, whatever the data. Building a loader or a cache checks this too.
    pub fn check(&self) -> Result<()> {
        self.misuse.map_or(Ok(()), |misuse| Err(Error::column(&self.name, misuse)))
    }

    /// Checks the transforms against the stored column.
    pub(crate) fn resolve(&self, stored: &Field) -> Result<Transform> {
        self.resolve_named(stored, None)
    }

    /// As [`resolve`](Self::resolve), where the elements of a stored row may have `names`.
    pub(crate) fn resolve_named(&self, stored: &Field, names: Option<&[String]>) -> Result<Transform> {
        let fail = |reason: String| Error::column(&self.name, reason);
        self.check()?;
        if let Some(written) = self.written.in_order() {
            return self.resolve_steps(written, stored, names);
        }
        if self.takes_form() {
            return Err(fail(
                "pad and the like need a stored column in a loader; a cache has rows of one shape".into(),
            ));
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
        if !plain {
            check_cast(from, to).map_err(fail)?;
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
        Ok(Transform { stored: stored.clone(), part, before, after, delivered, action, steps: None })
    }

    fn resolve_steps(&self, written: &[Step], stored: &Field, names: Option<&[String]>) -> Result<Transform> {
        let fail = |reason: String| Error::column(&self.name, reason);
        if self.takes_form() || self.splice.is_some() || self.one_hot.is_some() {
            return Err(fail(format!("{STEPS} cannot be done in one pass with splice, one_hot, pad and the like")));
        }
        let (steps, shape, cast) = steps::resolve(written, stored, names)?;
        let from = if steps.computes { DType::F32 } else { stored.dtype() };
        let to = cast.unwrap_or(from);
        if to != from {
            check_cast(from, to).map_err(fail)?;
        }
        let action = if to == from && !steps.computes { Action::Copy } else { Action::Cast };
        let delivered = Field::new(stored.name(), to, &shape)?;
        let transform = Transform { delivered, action, steps: Some(steps.into()), ..Transform::copy(stored) };
        match transform.unfit_fill() {
            Some(fill) => {
                Err(fail(format!("the fill {fill} does not fit {to}; cast the column, or fill with another value")))
            }
            None => Ok(transform),
        }
    }

    /// Checks the transforms against a column whose rows are runs of `entry`. Gives those on rows, and that of an entry.
    pub(crate) fn resolve_entries(&self, entry: &Field) -> Result<(RowSteps, Transform)> {
        let fail = |reason: &str| Err(Error::column(&self.name, reason));
        if self.splice.is_some() || self.one_hot.is_some() {
            return fail("splice and one_hot cannot be combined with rows of any length; multi_hot takes lists");
        }
        if self.written.in_order().is_some() {
            return fail(&format!(
                "{STEPS} need rows of one shape, and cannot be done in one pass with pad and the like"
            ));
        }
        let mut each = Self { slices: Vec::new(), pad: None, derived: None, ..self.clone() };
        let single = |dtype| Field::new(entry.name(), dtype, &[]);
        let is_list_of_integers = !entry.dtype().is_float() && entry.row_shape().is_empty();
        let stored = match self.derived {
            None | Some(Derived::Unpadded) => entry.clone(),
            Some(_) if self.normalize.is_some() => return fail("only values can be normalised"),
            Some(Derived::Mask | Derived::StoredMask) => single(DType::Bool)?,
            Some(Derived::Lengths) if self.cast.is_none_or(is_integer) => single(DType::I64)?,
            Some(Derived::Lengths) => return fail("lengths can be cast only to an integer type"),
            Some(Derived::LmLabels) if !entry.dtype().is_float() => {
                each.cast.get_or_insert(DType::I64);
                entry.clone()
            }
            Some(Derived::MultiHot(classes @ 1..)) if is_list_of_integers => {
                each.one_hot = Some(classes);
                entry.clone()
            }
            Some(Derived::MultiHot(0)) => return fail("multi_hot needs at least one class"),
            Some(Derived::LmLabels | Derived::MultiHot(_)) => {
                return fail("lm_labels and multi_hot need rows that are lists of integers");
            }
        };
        // Just past -1 is the row's end, and not its start.
        let past = |bound: i64| if bound == -1 { i64::MAX } else { bound.saturating_add(1) };
        let (start, end) = match self.slices[..] {
            [] => (Bound::Unbounded, Bound::Unbounded),
            [slice] => slice,
            _ => return fail("rows of any length take one slice"),
        };
        let start = match start {
            Bound::Included(bound) => bound,
            Bound::Excluded(bound) => past(bound),
            Bound::Unbounded => 0,
        };
        let end = match end {
            Bound::Included(bound) => past(bound),
            Bound::Excluded(bound) => bound,
            Bound::Unbounded => i64::MAX,
        };
        Ok((RowSteps { slice: (start, end), pad: self.pad, derived: self.derived }, each.resolve(&stored)?))
    }

    /// The bytes of a stored row that the slices keep, and their shape.
    fn sliced(&self, stored: &Field) -> Result<(Range<usize>, Vec<usize>), String> {
        let (mut part, mut shape) = (0..stored.row_bytes(), stored.row_shape().to_vec());
        for &bounds in &self.slices {
            let Some(length) = shape.first_mut() else {
                return Err("its rows are single values, so they cannot be sliced; `take` chooses rows".into());
            };
            let Range { start, end } = range_in(bounds, *length)?;
            let step = part.len() / *length;
            (part, *length) = (part.start + start * step..part.start + end * step, end - start);
        }
        Ok((part, shape))
    }
}
