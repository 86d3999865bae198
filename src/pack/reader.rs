//! A dataset's rows in order, a batch at a time.

use std::ops::Range;
use std::sync::Arc;

use crate::dataset::Column;
use crate::error::Result;
use crate::format::Portion;
use crate::memory;
use crate::source::Source;
use crate::view::Lists;

pub(super) const BATCH_BYTES: u64 = 8 << 20;
pub(super) const BATCH: &str = "a batch of rows to pack";
/// Bounds what is kept for each row of a batch.
const MAX_BATCH_ROWS: u64 = 1 << 20;

/// A column as it is packed: dense rows, or the entries of sparse or ragged ones.
pub(super) struct Input {
    pub source: Arc<dyn Source>,
    pub lists: Option<Lists>,
    /// Of a dense row.
    pub row_bytes: usize,
}

impl Input {
    pub fn new(column: &Column) -> Result<Self> {
        let (row_bytes, lists) = (column.unit_field()?.row_bytes(), column.view().lists_of_entries()?.cloned());
        let source = lists.as_ref().map_or_else(|| column.source(), |lists| lists.entries.clone());
        Ok(Self { source, lists, row_bytes })
    }

    /// Where `rows` lie in the source.
    pub fn bytes(&self, rows: Range<u64>) -> Range<u64> {
        match &self.lists {
            Some(lists) => lists.bytes(rows),
            None => rows.start * self.row_bytes as u64..rows.end * self.row_bytes as u64,
        }
    }
}

/// Memory for a [`Portion`].
#[derive(Clone, Default)]
pub(super) struct Buffer {
    pub bytes: Vec<u8>,
    pub borders: Vec<usize>,
}

pub(super) fn portions(buffers: &[Buffer]) -> Vec<Portion<'_>> {
    buffers.iter().map(|Buffer { bytes, borders }| Portion { bytes, borders }).collect()
}

pub(super) struct Reader {
    pub rows: u64,
    pub inputs: Vec<Input>,
}

impl Reader {
    pub fn new(columns: &[&Column], rows: u64) -> Result<Self> {
        Ok(Self { rows, inputs: columns.iter().copied().map(Input::new).collect::<Result<_>>()? })
    }

    /// The bytes of `rows` in all columns.
    pub fn bytes(&self, rows: Range<u64>) -> u64 {
        self.inputs
            .iter()
            .map(|input| input.bytes(rows.clone()))
            .fold(0, |sum, it| sum.saturating_add(it.end - it.start))
    }

    /// The rows of the batch from `start` on: at least one, if any is left.
    pub fn batch(&self, start: u64) -> Range<u64> {
        let (mut end, mut too_far) = (self.rows.min(start + 1), self.rows.min(start + MAX_BATCH_ROWS) + 1);
        while too_far - end > 1 {
            let middle = end.midpoint(too_far);
            *(if self.bytes(start..middle) <= BATCH_BYTES { &mut end } else { &mut too_far }) = middle;
        }
        start..end
    }

    pub fn batches(&self) -> impl Iterator<Item = Range<u64>> {
        std::iter::successors(Some(self.batch(0)), |last| Some(self.batch(last.end))).take_while(|it| !it.is_empty())
    }

    /// Hands each batch's rows and columns to `take`, then fails if a file changed meanwhile.
    pub fn for_each(&self, mut take: impl FnMut(Range<u64>, &[Portion]) -> Result<()>) -> Result<()> {
        let mut buffers = vec![Buffer::default(); self.inputs.len()];
        self.inputs.iter().for_each(|input| _ = input.source.prefetch(input.bytes(self.batch(0))));
        for batch in self.batches() {
            let ahead = batch.end..self.batch(self.batch(batch.end).end).end;
            for (input, buffer) in self.inputs.iter().zip(&mut buffers) {
                // The kernel's own read-ahead is off for our files.
                input.source.prefetch(input.bytes(ahead.clone()));
                let bytes = input.bytes(batch.clone());
                memory::resize(&mut buffer.bytes, (bytes.end - bytes.start) as usize, 0, BATCH)?;
                input.source.read_at(bytes.start, &mut buffer.bytes)?;
                if input.lists.is_some() {
                    let border = |row| (input.bytes(row..row).start - bytes.start) as usize;
                    buffer.borders = memory::collect((batch.start..=batch.end).map(border), BATCH)?;
                }
            }
            take(batch, &portions(&buffers))?;
        }
        self.inputs.iter().try_for_each(|input| input.source.check(input.bytes(0..self.rows)))
    }
}
