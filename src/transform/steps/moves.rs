//! Crops, flips and cutouts: what each draws for a row, and where it then takes a pixel from. `kernels/image.cu` holds
//! the same. Pairs are for the height and then the width.

#![cfg_attr(not(feature = "cpu"), allow(dead_code))]

use super::arithmetic::{exp, rounded_root};
use crate::order::{Chance, Dice};

/// The most crops, flips and cutouts on one column. Each has a bit in a byte.
pub(crate) const MAX_MOVES: usize = 8;
/// The longest side that is resized, from or to. Weights are exact integers up to here.
pub(super) const MAX_RESIZED_SIDE: usize = 1 << 14;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Kind {
    /// A crop that stays within the image, or is reflected at its edges.
    #[default]
    Crop,
    /// One that finds `fill` beyond the edges.
    PaddedCrop,
    Flip,
    AlternatingFlip,
    Cutout,
}

/// The layout is the kernel's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub(crate) struct Move {
    pub salt: u64,
    pub kind: Kind,
    /// Of the image before it.
    pub sides: [i32; 2],
    /// A corner is `least` plus a number below `choices`.
    pub least: [i32; 2],
    pub choices: [u32; 2],
    /// Of a cutout's hole. A flip has 1 for the axis that it turns.
    pub size: [i32; 2],
    /// The probability of a flip.
    pub chance: f32,
    /// What padding or a hole holds, and the first op that works on that.
    pub fill: f32,
    pub stage: u32,
}

impl Move {
    pub fn is_random(&self) -> bool {
        matches!(self.kind, Kind::Flip | Kind::AlternatingFlip) || self.choices != [1, 1]
    }

    pub fn pads(&self) -> bool {
        self.kind == Kind::PaddedCrop
    }

    /// Whether it puts its `fill` in place of some pixels.
    pub fn blanks(&self) -> bool {
        matches!(self.kind, Kind::PaddedCrop | Kind::Cutout)
    }

    /// Its corner, or 1 for an axis that is turned.
    pub(super) fn draw(&self, chance: Chance, row: u64, nth: u64) -> [i32; 2] {
        let mut dice = chance.dice(self.salt, row, nth);
        let turned = match self.kind {
            Kind::Flip => dice.fraction() < self.chance,
            Kind::AlternatingFlip => chance.alternating(self.salt, row),
            Kind::Crop | Kind::PaddedCrop | Kind::Cutout => {
                return [0, 1].map(|axis| self.least[axis] + dice.below(self.choices[axis]) as i32);
            }
        };
        if turned { self.size } else { [0, 0] }
    }

    /// Moves `at` to where it lay before, along one axis. Tells whether it is in the padding or across from the hole.
    #[inline(always)]
    pub(super) fn undo(&self, axis: usize, drawn: i32, at: &mut i32) -> bool {
        let last = self.sides[axis] - 1;
        match self.kind {
            Kind::Crop => *at = last - (last - (*at + drawn).abs()).abs(),
            Kind::PaddedCrop => {
                let moved = *at + drawn;
                *at = moved.max(0).min(last);
                return *at != moved;
            }
            Kind::Flip | Kind::AlternatingFlip => *at = if drawn == 0 { *at } else { last - *at },
            Kind::Cutout => return (drawn..drawn + self.size[axis]).contains(at),
        }
        false
    }
}

/// A random window that is resized. The layout is the kernel's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub(crate) struct Resize {
    pub salt: u64,
    /// Of the image before it, and after it.
    pub sides: [u32; 2],
    pub size: [u32; 2],
    /// The sides of the central window that is taken when no try fits.
    pub fallback: [u32; 2],
    /// The least value and the width of the range, for the share of the area and for the logarithm of the ratio.
    pub area: [f32; 2],
    pub log_ratio: [f32; 2],
}

impl Resize {
    /// The window's corner and its sides, with the distribution that torchvision's `RandomResizedCrop` has.
    pub(super) fn draw(&self, mut dice: Dice) -> [[u32; 2]; 2] {
        const TRIES: usize = 10;

        let Self { sides, fallback, area, log_ratio, .. } = *self;
        for _ in 0..TRIES {
            let pixels = (sides[0] * sides[1]) as f32 * (area[0] + area[1] * dice.fraction());
            let ratio = exp(log_ratio[0] + log_ratio[1] * dice.fraction());
            let window = [rounded_root(pixels / ratio), rounded_root(pixels * ratio)];
            if (0..2).all(|axis| (1..=sides[axis]).contains(&window[axis])) {
                return [[0, 1].map(|axis| dice.below(sides[axis] - window[axis] + 1)), window];
            }
        }
        [[0, 1].map(|axis| (sides[axis] - fallback[axis]) / 2), fallback]
    }
}

/// The pixels that make pixel `at` when `from` are resized to `to`, each with its weight. The filter is a triangle that
/// is widened when shrinking, and cut off at the window's edges.
#[inline(always)]
pub(crate) fn taps(from: u32, to: u32, at: u32) -> impl Iterator<Item = (u32, f32)> + Clone {
    // Lengths are in units of 1 / (2 to) of a stored pixel.
    let (centre, reach) = (from * (2 * at + 1), 2 * from.max(to));
    let pixels = (centre + to).saturating_sub(reach) / (2 * to)..((centre + reach + to - 1) / (2 * to)).min(from);
    pixels.map(move |pixel| (pixel, (reach - (to * (2 * pixel + 1)).abs_diff(centre)) as f32))
}
