//! Which rows of a whole column a subset has.

mod cursor;
mod marks;
mod table;
#[cfg(test)]
pub(super) mod tests;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::order::{SplitPart, Window};
use crate::watch;
pub(crate) use marks::Marks;
use table::Table;

/// The most rows that can be numbered. It keeps the byte offsets of their numbers within 64 bits.
pub(crate) const MAX_ROWS: u64 = 1 << 60;

/// Rows of a whole, in the subset's order. Clones share their tables.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Picks {
    rows: u64,
    run_count: u64,
    ascending: bool,
    kind: Arc<Kind>,
}

#[derive(PartialEq, Eq)]
enum Kind {
    /// The rows from this one on.
    Range(u64),
    /// The first row, and what is added for each further one, which is not 1.
    Step(u64, i64),
    Table(Table),
    /// For each window of the whole, the picks before it and those in it.
    Mask(Vec<u64>, Vec<Window>),
    Split(SplitPart),
    /// `inner` picks among the rows of `outer`.
    Nested {
        outer: Picks,
        inner: Picks,
    },
    /// Where each part starts in the subset, what is added to its rows, and the part. None is empty.
    Chain(Vec<(u64, u64, Picks)>),
    /// Each row, of the subset and of the whole, has become this many.
    Times(Picks, u64),
}

impl Picks {
    fn new(rows: u64, run_count: u64, ascending: bool, kind: Kind) -> Self {
        Self { rows, run_count: run_count.min(rows), ascending, kind: Arc::new(kind) }
    }

    pub fn range(rows: Range<u64>) -> Self {
        Self::new(rows.end - rows.start, 1, true, Kind::Range(rows.start))
    }

    /// These runs end to end. They may come in any order, and overlap.
    pub fn list(runs: impl IntoIterator<Item = Range<u64>>) -> Result<Self> {
        let (mut table, runs) = (Table::new(0), runs.into_iter());
        let most = runs.size_hint().1.unwrap_or(usize::MAX) as u64;
        for (turn, run) in (0..).zip(runs) {
            watch::tick_turn("selecting", turn, most)?;
            table.push(run)?;
        }
        Ok(table.into())
    }

    /// `rows` rows from `first` on, each `step` after the one before. None is negative.
    pub fn step(first: u64, step: i64, rows: u64) -> Self {
        match (rows, step) {
            (0, _) => Self::range(0..0),
            (1, _) | (_, 1) => Self::range(first..first + rows),
            _ => Self::new(rows, rows, step > 0, Kind::Step(first, step)),
        }
    }

    pub fn split(part: SplitPart) -> Self {
        Self::new(part.rows(), part.whole_rows() - part.rows() + 1, true, Kind::Split(part))
    }

    /// Several end to end, each with a number that is added to its rows.
    pub fn chain(parts: impl IntoIterator<Item = (u64, Self)>) -> Self {
        let (mut chain, mut rows, mut run_count, mut ascending, mut reached) = (Vec::new(), 0, 0, true, 0);
        for (shift, part) in parts.into_iter().filter(|(_, part)| part.rows > 0) {
            match part.span(0..part.rows) {
                Some(span) if shift + span.start >= reached => reached = shift + span.end,
                _ => ascending = false,
            }
            run_count += part.run_count;
            let first = rows;
            rows += part.rows;
            chain.push((first, shift, part));
        }
        Self::new(rows, run_count, ascending, Kind::Chain(chain))
    }

    /// Those of its rows that `inner` picks.
    pub fn take(&self, inner: &Self) -> Self {
        match (&*self.kind, inner.as_range()) {
            (Kind::Range(0), _) => inner.clone(),
            (Kind::Range(start), Some(rows)) => Self::range(start + rows.start..start + rows.end),
            (Kind::Nested { outer, inner: middle }, Some(_)) => outer.take(&middle.take(inner)),
            _ => {
                let (ours, theirs) = (self.run_count, inner.run_count);
                let run_count = if inner.ascending { ours + theirs } else { ours.saturating_mul(theirs) };
                let kind = Kind::Nested { outer: self.clone(), inner: inner.clone() };
                Self::new(inner.rows, run_count, self.ascending && inner.ascending, kind)
            }
        }
    }

    /// The same picks once each row, of the subset and of the whole, has become `times` rows.
    pub fn times(&self, times: u64) -> Self {
        Self::new(self.rows * times, self.run_count, self.ascending, Kind::Times(self.clone(), times))
    }

    /// The subset's rows.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Whether the picks are in stored order.
    pub fn is_ascending(&self) -> bool {
        self.ascending
    }

    /// All its rows make at most this many [`runs`](Self::runs).
    pub fn run_count(&self) -> u64 {
        self.run_count
    }

    /// The range that it was made from, or came down to.
    pub fn as_range(&self) -> Option<Range<u64>> {
        if let Kind::Range(start) = *self.kind { Some(start..start + self.rows) } else { None }
    }
}

impl From<Table> for Picks {
    fn from(table: Table) -> Self {
        if table.len() <= 1 {
            return Self::range(table.runs().next().unwrap_or(0..0));
        }
        let ascending = table.runs().zip(table.runs().skip(1)).all(|(run, next)| run.end <= next.start);
        Self::new(table.rows().end, table.len() as u64, ascending, Kind::Table(table))
    }
}

impl fmt::Debug for Picks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Picks").field("rows", &self.rows).field("run_count", &self.run_count).finish_non_exhaustive()
    }
}
