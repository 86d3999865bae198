//! What is done to a column on its way out.

mod action;
pub(crate) mod cast;
mod col;
pub(crate) mod fit;
mod form;
mod pad;
mod slice;
pub(crate) mod steps;
mod values;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use action::Action;
pub(crate) use col::Splice;
pub use col::{Col, col};
pub(crate) use form::{Form, Kept, Kind, Spans, Width};
pub(crate) use pad::Derived;
pub use pad::{Pad, Truncated};
pub use values::Values;

use crate::dtype::{DType, Field};
use crate::error::Result;
use steps::{Op, Picked, Route, Steps};

/// The most rows on either side of a spliced one.
pub(crate) const MAX_CONTEXT: usize = 4095;

/// A [`Col`] checked against its column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Transform {
    pub stored: Field,
    /// The bytes of a stored row that are used.
    pub part: Range<usize>,
    /// The neighbours whose parts come before the row's own, and after it.
    pub before: usize,
    pub after: usize,
    pub delivered: Field,
    pub action: Action,
    /// With these, the gather follows them, and `action` only tells a copy from a cast.
    pub steps: Option<Arc<Steps>>,
}

impl Transform {
    /// Rows as they are stored.
    pub fn copy(field: &Field) -> Self {
        let (stored, delivered) = (field.clone(), field.clone());
        Self { stored, part: 0..field.row_bytes(), before: 0, after: 0, delivered, action: Action::Copy, steps: None }
    }

    /// The stored rows that make one delivered row.
    pub fn frames(&self) -> usize {
        self.before + 1 + self.after
    }

    /// The stored bytes that the action turns into one delivered row.
    pub fn taken_bytes(&self) -> usize {
        self.frames() * self.part.len()
    }

    /// Whether it casts to an integer type that cannot hold every stored value. A cast to i64 saturates instead.
    pub fn may_overflow(&self) -> bool {
        let (from, to) = (self.stored.dtype(), self.delivered.dtype());
        let loses = fit::integers_of(from).zip(fit::integers_of(to));
        let loses = loses.is_some_and(|(from, to)| from.start() < to.start() || from.end() > to.end());
        loses && self.action == Action::Cast && to != DType::I64
    }

    /// The same with 32 bits in place of 64, unless its integers are computed from floats, and so cannot be checked.
    pub fn narrowed(&self) -> Result<Option<Self>> {
        let from_integers = !self.stored.dtype().is_float();
        let to = match (self.delivered.dtype(), &self.action) {
            _ if self.steps.as_ref().is_some_and(|steps| steps.computes) => return Ok(None),
            (_, Action::NormalizeAll { .. } | Action::NormalizeEach { .. }) => return Ok(None),
            (DType::F64, _) => DType::F32,
            (DType::I64, _) if from_integers => DType::I32,
            (DType::U64, _) if from_integers => DType::U32,
            _ => return Ok(None),
        };
        let action = match self.action {
            Action::OneHot { classes } => Action::OneHot { classes },
            _ if to == self.stored.dtype() => Action::Copy,
            _ => Action::Cast,
        };
        let delivered = Field::new(self.delivered.name(), to, self.delivered.row_shape())?;
        Ok(Some(Self { delivered, action, ..self.clone() }).filter(|it| it.unfit_fill().is_none()))
    }

    /// What it does as steps, if that is no more than a slice, normalising and a cast.
    pub fn plain_steps(&self) -> Option<Steps> {
        let ops = match &self.action {
            Action::Copy | Action::Cast => Vec::new(),
            action @ (Action::NormalizeAll { .. } | Action::NormalizeEach { .. }) => {
                vec![Op::Normalize(action.clone())]
            }
            Action::OneHot { .. } => return None,
        };
        let picked = Picked { first: (self.part.start / self.stored.dtype().size()) as u32, ..Picked::ALL };
        (self.frames() == 1).then_some(Steps { route: Route::Picked(picked), computes: !ops.is_empty(), ops })
    }

    /// A crop's fill that is delivered as it is, though the delivered type does not hold it.
    fn unfit_fill(&self) -> Option<f32> {
        let Steps { route: Route::Image(image), computes: false, .. } = self.steps.as_deref()? else {
            return None;
        };
        image.moves.iter().map(|it| it.fill).find(|&fill| fit::bits(fill.into(), self.delivered.dtype()).is_none())
    }

    /// The delivered bits of a fill of its steps, where they compute nothing.
    pub fn fill_bits(&self, fill: f32) -> u64 {
        fit::bits(fill.into(), self.delivered.dtype()).expect("the fill was checked against the type")
    }

    /// The bytes of the tables that a device keeps for it.
    pub fn table_bytes(&self) -> u64 {
        self.tables().iter().map(|&table| size_of_val(table) as u64).sum()
    }

    /// Those tables: the means and then the scales, where it has one for each element, and any more of its steps.
    pub fn tables(&self) -> Vec<&[u32]> {
        match (&self.steps, &self.action) {
            (Some(steps), _) => steps.tables().into(),
            (None, Action::NormalizeEach { means, scales }) => {
                vec![bytemuck::cast_slice(means), bytemuck::cast_slice(scales)]
            }
            (None, _) => Vec::new(),
        }
    }
}
