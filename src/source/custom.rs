//! Rows that the user's own code reads: the public trait, and the turning of byte requests into few calls of it.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::chunked::{Chunked, Chunks};
use super::contract::{Backing, Source};
use super::extent::Extent;
use super::reading::units;
use crate::dtype::Field;
use crate::error::{BoxError, Error, Result, panic_text};
use crate::memory::Scratch;
use crate::store::Request;
use crate::watch;

/// Chunks of these sizes are read whole and cached. A smaller one costs less than a call.
const CACHED_BYTES: Range<u64> = 64 << 10..(128 << 20) + 1;
/// Runs are joined across a gap within both limits. The one in rows is for code that pays for each row.
const GAP_BYTES: u64 = 64 << 10;
const GAP_ROWS: u64 = 64;
/// No more than this is gathered into one call.
const CALL_BYTES: u64 = 8 << 20;

/// One column's rows, in a store that this crate does not read. [`Dataset::from_source`](crate::Dataset::from_source)
/// takes one.
///
/// A row must be the same each time that it is read.
///
/// ```
/// use std::ops::Range;
/// use bunchline::{BoxError, DType, Dataset, Field, RowSource};
///
/// struct Squares;
///
/// impl RowSource for Squares {
///     fn field(&self) -> bunchline::Result<Field> {
///         Field::new("square", DType::U64, &[])
///     }
///
///     fn rows(&self) -> u64 {
///         1000
///     }
///
///     fn read(&self, runs: &[Range<u64>], out: &mut [u8]) -> Result<(), BoxError> {
///         for (row, out) in runs.iter().cloned().flatten().zip(out.chunks_mut(8)) {
///             out.copy_from_slice(&(row * row).to_le_bytes());
///         }
///         Ok(())
///     }
/// }
///
/// let data = Dataset::from_source(Squares)?.take(3..6)?;
/// assert_eq!(data.column("square")?.read::<u64>()?, [9, 16, 25]);
/// # Ok::<(), bunchline::Error>(())
/// ```
pub trait RowSource: Send + Sync + 'static {
    /// The column's name, and what each row holds. It is asked once.
    fn field(&self) -> Result<Field>;

    /// How many rows there are. It is asked once.
    fn rows(&self) -> u64;

    /// Fills all of `out` with the rows of `runs`, end to end, as row-major, little-endian elements.
    ///
    /// The runs ascend, do not overlap and are not empty. `out` has just their length, and may have any alignment and
    /// any contents. Several threads may call this at once. Dropping a loader waits for its calls, so one that can take
    /// long should give up once [`stop_requested`](crate::stop_requested) says so.
    ///
    /// An error or a panic reaches the caller as [`Error::RowSource`].
    fn read(&self, runs: &[Range<u64>], out: &mut [u8]) -> Result<(), BoxError>;
}

thread_local! {
    /// The longest chunk that this thread may read whole for the sake of a part.
    static WHOLE_ROWS: Cell<u64> = const { Cell::new(u64::MAX) };
}

/// While `work` runs on this thread, no chunk of more than `rows` is read from user code for the sake of a part of it.
pub(crate) fn with_chunks_up_to<T>(rows: u64, work: impl FnOnce() -> T) -> T {
    struct Restore(u64);

    impl Drop for Restore {
        fn drop(&mut self) {
            WHOLE_ROWS.set(self.0);
        }
    }

    let _restore = Restore(WHOLE_ROWS.replace(rows));
    work()
}

/// The user's source, cut into chunks of `chunk_rows`.
#[derive(Clone)]
struct Calls {
    source: Arc<dyn RowSource>,
    column: String,
    rows: u64,
    row_bytes: u64,
    chunk_rows: u64,
}

impl Calls {
    fn call(&self, runs: &[Range<u64>], out: &mut [u8]) -> Result<()> {
        watch::check()?;
        let outcome = catch_unwind(AssertUnwindSafe(|| self.source.read(runs, out)));
        let outcome = outcome.unwrap_or_else(|panic| Err(format!("it panicked: {}", panic_text(&*panic)).into()));
        outcome.or_else(|source| {
            // It may have given up because it was asked to.
            watch::check()?;
            Err(Error::RowSource { column: self.column.clone(), rows: runs.to_vec(), source })
        })
    }

    /// Reads `requests`, joining near ones, in calls of no more rows than they want in all.
    fn read_near(&self, requests: &mut [Request]) -> Result<()> {
        let wanted = requests.iter().map(|it| it.out.len() as u64).sum::<u64>().div_ceil(self.row_bytes);
        let chunk = if self.chunk_rows <= WHOLE_ROWS.get() { self.chunk_rows } else { 1 };
        let most_rows = wanted.max(chunk).min(CALL_BYTES / self.row_bytes);
        requests.sort_unstable_by_key(|request| (request.out.is_empty(), request.offset));
        let count = requests.partition_point(|request| !request.out.is_empty());
        let mut requests = &mut requests[..count];
        while !requests.is_empty() {
            let (count, runs) = self.first_call(requests, most_rows);
            self.read_runs(&runs, requests.split_off_mut(..count).expect("within the requests"))?;
        }
        Ok(())
    }

