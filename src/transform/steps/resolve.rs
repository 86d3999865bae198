//! From steps as they were written to one pass, or to the reason why there is none.

use std::ops::Range;

use super::arithmetic::{Op, log1p};
use super::image::{Axis, Image};
use super::moves::{Kind, MAX_MOVES, MAX_RESIZED_SIDE, Move, Resize};
use super::options::{Crop, Flip, ResizedCrop, Size};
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

/// The longest side of an image, and the most padding. Their sums fit an i32.
const MAX_SIDE: usize = 1 << 28;
/// A first axis that is no longer than this, before a last one that is, looks like channels.
const MOST_USUAL_CHANNELS: usize = 4;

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

    fn choose_route(&mut self, steps: &[Step]) -> Result<()> {
        use Axis::*;

        let needs_image = steps.iter().any(Step::needs_image);
        let needs_row = steps.iter().any(|step| matches!(step, Step::Select(..) | Step::NormalizeTotal(_)));
        self.require(!(needs_image && needs_row), || {
            "select and normalize_total cannot be done in one pass with crops, flips or cutout".into()
        })?;
        let shape = &self.shape;
        let is_image = matches!(shape.len(), 2 | 3) && shape.iter().all(|&side| side <= MAX_SIDE);
        self.require(is_image || !needs_image, || {
            format!("image steps need rows of [H, W, C] or [H, W] with sides up to 2^28, and these are {shape:?}")
        })?;
        // An image's tables are far smaller than one for each element, so a plain permute goes this way too.
        let permutes = steps.iter().any(|step| matches!(step, Step::Permute(_)));
        if !(needs_image || (permutes && is_image && !needs_row)) {
            return Ok(());
        }
        let said =
            steps.iter().rev().find_map(|step| if let Step::ChannelsFirst(it) = step { Some(*it) } else { None });
        let looks_first = shape.len() == 3 && shape[0] <= MOST_USUAL_CHANNELS && shape[2] > MOST_USUAL_CHANNELS;
        self.require(!(needs_image && looks_first && said.is_none()), || {
            format!("rows of {shape:?} look like [C, H, W]; say channels_first() if so, or else channels_last()")
        })?;
        self.axes = match (shape.len(), said) {
            (2, _) => vec![Height, Width],
            (_, Some(true)) => vec![Channels, Height, Width],
            _ => vec![Height, Width, Channels],
        };
        let mut by_axis = [0; 3];
        self.axes.iter().zip(strides(shape)).for_each(|(&axis, stride)| by_axis[axis as usize] = stride as u32);
        let (axes, lengths, moves) = ([Channels; 3], [1; 3], Vec::new());
        self.image = Some(Image { axes, lengths, first: 0, strides: by_axis, resize: None, is_bilinear: false, moves });
        Ok(())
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
            Step::CenterCrop(size) => {
                let sides = self.fitting("center_crop", size, self.sides())?;
                [Axis::Height, Axis::Width].into_iter().try_for_each(|axis| {
                    let size = size.0[axis as usize];
                    let start = ((sides[axis as usize] - size) as f64 / 2.0).round_ties_even() as usize;
                    self.narrow(self.place_of(axis), start..start + size)
                })
            }
            Step::ResizedCrop(crop) => self.resized_crop(crop),
            Step::Flip(flip) => self.flip(flip),
            Step::Cutout(size) => {
                let (sides, salt) = (self.fitting("cutout", size, self.sides())?, self.salt(1));
                let choices = [0, 1].map(|axis| (sides[axis] - size.0[axis] + 1) as u32);
                self.push(Move { kind: Kind::Cutout, salt, choices, size: size.0.map(|it| it as i32), ..self.still() })
            }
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

/// The steps on images.
impl Pass<'_> {
    fn place_of(&self, axis: Axis) -> usize {
        self.axes.iter().position(|&it| it == axis).expect("an image has a height and a width")
    }

    fn sides(&self) -> [usize; 2] {
        [Axis::Height, Axis::Width].map(|axis| self.shape[self.place_of(axis)])
    }

    fn image_mut(&mut self) -> &mut Image {
        self.image.as_mut().expect("the route was chosen for this step")
    }

    /// Passes `room` on if `size` lies within it.
    fn fitting(&self, step: &str, Size(size): Size, room: [usize; 2]) -> Result<[usize; 2]> {
        let fits = (0..2).all(|axis| (1..=room[axis]).contains(&size[axis]));
        self.require(fits, || format!("{step} has the size {size:?}, which must be from [1, 1] to {room:?}"))?;
        Ok(room)
    }

    /// Tells a step's dice from those of other views, other kinds of step, and earlier steps of its `kind`. Other steps
    /// in between change nothing, so a mask needs only those that move it.
    fn salt(&mut self, kind: u64) -> u64 {
        self.salts.push(kind);
        u64::from(self.view) << 32 | kind << 16 | self.salts.iter().filter(|&&it| it == kind).count() as u64
    }

    /// A move that does nothing.
    fn still(&self) -> Move {
        Move {
            sides: self.sides().map(|it| it as i32),
            choices: [1, 1],
            stage: self.ops.len() as u32,
            ..Move::default()
        }
    }

    fn push(&mut self, step: Move) -> Result<()> {
        let moves = &mut self.image_mut().moves;
        moves.push(step);
        let count = moves.len();
        self.limit(count <= MAX_MOVES, "the count of its crops, flips and cutouts", MAX_MOVES)
    }

    /// Pixels go to random places in an image of `size`, which means and deviations can follow only by channel.
    fn scatter(&mut self, size: [usize; 2]) -> Result<()> {
        let strides = strides(&self.shape);
        let channels = self.axes.iter().position(|&axis| axis == Axis::Channels);
        let by_channel = |nth: usize, at: usize| if Some(nth) == channels { strides[nth] * at } else { 0 };
        if let Some((means, scales)) = self.ops.iter().find_map(Op::tables) {
            let corners = places(&self.shape, by_channel)?;
            let is_even = taken(means, &corners)? == means && taken(scales, &corners)? == scales;
            self.require_order(
                is_even,
                "a normalize that differs from pixel to pixel must come after crops and flips",
            )?;
        }
        let mut shape = self.shape.clone();
        (shape[self.place_of(Axis::Height)], shape[self.place_of(Axis::Width)]) = size.into();
        self.rearrange(shape, by_channel)
    }

    fn random_crop(&mut self, Crop { size, pad: Size(pad), reflect, fill }: Crop) -> Result<()> {
        let sides = self.sides();
        self.limit(pad.iter().all(|&pad| pad <= MAX_SIDE), "the padding of random_crop", MAX_SIDE)?;
        let room = self.fitting("random_crop", size, [0, 1].map(|axis| sides[axis] + 2 * pad[axis]))?;
        self.require(!reflect || (0..2).all(|axis| pad[axis] < sides[axis]), || {
            format!("a reflected padding of {pad:?} must be shorter than the image's sides, {sides:?}")
        })?;
        self.require(!reflect || fill == 0.0, || "random_crop takes a fill or reflects, and not both".into())?;
        self.require(self.stored.dtype().is_float() || fill.abs() < 16_777_216.0, || {
            format!("random_crop keeps its fill as an f32, which is not exact for integers as large as {fill}")
        })?;
        let kind = if reflect || pad == [0, 0] { Kind::Crop } else { Kind::PaddedCrop };
        let (least, salt) = (pad.map(|pad| -(pad as i32)), self.salt(2));
        let choices = [0, 1].map(|axis| (room[axis] - size.0[axis] + 1) as u32);
        self.push(Move { kind, salt, least, choices, fill, ..self.still() })?;
        self.scatter(size.0)
    }

    fn flip(&mut self, Flip { vertical, chance, alternating }: Flip) -> Result<()> {
        self.require((0.0..=1.0).contains(&chance), || format!("a flip's probability is from 0 to 1, not {chance}"))?;
        self.require(!alternating || chance == 0.5, || "an alternating flip takes no probability but 0.5".into())?;
        let (kind, salt) =
            (if alternating { Kind::AlternatingFlip } else { Kind::Flip }, self.salt(3 + u64::from(vertical)));
        self.push(Move { kind, salt, chance, size: if vertical { [1, 0] } else { [0, 1] }, ..self.still() })?;
        self.scatter(self.sides())
    }

    fn resized_crop(&mut self, ResizedCrop { size, scale, ratio, nearest }: ResizedCrop) -> Result<()> {
        let (sides, image) = (self.sides(), self.image_mut());
        let is_first = image.moves.is_empty() && image.resize.is_none();
        self.require_order(
            is_first,
            "random_resized_crop must come once, and before random_crop, random_flip and cutout",
        )?;
        self.limit(sides.iter().all(|&side| side <= MAX_RESIZED_SIDE), "a side that is resized", MAX_RESIZED_SIDE)?;
        self.fitting("random_resized_crop", size, [MAX_RESIZED_SIDE; 2])?;
        self.require(0.0 < scale[0] && scale[0] <= scale[1] && scale[1].is_finite(), || {
            format!("scale is {scale:?}; give two shares of the area above 0, the lower one first")
        })?;
        self.require(1e-3 <= ratio[0] && ratio[0] <= ratio[1] && ratio[1] <= 1e3, || {
            format!("ratio is {ratio:?}; give two numbers from 0.001 to 1000, the lower one first")
        })?;
        if !nearest {
            // Normalising is linear, so it may as well follow the filter.
            let is_linear = self.ops.iter().all(|op| matches!(op, Op::Normalize(_)));
            self.require_order(is_linear, "a bilinear random_resized_crop must come before log1p and clip")?;
            self.compute(None)?;
        }
        let ([height, width], [narrowest, widest]) = (sides.map(|side| side as f64), ratio.map(f64::from));
        let fallback = [height.min(width / narrowest), width.min(height * widest)];
        let [low, high] = ratio.map(|ratio| log1p(ratio - 1.0));
        let resize = Resize {
            salt: self.salt(5),
            sides: sides.map(|side| side as u32),
            size: size.0.map(|side| side as u32),
            fallback: fallback.map(|side| (side.round_ties_even() as u32).max(1)),
            area: [scale[0], scale[1] - scale[0]],
            log_ratio: [low, high - low],
        };
        let image = self.image_mut();
        (image.resize, image.is_bilinear) = (Some(resize), !nearest);
        self.scatter(size.0)
    }
}
