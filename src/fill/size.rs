//! How large bunches and slabs are.

use crate::device::Backend;
use crate::error::{Error, Result};

/// The largest bunch size. Row counts within a launch are 32-bit.
const MAX_BUNCH_SIZE: usize = 1 << 30;
/// The fewest slabs that a column works with: two gathered ahead, and two on their way back.
const MIN_SLABS: u64 = 4;

pub(crate) fn check_bunch_size(bunch_size: usize) -> Result<()> {
    match bunch_size {
        1..=MAX_BUNCH_SIZE => Ok(()),
        _ => Err(Error::usage(format!("the bunch size is {bunch_size}; it must be from 1 to {MAX_BUNCH_SIZE}"))),
    }
}

/// The part of a budget that is set aside for slabs. Frozen, because the cache rows follow from the rest.
pub(crate) fn slab_reserve(bunch_bytes: u64, budget: u64) -> u64 {
    (budget / 8).min(1 << 30).max(bunch_bytes.saturating_mul(MIN_SLABS))
}

/// How large and how many the slabs are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SlabSize {
    /// Bunches in a slab.
    pub bunches: u64,
    /// Slabs of each column that are kept, apart from those that the user holds.
    pub count: usize,
}

impl SlabSize {
    /// Slabs that fit `reserve_bytes` in all, for bunches of `bunch_bytes` of which `most` can follow each other.
    /// They usually leave `slack_bytes` of that unwritten.
    pub fn new(backend: &dyn Backend, bunch_bytes: u64, slack_bytes: u64, most: u64, reserve_bytes: u64) -> Self {
        let policy = backend.policy();
        let (bunch_bytes, count) = (bunch_bytes.max(1), policy.most_slabs);
        let suiting = policy.slab_bytes / bunch_bytes.saturating_sub(slack_bytes).max(1);
        let bunches = (reserve_bytes / policy.slab_share / bunch_bytes).min(suiting).min(most).clamp(1, 1024);
        Self { bunches, count: (reserve_bytes / (bunches * bunch_bytes)).clamp(MIN_SLABS, count) as usize }
    }
}
