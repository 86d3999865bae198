//! How the positions of an epoch are shared among ranks.

use std::ops::Range;

use super::tail::Tail;

/// The most ranks.
pub(crate) const MAX_WORLD_SIZE: u64 = 1 << 20;

/// How `rows` positions are shared among `world` ranks: whole bunches alike, and the rest as evenly as can be.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shares {
    pub rows: u64,
    pub world: u64,
}

impl Shares {
    pub fn of(&self, rank: u64) -> Range<u64> {
        let start = |rank: u64| rank * (self.rows / self.world) + rank.min(self.rows % self.world);
        start(rank)..start(rank + 1)
    }

    pub fn rank_at(&self, position: u64) -> u64 {
        let (size, larger) = (self.rows / self.world, self.rows % self.world);
        if position < larger * (size + 1) { position / (size + 1) } else { (position - larger) / size }
    }

    /// If `rank` has a row less than the first rank, how many ranks before it do too.
    pub fn short_before(&self, rank: u64) -> Option<u64> {
        let larger = self.rows % self.world;
        rank.checked_sub(larger).filter(|_| larger > 0)
    }

    /// Steps until the epoch ends.
    pub fn steps(&self, bunch_size: u64, tail: Tail) -> u64 {
        match tail {
            Tail::Drop => self.rows / self.world / bunch_size,
            Tail::Short | Tail::Pad | Tail::Wrap => self.all_steps(bunch_size),
        }
    }

    /// Steps until every position is taken.
    pub fn all_steps(&self, bunch_size: u64) -> u64 {
        self.rows.div_ceil(self.world).div_ceil(bunch_size)
    }
}

/// Ranges of positions, addressed as if joined end to end.
#[derive(Clone, Debug, Default)]
pub(super) struct Positions {
    /// Each range with the count of positions before it.
    ranges: Vec<(u64, Range<u64>)>,
}

impl Positions {
    pub fn len(&self) -> u64 {
        self.ranges.last().map_or(0, |(before, range)| before + (range.end - range.start))
    }

    pub fn slice(&self, part: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.ranges.partition_point(|(before, _)| *before <= part.start).saturating_sub(1);
        self.ranges[first..].iter().map_while(move |(before, range)| {
            let start = range.start + part.start.saturating_sub(*before);
            let end = range.start + (range.end - range.start).min(part.end.checked_sub(*before)?);
            (start < end).then_some(start..end)
        })
    }
}

impl FromIterator<Range<u64>> for Positions {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut positions = Self::default();
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            positions.ranges.push((positions.len(), range));
        }
        positions
    }
}
