//! A column's steps as they were written.

use std::ops::Bound;
use std::sync::Arc;

use super::options::{Crop, Flip, ResizedCrop, Size};
use super::place::Place;
use crate::dtype::DType;
use crate::transform::Values;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::transform) enum Step {
    Slice(Bound<i64>, Bound<i64>),
    Normalize(Values, Values),
    Cast(DType),
    NormalizeTotal(f32),
    Log1p,
    Clip(f32, f32),
    /// Places along the first axis, and the length of the mask that they came from, if any.
    Select(Arc<Vec<Place>>, Option<usize>),
    Permute(Vec<usize>),
    RandomCrop(Crop),
    CenterCrop(Size),
    ResizedCrop(ResizedCrop),
    Flip(Flip),
    Cutout(Size),
    /// These two hold for the whole column, wherever they are written.
    ChannelsFirst(bool),
    View(u32),
}

impl Step {
    /// Whether it needs a height and a width.
    pub(super) fn needs_image(&self) -> bool {
        matches!(
            self,
            Self::RandomCrop(_) | Self::CenterCrop(_) | Self::ResizedCrop(_) | Self::Flip(_) | Self::Cutout(_)
        )
    }
}

#[derive(Clone, Debug, Default)]
pub(in crate::transform) struct Written(Vec<Step>);

impl Written {
    pub fn push(&mut self, step: Step) {
        self.0.push(step);
    }

    /// The steps, if their order counts. Slices, normalising and casts alone have a fixed one.
    pub fn in_order(&self) -> Option<&[Step]> {
        let is_fixed = |step: &Step| matches!(step, Step::Slice(..) | Step::Normalize(..) | Step::Cast(_));
        (!self.0.iter().all(is_fixed)).then_some(&self.0)
    }
}

impl PartialEq for Written {
    fn eq(&self, other: &Self) -> bool {
        self.in_order() == other.in_order()
    }
}
