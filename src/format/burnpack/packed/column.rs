//! Reading a packed stream, plain or filtered, with every chunk checked.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::grid::{Grid, MAX_RUN_CHUNKS};
use super::index::{Index, checksum};
use super::pipeline::Pipeline;
use crate::error::{Error, Result};
use crate::memory;
use crate::source::{Checksums, Chunked, Chunks, Source};
use crate::tile::Tile;

thread_local! {
    /// Stored bytes, and bytes between two filters.
    static SCRATCH: RefCell<(Vec<u8>, Vec<u8>)> = RefCell::default();
}

/// A stream as a file's header gives it.
pub(super) struct Tensors {
    pub data: Tile,
    pub index: Tile,
    pub pipeline: Pipeline,
}

/// One file's part of a stream. The data is mapped, and the index has an entry for each chunk.
#[derive(Debug)]
pub(super) struct Stored {
    pub name: String,
    pub data: Tile,
    pub index: Index,
    pub grid: Grid,
    pub first_row: u64,
    pub block_rows: u64,
}

impl Stored {
    pub fn into_source(self, pipeline: Pipeline) -> Arc<dyn Source> {
        if pipeline.is_empty() { Arc::new(Plain(self)) } else { Arc::new(Chunked::new(Filtered(self, pipeline))) }
    }

    fn file(&self) -> (&crate::tile::Mapping, u64) {
        self.data.mapping().expect("packed columns are mapped")
    }

