//! Decoding a band of a sparse array's rows into entries, with one for each coordinate.

use std::ops::Range;
use std::sync::Arc;

use super::cursor::damaged;
use super::matrix::{DataTile, Matrix};
use super::tiles::DataFile;
use crate::codec::integer;
use crate::dtype::{DType, NO_ELEMENT};
use crate::error::{Error, Result};
use crate::memory::{self, Scratch};
use crate::prefetch::prefetch;
use crate::view::add_element;

const PURPOSE: &str = "a band of a sparse array's rows";

/// One value for each cell of a matrix: an attribute, or whether that is null.
#[derive(Debug)]
pub(super) struct Values {
    pub matrix: Arc<Matrix>,
    pub dtype: DType,
    /// One cell, for the fragments that have no file.
    pub fill: Vec<u8>,
    pub files: Vec<Option<DataFile>>,
}

/// A row that is being filled, in entries from the band's first.
#[derive(Clone, Copy)]
struct Row {
    next: usize,
    end: usize,
    /// The column after that of its last cell.
    column: u64,
    /// Whether its columns failed to ascend, as they must if one comes twice.
    mixed: bool,
}

/// When an entry was written, and by which fragment.
type Stamp = (u64, usize);

/// A run of cells in one of the band's rows, with that row.
type Run = (usize, Range<usize>);

impl Values {
    /// Entries in a cell.
    pub fn per_cell(&self) -> usize {
        self.fill.len() / self.dtype.size()
    }

    pub fn files_of(&self, layer: usize) -> impl Iterator<Item = &DataFile> {
        self.matrix.layers[layer].files().chain(&self.files[layer])
    }

    pub fn all_files(&self) -> impl Iterator<Item = &DataFile> {
        (0..self.files.len()).flat_map(|layer| self.files_of(layer))
    }

    /// Fills `out` with the entries of `rows`. `starts` counts the entries before each row of the matrix.
    pub fn decode(&self, starts: &[u64], rows: Range<u64>, out: &mut [u8]) -> Result<()> {
        let starts = &starts[rows.start as usize..=rows.end as usize];
        let filled = self.scatter(starts, &rows, out, &mut [])?;
        if !filled.iter().any(|row| row.mixed) {
            return Ok(());
        }
        // Times are as large as coordinates, and matter only now.
        let (entry_bytes, mut stamps) = (self.dtype.entry_bytes(), Vec::new());
        let timed = |tile: &DataTile| self.matrix.layers[tile.layer].times.is_some();
        if !self.matrix.duplicates && self.matrix.tiles(&rows)?.any(timed) {
            memory::resize(&mut stamps, out.len() / entry_bytes, (0, 0), PURPOSE)?;
            self.scatter(starts, &rows, out, &mut stamps)?;
        }
        for (row, start) in filled.iter().zip(starts).filter(|(row, _)| row.mixed) {
            let entries = (start - starts[0]) as usize..row.end;
            let stamps = stamps.get(entries.clone()).unwrap_or_default();
            self.merge(&mut out[entries.start * entry_bytes..entries.end * entry_bytes], stamps)?;
        }
        Ok(())
    }

    /// Puts each stored cell in its row, in the order of writing, and notes its stamps if there is room for them.
    fn scatter(&self, starts: &[u64], band: &Range<u64>, out: &mut [u8], stamps: &mut [Stamp]) -> Result<Vec<Row>> {
        let within = |start: u64| (start - starts[0]) as usize;
        let row = |pair: &[u64]| Row { next: within(pair[0]), end: within(pair[1]), column: 0, mixed: false };
        let (mut rows, mut runs) = (memory::collect(starts.windows(2).map(row), PURPOSE)?, Vec::new());
        for tile in self.matrix.tiles(band)? {
            for cells in tile.steps(self.files_of(tile.layer)) {
                let Some(cells) = self.find_runs(tile, cells, band, &mut runs)? else { continue };
                self.place(tile, cells, &runs, &mut rows, out, stamps)?;
            }
        }
        if rows.iter().all(|row| row.next == row.end) { Ok(rows) } else { Err(self.recounted()) }
    }

