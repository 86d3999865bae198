//! Between ragged rows and the flat run of their entries.

use std::sync::Arc;

use super::kind::{Layout, View};
use super::lists::{Lists, Starts};
use super::ragged::RaggedRows;
use super::separated::Separated;
use crate::memory;

impl View {
    /// Its rows as the entries of ragged ones. `starts` ends at its row count, and its rows are not empty.
    pub fn into_lists(self, starts: Starts) -> Self {
        let lists = Lists { starts, entries: self.source(), entry_bytes: self.row_bytes };
        let rows = lists.rows();
        let block_rows = rescaled(self.block_rows, self.rows, rows);
        let layout = Layout::Ragged(RaggedRows::new(move || Ok(lists.clone())));
        Self { rows, row_bytes: 0, block_rows, layout, ..self }
    }

    /// Its rows of one shape as ragged ones, which all have `length` entries of `entry_bytes`.
    pub fn as_ragged(&self, length: u64, entry_bytes: u64) -> Self {
        let (rows, entries) = (self.rows, self.source());
        let layout = Layout::Ragged(RaggedRows::new(move || {
            let starts = (0..rows as usize + 1).map(|row| row as u64 * length);
            let starts = memory::collect(starts, "the index of a column's rows")?.into();
            Ok(Lists { starts, entries: entries.clone(), entry_bytes })
        }));
        Self { row_bytes: 0, layout, ..self.clone() }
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
