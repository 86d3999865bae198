//! Which rows of the data a fill loads.

use std::ops::Range;
use std::sync::Arc;

use super::pick::Blocks;
use super::plan::{Fill, Plan};
use crate::error::Result;

/// The rows of a fill, addressed by cache row.
#[derive(Debug)]
pub(crate) enum FillContents {
    /// This part of the plan's stream.
    Stream(Arc<Plan>, Range<u64>),
    /// These blocks, picked by weight.
    Picked(Arc<Blocks>, Vec<u64>),
}

impl FillContents {
    /// `blocks` are given when, and only when, the plan draws by weight.
    pub fn new(plan: &Arc<Plan>, fill: &Fill, blocks: Option<&Arc<Blocks>>) -> Result<Self> {
        Ok(match blocks.zip(fill.draws) {
            Some((blocks, key)) => {
                Self::Picked(blocks.clone(), blocks.pick(plan.picking(), key, fill.order.rows() / blocks.block_rows)?)
            }
            None => Self::Stream(plan.clone(), fill.positions.clone()),
        })
    }

    pub fn rows(&self) -> u64 {
        match self {
            Self::Stream(_, positions) => positions.end - positions.start,
            Self::Picked(blocks, picked) => blocks.block_rows * picked.len() as u64,
        }
    }

    /// The rows of the data that lie at `cache_rows`, one range for each block.
    pub fn runs(&self, cache_rows: Range<u64>) -> Box<dyn Iterator<Item = Range<u64>> + '_> {
        let Range { start, end } = cache_rows;
        match self {
            Self::Stream(plan, positions) => Box::new(plan.stream(positions.start + start..positions.start + end)),
            Self::Picked(blocks, picked) => {
                let size = blocks.block_rows;
                let run = move |slot: u64| {
                    let (first, before) = (blocks.loaded(picked[slot as usize]).start, slot * size);
                    first + start.saturating_sub(before)..first + (end - before).min(size)
                };
                Box::new((start / size..end.div_ceil(size)).map(run).filter(|run| !run.is_empty()))
            }
        }
    }

    /// The picked block that holds a cache row: the cache row at its end, and the rows of the data that it may give,
    /// which lie at that end.
    pub fn drawn_block(&self, cache_row: u64) -> (u64, Range<u64>) {
        let Self::Picked(blocks, picked) = self else { panic!("only a weighted fill has drawn blocks") };
        let (slot, size) = (cache_row / blocks.block_rows, blocks.block_rows);
        let block = picked[slot as usize];
        ((slot + 1) * size, block * size..blocks.loaded(block).end)
    }
}
