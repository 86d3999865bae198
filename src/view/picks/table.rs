//! Picks as a list of runs.

use std::ops::Range;

use crate::error::Result;
use crate::memory;
use crate::order::{WINDOW_ROWS, Window};

pub(super) const PURPOSE: &str = "the list of a subset's rows";

/// Where each run starts in the subset and in the whole, and then where the last one ends in both.
#[derive(Default, PartialEq, Eq)]
pub(super) struct Table(Vec<(u64, u64)>);

impl Table {
    pub const RUN_BYTES: u64 = 16;

    /// An empty table whose first run will start at this row of the subset.
    pub fn new(first: u64) -> Self {
        Self(vec![(first, 0)])
    }

    /// Becomes the runs of a window, which has `before` picks before it.
    pub fn decode(&mut self, window: u64, before: u64, members: &Window) {
        self.0.clear();
        let (mut row, mut start, mut carry) = (before, 0, 0);
        for (&word, first) in members.iter().chain(&[0]).zip((window * WINDOW_ROWS..).step_by(64)) {
            let mut edges = word ^ (word << 1 | carry);
            while edges != 0 {
                let at = first + u64::from(edges.trailing_zeros());
                edges &= edges - 1;
                if carry == 0 {
                    self.0.push((row, at));
                    start = at;
                } else {
                    row += at - start;
                }
                carry ^= 1;
            }
        }
        self.0.push((row, 0));
    }

    /// Adds a run to a table from [`new`](Self::new).
    pub fn push(&mut self, run: Range<u64>) -> Result<()> {
        if run.is_empty() {
            return Ok(());
        }
        let (row, end) = self.0.pop().expect("a table has its end");
        if self.0.is_empty() || end != run.start {
            self.0.push((row, run.start));
        }
        memory::push(&mut self.0, (row + (run.end - run.start), run.end), PURPOSE)
    }

    /// How many runs it has.
    pub fn len(&self) -> usize {
        self.0.len().saturating_sub(1)
    }

    /// The subset's rows that it covers.
    #[inline]
    pub fn rows(&self) -> Range<u64> {
        self.0.first().zip(self.0.last()).map_or(0..0, |(first, end)| first.0..end.0)
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.windows(2).map(|pair| pair[0].1..pair[0].1 + (pair[1].0 - pair[0].0))
    }

    /// As [`Cursor::run_at`](super::Cursor::run_at). `at` is the run that was found last.
    #[inline]
    pub fn run_at(&self, row: u64, at: &mut usize) -> (u64, u64) {
        let holds = |at: usize| self.0.get(at + 1).is_some_and(|next| (self.0[at].0..next.0).contains(&row));
        if holds(*at + 1) {
            *at += 1;
        } else if !holds(*at) {
            *at = self.0.partition_point(|run| run.0 <= row) - 1;
        }
        let (first, start) = self.0[*at];
        (start + (row - first), self.0[*at + 1].0 - row)
    }
}
