//! Where a packed stream is cut: into tiles of whole rows, and each tile into chunks.

use std::ops::Range;

use crate::error::Result;
use crate::memory;
use crate::tile::Tile;
use crate::view::Starts;

pub(super) const CHUNK_BYTES: u64 = Tile::MAX_CHUNK_BYTES as u64;
const RUN_BYTES: u64 = 256 << 10;
pub(super) const MAX_RUN_CHUNKS: usize = 256;

#[derive(Debug)]
pub(super) struct Grid {
    bytes: u64,
    cuts: Cuts,
}

#[derive(Debug)]
enum Cuts {
    Even {
        row_bytes: u64,
        tile_bytes: u64,
        tile_chunks: u64,
    },
    Ragged {
        /// The elements before each row, and then their total.
        starts: Starts,
        element_bytes: u64,
        /// Where each chunk starts.
        borders: Vec<u64>,
    },
}

impl Grid {
    /// The rows' bytes fit an `i64`.
    pub fn new(rows: u64, row_bytes: u64, tile_rows: u64) -> Self {
        let tile_bytes = (tile_rows.min(rows) * row_bytes).max(1);
        let cuts = Cuts::Even { row_bytes, tile_bytes, tile_chunks: tile_bytes.div_ceil(CHUNK_BYTES) };
        Self { bytes: rows * row_bytes, cuts }
    }

    /// Rows of different lengths. `starts` has the elements before each row, and then their total.
    pub fn ragged(starts: Starts, element_bytes: u64, tile_rows: u64) -> Result<Self> {
        let (rows, tile_rows) = (starts.len() - 1, tile_rows as usize);
        let offset = |row: usize| starts[row.min(rows)] * element_bytes;
        let chunks = |row| (offset(row)..offset(row + tile_rows)).step_by(CHUNK_BYTES as usize);
        let borders =
            memory::collect((0..rows).step_by(tile_rows).flat_map(chunks), "the borders of a column's chunks")?;
        Ok(Self { bytes: offset(rows), cuts: Cuts::Ragged { starts, element_bytes, borders } })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn chunks(&self) -> u64 {
        self.covering(&(0..self.bytes)).end
    }

    pub fn holding(&self, offset: u64) -> u64 {
        match &self.cuts {
            Cuts::Even { tile_bytes, tile_chunks, .. } => {
                offset / tile_bytes * tile_chunks + offset % tile_bytes / CHUNK_BYTES
            }
            Cuts::Ragged { borders, .. } => borders.partition_point(|&border| border <= offset) as u64 - 1,
        }
    }

    pub fn covering(&self, bytes: &Range<u64>) -> Range<u64> {
        if bytes.is_empty() { 0..0 } else { self.holding(bytes.start)..self.holding(bytes.end - 1) + 1 }
    }

    pub fn start(&self, chunk: u64) -> u64 {
        match &self.cuts {
            Cuts::Even { tile_bytes, tile_chunks: 1, .. } => (chunk * tile_bytes).min(self.bytes),
            Cuts::Even { tile_bytes, tile_chunks, .. } => {
                (chunk / tile_chunks * tile_bytes + chunk % tile_chunks * CHUNK_BYTES).min(self.bytes)
            }
            Cuts::Ragged { borders, .. } => borders.get(chunk as usize).copied().unwrap_or(self.bytes),
        }
    }

    pub fn span(&self, chunks: Range<u64>) -> Range<usize> {
        self.start(chunks.start) as usize..self.start(chunks.end) as usize
    }

    /// The rows that a chunk holds a part of.
    pub fn rows(&self, chunk: u64) -> Range<u64> {
        let row = |offset: u64| match &self.cuts {
            Cuts::Even { row_bytes, .. } => offset / row_bytes,
            Cuts::Ragged { starts, element_bytes, .. } => {
                starts.partition_point(|start| start * element_bytes <= offset) as u64 - 1
            }
        };
        row(self.start(chunk))..row(self.start(chunk + 1) - 1) + 1
    }

    /// Cuts `chunks` into runs that stay in a core's cache between their read and their check.
    pub fn runs(&self, chunks: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let Range { mut start, end } = chunks;
        std::iter::from_fn(move || {
            let (mut next, reach) = (end.min(start + MAX_RUN_CHUNKS as u64), self.start(start) + RUN_BYTES);
            if self.start(next) > reach {
                next = self.holding(reach);
            }
            (start < end).then(|| std::mem::replace(&mut start, next)..next)
        })
    }
}
