//! A column's bytes where they lie in the host's memory: in any number of runs, which may cut its rows anywhere.

#![cfg_attr(not(feature = "cpu"), allow(dead_code))]

use std::ops::Range;
use std::sync::Arc;

use super::ends::Ends;
use super::memory::Memory;
use crate::error::Result;

struct Run {
    /// Where it ends in its mapping.
    mapped_end: u64,
    mapping: usize,
}

/// It takes about 32 bytes for each run, and finds the run of a random byte in constant time. Clones share those.
#[derive(Clone)]
pub(crate) struct InPlace {
    mappings: Arc<[Memory]>,
    runs: Arc<Ends<Run>>,
    /// For the dense rows of a streamed fill. Without it, a cache row is the column's row of that number.
    pub rows: Option<Arc<FillRows>>,
}

impl InPlace {
    pub const MAX_RUNS: usize = Ends::<Run>::MAX_RUNS;

    /// Each of the `count` runs is the index of one of `mappings`, and some bytes of that. There is one at least, and
    /// none is empty.
    pub fn new(mappings: Vec<Memory>, count: usize, runs: impl Iterator<Item = (usize, Range<u64>)>) -> Result<Self> {
        let runs = runs.map(|(mapping, bytes)| (bytes.end - bytes.start, Run { mapped_end: bytes.end, mapping }));
        let runs = Ends::new(count, runs, "the list of a column's extents")?.into();
        Ok(Self { mappings: mappings.into(), runs, rows: None })
    }

    /// All its bytes, if they are one run.
    pub fn whole(&self) -> Option<&[u8]> {
        (self.runs.count() == 1).then(|| self.rest_of_run(0))
    }

    /// The bytes from `offset` in the column to the end of the run that holds it.
    #[inline(always)]
    pub fn rest_of_run(&self, offset: u64) -> &[u8] {
        let (&Run { mapped_end, mapping }, left) = self.runs.find(offset);
        &self.mappings[mapping].all().host()[(mapped_end - left) as usize..mapped_end as usize]
    }
}

/// The row of the data that each cache row of a streamed fill stands for. All of its columns share one.
pub(crate) struct FillRows(Ends<u64>);

impl FillRows {
    /// `blocks` are rows of the data, in the cache's order. There is one at least, and none is empty.
    pub fn new(blocks: impl Iterator<Item = Range<u64>>) -> Result<Self> {
        Ends::new(0, blocks.map(|rows| (rows.end - rows.start, rows.end)), "the blocks of a fill").map(Self)
    }

    /// The rows of the data from `cache_row` to the end of its block.
    #[inline(always)]
    pub fn rest_of_block(&self, cache_row: u64) -> Range<u64> {
        let (&end, left) = self.0.find(cache_row);
        end - left..end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_found_among_uneven_runs() {
        let bytes: Vec<u8> = (0..20_000u32).map(|i| (i.wrapping_mul(0x9E37_79B1) >> 24) as u8).collect();
        let lopsided = [vec![1; 300], vec![9000], vec![2; 200]].concat();
        for lengths in [vec![1], vec![77], vec![64; 9], vec![1; 50], vec![63, 65, 1, 1, 130], lopsided] {
            let runs = Vec::from_iter(lengths.iter().scan(0, |next, length| {
                *next += 3 + length;
                Some(*next - length..*next)
            }));
            let mappings = (0..2).map(|skip| Memory::lent(bytes[skip..].to_vec(), |bytes| bytes)).collect();
            let column = InPlace::new(mappings, runs.len(), (0..2).cycle().zip(runs.iter().cloned())).unwrap();
            let due =
                runs.iter().enumerate().flat_map(|(index, run)| run.clone().map(move |at| (index % 2, at, run.end)));
            for (offset, (skip, start, end)) in (0..).zip(due) {
                assert!(column.rest_of_run(offset) == &bytes[skip..][start as usize..end as usize], "byte {offset}");
            }
            assert_eq!(column.whole().is_some(), runs.len() == 1);
        }
    }
}
