//! Rows that are mostly zeros, kept as lists of entries.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::lists::Lists;
use crate::dtype::{DType, NO_ELEMENT};
use crate::error::Result;
use crate::fork::Lazy;
use crate::memory::Scratch;
use crate::source::{Backing, Extent, Request, Source, read_each, units};

/// A column's rows as runs of entries. [`DType::entry_bytes`] describes an entry.
///
/// Within a row, entries come in any order, no element has two, and each names an element of the row or
/// [`NO_ELEMENT`]. The latter lets a format promise a row's length before it has merged overwritten cells.
pub(crate) type Sparse = Lists;

/// A sparse column whose rows are indexed when they are first needed, so that listing it stays quick.
///
/// As a source, it gives dense rows.
pub(crate) struct SparseRows {
    dtype: DType,
    row_bytes: u64,
    open: Box<dyn Fn() -> Result<Sparse> + Send + Sync>,
    opened: Lazy<Sparse>,
    /// Whether indexing them is mostly a wait for a far store.
    pub(super) is_far: bool,
}

impl SparseRows {
    pub fn new(
        dtype: DType,
        row_elements: u64,
        open: impl Fn() -> Result<Sparse> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Self::at(false, dtype, row_elements, open)
    }

    /// As [`new`](Self::new). Shards whose store `is_far` are indexed together.
    pub fn at(
        is_far: bool,
        dtype: DType,
        row_elements: u64,
        open: impl Fn() -> Result<Sparse> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let row_bytes = row_elements.saturating_mul(dtype.size() as u64);
        Arc::new(Self { dtype, row_bytes, open: Box::new(open), opened: Lazy::default(), is_far })
    }

    pub fn opened(&self) -> Result<&Sparse> {
        self.opened.get_or_make(&self.open)
    }

    /// Other rows of the same form.
    pub(super) fn with_entries(&self, open: impl Fn() -> Result<Sparse> + Send + Sync + 'static) -> Arc<Self> {
        Self::at(self.is_far, self.dtype, self.row_bytes / self.dtype.size() as u64, open)
    }

    /// Other rows of the same form, which are made from these.
    pub(super) fn derive(
        self: Arc<Self>,
        make: impl Fn(&Sparse) -> Result<Sparse> + Send + Sync + 'static,
    ) -> Arc<Self> {
        self.clone().with_entries(move || make(self.opened()?))
    }

    /// Writes the elements of `row` that lie in `out`, which starts at `offset` and holds zeros.
    fn expand(&self, row: u64, entries: &[u8], offset: u64, out: &mut [u8]) {
        let size = self.dtype.size();
        for (element, value) in self.dtype.entries(entries).filter(|&(element, _)| element != NO_ELEMENT) {
            let at = (row * self.row_bytes + u64::from(element) * size as u64).checked_sub(offset);
            if let Some(out) = at.and_then(|at| out.get_mut(at as usize..at as usize + size)) {
                out.copy_from_slice(value);
            }
        }
    }
}

impl Source for SparseRows {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        /// Entries that are read at once, unless one row has more.
        const STEP_ENTRIES: u64 = 1 << 16;

        let sparse = self.opened()?;
        read_each(requests, |offset, out| {
            let mut rows = units(&(offset..offset + out.len() as u64), self.row_bytes);
            out.fill(0);
            while !rows.is_empty() {
                let starts = &sparse.starts[rows.start as usize..rows.end as usize];
                let step =
                    rows.start..rows.start + starts.partition_point(|start| start - starts[0] < STEP_ENTRIES) as u64;
                let bytes = sparse.bytes(step.clone());
                let mut entries = Scratch::new((bytes.end - bytes.start) as usize, "the entries of sparse rows")?;
                sparse.entries.read_at(bytes.start, &mut entries)?;
                rows.start = step.end;
                for row in step {
                    let own = sparse.bytes(row..row + 1);
                    self.expand(
                        row,
                        &entries[(own.start - bytes.start) as usize..(own.end - bytes.start) as usize],
                        offset,
                        out,
                    );
                }
            }
            Ok(())
        })
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let sparse = self.opened()?;
        sparse
            .entries
            .backing(&Vec::from_iter(ranges.iter().map(|bytes| sparse.bytes(units(bytes, self.row_bytes)))), found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}

impl fmt::Debug for SparseRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SparseRows").field("row_bytes", &self.row_bytes).finish_non_exhaustive()
    }
}
