//! Reading one fill into a buffer, as tasks for many threads.

use std::ops::Range;
use std::sync::Arc;

use super::ahead::Fetch;
use super::pipeline::{Buffer, Pipeline};
use super::streamed::Streamed;
use super::supply::{Portion, Supply};
use super::upload::Way;
use crate::device::{Backend, Bytes, Cached, FillRows, Memory, Queue, STAGING_BYTES, Span};
use crate::error::Result;
use crate::memory;
use crate::order::FillContents;
use crate::source::{Batch, Request, Source};

/// How far ahead of the readers storage is asked for blocks, in reads. Page faults alone leave a disk mostly idle.
const PREFETCH_READS: u64 = 8;

/// A fill that is being read.
pub(super) struct Load {
    pipeline: Arc<Pipeline>,
    contents: Arc<FillContents>,
    buffer: Buffer,
    /// The buffer's columns that have something to read.
    columns: Vec<usize>,
    /// The next read: its index in `columns`, and its first cache row.
    next: (usize, u64),
    /// The cache row up to which that column has been asked for.
    prefetched: u64,
    /// Those of the mapped files' checked extents that no task has taken yet.
    unverified: Range<usize>,
    /// Reads that have begun and not succeeded.
    unfinished: usize,
    sealing: bool,
}

impl Load {
    pub fn new(pipeline: Arc<Pipeline>, contents: Arc<FillContents>, mut buffer: Buffer) -> Self {
        let has_work = |&index: &usize| {
            let cached = &mut buffer[index];
            let is_written = !cached.is_in_place() || cached.memory_mut().1.is_some();
            pipeline.supplies[index].1.source().is_some() && (is_written || pipeline.mapped.streamed(index).is_some())
        };
        let columns = (0..pipeline.supplies.len()).filter(has_work).collect();
        let unverified = 0..pipeline.mapped.checked().len();
        Self {
            pipeline,
            contents,
            buffer,
            columns,
            next: (0, 0),
            prefetched: 0,
            unverified,
            unfinished: 0,
            sealing: false,
        }
    }

    fn supply(&self, column: usize) -> Arc<Supply> {
        self.pipeline.supplies[column].1.clone()
    }

    fn portion(&self, rows: Range<u64>) -> Portion {
        Portion { contents: self.contents.clone(), rows }
    }

    /// The next check in place. It counts as a read.
    pub fn next_verify(&mut self) -> Option<Verify> {
        let (first, mut bytes) = (self.unverified.start, 0);
        while let Some(index) = (bytes < STAGING_BYTES as u64).then(|| self.unverified.next()).flatten() {
            bytes += self.pipeline.mapped.checked()[index].len();
        }
        self.unfinished += usize::from(bytes > 0);
        (bytes > 0).then_some(Verify(first..self.unverified.start))
    }

    /// `next_fetch` is called once for each read of a remote column.
    pub fn next_read(&mut self, next_fetch: impl FnOnce() -> Option<Fetch>) -> Option<Read> {
        let ((index, start), all) = (self.next, self.contents.rows());
        let column = *self.columns.get(index)?;
        let supply = self.supply(column);
        let (portion, bytes) = supply.cut(&self.portion(start..all));
        let ahead = (portion.rows.end + PREFETCH_READS * portion.len()).clamp(self.prefetched, all);
        let prefetch = self.portion(self.prefetched..ahead);
        (self.next, self.prefetched) =
            if portion.rows.end == all { ((index + 1, 0), 0) } else { ((index, portion.rows.end), ahead) };
        self.unfinished += 1;
        let streamed = self.pipeline.mapped.streamed(column).cloned();
        let fetch = self.pipeline.remote.contains(column).then(next_fetch).flatten();
        let prefetch =
            (fetch.is_none() && (!self.buffer[column].is_in_place() || streamed.is_some())).then_some(prefetch);
        let (copy, table) = self.buffer[column].memory_mut();
        let copy = copy.map(|memory| memory.deal(bytes as usize));
        let table = table.map(|memory| memory.deal(8 * portion.len() as usize));
        Some(Read { column, supply, portion, prefetch, fetch, streamed, copy, table })
    }

    pub fn read_succeeded(&mut self) {
        self.unfinished -= 1;
    }

    pub fn is_sealable(&self) -> bool {
        self.next.0 == self.columns.len() && self.unverified.is_empty() && self.unfinished == 0 && !self.sealing
    }

    /// The last task, once every read has succeeded.
    pub fn next_seal(&mut self) -> Option<Seal> {
        let due = self.is_sealable();
        self.sealing |= due;
        due.then(|| Seal {
            all: self.portion(0..self.contents.rows()),
            supplies: self.columns.iter().map(|&column| self.supply(column)).collect(),
        })
    }

    /// The buffer, ready for gathers, given what its seal found.
    pub fn finish(&mut self, rows: Option<Arc<FillRows>>) -> Buffer {
        for cached in &mut self.buffer {
            if let Cached::Dense(Bytes::InPlace(column)) = cached {
                column.rows.clone_from(&rows);
            }
        }
        self.take_buffer()
    }

    /// The buffer, whole again. No read may be running.
    pub fn take_buffer(&mut self) -> Buffer {
        for (copy, table) in self.buffer.iter_mut().map(Cached::memory_mut) {
            copy.into_iter().chain(table).for_each(Memory::rejoin);
        }
        std::mem::take(&mut self.buffer)
    }
}

fn source(supply: &Supply) -> &dyn Source {
    supply.source().expect("only a column with a source is read")
}

