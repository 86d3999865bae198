//! How a column's rows lie in the cache.
//!
//! A column has up to two parts there: bytes from its source, and a table with a u64 for each cache row.

mod labels;
mod sparse;
mod weights;
mod windows;

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

pub(super) use labels::Labels;
pub(super) use sparse::Entries;
pub(super) use weights::{Weighing, Weights};
pub(super) use windows::Frames;

use crate::dataset::Column;
use crate::error::Result;
use crate::order::Contents;
use crate::source::{Extent as FileExtent, Source};
use crate::tile::Tile;
use crate::view::View;

/// What is known of a fill before its rows are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub rows: u64,
    /// At most this many runs of the data's rows.
    pub blocks: u64,
    /// Whether a row can come more than once.
    pub repeats: bool,
}

/// Some rows of a fill, by cache row.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub contents: Arc<Contents>,
    pub rows: Range<u64>,
}

impl Piece {
    pub fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// Its rows of the data, one range for each block.
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        self.contents.runs(self.rows.clone())
    }

    /// Its first `rows` rows, or all that it has.
    pub fn head(&self, rows: u64) -> Self {
        Self { contents: self.contents.clone(), rows: self.rows.start..self.rows.start + rows.min(self.len()) }
    }
}

/// A column's bytes where they lie, in tiles of whole rows or frames.
#[derive(Clone, Debug)]
pub(super) struct InPlace {
    pub unit_bytes: u64,
    pub tiles: Arc<[(FileExtent, Tile)]>,
}

impl InPlace {
    fn of(source: &dyn Source, unit_bytes: u64) -> Result<Option<Self>> {
        let mapped = |extent: FileExtent| {
            let tile = extent.tile().filter(|_| extent.len().is_multiple_of(unit_bytes))?;
            Some((extent, tile))
        };
        let tiles = source.extents()?.and_then(|extents| extents.into_iter().map(mapped).collect());
        Ok(tiles.map(|tiles| Self { unit_bytes, tiles }))
    }
}

/// The defaults suit a layout that copies no bytes.
pub(super) trait Layout: Debug + Send + Sync {
    /// The source that its bytes come from, and that source's length.
    fn source(&self) -> (&dyn Source, u64);

    /// Where the bytes of `piece` lie in the source, in the cache's order.
    fn byte_runs<'a>(&'a self, piece: &'a Piece) -> Box<dyn Iterator<Item = Range<u64>> + 'a>;

    /// The room that the bytes of any such fill fit in. Frozen, because a budget's cache rows follow from it.
    fn capacity(&self, _fill: Extent) -> Option<u64> {
        None
    }

    /// The room to start with, if it is less than the capacity. The cache then grows for a fill that needs more.
    fn likely_bytes(&self, _fill: Extent) -> Option<u64> {
        None
    }

    /// The start of `rest` that one task should read, at least one row, and the bytes that it copies.
    fn cut(&self, rest: &Piece) -> (Piece, u64);

    /// The tiles from which a gather on the host can take resident rows, with no copy.
    fn in_place(&self) -> Result<Option<InPlace>> {
        Ok(None)
    }

    fn has_table(&self) -> bool {
        false
    }

    /// Writes the table for `piece`. Its bytes start at `offset` in the cache, or with `None` stay in their tiles.
    fn table(&self, _piece: &Piece, _offset: Option<u64>, _out: &mut [u64]) -> Result<()> {
        Ok(())
    }

    /// Fails for rows that must not be delivered.
    fn inspect(&self, _piece: &Piece) -> Result<()> {
        Ok(())
    }
}

/// The bytes that one task reads. Frozen, because windows need a margin for each task.
const READ_BYTES: u64 = 4 << 20;

/// How many rows of `row_bytes` one task reads.
fn rows_per_read(row_bytes: u64) -> u64 {
    (READ_BYTES / row_bytes.max(1)).max(1)
}

/// Rows end to end.
#[derive(Debug)]
pub(super) struct Dense {
    pub source: Arc<dyn Source>,
    pub rows: u64,
    pub row_bytes: u64,
}

impl Dense {
    pub fn of(view: &View) -> Self {
        Self { source: view.source(), rows: view.rows, row_bytes: view.row_bytes }
    }
}

impl Layout for Dense {
    fn source(&self) -> (&dyn Source, u64) {
        (&*self.source, self.rows * self.row_bytes)
    }

    fn byte_runs<'a>(&'a self, piece: &'a Piece) -> Box<dyn Iterator<Item = Range<u64>> + 'a> {
        Box::new(piece.runs().map(|rows| rows.start * self.row_bytes..rows.end * self.row_bytes))
    }

    fn capacity(&self, fill: Extent) -> Option<u64> {
        Some(fill.rows.saturating_mul(self.row_bytes))
    }

    fn cut(&self, rest: &Piece) -> (Piece, u64) {
        let piece = rest.head(rows_per_read(self.row_bytes));
        let bytes = piece.len() * self.row_bytes;
        (piece, bytes)
    }

    fn in_place(&self) -> Result<Option<InPlace>> {
        InPlace::of(&*self.source, self.row_bytes)
    }
}

/// The number in the files of one of a column's rows, for a message.
fn file_row(column: &Column, row: u64) -> u64 {
    column.taken().and_then(|taken| taken.numbers.runs(row..row + 1).next()).map_or(row, |run| run.start)
}
