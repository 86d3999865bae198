//! Sparse and ragged rows in the cache: their entries end to end, and a table of where each row's entries end.

use std::collections::BTreeMap;
use std::ops::Range;

use super::portion::{FillBounds, Portion, READ_BYTES};
use crate::error::Result;
use crate::source::Source;
use crate::view::Sparse;

#[derive(Debug)]
pub(in crate::loader) struct Entries {
    sparse: Sparse,
    block_rows: u64,
    /// Each length that a row has, longest first, with the count of such rows.
    lengths: Vec<(u64, u64)>,
}

impl Entries {
    /// Storage decodes `block_rows` rows at a time.
    pub fn new(sparse: Sparse, block_rows: u64) -> Result<Self> {
        let mut counts = BTreeMap::new();
        for (row, pair) in (0..).zip(sparse.starts.windows(2)) {
            crate::watch::tick_turn("indexing", row, sparse.rows())?;
            *counts.entry(pair[1] - pair[0]).or_insert(0) += 1;
        }
        Ok(Self { sparse, block_rows, lengths: counts.into_iter().rev().collect() })
    }

    pub fn source(&self) -> &dyn Source {
        &*self.sparse.entries
    }

    pub fn byte_runs(&self, portion: &Portion) -> impl Iterator<Item = Range<u64>> {
        portion.runs().map(|rows| self.sparse.bytes(rows)).filter(|bytes| !bytes.is_empty())
    }

    /// Room for the longest rows, whichever the order puts together.
    pub fn capacity(&self, fill: FillBounds) -> u64 {
        let mut left = fill.rows;
        let take = |&(length, count): &(u64, u64)| {
            let taken = if fill.repeats { left } else { count.min(left) };
            left -= taken;
            taken.saturating_mul(length * self.sparse.entry_bytes)
        };
        self.lengths.iter().map(take).fold(0, u64::saturating_add)
    }

    /// Twice what rows of the mean length take, if that is less than the capacity. A few long rows among short
    /// ones rarely come together.
    pub fn likely_bytes(&self, fill: FillBounds) -> Option<u64> {
        let rows = self.sparse.rows();
        let likely = (2 * self.sparse.bytes(0..rows).end).div_ceil(rows).saturating_mul(fill.rows);
        Some(likely.next_multiple_of(self.sparse.entry_bytes)).filter(|&likely| likely < self.capacity(fill))
    }

    /// A portion ends where one of the storage's blocks does, so that none is decoded twice.
    pub fn cut(&self, rest: &Portion) -> (Portion, u64) {
        let Sparse { starts, entry_bytes, .. } = &self.sparse;
        let (mut count, mut taken) = (0, 0);
        for rows in rest.runs() {
            let starts = &starts[rows.start as usize..rows.end as usize];
            let fitting = starts.partition_point(|start| (start - starts[0]) * entry_bytes < READ_BYTES - taken);
            let end = (rows.start + fitting as u64).next_multiple_of(self.block_rows).min(rows.end);
            let bytes = self.sparse.bytes(rows.start..end);
            (count, taken) = (count + (end - rows.start), taken + (bytes.end - bytes.start));
            if taken >= READ_BYTES {
                break;
            }
        }
        (rest.head(count), taken)
    }

    /// With no `offset` the entries stay in place, and the fill is all rows in order.
    pub fn table(&self, portion: &Portion, offset: Option<u64>, out: &mut [u64]) {
        let Sparse { starts, entry_bytes, .. } = &self.sparse;
        let mut end = offset.map_or_else(|| starts[portion.rows.start as usize], |offset| offset / entry_bytes);
        for (out, row) in out.iter_mut().zip(portion.runs().flatten()) {
            end += starts[row as usize + 1] - starts[row as usize];
            *out = end;
        }
    }
}
