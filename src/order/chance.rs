//! The randomness of image steps. `kernels/image.cu` holds the same.

use super::bijection::{Purpose, key, mix};

/// What the rows of one gather have their dice from, beside their own numbers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Chance {
    /// From the seed alone, and from the seed and the epoch.
    pub run_key: u64,
    pub epoch_key: u64,
    pub is_odd_epoch: bool,
    /// With weights, the first row's position in the epoch. It tells two draws of one row apart.
    pub first_draw: Option<u64>,
}

impl Chance {
    pub(super) fn new(seed: u64, epoch: u64, first_draw: Option<u64>) -> Self {
        let (run_key, epoch_key) = (key(Purpose::Images, seed, 0, 1), key(Purpose::Images, seed, epoch, 0));
        Self { run_key, epoch_key, is_odd_epoch: epoch % 2 == 1, first_draw }
    }

    /// Those of the step with `salt`, for the `nth` row of the gather, whose number in the files is `row`.
    pub fn dice(self, salt: u64, row: u64, nth: u64) -> Dice {
        let key = mix(mix(self.epoch_key ^ salt) ^ row);
        Dice(self.first_draw.map_or(key, |first| mix(key ^ (first + nth))))
    }

    /// A fair coin for each row, which turns over from one epoch to the next.
    pub fn alternating(self, salt: u64, row: u64) -> bool {
        (Dice(mix(mix(self.run_key ^ salt) ^ row)).below(2) == 1) != self.is_odd_epoch
    }
}

/// A stream of random numbers.
pub(crate) struct Dice(u64);

impl Dice {
    /// Uniform in `0..count`.
    pub fn below(&mut self, count: u32) -> u32 {
        self.0 = mix(self.0);
        ((u128::from(self.0) * u128::from(count)) >> 64) as u32
    }

    /// Uniform from 0 to just under 1.
    pub fn fraction(&mut self) -> f32 {
        self.below(1 << 24) as f32 / 16_777_216.0
    }
}