    /// Lists the runs of `cells` that are in `band`, and gives the cells from the first of them to the last.
    fn find_runs(
        &self,
        tile: &DataTile,
        cells: Range<u64>,
        band: &Range<u64>,
        runs: &mut Vec<Run>,
    ) -> Result<Option<Range<u64>>> {
        let (first_row, mut first) = (self.matrix.rows.start + band.start, None);
        runs.clear();
        let mut listed = Ok(());
        self.matrix.each_run(tile, cells.clone(), |row, run| {
            if let Some(row) = row.checked_sub(first_row).filter(|&row| row < band.end - band.start) {
                let first = *first.get_or_insert(run.start);
                if listed.is_ok() {
                    listed = memory::push(runs, (row as usize, run.start - first..run.end - first), PURPOSE);
                }
            }
        })?;
        listed?;
        let start = first.map(|first| cells.start + first as u64);
        Ok(start.zip(runs.last()).map(|(start, (_, last))| start..start + last.end as u64))
    }

    fn place(
        &self,
        tile: &DataTile,
        cells: Range<u64>,
        runs: &[Run],
        rows: &mut [Row],
        out: &mut [u8],
        stamps: &mut [Stamp],
    ) -> Result<()> {
        let (layer, count) = (&self.matrix.layers[tile.layer], (cells.end - cells.start) as usize);
        let (cell_bytes, per_cell, entry_bytes) = (self.fill.len(), self.per_cell(), self.dtype.entry_bytes());
        if runs.iter().map(|(_, run)| run.len() * per_cell).sum::<usize>() > out.len() / entry_bytes {
            return Err(self.recounted());
        }
        let coordinates = match &layer.columns {
            Some(columns) => columns.read(tile.number, cells.clone())?,
            None => {
                let mut zeros = Scratch::new(8 * count, PURPOSE)?;
                zeros.fill(0);
                zeros
            }
        };
        let columns: &[u64] = bytemuck::cast_slice(&coordinates);
        let mut times = memory::filled(if stamps.is_empty() { 0 } else { count }, layer.time, PURPOSE)?;
        if let Some(file) = layer.times.as_ref().filter(|_| !times.is_empty()) {
            file.tile(tile.number)?.read_at(cells.start * 8, bytemuck::cast_slice_mut(&mut times))?;
        }
        // Cells of many values are read a run at a time, since those between the runs could be any number of bytes.
        let read = |run: &Range<usize>| -> Result<Scratch> {
            let mut values = Scratch::new(run.len() * cell_bytes, PURPOSE)?;
            let start = (cells.start + run.start as u64) * cell_bytes as u64;
            match &self.files[tile.layer] {
                Some(file) => file.tile(tile.number)?.read_at(start, &mut values)?,
                None => values.chunks_exact_mut(cell_bytes).for_each(|cell| cell.copy_from_slice(&self.fill)),
            }
            Ok(values)
        };
        let all_values = (per_cell == 1).then(|| read(&(0..count))).transpose()?;
        let all_values = all_values.as_deref();
        for (index, (row, run)) in runs.iter().enumerate() {
            // Each run goes to another row, where the processor would not look ahead.
            if let Some((row, run)) = runs.get(index + 2) {
                let start = out.as_ptr().wrapping_add(rows[*row].next * entry_bytes);
                (0..run.len() * entry_bytes).step_by(64).for_each(|at| prefetch(start.wrapping_add(at)));
            }
            let (row, columns) = (&mut rows[*row], &columns[run.clone()]);
            let entries = row.next..row.next + run.len() * per_cell;
            if entries.end > row.end {
                return Err(self.recounted());
            }
            let out = &mut out[entries.start * entry_bytes..entries.end * entry_bytes];
            let ascending = if let Some(values) = all_values {
                let values = &values[run.start * cell_bytes..run.end * cell_bytes];
                match cell_bytes {
                    1 => write::<1, 8>(row.column, columns, values, out),
                    2 => write::<2, 8>(row.column, columns, values, out),
                    4 => write::<4, 8>(row.column, columns, values, out),
                    _ => write::<8, 16>(row.column, columns, values, out),
                }
            } else {
                let values = read(run)?;
                let first = |column: u64| column.wrapping_mul(per_cell as u64) as u32;
                let elements =
                    columns.iter().flat_map(|&it| (0..per_cell as u32).map(move |at| first(it).wrapping_add(at)));
                let values = values.chunks_exact(self.dtype.size()).map(integer);
                for (entry, (element, value)) in out.chunks_exact_mut(entry_bytes).zip(elements.zip(values)) {
                    set(entry, element, value);
                }
                row.column <= columns[0] && columns.is_sorted_by(|a, b| a < b)
            };
            let last = columns[columns.len() - 1];
            if if ascending { last } else { columns.iter().copied().fold(0, u64::max) } >= self.matrix.width {
                let file = &layer.columns.as_ref().unwrap_or(&layer.rows).file;
                return Err(file.fault(damaged(format!("tile {} has a cell outside the array", tile.number))));
            }
            if let Some(stamps) = stamps.get_mut(entries.clone()) {
                let cells = stamps.chunks_exact_mut(per_cell).zip(&times[run.clone()]);
                cells.for_each(|(stamps, &time)| stamps.fill((time, tile.layer)));
            }
            *row = Row { next: entries.end, end: row.end, column: last + 1, mixed: row.mixed || !ascending };
        }
        Ok(())
    }

