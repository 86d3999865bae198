//! Rows that are mostly zeros, kept as lists of entries.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::picked::picked;
use super::picks::Picks;
use crate::dtype::{DType, NO_ELEMENT};
use crate::error::Result;
use crate::fork::Lazy;
use crate::memory::{self, Scratch};
use crate::source::{Backing, Extent, Joined, Request, Source, read_each, units};
use crate::watch;

/// The entries before each row, and then their total. It starts at 0 and never falls.
pub(crate) type Starts = Arc<Vec<u64>>;

/// A column's rows as runs of entries. [`DType::entry_bytes`] describes an entry.
///
/// Within a row, entries come in any order, no element has two, and each names an element of the row or
/// [`NO_ELEMENT`]. The latter lets a format promise a row's length before it has merged overwritten cells.
#[derive(Clone, Debug)]
pub(crate) struct Sparse {
    pub starts: Starts,
    /// The entries of all rows, end to end. It is read in whole entries.
    pub entries: Arc<dyn Source>,
    pub entry_bytes: u64,
}

/// The starts of `rows` rows, which are made of runs of other rows.
struct Appended {
    starts: Vec<u64>,
    rows: u64,
}

impl Appended {
    fn new(rows: u64) -> Result<Self> {
        let mut starts = vec![0];
        memory::reserve(&mut starts, rows as usize, "the index of a sparse column's rows")?;
        Ok(Self { starts, rows })
    }

    /// `run` has the start of each of its rows, and then the end of the last.
    fn append(&mut self, run: &[u64]) -> Result<()> {
        let before = self.starts[self.starts.len() - 1];
        for end in &run[1..] {
            watch::tick_turn("indexing", self.starts.len() as u64, self.rows)?;
            self.starts.push(before + (end - run[0]));
        }
        Ok(())
    }
}

impl Sparse {
    pub fn rows(&self) -> u64 {
        self.starts.len() as u64 - 1
    }

    /// Where the entries of `rows` lie.
    pub fn bytes(&self, rows: Range<u64>) -> Range<u64> {
        self.starts[rows.start as usize] * self.entry_bytes..self.starts[rows.end as usize] * self.entry_bytes
    }

    pub(super) fn pick(&self, picks: &Picks) -> Result<Self> {
        let (mut appended, mut went_on) = (Appended::new(picks.rows())?, Ok(()));
        let entries = Picks::list(picks.runs(0..picks.rows()).map_while(|rows| {
            let run = &self.starts[rows.start as usize..=rows.end as usize];
            went_on = appended.append(run);
            went_on.is_ok().then(|| run[0]..run[run.len() - 1])
        }))?;
        went_on?;
        let entries = picked(self.entries.clone(), self.starts[self.starts.len() - 1], self.entry_bytes, &entries);
        Ok(Self { starts: appended.starts.into(), entries, entry_bytes: self.entry_bytes })
    }

    /// At least one shard, end to end.
    pub(super) fn join(shards: &[&Self]) -> Result<Self> {
        let mut appended = Appended::new(shards.iter().map(|shard| shard.rows()).sum())?;
        shards.iter().try_for_each(|shard| appended.append(&shard.starts))?;
        let entries = Joined::new(shards.iter().map(|shard| (shard.entries.clone(), shard.bytes(0..shard.rows()).end)));
        Ok(Self { starts: appended.starts.into(), entries: Arc::new(entries), entry_bytes: shards[0].entry_bytes })
    }
}

/// A sparse column whose rows are indexed when they are first needed, so that listing it stays quick.
///
/// As a source, it gives dense rows.
pub(crate) struct SparseRows {
    dtype: DType,
    row_bytes: u64,
    open: Box<dyn Fn() -> Result<Sparse> + Send + Sync>,
    opened: Lazy<Sparse>,
}

impl SparseRows {
    pub fn new(
        dtype: DType,
        row_elements: u64,
        open: impl Fn() -> Result<Sparse> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let row_bytes = row_elements.saturating_mul(dtype.size() as u64);
        Arc::new(Self { dtype, row_bytes, open: Box::new(open), opened: Lazy::default() })
    }

    pub fn opened(&self) -> Result<&Sparse> {
        self.opened.get_or_make(&self.open)
    }

    /// Other rows of the same form.
    pub(super) fn with_entries(&self, open: impl Fn() -> Result<Sparse> + Send + Sync + 'static) -> Arc<Self> {
        Self::new(self.dtype, self.row_bytes / self.dtype.size() as u64, open)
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
