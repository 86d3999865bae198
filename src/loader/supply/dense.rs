//! Rows end to end.

use std::ops::Range;
use std::sync::Arc;

use super::portion::{Portion, rows_per_read};
use crate::dataset::Column;
use crate::source::Source;
use crate::view::{Checksums, View};

#[derive(Debug)]
pub(in crate::loader) struct Dense {
    pub source: Arc<dyn Source>,
    pub rows: u64,
    pub row_bytes: u64,
    pub checksums: Checksums,
}

impl Dense {
    pub fn of(view: &View) -> Self {
        Self { source: view.source(), rows: view.rows, row_bytes: view.row_bytes, checksums: view.checksums }
    }

    pub fn byte_runs(&self, portion: &Portion) -> impl Iterator<Item = Range<u64>> {
        portion.runs().map(|rows| rows.start * self.row_bytes..rows.end * self.row_bytes)
    }

    pub fn cut(&self, rest: &Portion) -> (Portion, u64) {
        let portion = rest.head(rows_per_read(self.row_bytes));
        let bytes = portion.len() * self.row_bytes;
        (portion, bytes)
    }
}

/// The number in the files of one of a column's rows, for a message.
pub(in crate::loader) fn file_row(column: &Column, row: u64) -> u64 {
    column.taken().and_then(|taken| taken.numbers.runs(row..row + 1).next()).map_or(row, |run| run.start)
}
