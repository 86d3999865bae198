//! A column's bytes where they lie in the host's memory: in any number of runs, which may cut its rows anywhere.

#![cfg_attr(not(feature = "cpu"), allow(dead_code))]

use std::ops::Range;

use super::memory::Memory;
use crate::error::Result;
use crate::memory;

const PURPOSE: &str = "the list of a column's extents";

struct Run {
    /// Where it ends in the column.
    end: u64,
    /// Where it ends in its mapping.
    mapped_end: u64,
    mapping: usize,
}

/// It takes about 32 bytes for each run, and finds the run of a random byte in constant time.
pub(crate) struct InPlace {
    mappings: Vec<Memory>,
    runs: Vec<Run>,
    /// The run that holds the start of each bucket of the column, and then the last run. A bucket is no longer than the
    /// mean run, so however uneven the runs are, a bucket has at most one border on average.
    buckets: Vec<u32>,
    bucket_bits: u32,
}

impl InPlace {
    pub const MAX_RUNS: usize = u32::MAX as usize;

    /// Each of the `count` runs is the index of one of `mappings`, and some bytes of that. There is one at least, and
    /// none is empty.
    pub fn new(mappings: Vec<Memory>, count: usize, runs: impl Iterator<Item = (usize, Range<u64>)>) -> Result<Self> {
        let mut end = 0;
        let run = |(mapping, bytes): (usize, Range<u64>)| {
            end += bytes.end - bytes.start;
            Run { end, mapped_end: bytes.end, mapping }
        };
        let (given, mut runs) = (runs.map(run), Vec::new());
        memory::reserve(&mut runs, count, PURPOSE)?;
        runs.extend(given);
        assert!(runs.len() <= Self::MAX_RUNS);
        let (bucket_bits, mut index) = ((end / runs.len() as u64).ilog2(), 0);
        let first_run = |bucket: u64| {
            while index + 1 < runs.len() && runs[index].end <= bucket << bucket_bits {
                index += 1;
            }
            index as u32
        };
        let buckets = memory::collect((0..=end.div_ceil(1 << bucket_bits)).map(first_run), PURPOSE)?;
        Ok(Self { mappings, runs, buckets, bucket_bits })
    }

    /// All its bytes, if they are one run.
    pub fn whole(&self) -> Option<&[u8]> {
        (self.runs.len() == 1).then(|| self.rest_of_run(0))
    }

    /// The bytes from `offset` in the column to the end of the run that holds it.
    #[inline(always)]
    pub fn rest_of_run(&self, offset: u64) -> &[u8] {
        let bucket = (offset >> self.bucket_bits) as usize;
        let mut index = self.buckets[bucket] as usize;
        // The first step is taken without a branch, which a shuffle would often mispredict.
        index += usize::from(self.runs[index].end <= offset);
        if self.runs[index].end <= offset {
            index += self.runs[index..self.buckets[bucket + 1] as usize].partition_point(|run| run.end <= offset);
        }
        let Run { end, mapped_end, mapping } = self.runs[index];
        &self.mappings[mapping].all().host()[(mapped_end - (end - offset)) as usize..mapped_end as usize]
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
