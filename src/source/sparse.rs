//! Rows that are mostly zeros, kept as lists of entries.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{Checksums, Part, Shards, Source};
use crate::dtype::{DType, NO_ELEMENT};
use crate::error::Result;
use crate::fork::Lazy;

/// A column's rows as runs of entries. [`DType::entry_bytes`] describes an entry.
///
/// Within a row, entries come in any order, no element has two, and each names an element of the row or
/// [`NO_ELEMENT`]. The latter lets a format promise a row's length before it has merged overwritten cells.
#[derive(Clone, Debug)]
pub(crate) struct Sparse {
    /// The entries before each row, and then their total. It starts at 0 and never falls.
    pub starts: Arc<[u64]>,
    /// The entries of all rows, end to end. It is read in whole entries.
    pub entries: Arc<dyn Source>,
    pub entry_bytes: u64,
}

impl Sparse {
    pub fn rows(&self) -> u64 {
        self.starts.len() as u64 - 1
    }

    /// Where the entries of `rows` lie.
    pub fn bytes(&self, rows: Range<u64>) -> Range<u64> {
        self.starts[rows.start as usize] * self.entry_bytes..self.starts[rows.end as usize] * self.entry_bytes
    }

    pub(super) fn part(&self, rows: Range<u64>) -> Self {
        let starts = &self.starts[rows.start as usize..=rows.end as usize];
        let entries = Part::new(self.entries.clone(), starts[0]..starts[starts.len() - 1], self.entry_bytes);
        Self { starts: starts.iter().map(|start| start - starts[0]).collect(), entries: Arc::new(entries), ..*self }
    }

    /// The shards end to end, unless there are none.
    pub(super) fn join(shards: &[Self]) -> Option<Self> {
        let mut starts = vec![0];
        for shard in shards {
            let before = starts[starts.len() - 1];
            starts.extend(shard.starts[1..].iter().map(|start| before + start));
        }
        let entries = Shards::new(shards.iter().map(|shard| (shard.entries.clone(), shard.bytes(0..shard.rows()).end)));
        Some(Self { starts: starts.into(), entries: Arc::new(entries), entry_bytes: shards.first()?.entry_bytes })
    }
}

/// A sparse column as a source. Those that do not ask for its entries read dense rows.
pub(crate) struct SparseRows {
    dtype: DType,
    row_bytes: u64,
    block_rows: u64,
    open: Box<dyn Fn() -> Result<Sparse> + Send + Sync>,
    opened: Lazy<Sparse>,
}

impl SparseRows {
    /// `open` may be slow. It is called when rows are first needed, so that listing the column stays quick.
    pub fn new(
        dtype: DType,
        row_elements: u64,
        block_rows: u64,
        open: impl Fn() -> Result<Sparse> + Send + Sync + 'static,
    ) -> Self {
        let row_bytes = row_elements.saturating_mul(dtype.size() as u64);
        Self { dtype, row_bytes, block_rows, open: Box::new(open), opened: Lazy::default() }
    }

    fn opened(&self) -> Result<&Sparse> {
        self.opened.get_or_make(&self.open)
    }

    /// The rows that the dense `bytes` touch.
    fn rows(&self, bytes: &Range<u64>) -> Range<u64> {
        if bytes.is_empty() { 0..0 } else { bytes.start / self.row_bytes..bytes.end.div_ceil(self.row_bytes) }
    }
}

impl Source for SparseRows {
    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let (sparse, size) = (self.opened()?, self.dtype.size());
        let mut entries = Vec::new();
        out.fill(0);
        for row in self.rows(&(offset..offset + out.len() as u64)) {
            let bytes = sparse.bytes(row..row + 1);
            entries.resize((bytes.end - bytes.start) as usize, 0);
            sparse.entries.read(bytes.start, &mut entries)?;
            for (element, value) in self.dtype.entries(&entries).filter(|&(element, _)| element != NO_ELEMENT) {
                let at = (row * self.row_bytes + u64::from(element) * size as u64).checked_sub(offset);
                if let Some(out) = at.and_then(|at| out.get_mut(at as usize..at as usize + size)) {
                    out.copy_from_slice(value);
                }
            }
        }
        Ok(())
    }

    fn prefetch(&self, bytes: Range<u64>) -> bool {
        self.opened().is_ok_and(|sparse| sparse.entries.prefetch(sparse.bytes(self.rows(&bytes))))
    }

    fn check(&self, ranges: &[Range<u64>]) -> Result<()> {
        let sparse = self.opened()?;
        sparse.entries.check(&ranges.iter().map(|bytes| sparse.bytes(self.rows(bytes))).collect::<Vec<_>>())
    }

    fn block_rows(&self) -> u64 {
        self.block_rows
    }

    fn sparse(&self) -> Result<Option<Sparse>> {
        self.opened().cloned().map(Some)
    }

    fn is_sparse(&self) -> bool {
        true
    }

    fn checksums(&self) -> Checksums {
        // A fault in opening is left for the read.
        self.opened().map_or(Checksums::All, |sparse| sparse.entries.checksums())
    }
}

impl fmt::Debug for SparseRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SparseRows").field("row_bytes", &self.row_bytes).finish_non_exhaustive()
    }
}
