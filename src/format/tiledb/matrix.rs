//! Where a sparse array's cells are: the tiles that hold each row, and how many cells each row has.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::array::Folder;
use super::cursor::damaged;
use super::intervals::Intervals;
use super::runs::{Collector, Kept, runs};
use super::schema::{Order, Region};
use super::tiles::{DataFile, chunk_bytes};
use crate::codec::integer;
use crate::error::{FormatKind, Result};
use crate::fork::{Lazy, OnceBox};
use crate::memory::{self, Scratch};
use crate::view::Starts;
use crate::{parallel, watch};

const PURPOSE: &str = "the index of sparse rows";
const MAX_ROWS: u64 = 1 << 28;
const MAX_COUNTING_THREADS: usize = 16;
/// The most cells that are decoded together.
const MAX_STEP_CELLS: u64 = 1 << 22;

/// One dimension's file in a fragment.
#[derive(Debug)]
pub(super) struct Coordinates {
    pub file: DataFile,
    /// The low end of the domain, in two's complement.
    low: u64,
}

impl Coordinates {
    /// Those of some `cells` of a tile, counted from the low end of the domain, each as a `u64`.
    pub fn read(&self, tile: u64, cells: Range<u64>) -> Result<Scratch> {
        let (width, count) = (self.file.cell_bytes() as usize, (cells.end - cells.start) as usize);
        let mut out = Scratch::new(8 * count, "the coordinates of a tile")?;
        let bytes = &mut *out;
        self.file.tile(tile)?.read_at(cells.start * width as u64, &mut bytes[..count * width])?;
        if width < 8 || self.low != 0 {
            // From the back, so that widening overwrites nothing that is still to be read.
            for cell in (0..count).rev() {
                let offset =
                    integer(&bytes[cell * width..][..width]).wrapping_sub(self.low) & u64::MAX >> (64 - 8 * width);
                bytes[cell * 8..][..8].copy_from_slice(&offset.to_le_bytes());
            }
        }
        Ok(out)
    }
}

/// A fragment's files, but for those of attributes.
#[derive(Debug)]
pub(super) struct Layer {
    pub rows: Coordinates,
    /// None in an array of one dimension.
    pub columns: Option<Coordinates>,
    pub times: Option<DataFile>,
    /// When it was written, unless it has times.
    pub time: u64,
}

impl Layer {
    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        [Some(&self.rows.file), self.columns.as_ref().map(|it| &it.file), self.times.as_ref()].into_iter().flatten()
    }
}

#[derive(Debug)]
pub(super) struct DataTile {
    pub layer: usize,
    /// Its number in that fragment.
    pub number: u64,
    pub cells: u64,
    rows: Range<u64>,
    runs: OnceBox<Kept>,
}

impl DataTile {
    /// Cuts its cells into runs that stay in a core's cache, and that end where chunks of `files` do.
    pub fn steps<'a>(&self, files: impl Iterator<Item = &'a DataFile>) -> impl Iterator<Item = Range<u64>> {
        let cells = self.cells;
        let chunk = |file: &DataFile| match file.pipeline().chunked {
            true => chunk_bytes(file.cell_bytes()) / file.cell_bytes(),
            false => MAX_STEP_CELLS,
        };
        let step = files.map(chunk).max().unwrap_or(1);
        (0..cells).step_by(step as usize).map(move |start| start..cells.min(start + step))
    }
}

#[derive(Debug)]
pub(super) struct Matrix {
    /// The rows that columns have, counted from the low end of the domain.
    pub rows: Range<u64>,
    pub width: u64,
    /// Whether a coordinate that is stored again adds to the earlier one, and does not replace it.
    pub duplicates: bool,
    /// The rows that are best decoded together.
    pub band_rows: u64,
    pub layers: Vec<Layer>,
    /// In the order of writing.
    tiles: Vec<DataTile>,
    index: Intervals,
    starts: Lazy<Starts>,
}

