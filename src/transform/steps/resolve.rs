//! From steps as they were written to one pass, or to the reason why there is none.

mod images;

use std::ops::Range;

use super::arithmetic::Op;
use super::image::{Axis, Image};
use super::picked::Picked;
use super::place::{Place, numbers};
use super::reindex::{PURPOSE, places, strides, taken};
use super::written::Step;
use super::{MAX_OPS, Route, Steps};
use crate::dtype::{DType, Field};
use crate::error::{ColumnKind, Error, Result};
use crate::memory;
use crate::transform::Action;
use crate::transform::slice::range_in;
use crate::transform::values::normalization;

/// The steps so far.
struct Pass<'a> {
    stored: &'a Field,
    shape: Vec<usize>,
    /// Those of the elements, in a row of one axis that has names.
    names: Option<Vec<&'a String>>,
    ops: Vec<Op>,
    computes: bool,
    cast: Option<DType>,
    /// With an image, what each axis of `shape` is.
    image: Option<Image>,
    axes: Vec<Axis>,
    /// Otherwise the stored element behind each element, once they have been rearranged.
    sources: Option<Vec<u32>>,
    picked: Picked,
    view: u32,
    salts: Vec<u64>,
}

/// The steps, the shape of a delivered row, and the type that it is cast to.
pub(in crate::transform) fn resolve(
    steps: &[Step],
    stored: &Field,
    names: Option<&[String]>,
) -> Result<(Steps, Vec<usize>, Option<DType>)> {
    let view = steps.iter().rev().find_map(|step| if let Step::View(view) = step { Some(*view) } else { None });
    let mut pass = Pass {
        stored,
        shape: stored.row_shape().to_vec(),
        names: names.map(Vec::from_iter),
        ops: Vec::new(),
        computes: false,
        cast: None,
        image: None,
        axes: Vec::new(),
        sources: None,
        picked: Picked::ALL,
        view: view.unwrap_or(0),
        salts: Vec::new(),
    };
    pass.require(stored.row_elements() > 0, || "its rows have no elements for its steps to work on".into())?;
    pass.choose_route(steps)?;
    steps.iter().try_for_each(|step| pass.add(step))?;
    pass.finish()
}

