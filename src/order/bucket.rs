//! Bunches of rows of like length.
//!
//! Each rank's steps are cut into *pools*, none of which crosses a fill. The shuffle has given a pool random rows. They
//! are sorted by length and cut into bunches, and the bunches are permuted in the same way on every rank, so that all
//! ranks are at the same quantile at each step. Rows move only within their pool, so whatever holds for an epoch's
//! positions holds with buckets too.

use std::ops::Range;

use super::bijection::{Bijection, mix};
use crate::error::Result;
use crate::memory;

/// The most bunches in a pool.
pub(super) const POOL_BUNCHES: u64 = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pool {
    /// Whole bunches of an epoch's positions.
    pub positions: Range<u64>,
    pub(super) bunch_size: u64,
    /// The same on every rank.
    pub(super) key: u64,
}

impl Pool {
    /// For each of its positions, the one whose row comes there. Both count from the pool's start, as do those that
    /// `length` is asked about.
    pub fn arrange(&self, length: impl Fn(usize) -> u64) -> Result<Vec<usize>> {
        const PURPOSE: &str = "the rows that are sorted by length";

        // Stretching each length by up to an eighth changes the bunches from epoch to epoch, even where one pool has
        // all rows.
        let stretched = |(nth, position): (usize, u64)| {
            (length(nth).saturating_mul((8 << 16) + (mix(self.key ^ position) >> 48)), nth)
        };
        let mut sorted = memory::collect(self.positions.clone().enumerate().map(stretched), PURPOSE)?;
        sorted.sort_unstable();
        let (size, turns) = (self.bunch_size as usize, Bijection::new(sorted.len() as u64 / self.bunch_size, self.key));
        let bunch = |turn| sorted[turns.apply(turn) as usize * size..][..size].iter().map(|&(_, nth)| nth);
        memory::collect((0..turns.rows()).flat_map(bunch), PURPOSE)
    }
}
