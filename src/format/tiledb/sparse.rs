//! An attribute of a sparse array as rows of entries, which are decoded a band at a time.

use std::ops::Range;
use std::sync::Arc;

use super::array::{Opened, describe};
use super::band::Values;
use super::fragment::Unreadable;
use super::held::Held;
use super::matrix::Matrix;
use super::schema::{Attribute, Region};
use super::tiles::{self, DataFile};
use crate::dtype::NO_ELEMENT;
use crate::error::Result;
use crate::format::Array;
use crate::memory;
use crate::source::{Checksums, Source, Sparse, SparseRows};

/// A band with more is cut into several, each of which decodes the tiles again.
const BAND_BYTES: u64 = 256 << 20;
const MAX_ROW_BYTES: u64 = 1 << 30;
const PURPOSE: &str = "the index of sparse rows";

pub(super) fn column(
    array: &Opened,
    matrix: &Arc<Matrix>,
    attribute: &Attribute,
    region: &Region,
) -> Result<Array, Unreadable> {
    let elements = matrix.width.saturating_mul(attribute.values.into());
    if attribute.dtype().is_ok() && elements >= NO_ELEMENT.into() {
        return Err(
            format!("a row has {elements} elements from the low end of its domain, past the limit of 2^32").into()
        );
    }
    let (column, values) = (describe(attribute, region)?, Arc::new(values(array, matrix, attribute)?));
    let dtype = values.dtype;
    Ok(column(Arc::new(SparseRows::new(dtype, elements, matrix.band_rows, move || entries(&values)))))
}

pub(super) fn values(array: &Opened, matrix: &Arc<Matrix>, attribute: &Attribute) -> Result<Values, Unreadable> {
    let dtype = attribute.dtype()?;
    let files = array.fragments.iter().map(|fragment| fragment.values(attribute)).collect::<Result<_, _>>()?;
    Ok(Values { matrix: Arc::clone(matrix), dtype, fill: attribute.fill.clone(), files })
}

/// Counts the rows' cells, unless another attribute has.
pub(super) fn entries(values: &Arc<Values>) -> Result<Sparse> {
    let (matrix, entry_bytes) = (&values.matrix, values.dtype.entry_bytes() as u64);
    let starts = match (matrix.starts()?, values.per_cell() as u64) {
        (starts, 1) => starts,
        (starts, per_cell) => {
            let scaled = starts.iter().map(|start| start.saturating_mul(per_cell));
            memory::shared(memory::collect(scaled, PURPOSE)?, PURPOSE)?
        }
    };
    let mut borders = vec![0];
    for (row, pair) in starts.windows(2).enumerate() {
        if pair[1] - pair[0] > MAX_ROW_BYTES / entry_bytes {
            let reason = format!("row {row} has {} stored values, past the limit of 1 GiB", pair[1] - pair[0]);
            return Err(matrix.layers[0].rows.file.fault(reason));
        }
        let first = starts[borders[borders.len() - 1] as usize];
        let full = (pair[1] - first) * entry_bytes > BAND_BYTES;
        if row > 0 && (full || (row as u64).is_multiple_of(matrix.band_rows)) {
            memory::push(&mut borders, row as u64, PURPOSE)?;
        }
    }
    memory::push(&mut borders, starts.len() as u64 - 1, PURPOSE)?;
    let bands = Bands { values: Arc::clone(values), starts: Arc::clone(&starts), borders, held: Held::new() };
    Ok(Sparse { starts, entries: Arc::new(bands), entry_bytes })
}

#[derive(Debug)]
struct Bands {
    values: Arc<Values>,
    starts: Arc<[u64]>,
    /// Each band's first row, and then the count of rows.
    borders: Vec<u64>,
    held: Held,
}

impl Bands {
    fn offset(&self, row: u64) -> u64 {
        self.starts[row as usize] * self.values.dtype.entry_bytes() as u64
    }

    fn holding(&self, offset: u64) -> usize {
        self.borders.partition_point(|&row| self.offset(row) <= offset) - 1
    }
}

impl Source for Bands {
    fn read(&self, mut offset: u64, mut out: &mut [u8]) -> Result<()> {
        while !out.is_empty() {
            let band = self.holding(offset);
            let rows = self.borders[band]..self.borders[band + 1];
            let (start, end) = (self.offset(rows.start), self.offset(rows.end));
            let piece = out.split_off_mut(..out.len().min((end - offset) as usize)).expect("within the buffer");
            let (decode, bytes) =
                (|out: &mut [u8]| self.values.decode(&self.starts, rows, out), (end - start) as usize);
            match piece.len() == bytes {
                true => decode(piece),
                false => self.held.read(band, bytes, (offset - start) as usize, piece, decode),
            }?;
            offset += piece.len() as u64;
        }
        Ok(())
    }

    fn prefetch(&self, bytes: Range<u64>) -> bool {
        if bytes.is_empty() {
            return false;
        }
        let rows = self.borders[self.holding(bytes.start)]..self.borders[self.holding(bytes.end - 1) + 1];
        let mut cold = false;
        for tile in self.values.matrix.tiles(&rows) {
            for file in self.values.files_of(tile.layer) {
                cold |= file.prefetch(tile.number, 0..tile.cells * file.cell_bytes());
            }
        }
        cold
    }

    fn check(&self, _ranges: &[Range<u64>]) -> Result<()> {
        self.values.all_files().try_for_each(DataFile::check)
    }

    fn block_rows(&self) -> u64 {
        self.values.matrix.band_rows
    }

    fn checksums(&self) -> Checksums {
        tiles::checksums(self.values.all_files())
    }
}
