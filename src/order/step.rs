//! Seeds for randomness of the user's own.

use super::bijection::{Bijection, Purpose, key};

/// Seeds fit an i32, which is what JAX makes of a number that is passed to a compiled function.
const SEEDS: u64 = 1 << 31;

/// One rank's step in one epoch, from [`Epoch::step`](crate::Epoch::step) or
/// [`Loader::next_step`](crate::Loader::next_step).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub(super) loader_seed: u64,
    pub(super) epoch: u64,
    pub(super) rank: u64,
    pub(super) number: u64,
}

impl Step {
    /// The epoch's number, from 0.
    pub fn epoch(self) -> u64 {
        self.epoch
    }

    /// The steps before this one in its epoch, those before a resume too.
    pub fn number(self) -> u64 {
        self.number
    }

    /// A seed below 2^31 for the `nth` thing that you randomise in this step, from 0.
    ///
    /// It follows from the loader's seed, the epoch, the rank and the step's number, and is the same in every release.
    /// Within an epoch, no two of a rank's first 2^31 steps get the same one.
    pub fn seed(self, nth: u32) -> u32 {
        let key = key(Purpose::Steps, self.loader_seed, self.epoch, u64::from(nth) << 32 | self.rank);
        Bijection::new(SEEDS, key).apply(self.number % SEEDS) as u32
    }
}