impl Pass<'_> {
    fn require(&self, holds: bool, reason: impl FnOnce() -> String) -> Result<()> {
        if holds { Ok(()) } else { Err(Error::column(self.stored.name(), reason())) }
    }

    fn require_order(&self, holds: bool, rule: &str) -> Result<()> {
        self.require(holds, || format!("its steps cannot be done in one pass in this order: {rule}"))
    }

    fn limit(&self, holds: bool, what: &str, most: usize) -> Result<()> {
        let past = || ColumnKind::Limit.because(format!("{what} is past the limit of {most}"));
        if holds { Ok(()) } else { Err(Error::column(self.stored.name(), past())) }
    }

    fn add(&mut self, step: &Step) -> Result<()> {
        match *step {
            Step::Slice(start, end) => {
                let length = self.first_axis()?;
                let kept = range_in((start, end), length).map_err(|it| Error::column(self.stored.name(), it))?;
                self.narrow(0, kept)
            }
            Step::Select(ref places, mask) => self.select(places, mask),
            Step::Permute(ref axes) => self.permute(axes),
            Step::Normalize(ref mean, ref std) => {
                let failed = |it: crate::error::Failure| it.or(|it| Error::column(self.stored.name(), it.text));
                let action = normalization(mean, std, &self.shape).map_err(failed)?;
                self.compute(Some(Op::Normalize(action)))
            }
            Step::Log1p => self.compute(Some(Op::Log1p)),
            Step::Clip(low, high) => {
                self.require(low <= high, || format!("clip({low}, {high}) needs two numbers, the lower one first"))?;
                self.compute(Some(Op::Clip { low, high }))
            }
            Step::NormalizeTotal(target) => self.normalize_total(target),
            Step::Cast(dtype) => {
                self.cast.map_or(Ok(()), |_| self.compute(None))?;
                self.cast = Some(dtype);
                Ok(())
            }
            Step::RandomCrop(crop) => self.random_crop(crop),
            Step::CenterCrop(size) => self.center_crop(size),
            Step::ResizedCrop(crop) => self.resized_crop(crop),
            Step::Flip(flip) => self.flip(flip),
            Step::Cutout(size) => self.cutout(size),
            Step::ChannelsFirst(_) | Step::View(_) => Ok(()),
        }
    }

    fn finish(self) -> Result<(Steps, Vec<usize>, Option<DType>)> {
        let route = match (self.image, self.sources) {
            (Some(mut image), _) => {
                let first = 3 - self.shape.len();
                image.axes[first..].copy_from_slice(&self.axes);
                image.lengths[first..].iter_mut().zip(&self.shape).for_each(|(to, &length)| *to = length as u32);
                Route::Image(image)
            }
            (None, Some(sources)) => Route::Picked(self.picked.taking(sources, self.stored.row_elements())?),
            (None, None) => Route::Picked(self.picked),
        };
        Ok((Steps { route, ops: self.ops, computes: self.computes }, self.shape, self.cast))
    }

    /// From here on the values are f32.
    fn compute(&mut self, op: Option<Op>) -> Result<()> {
        let rule = "a cast to anything but f32 must come once, and after all arithmetic";
        self.require_order(self.cast.is_none_or(|dtype| dtype == DType::F32), rule)?;
        self.computes = true;
        self.ops.extend(op);
        self.limit(self.ops.len() <= MAX_OPS, "the count of its steps of arithmetic", MAX_OPS)
    }

    fn normalize_total(&mut self, target: f32) -> Result<()> {
        self.require(target.is_normal() && target > 0.0, || {
            format!("normalize_total needs a target above 0, not {target}")
        })?;
        let is_first = self.ops.is_empty() && self.picked.target.is_none();
        self.require_order(is_first, "normalize_total must come once, and before normalize, log1p and clip")?;
        self.picked.target = Some(target);
        if let Some(sources) = &self.sources {
            self.picked.counts = memory::filled(self.stored.row_elements(), 0, PURPOSE)?;
            sources.iter().for_each(|&source| self.picked.counts[source as usize] += 1);
        }
        self.compute(None)
    }

    fn first_axis(&self) -> Result<usize> {
        let single = "its rows are single values, so nothing can be picked from them; `take` chooses rows";
        self.shape.first().copied().ok_or_else(|| Error::column(self.stored.name(), single))
    }

    /// Gives rows a new `shape`. `offset` is as for [`places`], and what goes by element follows it.
    fn rearrange(&mut self, shape: Vec<usize>, offset: impl Fn(usize, usize) -> usize) -> Result<()> {
        Field::new(self.stored.name(), self.stored.dtype(), &shape)?;
        if self.image.is_none() || self.ops.iter().any(|op| op.tables().is_some()) {
            let old = places(&shape, offset)?;
            for op in &mut self.ops {
                if let Op::Normalize(Action::NormalizeEach { means, scales }) = op {
                    (*means, *scales) = (taken(means, &old)?, taken(scales, &old)?);
                }
            }
            if self.image.is_none() {
                self.sources = Some(if let Some(sources) = &self.sources { taken(sources, &old)? } else { old });
            }
        }
        self.shape = shape;
        Ok(())
    }

    /// Gives one axis `length` places, each of which has what `old` had.
    fn along(&mut self, axis: usize, length: usize, old: impl Fn(usize) -> usize) -> Result<()> {
        let (mut shape, strides) = (self.shape.clone(), strides(&self.shape));
        shape[axis] = length;
        self.names = self.names.take().map(|names| (0..length).map(|at| names[old(at)]).collect());
        self.rearrange(shape, |nth, at| strides[nth] * if nth == axis { old(at) } else { at })
    }

    fn narrow(&mut self, axis: usize, kept: Range<usize>) -> Result<()> {
        if let Some(image) = &mut self.image {
            let nth = self.axes[axis] as usize;
            if self.axes[axis] == Axis::Channels || (image.moves.is_empty() && image.resize.is_none()) {
                image.first += kept.start as u32 * image.strides[nth];
            } else {
                let mut crop = self.still();
                crop.least[nth] = kept.start as i32;
                self.push(crop)?;
            }
        }
        self.along(axis, kept.len(), |at| kept.start + at)
    }

    fn select(&mut self, places: &[Place], mask: Option<usize>) -> Result<()> {
        let places = &numbers(places, self.names.as_deref()).map_err(|it| Error::column(self.stored.name(), it))?;
        let length = self.first_axis()?;
        let mask = mask.unwrap_or(length);
        self.require(mask == length, || format!("select has a mask of {mask} for a first axis of {length}"))?;
        self.require(!places.is_empty(), || "select keeps nothing".into())?;
        for place in places {
            let is_inside = (-(length as i64)..length as i64).contains(place);
            self.require(is_inside, || format!("select names {place}, which is outside a first axis of {length}"))?;
        }
        self.along(0, places.len(), |at| places[at].rem_euclid(length as i64) as usize)
    }

    fn permute(&mut self, order: &[usize]) -> Result<()> {
        let (old, strides) = (self.shape.clone(), strides(&self.shape));
        self.require(order.len() == old.len() && (0..old.len()).all(|axis| order.contains(&axis)), || {
            format!(
                "permute{order:?} must name each axis of a row of {old:?} once, from 0; the rows' own axis is left out"
            )
        })?;
        if self.image.is_some() {
            self.axes = order.iter().map(|&axis| self.axes[axis]).collect();
        }
        self.rearrange(order.iter().map(|&axis| old[axis]).collect(), |nth, at| strides[order[nth]] * at)
    }
}
