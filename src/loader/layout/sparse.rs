//! Sparse rows in the cache: their entries end to end, and a table of where each row's entries end.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Extent, Layout, Piece, READ_BYTES};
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
}

impl Layout for Entries {
    fn source(&self) -> (&dyn Source, u64) {
        (&*self.sparse.entries, self.sparse.bytes(0..self.sparse.rows()).end)
    }

    fn byte_runs<'a>(&'a self, piece: &'a Piece) -> Box<dyn Iterator<Item = Range<u64>> + 'a> {
        Box::new(piece.runs().map(|rows| self.sparse.bytes(rows)).filter(|bytes| !bytes.is_empty()))
    }

    /// Room for the longest rows, whichever the order puts together.
    fn capacity(&self, fill: Extent) -> Option<u64> {
        let mut left = fill.rows;
        let take = |&(length, count): &(u64, u64)| {
            let taken = if fill.repeats { left } else { count.min(left) };
            left -= taken;
            taken.saturating_mul(length * self.sparse.entry_bytes)
        };
        Some(self.lengths.iter().map(take).fold(0, u64::saturating_add))
    }

    /// Twice what rows of the mean length take. A few long rows among short ones rarely come together.
    fn likely_bytes(&self, fill: Extent) -> Option<u64> {
        let likely = (2 * self.source().1).div_ceil(self.sparse.rows()).saturating_mul(fill.rows);
        Some(likely.next_multiple_of(self.sparse.entry_bytes)).filter(|&likely| Some(likely) < self.capacity(fill))
    }

    /// A piece ends where one of the storage's blocks does, so that none is decoded twice.
    fn cut(&self, rest: &Piece) -> (Piece, u64) {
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

    fn has_table(&self) -> bool {
        true
    }

    fn table(&self, piece: &Piece, offset: Option<u64>, out: &mut [u64]) -> Result<()> {
        let Sparse { starts, entry_bytes, .. } = &self.sparse;
        let mut end = offset.expect("entries are always copied") / entry_bytes;
        for (out, row) in out.iter_mut().zip(piece.runs().flatten()) {
            end += starts[row as usize + 1] - starts[row as usize];
            *out = end;
        }
        Ok(())
    }
}
