//! A sparse tile's row coordinates as runs. They are kept from the count, so that no epoch decodes them again.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::memory;

/// For the whole process, so that it does not grow with the number of shards.
const MAX_BYTES: usize = 256 << 20;
/// Shorter runs would save little time for their memory.
const MEAN_CELLS: u64 = 16;

static KEPT_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Each run of equal values, with its place.
pub(super) fn runs(values: &[u64]) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, &value) = (end, values.get(end)?);
        let blocks = values[start..].as_chunks::<8>().0.iter();
        end += 8 * blocks.take_while(|block| block.iter().fold(0, |any, other| any | (other ^ value)) == 0).count();
        end += values[end..].iter().take_while(|&&other| other == value).count();
        Some((value, start..end))
    })
}

/// Collects the runs of a tile, for as long as they are worth keeping.
pub(super) struct Collector {
    runs: Option<Vec<[u32; 2]>>,
    most: u64,
}

impl Collector {
    pub fn new(cells: u64) -> Self {
        Self { runs: Some(Vec::new()), most: (cells / MEAN_CELLS).min(MAX_BYTES as u64 / 8) }
    }

    /// `row` counts from the tile's first row, and `end` from its first cell.
    pub fn push(&mut self, row: u64, end: u64) {
        match (&mut self.runs, u32::try_from(row), u32::try_from(end)) {
            (Some(runs), Ok(row), Ok(end)) if (runs.len() as u64) < self.most => {
                if memory::push(runs, [row, end], "a tile's runs").is_err() {
                    self.runs = None;
                }
            }
            _ => self.runs = None,
        }
    }

    pub fn finish(self) -> Option<Kept> {
        let runs = self.runs?.into_boxed_slice();
        let claim = |kept: usize| Some(kept + size_of_val(&*runs)).filter(|&kept| kept <= MAX_BYTES);
        KEPT_BYTES.fetch_update(Relaxed, Relaxed, claim).ok().map(|_| Kept(runs))
    }
}

/// Each run's row and end.
#[derive(Debug)]
pub(super) struct Kept(Box<[[u32; 2]]>);

impl Kept {
    /// What [`runs`] gives for those `cells`, with rows counted from the tile's first.
    pub fn within(&self, cells: Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> {
        let first = self.0.partition_point(|&[_, end]| u64::from(end) <= cells.start);
        self.0[first..].iter().scan(0, move |start, &[row, end]| {
            let end = (u64::from(end).min(cells.end) - cells.start) as usize;
            Some((row.into(), std::mem::replace(start, end)..end)).filter(|(_, run)| !run.is_empty())
        })
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        KEPT_BYTES.fetch_sub(size_of_val(&*self.0), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keep(rows: &[u64]) -> Option<Kept> {
        let mut collector = Collector::new(rows.len() as u64);
        runs(rows).for_each(|(row, run)| collector.push(row, run.end as u64));
        collector.finish()
    }

    #[test]
    fn kept_runs_are_those_of_any_range_of_cells() {
        let rows = [vec![5; 40], vec![0; 1], vec![9; 17], vec![5; 22]].concat();
        let kept = keep(&rows).unwrap();
        for cells in (0..80).flat_map(|start| (start + 1..=80).map(move |end| start..end)) {
            assert!(kept.within(cells.start as u64..cells.end as u64).eq(runs(&rows[cells])));
        }
    }

    #[test]
    fn short_runs_and_far_rows_are_not_kept() {
        assert!(keep(&Vec::from_iter((0..80).map(|cell| cell / 8))).is_none());
        assert!(keep(&[1 << 32; 80]).is_none());
    }
}
