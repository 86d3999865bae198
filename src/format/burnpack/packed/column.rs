//! Reading a packed stream, plain or filtered, with every chunk checked.

use std::ops::Range;
use std::sync::Arc;

use super::grid::{Grid, MAX_RUN_CHUNKS};
use super::index::Index;
use super::pipeline::Pipeline;
use crate::codec::xxh3;
use crate::error::{Error, Result};
use crate::memory::Scratch;
use crate::source::{Backing, Checks, Chunked, Chunks, CopyChecks, Extent, Request, Source, read_near};

const PURPOSE: &str = "a run of stored chunks";

/// A stream as a file's header gives it.
pub(super) struct Tensors {
    pub data: Extent,
    pub index: Extent,
    pub pipeline: Pipeline,
}

/// One file's part of a stream. The index has an entry for each chunk.
#[derive(Debug)]
pub(super) struct Stored {
    pub name: String,
    pub data: Extent,
    pub index: Index,
    pub grid: Grid,
    pub first_row: u64,
}

impl Stored {
    pub fn into_source(self, pipeline: Pipeline) -> Arc<dyn Source> {
        if pipeline.is_empty() {
            Arc::new(Plain(self.into()))
        } else {
            Arc::new(Chunked::new(Filtered(self, pipeline)))
        }
    }

    fn damaged(&self, chunk: u64) -> Error {
        let (file, rows) = (&self.data.file, self.grid.rows(chunk));
        let rows = self.first_row + rows.start..self.first_row + rows.end;
        // A file that was rewritten under us is not damaged.
        file.check().err().unwrap_or_else(|| Error::Damaged {
            path: file.path().into(),
            column: self.name.clone(),
            rows,
        })
    }
}

/// An ordinary tensor, with a checksum for each chunk.
#[derive(Debug)]
struct Plain(Arc<Stored>);

/// For a stream that has no filters.
impl Stored {
    fn verify_run(&self, chunks: Range<u64>, mut bytes: &[u8]) -> Result<()> {
        if chunks.is_empty() {
            return Ok(());
        }
        let checksums = &mut [0; MAX_RUN_CHUNKS][..(chunks.end - chunks.start) as usize];
        self.index.read(chunks.start, checksums)?;
        for (chunk, &due) in chunks.zip(&*checksums) {
            if bytes.split_off(..self.grid.span(chunk..chunk + 1).len()).map(xxh3) != Some(due) {
                return Err(self.damaged(chunk));
            }
        }
        Ok(())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let (Self { grid, data, .. }, start, end) = (self, offset as usize, offset as usize + out.len());
        for chunks in grid.runs(grid.covering(&(offset..end as u64))) {
            // A first or last chunk that is wanted only in part is read aside, for its checksum covers all of it.
            let span = grid.span(chunks.clone());
            let first = chunks.start + u64::from(span.start < start);
            let last = (chunks.end - u64::from(span.end > end)).max(first);
            let parts = [chunks.start..first, first..last, last..chunks.end];
            let [before, within, after] = parts.clone().map(|part| grid.span(part));
            let mut aside = Scratch::new(before.len() + after.len(), PURPOSE)?;
            let (head, tail) = aside.split_at_mut(before.len());
            let middle = &mut out[within.start.min(end) - start..][..within.len()];
            data.file.read_parts(data.bytes.start + span.start as u64, [&mut *head, &mut *middle, &mut *tail])?;
            for (part, bytes) in parts.into_iter().zip([&*head, &*middle, &*tail]) {
                self.verify_run(part, bytes)?;
            }
            for (bytes, span) in [(head, before), (tail, after)].into_iter().filter(|(it, _)| !it.is_empty()) {
                let wanted = start.max(span.start)..end.min(span.end);
                let bytes = &bytes[wanted.start - span.start..][..wanted.len()];
                out[wanted.start - start..][..wanted.len()].copy_from_slice(bytes);
            }
        }
        Ok(())
    }

    /// The chunks that hold these bytes of the file.
    fn covering(&self, bytes: Range<u64>) -> Range<u64> {
        self.grid.covering(&(bytes.start - self.data.bytes.start..bytes.end - self.data.bytes.start))
    }

    /// Where some chunks lie in the file.
    fn place(&self, chunks: Range<u64>) -> Range<u64> {
        self.data.bytes.start + self.grid.start(chunks.start)..self.data.bytes.start + self.grid.start(chunks.end)
    }
}

impl Checks for Stored {
    fn verify(&self, bytes: Range<u64>) -> Result<()> {
        let file = &self.data.file;
        file.check()?;
        let mut runs = self.grid.runs(self.covering(bytes));
        runs.try_for_each(|chunks| self.verify_run(chunks.clone(), &file.bytes(self.place(chunks))?))
    }

    fn verify_by_reading(&self, bytes: Range<u64>) -> Result<()> {
        self.read(bytes.start - self.data.bytes.start, &mut Scratch::new((bytes.end - bytes.start) as usize, PURPOSE)?)
    }

    fn of_copies(&self) -> Option<&dyn CopyChecks> {
        Some(self)
    }
}

impl CopyChecks for Stored {
    fn around(&self, bytes: Range<u64>) -> Range<u64> {
        self.place(self.covering(bytes))
    }

