//! The sizes that the order follows from, and the bounds that they set on the blocks of a fill.

use super::pick::Picking;

/// Blocks that a fill mixes at least, where storage allows.
pub(crate) const MIXED_BLOCKS: u64 = 1024;

/// All that the order depends on, apart from the epoch and the ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    pub rows: u64,
    pub bunch_size: u64,
    /// `rows` for resident data, otherwise a smaller multiple of the bunch size.
    pub cache_rows: u64,
    /// Blocks are a multiple of this.
    pub min_block_rows: u64,
    pub shuffle: bool,
    pub seed: u64,
    /// The length of an epoch that is drawn by weight.
    pub draws: Option<u64>,
}

impl Geometry {
    pub fn is_resident(&self) -> bool {
        self.rows <= self.cache_rows
    }

    /// The positions of an epoch.
    pub fn positions(&self) -> u64 {
        self.draws.unwrap_or(self.rows)
    }

    /// The rows in a block that a weighted fill picks. Resident data is one block.
    pub fn drawn_block_rows(&self, picking: Picking) -> u64 {
        let Self { cache_rows, min_block_rows, .. } = *self;
        let smallest_blocks = match picking {
            // Draws repeat blocks, so a bunch mixes as well only with more of them.
            Picking::Scattered => cache_rows.div_ceil(most_drawn_blocks(cache_rows)).div_ceil(min_block_rows),
            Picking::Even => (cache_rows / MIXED_BLOCKS / min_block_rows).max(1),
        };
        if self.is_resident() { self.rows } else { smallest_blocks.saturating_mul(min_block_rows).min(cache_rows) }
    }
}

/// The most blocks in a streamed fill of up to `cache_rows`.
///
/// A block has over a 2,048th of the smallest fill, which is at most two bunches smaller than the largest.
pub(crate) fn most_blocks(cache_rows: u64, bunch_size: u64) -> u64 {
    cache_rows.min(4 * MIXED_BLOCKS.max(bunch_size) + 3)
}

/// The most blocks that a weighted, streamed fill of up to `cache_rows` picks.
pub(crate) fn most_drawn_blocks(cache_rows: u64) -> u64 {
    cache_rows.min(2 * MIXED_BLOCKS)
}
