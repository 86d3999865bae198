//! Reading one fill into a buffer, as tasks for many threads.

use std::ops::Range;
use std::sync::Arc;

use super::layout::{InPlace, Layout, Piece};
use super::pipeline::Buffer;
use crate::device::{Backend, Queue, STAGING_BYTES, Segment, Span, Spans};
use crate::error::Result;
use crate::order::Contents;
use crate::source::{Batch, Extent, Request};

/// How far ahead of the readers storage is asked for blocks, in reads. Page faults alone leave a disk mostly idle.
const PREFETCH_READS: u64 = 8;

/// A column with work to do in each fill.
#[derive(Clone)]
pub(super) struct Job {
    /// Its place in the buffer.
    pub index: usize,
    pub layout: Arc<dyn Layout>,
    /// Whether its bytes are copied into the cache.
    pub copied: bool,
    /// Its tiles, if it is gathered straight from them.
    pub in_place: Option<InPlace>,
}

/// A column's memory, taken out of the buffer while it is written.
struct Lent {
    job: Job,
    bytes: Option<Spans>,
    table: Option<Spans>,
}

/// A fill that is being read.
pub(super) struct Load {
    contents: Arc<Contents>,
    buffer: Buffer,
    columns: Vec<Lent>,
    /// The next read: its index in `columns`, and its first cache row.
    next: (usize, u64),
    /// The cache row up to which that column has been asked for.
    prefetched: u64,
    /// Bytes that are gathered in place, and so never read, whose checksums are still to be checked. The next is last.
    unverified: Vec<Extent>,
    /// Reads that have begun and not succeeded.
    unfinished: usize,
    sealing: bool,
}

impl Load {
    pub fn new(contents: Arc<Contents>, mut buffer: Buffer, jobs: &[Job]) -> Self {
        let lend = |job: &Job| Lent {
            job: job.clone(),
            bytes: job.copied.then(|| Spans::new(buffer[job.index].segments.remove(0).memory)),
            table: buffer[job.index].table.take().map(Spans::new),
        };
        let columns = jobs.iter().filter(|job| job.in_place.is_none() || job.layout.has_table()).map(lend).collect();
        let in_place = jobs.iter().flat_map(|job| &job.in_place).flat_map(|column| &*column.tiles);
        let unverified =
            in_place.map(|(extent, _)| extent).filter(|extent| extent.checks.is_some()).rev().cloned().collect();
        Self { contents, buffer, columns, next: (0, 0), prefetched: 0, unverified, unfinished: 0, sealing: false }
    }

    fn piece(&self, rows: Range<u64>) -> Piece {
        Piece { contents: self.contents.clone(), rows }
    }

    /// The next check in place. It counts as a read.
    pub fn next_verify(&mut self) -> Option<Verify> {
        let left = self.unverified.last_mut()?;
        let verify = Verify(left.part(0..left.len().min(STAGING_BYTES as u64)));
        left.bytes.start = verify.0.bytes.end;
        self.unverified.pop_if(|left| left.bytes.is_empty());
        self.unfinished += 1;
        Some(verify)
    }

    pub fn next_read(&mut self) -> Option<Read> {
        let ((index, start), all) = (self.next, self.contents.rows());
        let layout = self.columns.get(index)?.job.layout.clone();
        let (piece, bytes) = layout.cut(&self.piece(start..all));
        let ahead = (piece.rows.end + PREFETCH_READS * piece.len()).clamp(self.prefetched, all);
        let prefetch = self.piece(self.prefetched..ahead);
        (self.next, self.prefetched) =
            if piece.rows.end == all { ((index + 1, 0), 0) } else { ((index, piece.rows.end), ahead) };
        self.unfinished += 1;
        let column = &mut self.columns[index];
        Some(Read {
            layout,
            prefetch: column.job.in_place.is_none().then_some(prefetch),
            bytes: column.bytes.as_mut().map(|spans| (spans.dealt() as u64, spans.deal(bytes as usize))),
            table: column.table.as_mut().map(|spans| spans.deal(8 * piece.len() as usize)),
            piece,
        })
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
            all: self.piece(0..self.contents.rows()),
            layouts: self.columns.iter().map(|column| column.job.layout.clone()).collect(),
        })
    }

    /// The buffer, whole again. No read may be running.
    pub fn take_buffer(&mut self) -> Buffer {
        for Lent { job, bytes, table } in self.columns.drain(..) {
            let stored = &mut self.buffer[job.index];
            stored.segments.extend(bytes.map(|spans| Segment { first_row: 0, memory: spans.rejoin() }));
            stored.table = table.map(Spans::rejoin);
        }
        std::mem::take(&mut self.buffer)
    }
}

/// Uploads a run of one column's cache rows.
pub(super) struct Read {
    layout: Arc<dyn Layout>,
    piece: Piece,
    prefetch: Option<Piece>,
    /// With its offset in the cache.
    bytes: Option<(u64, Span)>,
    table: Option<Span>,
}

impl Read {
    pub fn run(self, backend: &dyn Backend) -> Result<()> {
        let Self { layout, piece, prefetch, bytes, table } = self;
        let (source, _) = layout.source();
        if let Some(ahead) = prefetch {
            source.prefetch_ranges(&crate::memory::collect(layout.byte_runs(&ahead), "the blocks to fetch ahead")?);
        }
        layout.inspect(&piece)?;
        if let Some(mut span) = table {
            let (offset, mut whole) = (bytes.as_ref().map(|&(offset, _)| offset), Vec::new());
            backend.upload(span.target(), &mut |at, out| {
                if out.len() as u64 == 8 * piece.len() {
                    return layout.table(&piece, offset, bytemuck::cast_slice_mut(out));
                }
                if whole.is_empty() {
                    whole = crate::memory::filled(piece.len() as usize, 0, "a table of the cache")?;
                    layout.table(&piece, offset, &mut whole)?;
                }
                out.copy_from_slice(&bytemuck::cast_slice(&whole)[at..][..out.len()]);
                Ok(())
            })?;
        }
        let Some((_, mut span)) = bytes else { return Ok(()) };
        let (mut runs, mut run) = (layout.byte_runs(&piece), 0..0);
        backend.upload(span.target(), &mut |_, mut out| {
            let mut batch = Batch::new(source);
            while !out.is_empty() {
                if run.is_empty() {
                    run = runs.next().expect("the blocks fill the span");
                }
                let bytes = (run.end - run.start).min(out.len() as u64);
                batch.push(Request {
                    offset: run.start,
                    out: out.split_off_mut(..bytes as usize).expect("within the piece"),
                })?;
                run.start += bytes;
            }
            batch.finish()
        })
    }
}

/// Checks a run of a column that is gathered in place against its checksums.
pub(super) struct Verify(Extent);

impl Verify {
    pub fn run(self) -> Result<()> {
        self.0.verify()
    }
}

/// Confirms that the files did not change under a fill, and orders its gathers after its uploads.
pub(super) struct Seal {
    all: Piece,
    layouts: Vec<Arc<dyn Layout>>,
}

impl Seal {
    pub fn run(self, backend: &dyn Backend) -> Result<()> {
        for layout in &self.layouts {
            layout.source().0.check_ranges(&layout.byte_runs(&self.all).collect::<Vec<_>>())?;
        }
        backend.sequence(Queue::Upload, Queue::Gather)
    }
}