    fn damaged(&self, chunk: u64) -> Error {
        let (file, rows) = (self.file().0, self.grid.rows(chunk));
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
struct Plain(Stored);

impl Plain {
    /// Checks a run of chunks.
    fn verify(&self, chunks: Range<u64>, mut bytes: &[u8]) -> Result<()> {
        if chunks.is_empty() {
            return Ok(());
        }
        let checksums = &mut [0; MAX_RUN_CHUNKS][..(chunks.end - chunks.start) as usize];
        self.0.index.read(chunks.start, checksums)?;
        for (chunk, &due) in chunks.zip(&*checksums) {
            if bytes.split_off(..self.0.grid.span(chunk..chunk + 1).len()).map(checksum) != Some(due) {
                return Err(self.0.damaged(chunk));
            }
        }
        Ok(())
    }
}

impl Source for Plain {
    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let (grid, (file, data_start)) = (&self.0.grid, self.0.file());
        let (start, end) = (offset as usize, offset as usize + out.len());
        SCRATCH.with_borrow_mut(|(scratch, _)| {
            for chunks in grid.runs(grid.covering(&(offset..end as u64))) {
                // A first or last chunk that is wanted only in part is read aside, for its checksum covers all of it.
                let span = grid.span(chunks.clone());
                let first = chunks.start + u64::from(span.start < start);
                let last = (chunks.end - u64::from(span.end > end)).max(first);
                let parts = [chunks.start..first, first..last, last..chunks.end];
                let [before, within, after] = parts.clone().map(|part| grid.span(part));
                let (head, tail) = grown(scratch, before.len() + after.len())?.split_at_mut(before.len());
                let middle = &mut out[within.start.min(end) - start..][..within.len()];
                file.read_parts(data_start + span.start as u64, [&mut *head, &mut *middle, &mut *tail])?;
                for (part, bytes) in parts.into_iter().zip([&*head, &*middle, &*tail]) {
                    self.verify(part, bytes)?;
                }
                for (bytes, span) in [(head, before), (tail, after)].into_iter().filter(|(it, _)| !it.is_empty()) {
                    let wanted = start.max(span.start)..end.min(span.end);
                    let bytes = &bytes[wanted.start - span.start..][..wanted.len()];
                    out[wanted.start - start..][..wanted.len()].copy_from_slice(bytes);
                }
            }
            Ok(())
        })
    }

    fn tiles(&self) -> Option<Vec<Tile>> {
        self.0.data.tiles()
    }

    fn prefetch(&self, bytes: Range<u64>) -> bool {
        let Stored { data, grid, .. } = &self.0;
        let chunks = grid.covering(&bytes);
        data.prefetch(grid.start(chunks.start)..grid.start(chunks.end))
    }

    fn check(&self, ranges: &[Range<u64>]) -> Result<()> {
        self.0.data.check(ranges)
    }

    fn block_rows(&self) -> u64 {
        self.0.block_rows
    }

    fn checksums(&self) -> Checksums {
        Checksums::All
    }

    fn verify_tiles(&self, bytes: Range<u64>) -> Result<()> {
        let Stored { data, grid, .. } = &self.0;
        self.0.file().0.check()?;
        let mut runs = grid.runs(grid.covering(&bytes));
        runs.try_for_each(|chunks| self.verify(chunks.clone(), &data.bytes()[grid.span(chunks)]))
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

    fn decode_run(&self, chunks: Range<u64>, mut out: &mut [u8], scratch: &mut (Vec<u8>, Vec<u8>)) -> Result<()> {
        let Stored { data, grid, name, .. } = &self.0;
        let entries = &mut [[0; 2]; MAX_RUN_CHUNKS + 1][..=(chunks.end - chunks.start) as usize];
        self.read_index(chunks.start, entries)?;
        // Each chunk's number, stored range, checksum and decoded length.
        let each = || {
            let pairs = chunks.clone().zip(entries.windows(2));
            pairs.map(|(chunk, pair)| (chunk, pair[0][0]..pair[1][0], pair[1][1], grid.span(chunk..chunk + 1).len()))
        };
        for (chunk, stored, _, bytes) in each() {
            if stored.is_empty() || stored.end > data.cells() || stored.end - stored.start > bytes as u64 + 1 {
                return Err(self.0.damaged(chunk));
            }
        }
        let (start, end) = (entries[0][0], entries[entries.len() - 1][0]);
        let run = grown(&mut scratch.0, (end - start) as usize)?;
        data.read_at(start, run)?;
        for (chunk, stored, due, bytes) in each() {
            let stored = &run[(stored.start - start) as usize..(stored.end - start) as usize];
            if checksum(stored) != due {
                return Err(self.0.damaged(chunk));
            }
            let out = out.split_off_mut(..bytes).expect("the buffer has the chunks' length");
            self.1.decode(stored, out, &mut scratch.1).map_err(|failure| {
                failure.or(|reason| {
                    let (name, row) = (crate::error::quoted(name), self.0.first_row + grid.rows(chunk).start);
                    Error::format(
                        self.0.file().0.path(),
                        format!("column {name} cannot be decoded at row {row}: {reason}"),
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
        SCRATCH.with_borrow_mut(|scratch| {
            grid.runs(chunks).try_for_each(|run| {
                let out = out.split_off_mut(..grid.span(run.clone()).len()).expect("the buffer has the chunks' length");
                self.decode_run(run, out, scratch)
            })
        })
    }

    fn prefetch(&self, chunks: Range<u64>) -> bool {
        let start = |chunk| {
            let mut before = [[0; 2]];
            self.read_index(chunk, &mut before).ok().map(|()| before[0][0].min(self.0.data.cells()))
        };
        // A damaged index must not fetch the whole file. Its fault is left for the read.
        let most = self.0.grid.span(chunks.clone()).len() as u64 + (chunks.end - chunks.start);
        let stored = start(chunks.start).zip(start(chunks.end));
        stored.is_some_and(|(start, end)| self.0.data.prefetch(start..end.min(start + most)))
    }

    fn check(&self, _chunks: &[Range<u64>]) -> Result<()> {
        self.0.file().0.check()
    }

    fn block_rows(&self) -> u64 {
        self.0.block_rows
    }

    fn checksums(&self) -> Checksums {
        Checksums::All
    }
}

/// The first `bytes` of a buffer that only ever grows.
fn grown(buffer: &mut Vec<u8>, bytes: usize) -> Result<&mut [u8]> {
    memory::resize(buffer, buffer.len().max(bytes), 0, "a run of stored chunks")?;
    Ok(&mut buffer[..bytes])
}
