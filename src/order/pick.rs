//! The blocks that a weighted fill loads.
//!
//! The cumulative weight is cut into as many equal strata as the fill has room for blocks, and each stratum gives the
//! block at one point within it. So a run of rows with the weight of two strata is in every fill.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::bijection::{Bijection, mix};
use crate::error::Result;
use crate::memory;

/// Where in its stratum each point lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Picking {
    /// Each at a random place of its own, so that no period in the data lines up with them.
    #[default]
    Scattered,
    /// All at the same place. Only the epoch of a state of version 1 is finished this way.
    Even,
}

/// The weights of equal blocks of rows. Neighbours of one weight are kept as one run.
#[derive(Debug)]
pub(crate) struct Blocks {
    pub(super) rows: u64,
    pub(super) block_rows: u64,
    /// The blocks and the weight up to the end of each run, after a pair of zeros.
    block_ends: Vec<u64>,
    weight_ends: Vec<u128>,
    /// That of each block in the last run.
    last_weight: Option<u128>,
    /// The rows and the weight of the block that is being summed.
    open: (u64, u128),
}

impl Blocks {
    /// Blocks over `rows` rows, of which the last may be short. [`add`](Self::add) gives the rows their weights.
    pub fn new(rows: u64, block_rows: u64) -> Self {
        Self { rows, block_rows, block_ends: vec![0], weight_ends: vec![0], last_weight: None, open: (0, 0) }
    }

    /// Gives the next `count` rows this weight each, in a time that does not depend on their count.
    #[inline]
    pub fn add(&mut self, mut count: u64, weight: u64) -> Result<()> {
        while count > 0 {
            let left = self.rows - self.block_ends[self.block_ends.len() - 1] * self.block_rows;
            let taken = count.min(left.min(self.block_rows) - self.open.0);
            self.open = (self.open.0 + taken, self.open.1 + u128::from(taken) * u128::from(weight));
            count -= taken;
            if self.open.0 == left.min(self.block_rows) {
                let (_, sum) = std::mem::take(&mut self.open);
                self.close(1, sum)?;
                self.close(count / self.block_rows, u128::from(self.block_rows) * u128::from(weight))?;
                count %= self.block_rows;
            }
        }
        Ok(())
    }

    fn close(&mut self, blocks: u64, weight: u128) -> Result<()> {
        const PURPOSE: &str = "the weights of the data's blocks";

        if blocks > 0 && self.last_weight.replace(weight) != Some(weight) {
            let last = self.block_ends.len() - 1;
            let (blocks, weight) = (self.block_ends[last], self.weight_ends[last]);
            memory::push(&mut self.block_ends, blocks, PURPOSE)?;
            memory::push(&mut self.weight_ends, weight, PURPOSE)?;
        }
        let last = self.block_ends.len() - 1;
        self.block_ends[last] += blocks;
        self.weight_ends[last] += u128::from(blocks) * weight;
        Ok(())
    }

    pub fn total_weight(&self) -> u128 {
        self.weight_ends[self.weight_ends.len() - 1]
    }

    /// The block at a point of the cumulative weight.
    fn at(&self, point: u128) -> u64 {
        let run = self.weight_ends.partition_point(|&end| end <= point);
        let (first, before) = (self.block_ends[run - 1], self.weight_ends[run - 1]);
        let each = (self.weight_ends[run] - before) / u128::from(self.block_ends[run] - first);
        first + ((point - before) / each) as u64
    }

    /// One block from each of `count` strata, in stored order. A heavy block comes several times.
    pub(super) fn pick(&self, picking: Picking, key: u64, count: u64) -> Result<Vec<u64>> {
        let (total, strata) = (self.total_weight(), u128::from(count));
        let below_total = |key: u64| (u128::from(mix(key)) << 64 | u128::from(mix(!key))) % total;
        // The places are spread evenly too, in a random order. Where the data repeats with each stratum, the fill
        // then holds every part of that period in proportion.
        let turns = Bijection::new(count, key);
        let place = |stratum: u64| match picking {
            Picking::Even => below_total(key),
            Picking::Scattered => (u128::from(turns.apply(stratum)) * total + below_total(mix(key) ^ stratum)) / strata,
        };
        let block = |stratum| self.at((u128::from(stratum) * total + place(stratum)) / strata);
        memory::collect((0..count).map(block), "the blocks of a weighted fill")
    }

    /// The rows that are loaded for a block. A short last one reaches back, so that all take the same room.
    pub(super) fn loaded(&self, block: u64) -> Range<u64> {
        let start = (block * self.block_rows).min(self.rows - self.block_rows);
        start..start + self.block_rows
    }
}
