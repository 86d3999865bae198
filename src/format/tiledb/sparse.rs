//! An attribute of a sparse array as rows of entries, which are decoded a band at a time.

use std::ops::Range;
use std::sync::Arc;

use super::array::{Folder, describe};
use super::band::Values;
use super::fragment::Unreadable;
use super::matrix::Matrix;
use super::schema::{Attribute, Region};
use super::tiles;
use crate::dtype::NO_ELEMENT;
use crate::error::{FormatKind, Result};
use crate::format::Array;
use crate::memory;
use crate::source::{Backing, Chunked, Chunks};
use crate::view::{Layout, Sparse, SparseRows, Starts};

/// A band with more is cut into several, each of which decodes the tiles again.
const BAND_BYTES: u64 = 256 << 20;
const MAX_ROW_BYTES: u64 = 1 << 30;
const PURPOSE: &str = "the index of sparse rows";

pub(super) fn column(
    array: &Folder,
    matrix: &Arc<Matrix>,
    attribute: &Attribute,
    region: &Region,
) -> Result<Array, Unreadable> {
    let elements = matrix.width.saturating_mul(attribute.values.into());
    if attribute.dtype().is_ok() && elements >= NO_ELEMENT.into() {
        return Err(FormatKind::Limit
            .because(format!("a row has {elements} elements from the low end of its domain, past the limit of 2^32"))
            .into());
    }
    let (column, values) = (describe(attribute, region)?, Arc::new(values(array, matrix, attribute)?));
    let (dtype, checksums) = (values.dtype, tiles::checksums(values.all_files()));
    let rows = SparseRows::at(array.folder.is_far(), dtype, elements, move || entries(&values));
    Ok(column(Layout::Sparse(rows), matrix.band_rows, checksums))
}

pub(super) fn values(array: &Folder, matrix: &Arc<Matrix>, attribute: &Attribute) -> Result<Values, Unreadable> {
    let dtype = attribute.dtype()?;
    let files = array.each_fragment(|fragment| fragment.values(attribute))?;
    Ok(Values { matrix: Arc::clone(matrix), dtype, fill: attribute.fill.clone(), files })
}

/// Counts the rows' cells, unless another attribute has.
pub(super) fn entries(values: &Arc<Values>) -> Result<Sparse> {
    let (matrix, entry_bytes) = (&values.matrix, values.dtype.entry_bytes() as u64);
    let starts = match (matrix.starts()?, values.per_cell() as u64) {
        (starts, 1) => starts,
        (starts, per_cell) => {
            let scaled = starts.iter().map(|start| start.saturating_mul(per_cell));
            memory::collect(scaled, PURPOSE)?.into()
        }
    };
    let mut borders = vec![0];
    for (row, pair) in starts.windows(2).enumerate() {
        if pair[1] - pair[0] > MAX_ROW_BYTES / entry_bytes {
            let reason = FormatKind::Limit
                .because(format!("row {row} has {} stored values, past the limit of 1 GiB", pair[1] - pair[0]));
            return Err(matrix.layers[0].rows.file.fault(reason));
        }
        let first = starts[borders[borders.len() - 1] as usize];
        let full = (pair[1] - first) * entry_bytes > BAND_BYTES;
        if row > 0 && (full || (row as u64).is_multiple_of(matrix.band_rows)) {
            memory::push(&mut borders, row as u64, PURPOSE)?;
        }
    }
    memory::push(&mut borders, starts.len() as u64 - 1, PURPOSE)?;
    let bands = Bands { values: Arc::clone(values), starts: Arc::clone(&starts), borders };
    Ok(Sparse { starts, entries: Arc::new(Chunked::new(bands)), entry_bytes })
}

/// The entries, with a band of rows for a chunk.
#[derive(Debug)]
struct Bands {
    values: Arc<Values>,
    starts: Starts,
    /// Each band's first row, and then the count of rows.
    borders: Vec<u64>,
}

impl Bands {
    fn offset(&self, row: u64) -> u64 {
        self.starts[row as usize] * self.values.dtype.entry_bytes() as u64
    }

    fn rows(&self, bands: Range<u64>) -> Range<u64> {
        self.borders[bands.start as usize]..self.borders[bands.end as usize]
    }
}

impl Chunks for Bands {
    fn holding(&self, offset: u64) -> u64 {
        self.borders.partition_point(|&row| self.offset(row) <= offset) as u64 - 1
    }

    fn start(&self, band: u64) -> u64 {
        self.offset(self.borders[band as usize])
    }

    fn decode(&self, bands: Range<u64>, mut out: &mut [u8]) -> Result<()> {
        bands.filter(|&band| self.start(band) < self.start(band + 1)).try_for_each(|band| {
            let out =
                out.split_off_mut(..(self.start(band + 1) - self.start(band)) as usize).expect("within the buffer");
            self.values.decode(&self.starts, self.rows(band..band + 1), out)
        })
    }

    fn backing<'a>(&'a self, runs: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        for bands in runs {
            for tile in self.values.matrix.tiles(&self.rows(bands.clone()))? {
                self.values.files_of(tile.layer).for_each(|file| found.add(file.file(), [file.place(tile.number)]));
            }
        }
        Ok(())
    }
}
