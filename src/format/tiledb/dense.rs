//! An attribute of a dense array as rows: the fill value, painted over by each fragment in turn.
//!
//! The bytes of a cell count as one more dimension here, so that any range of bytes is a few boxes.

use std::ops::Range;
use std::sync::Arc;

use super::array::Folder;
use super::fragment::Unreadable;
use super::in_place::{Miss, Search};
use super::intervals::Intervals;
use super::schema::{Attribute, Order, Region};
use super::tiles::{self, DataFile};
use crate::error::{Error, Result};
use crate::format::Array;
use crate::format::strided::{self, Axis, Strided, boxes, each_cell};
use crate::source::{Backing, Extent, Request, Source, read_near};
use crate::view::Layout;

#[derive(Debug)]
struct Layer {
    region: Region,
    /// None for a write from before the attribute was added.
    file: Option<DataFile>,
}

#[derive(Debug)]
struct Dense {
    /// What the column covers.
    region: Region,
    /// For each dimension, the bytes from one coordinate to the next in the column and in a tile.
    strides: Vec<u64>,
    tile_strides: Vec<u64>,
    extents: Vec<u64>,
    tile_order: Order,
    fill: Vec<u8>,
    layers: Vec<Layer>,
    rows: Intervals,
}

/// The part of a box that one tile holds, or that has the fill value.
struct Piece<'a> {
    tile: Option<(&'a DataFile, u64)>,
    /// Where it starts in the tile or the fill value, and in the column.
    from: u64,
    to: u64,
    cells: Strided,
}

/// The attribute over `region`.
pub(super) fn column(array: &Folder, attribute: &Attribute, region: &Region) -> Result<Array, Unreadable> {
    let (schema, cell_bytes) = (&array.schema, attribute.fill.len() as u64);
    let column = super::array::describe(attribute, region)?;
    let with_cell = |region: &Region| Vec::from_iter(region.iter().cloned().chain(std::iter::once(0..cell_bytes)));
    let layers = array.each_fragment(|it| Ok(Layer { region: with_cell(&it.region), file: it.values(attribute)? }))?;
    let region = with_cell(region);
    let extents = Vec::from_iter(schema.dimensions.iter().map(|it| it.extent).chain([cell_bytes]));
    let dense = Dense {
        strides: strides(&Vec::from_iter(region.iter().map(length)), Order::RowMajor),
        tile_strides: strides(&extents, schema.cell_order),
        rows: Intervals::new(layers.iter().map(|layer| layer.region[0].clone()))?,
        tile_order: schema.tile_order,
        fill: attribute.fill.clone(),
        region,
        extents,
        layers,
    };
    let (block_rows, checksums) = (dense.block_rows(), tiles::checksums(dense.files()));
    Ok(column(Layout::Dense(Arc::new(dense)), block_rows, checksums))
}

fn length(range: &Range<u64>) -> u64 {
    range.end - range.start
}

/// The last dimension, that of a cell's bytes, varies fastest in either order.
fn strides(lengths: &[u64], order: Order) -> Vec<u64> {
    let last = lengths.len() - 1;
    let axes = (0..last).map(|nth| if order == Order::RowMajor { nth } else { last - 1 - nth });
    strided::strides(lengths, axes.chain([last]))
}

fn meet(a: &Region, b: impl Iterator<Item = Range<u64>>) -> Option<Region> {
    a.iter().zip(b).map(|(a, b)| Some(a.start.max(b.start)..a.end.min(b.end)).filter(|it| !it.is_empty())).collect()
}

