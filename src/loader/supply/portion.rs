//! The size of a fill, and the portions of it that tasks read.

use std::ops::Range;
use std::sync::Arc;

use crate::order::FillContents;

/// What is known of a fill before its rows are.
#[derive(Clone, Copy, Debug)]
pub(in crate::loader) struct FillBounds {
    pub rows: u64,
    /// At most this many runs of the data's rows.
    pub blocks: u64,
    /// Whether a row can come more than once.
    pub repeats: bool,
}

/// Some rows of a fill, by cache row.
#[derive(Clone, Debug)]
pub(in crate::loader) struct Portion {
    pub contents: Arc<FillContents>,
    pub rows: Range<u64>,
}

impl Portion {
    pub fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// Its rows of the data, one range for each block.
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        self.contents.runs(self.rows.clone())
    }

    /// Its first `rows` rows, or all that it has.
    pub fn head(&self, rows: u64) -> Self {
        Self { contents: self.contents.clone(), rows: self.rows.start..self.rows.start + rows.min(self.len()) }
    }
}

/// The bytes that one task reads. Frozen, because windows need a margin for each task.
pub(super) const READ_BYTES: u64 = 4 << 20;

/// How many rows of `row_bytes` one task reads.
pub(super) fn rows_per_read(row_bytes: u64) -> u64 {
    (READ_BYTES / row_bytes.max(1)).max(1)
}
