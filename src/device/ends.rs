//! Runs end to end, and the one that holds a random offset.

use crate::error::Result;
use crate::memory;

/// Runs that each have a `T`. It finds the run of a random offset in constant time.
pub(crate) struct Ends<T> {
    /// Each with the offset at which it ends.
    runs: Vec<(u64, T)>,
    /// The run that holds the start of each bucket of offsets, and then the last run. A bucket is no longer than the
    /// mean run, so however uneven the runs are, a bucket has at most one border on average.
    buckets: Vec<u32>,
    bucket_bits: u32,
}

impl<T> Ends<T> {
    pub const MAX_RUNS: usize = u32::MAX as usize;

    /// Each run comes with its length. There is one at least, and none is empty. About `count` are to come.
    pub fn new(count: usize, given: impl Iterator<Item = (u64, T)>, purpose: &str) -> Result<Self> {
        let (mut runs, mut end) = (Vec::new(), 0);
        memory::reserve(&mut runs, count, purpose)?;
        for (length, run) in given {
            end += length;
            memory::push(&mut runs, (end, run), purpose)?;
        }
        assert!(runs.len() <= Self::MAX_RUNS);
        let (bucket_bits, mut index) = ((end / runs.len() as u64).ilog2(), 0);
        let first_run = |bucket: u64| {
            while index + 1 < runs.len() && runs[index].0 <= bucket << bucket_bits {
                index += 1;
            }
            index as u32
        };
        let buckets = memory::collect((0..=end.div_ceil(1 << bucket_bits)).map(first_run), purpose)?;
        Ok(Self { runs, buckets, bucket_bits })
    }

    pub fn count(&self) -> usize {
        self.runs.len()
    }

    /// The run that holds `offset`, and how much of it is left from there.
    #[inline(always)]
    pub fn find(&self, offset: u64) -> (&T, u64) {
        let bucket = (offset >> self.bucket_bits) as usize;
        let mut index = self.buckets[bucket] as usize;
        // The first step is taken without a branch, which a shuffle would often mispredict.
        index += usize::from(self.runs[index].0 <= offset);
        if self.runs[index].0 <= offset {
            index += self.runs[index..self.buckets[bucket + 1] as usize].partition_point(|run| run.0 <= offset);
        }
        let (end, run) = &self.runs[index];
        (run, end - offset)
    }
}