    fn verify_copy(&self, offset: u64, copy: &[u8]) -> Result<()> {
        let mut runs = self.grid.runs(self.covering(offset..offset + copy.len() as u64));
        runs.try_for_each(|chunks| {
            self.verify_run(chunks.clone(), &copy[(self.place(chunks).start - offset) as usize..])
        })
    }
}

impl Source for Plain {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        read_near(requests, |offset, out| self.0.read(offset, out))
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let Stored { data, grid, index, .. } = &*self.0;
        found.add(&data.file, ranges.iter().map(|bytes| self.0.place(grid.covering(bytes))));
        if data.file.is_far() {
            found.add(&data.file, ranges.iter().filter_map(|bytes| index.unread(grid.covering(bytes))));
        }
        Ok(())
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        let checked = Extent { checks: Some(self.0.clone()), ..self.0.data.clone() };
        Ok(Some(Vec::from_iter(Some(checked).filter(|extent| extent.len() > 0))))
    }
}

/// Stored chunks end to end, and for each where it ends and its checksum.
#[derive(Debug)]
struct Filtered(Stored, Pipeline);

type Entry = [u64; 2];

impl Filtered {
    /// Fills `entries` with the index from the chunk before `first` on.
    fn read_index(&self, first: u64, entries: &mut [Entry]) -> Result<()> {
        let (before, entries) = entries.split_at_mut(usize::from(first == 0));
        before.fill([0, 0]);
        self.0.index.read(2 * first.saturating_sub(1), entries.as_flattened_mut())
    }

    /// Where some chunks lie in the file. A fault of the index is left for the read.
    fn place(&self, chunks: &Range<u64>) -> Option<Range<u64>> {
        let Stored { data, grid, .. } = &self.0;
        let start = |chunk| {
            let mut before = [[0; 2]];
            self.read_index(chunk, &mut before).ok().map(|()| data.bytes.start + before[0][0].min(data.len()))
        };
        // A damaged index must not fetch the whole file.
        let most = grid.span(chunks.clone()).len() as u64 + (chunks.end - chunks.start);
        let (start, end) = (start(chunks.start)?, start(chunks.end)?);
        Some(start..end.min(start + most))
    }

    fn decode_run(&self, chunks: Range<u64>, mut out: &mut [u8]) -> Result<()> {
        let Stored { data, grid, name, .. } = &self.0;
        let entries = &mut [[0; 2]; MAX_RUN_CHUNKS + 1][..=(chunks.end - chunks.start) as usize];
        self.read_index(chunks.start, entries)?;
        // Each chunk's number, stored range, checksum and decoded length.
        let each = || {
            let pairs = chunks.clone().zip(entries.windows(2));
            pairs.map(|(chunk, pair)| (chunk, pair[0][0]..pair[1][0], pair[1][1], grid.span(chunk..chunk + 1).len()))
        };
        for (chunk, stored, _, bytes) in each() {
            if stored.is_empty() || stored.end > data.len() || stored.end - stored.start > bytes as u64 + 1 {
                return Err(self.0.damaged(chunk));
            }
        }
        let (start, end) = (entries[0][0], entries[entries.len() - 1][0]);
        let mut run = Scratch::new((end - start) as usize, PURPOSE)?;
        data.file.read_at(data.bytes.start + start, &mut run)?;
        for (chunk, stored, due, bytes) in each() {
            let stored = &run[(stored.start - start) as usize..(stored.end - start) as usize];
            if xxh3(stored) != due {
                return Err(self.0.damaged(chunk));
            }
            let out = out.split_off_mut(..bytes).expect("the buffer has the chunks' length");
            self.1.decode(stored, out).map_err(|failure| {
                failure.or(|reason| {
                    let (name, row) = (crate::error::quoted(name), self.0.first_row + grid.rows(chunk).start);
                    Error::format(
                        data.file.path(),
                        reason.within(format!("column {name} cannot be decoded at row {row}")),
                    )
                })
            })?;
        }
        Ok(())
    }
}

impl Chunks for Filtered {
    fn holding(&self, offset: u64) -> u64 {
        self.0.grid.holding(offset)
    }

    fn start(&self, chunk: u64) -> u64 {
        self.0.grid.start(chunk)
    }

    fn decode(&self, chunks: Range<u64>, mut out: &mut [u8]) -> Result<()> {
        let grid = &self.0.grid;
        grid.runs(chunks).try_for_each(|run| {
            let out = out.split_off_mut(..grid.span(run.clone()).len()).expect("the buffer has the chunks' length");
            self.decode_run(run, out)
        })
    }

    fn backing<'a>(&'a self, runs: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let Stored { data, index, .. } = &self.0;
        let entries = |chunks: &Range<u64>| index.unread(2 * chunks.start.saturating_sub(1)..2 * chunks.end);
        let unread = Vec::from_iter(runs.iter().filter_map(entries));
        if !found.wants_ranges() {
            found.add(&data.file, []);
        } else if unread.is_empty() {
            found.add(&data.file, runs.iter().filter_map(|chunks| self.place(chunks)));
        } else {
            let runs = runs.to_vec();
            found.later(move |found| {
                data.file.fetch(unread.clone());
                found.add(&data.file, runs.iter().filter_map(|chunks| self.place(chunks)));
                Ok(())
            });
        }
        Ok(())
    }
}