    /// How many of the sorted `requests` the first call covers, and its runs.
    fn first_call(&self, requests: &[Request], most_rows: u64) -> (usize, Vec<Range<u64>>) {
        let gap = GAP_ROWS.min(GAP_BYTES / self.row_bytes);
        let (mut runs, mut total) = (Vec::<Range<u64>>::new(), 0);
        for (index, request) in requests.iter().enumerate() {
            let rows = units(&request.bytes(), self.row_bytes);
            // Rows in a chunk that is decoded anyway are no gap.
            let chunk_start = rows.start - rows.start % self.chunk_rows;
            let near = runs.last_mut().filter(|run| chunk_start <= run.end.next_multiple_of(self.chunk_rows) + gap);
            let more = rows.end.saturating_sub(near.as_ref().map_or(rows.start, |run| run.end));
            total += more;
            if index > 0 && more > 0 && total > most_rows {
                return (index, runs);
            }
            match near {
                Some(run) => run.end += more,
                None => runs.push(rows),
            }
        }
        (requests.len(), runs)
    }

    /// Each of the sorted `requests` lies within one of `runs`.
    fn read_runs(&self, runs: &[Range<u64>], requests: &mut [Request]) -> Result<()> {
        let bytes = |run: &Range<u64>| run.start * self.row_bytes..run.end * self.row_bytes;
        if let [only] = requests
            && only.bytes() == bytes(&runs[0])
        {
            return self.call(runs, only.out);
        }
        let length = |run: &Range<u64>| ((run.end - run.start) * self.row_bytes) as usize;
        let mut scratch = Scratch::new(runs.iter().map(length).sum(), "rows of a user's source")?;
        self.call(runs, &mut scratch)?;
        let (mut requests, mut rest) = (requests.iter_mut().peekable(), &scratch[..]);
        for run in runs {
            let read = rest.split_off(..length(run)).expect("the scratch holds every run");
            while let Some(request) = requests.next_if(|request| request.offset < bytes(run).end) {
                request.copy_from(bytes(run).start, read);
            }
        }
        Ok(())
    }

    fn first_row(&self, chunk: u64) -> u64 {
        (chunk * self.chunk_rows).min(self.rows)
    }
}

impl Chunks for Calls {
    fn holding(&self, offset: u64) -> u64 {
        offset / self.row_bytes / self.chunk_rows
    }

    fn start(&self, chunk: u64) -> u64 {
        self.first_row(chunk) * self.row_bytes
    }

    fn decode(&self, chunks: Range<u64>, out: &mut [u8]) -> Result<()> {
        let rows = self.first_row(chunks.start)..self.first_row(chunks.end);
        self.call(&[rows], out)
    }

    fn backing(&self, _: &[Range<u64>], _: &mut Backing) -> Result<()> {
        Ok(())
    }
}

impl fmt::Debug for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Calls").field("column", &self.column).field("chunk_rows", &self.chunk_rows).finish()
    }
}

/// A [`RowSource`] as bytes.
#[derive(Debug)]
pub(crate) struct Custom {
    calls: Calls,
    /// The ways to read through the chunk cache, best first, with the rows of a chunk. A long row is a chunk too.
    cached: Vec<(u64, Chunked<Calls>)>,
}

impl Custom {
    /// All its bytes fit a `u64`, and `chunk_rows` is from 1 to its rows.
    pub fn new(source: Arc<dyn RowSource>, field: &Field, rows: u64, chunk_rows: u64) -> Self {
        let row_bytes = field.row_bytes() as u64;
        let calls = Calls { source, column: field.name().into(), rows, row_bytes, chunk_rows };
        let chunk = (chunk_rows > 1 && CACHED_BYTES.contains(&(chunk_rows * row_bytes))).then_some(chunk_rows);
        let row = (row_bytes >= CACHED_BYTES.start).then_some(1);
        let through_cache = |chunk_rows| (chunk_rows, Chunked::new(Calls { chunk_rows, ..calls.clone() }));
        Self { cached: chunk.into_iter().chain(row).map(through_cache).collect(), calls }
    }
}

impl Source for Custom {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        match self.cached.iter().find(|(rows, _)| *rows <= WHOLE_ROWS.get()) {
            Some((_, chunked)) => chunked.read(requests),
            None if self.calls.row_bytes == 0 => Ok(()),
            None => self.calls.read_near(requests),
        }
    }

    fn backing<'a>(&'a self, _: &[Range<u64>], _: &mut Backing<'a>) -> Result<()> {
        Ok(())
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
