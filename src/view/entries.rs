//! Between ragged rows and the flat run of their entries.

use std::ops::Range;
use std::sync::Arc;

use super::kind::{Layout, View};
use super::lists::{Lists, Starts};
use super::picks::Picks;
use super::ragged::{Entries, RaggedRows};
use super::separated::Separated;
use crate::error::Result;
use crate::memory;
use crate::source::Source;

impl View {
    /// Its rows as the entries of ragged ones. `starts` ends at its row count, and its rows are not empty.
    pub fn into_lists(self, starts: Starts) -> Self {
        let lists = Lists { starts, entries: self.source(), entry_bytes: self.row_bytes };
        let rows = lists.rows();
        let block_rows = rescaled(self.block_rows, self.rows, rows);
        let layout = Layout::Ragged(RaggedRows::new(move || Ok(lists.clone())));
        Self { rows, row_bytes: 0, block_rows, layout, ..self.with_names(None) }
    }

    /// Its rows of one shape as ragged ones, which all have `length` entries of `entry_bytes`.
    pub fn as_ragged(&self, length: u64, entry_bytes: u64) -> Self {
        let (rows, entries) = (self.rows, self.source());
        let layout = Layout::Ragged(RaggedRows::new(move || {
            let starts = (0..rows as usize + 1).map(|row| row as u64 * length);
            let starts = memory::collect(starts, "the index of a column's rows")?.into();
            Ok(Lists { starts, entries: entries.clone(), entry_bytes })
        }));
        Self { row_bytes: 0, layout, ..self.clone().with_names(None) }
    }

    /// Its ragged rows, with no entries in `rows`, which rise.
    pub fn emptying(self, rows: Vec<Range<u64>>) -> Self {
        let Some(all) = self.ragged().filter(|_| !rows.is_empty()).cloned() else { return self };
        let layout = Layout::Ragged(all.derive(move |all| {
            let is_kept = |row| rows.get(rows.partition_point(|it| it.end <= row)).is_none_or(|it| row < it.start);
            let kept = all.pick(&Picks::list((0..all.rows()).filter(|&row| is_kept(row)).map(|row| row..row + 1))?)?;
            let starts = (0..=all.rows())
                .scan(0, |count, row| Some(kept.starts[std::mem::replace(count, *count + usize::from(is_kept(row)))]));
            Ok(Lists { starts: memory::collect(starts, "the index of a column's rows")?.into(), ..kept })
        }));
        Self { layout, ..self }
    }

    /// All its elements in order: its row-major bytes, or the entries of ragged rows.
    pub fn elements(&self) -> Arc<dyn Source> {
        self.ragged().map_or_else(|| self.source(), |rows| Arc::new(Entries(rows.clone())))
    }

    /// The length of its [`elements`](Self::elements).
    pub fn element_bytes(&self) -> Result<u64> {
        self.ragged().map_or(Ok(self.bytes()), |rows| rows.opened().map(|it| it.total() * it.entry_bytes))
    }

    /// The row that has this byte of its [`elements`](Self::elements).
    pub fn row_holding(&self, offset: u64) -> Result<u64> {
        let Some(rows) = self.ragged() else { return Ok(offset / self.row_bytes) };
        let Lists { starts, entry_bytes, .. } = rows.opened()?;
        Ok(starts.partition_point(|&start| start <= offset / entry_bytes) as u64 - 1)
    }

    /// The layout of its rows over other [`elements`](Self::elements), whose size goes from the first of `sizes` to
    /// the second.
    pub(super) fn over(&self, elements: Arc<dyn Source>, [from, to]: [usize; 2]) -> Layout {
        let Some(rows) = self.ragged() else { return Layout::Dense(elements) };
        Layout::Ragged(rows.clone().derive(move |Lists { starts, entry_bytes, .. }| {
            let entry_bytes = entry_bytes / from as u64 * to as u64;
            Ok(Lists { starts: starts.clone(), entries: elements.clone(), entry_bytes })
        }))
    }

    /// A row for each entry of `lists`, which are its own. With a `separator`, entries are single elements, and that
    /// one follows each list.
    pub fn entries(&self, lists: &Lists, separator: Option<[u8; 8]>) -> Self {
        let (rows, source) = match separator {
            None => (lists.total(), lists.entries.clone()),
            Some(separator) => {
                (lists.total() + lists.rows(), Arc::new(Separated { lists: lists.clone(), separator }) as Arc<_>)
            }
        };
        let block_rows = rescaled(self.block_rows, self.rows, rows);
        Self { rows, row_bytes: lists.entry_bytes, block_rows, layout: Layout::Dense(source), ..self.clone() }
    }
}

/// The smallest block of data that had `from` rows, and now has `to`. What could be read row by row still can.
fn rescaled(block_rows: u64, from: u64, to: u64) -> u64 {
    match block_rows {
        1 => 1,
        _ => (u128::from(block_rows.min(from)) * u128::from(to)).div_ceil(from.max(1).into()).max(1) as u64,
    }
}