impl Dense {
    fn piece<'a>(&self, region: &Region, tile: Option<(&'a DataFile, u64)>) -> Piece<'a> {
        let axes = 0..region.len();
        let stride =
            |axis: usize| if tile.is_some() { self.tile_strides[axis] } else { (axis + 1 == region.len()).into() };
        let side = |axis: usize| Axis { length: length(&region[axis]), from: stride(axis), to: self.strides[axis] };
        Piece {
            tile,
            from: axes.clone().map(|axis| region[axis].start % self.extents[axis] * stride(axis)).sum(),
            to: axes.clone().map(|axis| (region[axis].start - self.region[axis].start) * self.strides[axis]).sum(),
            cells: Strided::new(axes.map(side)),
        }
    }

    /// Visits the pieces that make up `bytes`. Where they overlap, the later one holds.
    fn pieces<'a, E: From<Error>>(
        &'a self,
        bytes: Range<u64>,
        mut visit: impl FnMut(Piece<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        for wanted in boxes(&self.region, &self.strides, bytes) {
            let layers = self.rows.meeting(&wanted[0])?.into_iter().map(|index| &self.layers[index]);
            let parts = Vec::from_iter(layers.filter_map(|it| Some((it, meet(&wanted, it.region.iter().cloned())?))));
            let covering = parts.iter().rposition(|(_, part)| *part == wanted);
            if covering.is_none() {
                visit(self.piece(&wanted, None))?;
            }
            for (layer, part) in &parts[covering.unwrap_or(0)..] {
                match &layer.file {
                    Some(file) => self.tiles(layer, part, |region, tile| visit(self.piece(region, Some((file, tile))))),
                    None => visit(self.piece(part, None)),
                }?;
            }
        }
        Ok(())
    }

    /// Visits each tile of `layer` that meets `part`, with what they share.
    fn tiles<E>(
        &self,
        layer: &Layer,
        part: &Region,
        mut visit: impl FnMut(&Region, u64) -> Result<(), E>,
    ) -> Result<(), E> {
        let grid = |region: &Region| -> Region {
            region.iter().zip(&self.extents).map(|(it, &extent)| it.start / extent..it.end.div_ceil(extent)).collect()
        };
        let (stored, wanted) = (grid(&layer.region), grid(part));
        let numbering = strides(&Vec::from_iter(stored.iter().map(length)), self.tile_order);
        each_cell(&wanted, |at| {
            let cells = at.iter().zip(&self.extents).map(|(at, &extent)| at * extent..(at + 1).saturating_mul(extent));
            let tile = (0..at.len()).map(|axis| (at[axis] - stored[axis].start) * numbering[axis]).sum();
            visit(&meet(part, cells).expect("the tile meets the part"), tile)
        })
    }

    fn find_extents(&self) -> Result<Vec<Extent>, Miss> {
        let (rows, row_bytes) = (&self.region[0], self.strides[0]);
        // The same fragments meet all the rows between two of these, so the newest that covers one covers all.
        let ends = self.layers.iter().map(|layer| &layer.region[0]).chain([rows]).flat_map(|it| [it.start, it.end]);
        let offsets = ends.map(|row| (row.clamp(rows.start, rows.end) - rows.start) * row_bytes);
        let mut borders = crate::memory::collect(offsets, "the borders of an array's fragments")?;
        borders.sort_unstable();
        borders.dedup();
        let mut search = Search::new(row_bytes);
        for pair in borders.windows(2) {
            crate::watch::check()?;
            self.pieces(pair[0]..pair[1], |it| search.add(it.tile.ok_or(Miss::NoExtents)?, it.from, it.to, &it.cells))?;
        }
        search.finish()
    }

    fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.layers.iter().filter_map(|layer| layer.file.as_ref())
    }

    /// The fewest rows that it can read without waste.
    fn block_rows(&self) -> u64 {
        const PAGE_BYTES: u64 = 4 << 10;
        /// A block that is out of step with the chunks decodes one more than it needs, so it spans this many.
        const UNALIGNED_CHUNKS: u64 = 8;

        let (tile_rows, stride, rows) = (self.extents[0], self.tile_strides[0], &self.region[0]);
        let chunk_bytes = tiles::chunk_bytes(self.fill.len() as u64);
        let chunk_rows = chunk_bytes.div_ceil(stride);
        let restarts = tile_rows < rows.end || stride < self.tile_strides.iter().copied().max().unwrap_or(0);
        let aligned = (chunk_bytes.is_multiple_of(stride) || stride.is_multiple_of(chunk_bytes))
            && rows.start.is_multiple_of(chunk_rows)
            && (!restarts || tile_rows.is_multiple_of(chunk_rows));
        let needed = |file: &DataFile| match file.pipeline() {
            plain if plain.is_empty() && stride >= self.strides[0] => 1,
            plain if plain.is_empty() => PAGE_BYTES.div_ceil(stride),
            whole if !whole.chunked => tile_rows,
            _ if aligned => chunk_rows,
            _ => (UNALIGNED_CHUNKS * chunk_bytes).div_ceil(stride),
        };
        self.files().map(needed).max().unwrap_or(1).min(tile_rows).min(length(rows))
    }
}

impl Source for Dense {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        read_near(requests, |offset, out| {
            self.pieces(offset..offset + out.len() as u64, |piece| {
                let out = &mut out[(piece.to - offset) as usize..];
                match piece.tile {
                    Some((file, tile)) => piece.cells.read(file.tile(tile)?, piece.from, out)?,
                    None => piece.cells.copy(&self.fill[piece.from as usize..], out),
                }
                Ok(())
            })
        })
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        if !found.wants_ranges() {
            self.files().for_each(|file| found.add(file.file(), []));
            return Ok(());
        }
        ranges.iter().try_for_each(|bytes| {
            self.pieces(bytes.clone(), |Piece { tile, from, cells, .. }| match tile {
                // A few rows of a column-major tile are spread over all of it.
                Some((file, tile)) if cells.span() / 4 <= cells.bytes() || file.file().is_far() => {
                    file.backing(tile, from..from + cells.span(), found)
                }
                _ => Ok(()),
            })
        })
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        // Finding them would read the header of every tile, and they are of use only with a mapping.
        if self.files().any(|file| file.file().is_far()) {
            return Ok(None);
        }
        match self.find_extents() {
            Ok(extents) => Ok(Some(extents)),
            // A damaged tile is left for a read of its own rows to report.
            Err(Miss::NoExtents | Miss::Failed(Error::Format { .. })) => Ok(None),
            Err(Miss::Failed(error)) => Err(error),
        }
    }
}
