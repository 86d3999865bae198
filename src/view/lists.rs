//! Rows of any number of entries, end to end, with an index of where each starts.

use std::ops::Range;
use std::sync::Arc;

use super::picked::picked;
use super::picks::Picks;
use crate::error::Result;
use crate::source::{Joined, Source};
use crate::{memory, watch};

/// The entries before each row, and then their total. It starts at 0 and never falls.
pub(crate) type Starts = Arc<Vec<u64>>;

/// Rows that each have their own number of entries: those of a sparse column, or of a ragged one.
#[derive(Clone, Debug)]
pub(crate) struct Lists {
    pub starts: Starts,
    /// The entries of all rows, end to end. It is read in whole entries.
    pub entries: Arc<dyn Source>,
    pub entry_bytes: u64,
}

/// The starts of `rows` rows, which are made of runs of other rows.
struct Appended {
    starts: Vec<u64>,
    rows: u64,
}

impl Appended {
    fn new(rows: u64) -> Result<Self> {
        let mut starts = vec![0];
        memory::reserve(&mut starts, rows as usize, "the index of a column's rows")?;
        Ok(Self { starts, rows })
    }

    /// `run` has the start of each of its rows, and then the end of the last.
    fn append(&mut self, run: &[u64]) -> Result<()> {
        let before = self.starts[self.starts.len() - 1];
        for end in &run[1..] {
            watch::tick_turn("indexing", self.starts.len() as u64, self.rows)?;
            self.starts.push(before + (end - run[0]));
        }
        Ok(())
    }
}

impl Lists {
    pub fn rows(&self) -> u64 {
        self.starts.len() as u64 - 1
    }

    /// The entries in all rows.
    pub fn total(&self) -> u64 {
        self.starts[self.starts.len() - 1]
    }

    /// Where the entries of `rows` lie.
    pub fn bytes(&self, rows: Range<u64>) -> Range<u64> {
        self.starts[rows.start as usize] * self.entry_bytes..self.starts[rows.end as usize] * self.entry_bytes
    }

    pub(super) fn pick(&self, picks: &Picks) -> Result<Self> {
        let (mut appended, mut went_on) = (Appended::new(picks.rows())?, Ok(()));
        let entries = Picks::list(picks.runs(0..picks.rows()).map_while(|rows| {
            let run = &self.starts[rows.start as usize..=rows.end as usize];
            went_on = appended.append(run);
            went_on.is_ok().then(|| run[0]..run[run.len() - 1])
        }))?;
        went_on?;
        let entries = picked(self.entries.clone(), self.starts[self.starts.len() - 1], self.entry_bytes, &entries);
        Ok(Self { starts: appended.starts.into(), entries, entry_bytes: self.entry_bytes })
    }

    /// At least one shard, end to end.
    pub(super) fn join(shards: &[&Self]) -> Result<Self> {
        let mut appended = Appended::new(shards.iter().map(|shard| shard.rows()).sum())?;
        shards.iter().try_for_each(|shard| appended.append(&shard.starts))?;
        let entries = Joined::new(shards.iter().map(|shard| (shard.entries.clone(), shard.bytes(0..shard.rows()).end)));
        Ok(Self { starts: appended.starts.into(), entries: Arc::new(entries), entry_bytes: shards[0].entry_bytes })
    }

    /// Each row `times` times in a row.
    pub(super) fn repeat(&self, times: u64) -> Result<Self> {
        self.pick(&Picks::list((0..self.rows()).flat_map(|row| std::iter::repeat_n(row..row + 1, times as usize)))?)
    }
}