impl Matrix {
    pub fn open(array: &Folder, region: &Region) -> Result<Self> {
        let (schema, rows) = (&array.schema, region[0].clone());
        if region.len() > 2 {
            return Err(array.fault(
                FormatKind::Limit.because(format!("it is sparse in {} dimensions, past the limit of 2", region.len())),
            ));
        }
        if rows.end - rows.start > MAX_ROWS {
            return Err(array.fault(FormatKind::Limit.because(format!(
                "it has {} rows from the low end of its domain, past the limit of {MAX_ROWS} for a sparse array",
                rows.end - rows.start
            ))));
        }
        let (mut layers, mut tiles) = (Vec::new(), Vec::new());
        let open = |index: usize| {
            let fragment = &array.fragments[index];
            let axis =
                |axis| Ok(Coordinates { file: fragment.coordinates(axis)?, low: schema.dimensions[axis].low as u64 });
            let (rows, columns): (_, Result<_>) = (axis(0)?, (region.len() == 2).then(|| axis(1)).transpose());
            Ok((
                Layer { rows, columns: columns?, times: fragment.times()?, time: fragment.time },
                fragment.row_ranges()?,
            ))
        };
        let opened = watch::quietly(|| parallel::requests("", array.folder.is_far(), array.fragments.len(), open))?;
        for (layer, (fragment, (files, ranges))) in array.fragments.iter().zip(opened).enumerate() {
            watch::check()?;
            memory::push(&mut layers, files, PURPOSE)?;
            let cells = |number| fragment.tiling.cells_in(number);
            let tile = |(number, rows)| DataTile { layer, number, cells: cells(number), rows, runs: OnceBox::new() };
            memory::reserve(&mut tiles, ranges.len(), PURPOSE)?;
            tiles.extend((0..).zip(ranges).map(tile));
        }
        let width = region.get(1).map_or(1, |columns| columns.end);

        let mut spans = memory::collect(tiles.iter().map(|tile| tile.rows.end - tile.rows.start), PURPOSE)?;
        let typical = *spans.select_nth_unstable(tiles.len() / 2).1;
        // Unless whole rows follow each other, a row is spread over all the cells that share its tiles of the grid.
        let one_strip = schema.dimensions.get(1).is_none_or(|columns| width <= columns.extent);
        let scattered = match schema.cell_order {
            Order::RowMajor => !one_strip,
            order => order == Order::ColumnMajor && region.len() == 2,
        };
        let unit = if scattered { schema.dimensions[0].extent } else { 1 };
        let band_rows = typical.div_ceil(unit).saturating_mul(unit).min(rows.end - rows.start);

        let index = Intervals::new(tiles.iter().map(|tile| tile.rows.clone()))?;
        let duplicates = schema.duplicates;
        Ok(Self { rows, width, duplicates, band_rows, layers, tiles, index, starts: Lazy::default() })
    }

    /// The tiles that may hold some of these rows of a column, in the order of writing.
    pub fn tiles(&self, rows: &Range<u64>) -> Result<impl Iterator<Item = &DataTile>> {
        let rows = self.rows.start + rows.start..self.rows.start + rows.end;
        Ok(self.index.meeting(&rows)?.into_iter().map(|index| &self.tiles[index]))
    }

    /// Visits each run of `cells` that are in one row, with that row and its place among them.
    pub fn each_run(&self, tile: &DataTile, cells: Range<u64>, mut visit: impl FnMut(u64, Range<usize>)) -> Result<()> {
        if let Some(kept) = tile.runs.get() {
            kept.within(cells).for_each(|(row, run)| visit(tile.rows.start + row, run));
        } else {
            let rows = self.layers[tile.layer].rows.read(tile.number, cells)?;
            runs(bytemuck::cast_slice(&rows)).for_each(|(row, run)| visit(row, run));
        }
        Ok(())
    }

    /// The cells before each row, and then their total. Cells that were overwritten count too.
    pub fn starts(&self) -> Result<Starts> {
        self.starts.get_or_make(|| self.count()).cloned()
    }

    fn count(&self) -> Result<Starts> {
        let rows = 0..self.rows.end - self.rows.start;
        let tiles = memory::collect(self.tiles(&rows)?, PURPOSE)?;
        let counts = memory::collect(rows.map(|_| AtomicU64::new(0)), PURPOSE)?;
        let count = |index: usize| self.count_tile(tiles[index], &counts);
        if self.layers[0].rows.file.file().is_far() {
            parallel::requests("indexing", true, tiles.len(), count)?;
        } else {
            let threads = parallel::threads(MAX_COUNTING_THREADS).min(tiles.len() / 16);
            parallel::map(tiles.len(), threads, |index| {
                watch::tick("indexing", index as u64, tiles.len() as u64).and_then(|()| count(index))
            })?;
        }
        let mut total = 0;
        let ends = counts.into_iter().map(|count| {
            total += count.into_inner();
            total
        });
        Ok(memory::collect(std::iter::once(0).chain(ends), PURPOSE)?.into())
    }

    fn count_tile(&self, tile: &DataTile, counts: &[AtomicU64]) -> Result<()> {
        let rows = &self.layers[tile.layer].rows;
        rows.file.file().read_ahead(rows.file.place(tile.number));
        let mut collector = Collector::new(tile.cells);
        for cells in tile.steps([&rows.file].into_iter()) {
            watch::check()?;
            for (row, run) in runs(bytemuck::cast_slice(&rows.read(tile.number, cells.clone())?)) {
                if !tile.rows.contains(&row) {
                    return Err(rows.file.fault(damaged(format!("tile {} has a cell outside its box", tile.number))));
                }
                if let Some(count) = row.checked_sub(self.rows.start).and_then(|row| counts.get(row as usize)) {
                    count.fetch_add(run.len() as u64, Relaxed);
                }
                collector.push(row - tile.rows.start, cells.start + run.end as u64);
            }
        }
        if let Some(kept) = collector.finish() {
            tile.runs.get_or_init(|| Box::new(kept));
        }
        Ok(())
    }
}