/// Asks storage for the blocks of `ahead`. They are listed only if a few of them are cold, as a warm fill has no use
/// for the list.
fn prefetch(supply: &Supply, ahead: &Portion) -> Result<()> {
    const SAMPLES: u64 = 8;
    /// More than one, since a sparse row may have no bytes.
    const SAMPLE_ROWS: u64 = 16;

    let (Range { start, end }, source) = (ahead.rows.clone(), source(supply));
    let ends = (0..ahead.len()).step_by(ahead.len().div_ceil(SAMPLES).max(1) as usize).map(|back| end - back);
    let last_run = |end: u64| {
        let rows = end.saturating_sub(SAMPLE_ROWS).max(start)..end;
        supply.byte_runs(&Portion { contents: ahead.contents.clone(), rows }).last()
    };
    let sample = Vec::from_iter(ends.filter_map(last_run));
    if sample.is_empty() || source.is_cold(&sample) {
        source.fetch(&memory::collect(supply.byte_runs(ahead), "the blocks to fetch ahead")?);
    }
    Ok(())
}

/// Uploads a portion of one column.
pub(super) struct Read {
    column: usize,
    supply: Arc<Supply>,
    portion: Portion,
    prefetch: Option<Portion>,
    /// For a remote column, instead.
    fetch: Option<Fetch>,
    streamed: Option<Arc<Streamed>>,
    /// Where its bytes go, unless they stay in place or are only checked.
    copy: Option<Span>,
    table: Option<Span>,
}

impl Read {
    pub fn run(mut self, Pipeline { backend, uploads, .. }: &Pipeline) -> Result<()> {
        let (backend, way) = (&**backend, uploads.way(self.column));
        self.fetch.iter_mut().for_each(Fetch::start);
        if let Some(copy) = &mut self.copy
            && uploads.try_direct(self.column, &self.supply, &self.portion, copy.target())?
        {
            self.supply.inspect(&self.portion)?;
            return self.table.take().map_or(Ok(()), |span| self.upload_table(backend, span));
        }
        if let Some(ahead) = self.prefetch.as_ref().filter(|_| !matches!(way, Way::Uncached(_))) {
            prefetch(&self.supply, ahead)?;
        }
        self.streamed.as_ref().map_or(Ok(()), |column| column.ready(&self.supply, &self.portion))?;
        self.supply.inspect(&self.portion)?;
        self.table.take().map_or(Ok(()), |span| self.upload_table(backend, span))?;
        self.copy.take().map_or(Ok(()), |span| self.upload_bytes(backend, way, span))
    }

    fn upload_table(&self, backend: &dyn Backend, mut span: Span) -> Result<()> {
        let Self { supply, portion, copy, .. } = self;
        let (offset, mut whole) = (copy.as_ref().map(|copy| copy.offset() as u64), Vec::new());
        backend.upload(span.target(), &mut |at, out| {
            if out.len() as u64 == 8 * portion.len() {
                return supply.table(portion, offset, bytemuck::cast_slice_mut(out));
            }
            if whole.is_empty() {
                whole = memory::filled(portion.len() as usize, 0, "a table of the cache")?;
                supply.table(portion, offset, &mut whole)?;
            }
            out.copy_from_slice(&bytemuck::cast_slice(&whole)[at..][..out.len()]);
            Ok(())
        })
    }

    fn upload_bytes(&self, backend: &dyn Backend, way: &Way, mut span: Span) -> Result<()> {
        let (mut runs, mut run) = (self.supply.byte_runs(&self.portion), 0..0);
        backend.upload(span.target(), &mut |_, mut out| {
            let mut next = || {
                if out.is_empty() {
                    return None;
                } else if run.is_empty() {
                    run = runs.next().expect("the blocks fill the span");
                }
                let bytes = (run.end - run.start).min(out.len() as u64);
                let out = out.split_off_mut(..bytes as usize).expect("it is no longer than the buffer");
                run.start += bytes;
                Some(Request { offset: run.start - bytes, out })
            };
            if let Way::Uncached(extents) = way {
                return extents.read_uncached(memory::collect(std::iter::from_fn(next), "the blocks to read")?);
            }
            let mut batch = Batch::new(source(&self.supply));
            while let Some(request) = next() {
                batch.push(request)?;
            }
            batch.finish()
        })
    }
}

/// Checks some of the extents that are gathered in place against their checksums.
pub(super) struct Verify(Range<usize>);

impl Verify {
    pub fn run(self, pipeline: &Pipeline) -> Result<()> {
        pipeline.mapped.checked()[self.0].iter().try_for_each(|extent| extent.verify())
    }
}

/// Confirms that the files did not change under a fill, and orders its gathers after its uploads.
pub(super) struct Seal {
    all: Portion,
    supplies: Vec<Arc<Supply>>,
}

impl Seal {
    /// Gives the fill's rows of the data, if it is streamed in place.
    pub fn run(self, pipeline: &Pipeline) -> Result<Option<Arc<FillRows>>> {
        let Pipeline { backend, uploads, .. } = pipeline;
        let uploaded = backend.record(Queue::Upload)?;
        // The device reads the files' pages when it gets to them, and a change until then would go unseen.
        if uploads.has_direct() {
            backend.block_on(&uploaded)?;
        }
        for supply in &self.supplies {
            source(supply).check_ranges(&memory::collect(supply.byte_runs(&self.all), "the blocks of a fill")?)?;
        }
        uploads.fill_is_loaded();
        backend.wait(Queue::Gather, &uploaded)?;
        if !pipeline.streams_in_place() {
            return Ok(None);
        }
        pipeline.mapped.check_unread()?;
        Ok(Some(FillRows::new(self.all.runs())?.into()))
    }
}
