//! From a subset's rows to the whole's.

use std::borrow::BorrowMut;
use std::ops::Range;

use super::{Kind, Picks, Table};

/// Finds any row, and remembers enough to find those after it quickly.
pub(crate) struct Cursor<'a> {
    kind: &'a Kind,
    /// The run of a table, or the part of a chain, that was found last.
    at: usize,
    /// The last window of a mask or a split.
    window: Table,
    /// Those of the picks that these are made from.
    below: Vec<Cursor<'a>>,
}

impl Picks {
    /// The maximal runs of the whole's rows behind `rows`, which lie within the subset.
    ///
    /// The first run can take a microsecond to find, and each further one takes nanoseconds.
    pub fn runs(&self, rows: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        assert!(rows.end <= self.rows);
        runs(self.cursor(), rows)
    }

    /// For the runs behind many ranges of rows, which are quick to find where each is near the last.
    pub fn cursor(&self) -> Cursor<'_> {
        Cursor::new(self)
    }

    /// From the first to the last of the whole's rows behind `rows`, if the picks are in stored order.
    pub fn span(&self, rows: Range<u64>) -> Option<Range<u64>> {
        let mut cursor = Cursor::new(self);
        let span =
            || if rows.is_empty() { 0..0 } else { cursor.run_at(rows.start).0..cursor.run_at(rows.end - 1).0 + 1 };
        self.ascending.then(span)
    }

    /// How many of its rows lie before the whole's row `limit`, if the picks are in stored order.
    pub fn count_below(&self, limit: u64) -> Option<u64> {
        let (mut low, mut high) = (0, self.ascending.then_some(self.rows)?);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if Cursor::new(self).run_at(middle).0 < limit { (middle + 1, high) } else { (low, middle) };
        }
        Some(low)
    }
}

fn runs<'a>(mut cursor: impl BorrowMut<Cursor<'a>>, rows: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let (mut row, mut held) = (rows.start, None::<Range<u64>>);
    std::iter::from_fn(move || {
        while row < rows.end {
            let (start, length) = cursor.borrow_mut().run_at(row);
            let run = start..start + length.min(rows.end - row);
            row += run.end - run.start;
            match &mut held {
                Some(held) if held.end == run.start => held.end = run.end,
                Some(held) => return Some(std::mem::replace(held, run)),
                None => held = Some(run),
            }
        }
        held.take()
    })
}

impl<'a> Cursor<'a> {
    fn new(picks: &'a Picks) -> Self {
        let below = match &*picks.kind {
            Kind::Nested { outer, inner } => vec![Self::new(outer), Self::new(inner)],
            Kind::Times(picks, _) => vec![Self::new(picks)],
            _ => Vec::new(),
        };
        Self { kind: &picks.kind, at: 0, window: Table::default(), below }
    }

    /// As [`Picks::runs`].
    pub fn runs(&mut self, rows: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        runs(self, rows)
    }

    /// The whole's row behind `row`, and the length of a run from there: at least 1, and perhaps past the subset's end.
    #[inline]
    pub fn run_at(&mut self, row: u64) -> (u64, u64) {
        if self.window.rows().contains(&row) { self.window.run_at(row, &mut self.at) } else { self.seek(row) }
    }

    fn seek(&mut self, row: u64) -> (u64, u64) {
        let (window, before, members) = match self.kind {
            Kind::Range(start) => return (start + row, u64::MAX),
            Kind::Step(first, step) => return (first.wrapping_add(row.wrapping_mul(*step as u64)), 1),
            Kind::Table(table) => return table.run_at(row, &mut self.at),
            Kind::Nested { .. } => {
                let (middle, inner_length) = self.below[1].run_at(row);
                let (start, length) = self.below[0].run_at(middle);
                return (start, length.min(inner_length));
            }
            Kind::Chain(parts) => {
                let at = parts.partition_point(|part| part.0 <= row) - 1;
                let (first, shift, part) = &parts[at];
                if at != self.at || self.below.is_empty() {
                    (self.at, self.below) = (at, vec![Self::new(part)]);
                }
                let (start, length) = self.below[0].run_at(row - first);
                return (shift + start, length.min(first + part.rows - row));
            }
            Kind::Times(_, times) => {
                let (start, length) = self.below[0].run_at(row / times);
                return (start * times + row % times, length.saturating_mul(*times) - row % times);
            }
            Kind::Mask(befores, windows) => {
                let window = befores.partition_point(|&before| before <= row) - 1;
                (window as u64, befores[window], windows[window])
            }
            Kind::Split(part) => part.window(row),
        };
        self.window.decode(window, before, &members);
        self.at = 0;
        self.window.run_at(row, &mut self.at)
    }
}