    /// Leaves one entry for each element of a row, and pads the rest.
    fn merge(&self, row: &mut [u8], stamps: &[Stamp]) -> Result<()> {
        let entries =
            self.dtype.entries(row).enumerate().map(|(place, (element, value))| (element, place, integer(value)));
        let mut entries = memory::collect(entries, PURPOSE)?;
        entries.sort_unstable_by_key(|&(element, place, _)| (element, place));
        let mut out = row.chunks_exact_mut(self.dtype.entry_bytes());
        for (copies, out) in entries.chunk_by(|a, b| a.0 == b.0).zip(&mut out) {
            let value = if self.matrix.duplicates {
                copies.iter().map(|copy| copy.2).reduce(|a, b| add(self.dtype, a, b))
            } else {
                // A fragment keeps the copies of one time with the newest first.
                let newest = copies.iter().max_by_key(|copy| stamps.get(copy.1).map(|it| (it, usize::MAX - copy.1)));
                newest.map(|copy| copy.2)
            };
            set(out, copies[0].0, value.expect("there is a copy"));
        }
        out.for_each(|out| set(out, NO_ELEMENT, 0));
        Ok(())
    }

    fn recounted(&self) -> Error {
        let changed = self.all_files().find_map(|file| file.file().check().err());
        changed.unwrap_or_else(|| {
            self.matrix.layers[0].rows.file.fault(damaged("its rows differ from one read to the next"))
        })
    }
}

/// Writes one entry for each cell, and tells whether the columns ascend from `next` on.
fn write<const SIZE: usize, const ENTRY: usize>(next: u64, columns: &[u64], values: &[u8], out: &mut [u8]) -> bool {
    let cells = columns.iter().zip(values.as_chunks::<SIZE>().0);
    for (entry, (&column, value)) in out.as_chunks_mut::<ENTRY>().0.iter_mut().zip(cells) {
        set(entry, column as u32, integer(value));
    }
    // Among numbers below 2^63, a difference has its top bit set just where it is negative.
    let falls = columns.iter().zip(&columns[1..]).fold(0, |any, (a, b)| any | b | b.wrapping_sub(*a).wrapping_sub(1));
    next <= columns[0] && (falls | columns[0]) >> 63 == 0
}

#[inline(always)]
fn set(entry: &mut [u8], element: u32, value: u64) {
    if entry.len() == 8 {
        entry.copy_from_slice(&(u64::from(element) | value << 32).to_le_bytes());
    } else {
        entry.copy_from_slice(&(u128::from(element) | u128::from(value) << 64).to_le_bytes());
    }
}

/// The sum of two values, given as their bits.
fn add(dtype: DType, a: u64, b: u64) -> u64 {
    let mut sum = a.to_le_bytes();
    add_element(dtype, &mut sum[..dtype.size()], &b.to_le_bytes()[..dtype.size()]);
    u64::from_le_bytes(sum)
}
