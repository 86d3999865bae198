//! Whether a row is taken as an image, and the moves that its crops, flips and cutouts come to.

use super::Pass;
use crate::error::Result;
use crate::transform::steps::arithmetic::{Op, log1p};
use crate::transform::steps::image::{Axis, Image};
use crate::transform::steps::moves::{Kind, MAX_MOVES, MAX_RESIZED_SIDE, Move, Resize};
use crate::transform::steps::options::{Crop, Flip, ResizedCrop, Size};
use crate::transform::steps::reindex::{places, strides, taken};
use crate::transform::steps::written::Step;

/// The longest side of an image, and the most padding. Their sums fit an i32.
const MAX_SIDE: usize = 1 << 28;
/// A first axis that is no longer than this, before a last one that is, looks like channels.
const MOST_USUAL_CHANNELS: usize = 4;

impl Pass<'_> {
    pub(super) fn choose_route(&mut self, steps: &[Step]) -> Result<()> {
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
    pub(super) fn still(&self) -> Move {
        Move {
            sides: self.sides().map(|it| it as i32),
            choices: [1, 1],
            stage: self.ops.len() as u32,
            ..Move::default()
        }
    }

    pub(super) fn push(&mut self, step: Move) -> Result<()> {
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

    pub(super) fn random_crop(&mut self, Crop { size, pad: Size(pad), reflect, fill }: Crop) -> Result<()> {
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

    pub(super) fn center_crop(&mut self, size: Size) -> Result<()> {
        let sides = self.fitting("center_crop", size, self.sides())?;
        [Axis::Height, Axis::Width].into_iter().try_for_each(|axis| {
            let size = size.0[axis as usize];
            let start = ((sides[axis as usize] - size) as f64 / 2.0).round_ties_even() as usize;
            self.narrow(self.place_of(axis), start..start + size)
        })
    }

    pub(super) fn cutout(&mut self, size: Size) -> Result<()> {
        let (sides, salt) = (self.fitting("cutout", size, self.sides())?, self.salt(1));
        let choices = [0, 1].map(|axis| (sides[axis] - size.0[axis] + 1) as u32);
        self.push(Move { kind: Kind::Cutout, salt, choices, size: size.0.map(|it| it as i32), ..self.still() })
    }

    pub(super) fn flip(&mut self, Flip { vertical, chance, alternating }: Flip) -> Result<()> {
        self.require((0.0..=1.0).contains(&chance), || format!("a flip's probability is from 0 to 1, not {chance}"))?;
        self.require(!alternating || chance == 0.5, || "an alternating flip takes no probability but 0.5".into())?;
        let (kind, salt) =
            (if alternating { Kind::AlternatingFlip } else { Kind::Flip }, self.salt(3 + u64::from(vertical)));
        self.push(Move { kind, salt, chance, size: if vertical { [1, 0] } else { [0, 1] }, ..self.still() })?;
        self.scatter(self.sides())
    }

    pub(super) fn resized_crop(&mut self, ResizedCrop { size, scale, ratio, nearest }: ResizedCrop) -> Result<()> {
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
