//! The check of [`Labels`](super::Labels), for rows of any length.

use std::ops::Range;
use std::sync::Arc;

use super::dense::file_row;
use super::labels::{Limit, STEP_BYTES};
use super::portion::{Portion, rows_per_read};
use crate::dataset::Column;
use crate::error::Result;
use crate::source::Source;
use crate::transform::fit::first_outside;
use crate::transform::{Form, Kept, Kind, Spans, Transform};

#[derive(Debug)]
pub(in crate::loader) struct EntryCheck {
    column: Column,
    pub entries: Arc<dyn Source>,
    entry_bytes: u64,
    spans: Spans,
    kept: Kept,
    limit: Limit,
}

impl EntryCheck {
    /// The check that `transform` needs of each of the `entries`, if any. `remedy` is for a value that does not fit.
    pub fn new(
        column: &Column,
        entries: Arc<dyn Source>,
        transform: &Transform,
        form: &Form,
        remedy: &str,
    ) -> Option<Self> {
        let limit = Limit::of(transform, "multi_hot", remedy);
        let limit = limit.filter(|_| matches!(form.kind, Kind::Values | Kind::MultiHot))?;
        let (entry_bytes, spans) = (transform.stored.row_bytes() as u64, form.spans.clone());
        Some(Self { column: column.clone(), entries, entry_bytes, spans, kept: form.kept, limit })
    }

    fn bytes(&self, rows: Range<u64>) -> Range<u64> {
        self.spans.start(rows.start) * self.entry_bytes..self.spans.start(rows.end) * self.entry_bytes
    }

    pub fn byte_runs(&self, portion: &Portion) -> impl Iterator<Item = Range<u64>> {
        portion.runs().map(|rows| self.bytes(rows)).filter(|bytes| !bytes.is_empty())
    }

    pub fn cut(&self, rest: &Portion) -> Portion {
        let rows = self.column.view().rows;
        rest.head(rows_per_read(self.bytes(0..rows).end / rows))
    }

    pub fn inspect(&self, portion: &Portion) -> Result<()> {
        let (dtype, allowed) = (self.column.dtype(), self.limit.allowed());
        self.byte_runs(portion).try_for_each(|bytes| {
            self.entries.scan("reading", bytes, STEP_BYTES, |offset, bytes| {
                let entry = |index: usize| (offset + (index * dtype.size()) as u64) / self.entry_bytes;
                let is_delivered = |index| {
                    let row = self.spans.row_of(entry(index));
                    self.kept.of(self.spans.length(row)).contains(&(entry(index) - self.spans.start(row)))
                };
                first_outside(dtype, bytes, &allowed, is_delivered).map_or(Ok(()), |(index, value)| {
                    let row = file_row(&self.column, self.spans.row_of(entry(index)));
                    Err(self.limit.refusal(self.column.name(), row, value))
                })
            })
        })
    }
}
