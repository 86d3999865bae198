//! Rows that wait to be encoded, as the streams that they are stored in.

use std::ops::Range;

use super::grid::Grid;
use super::layout::Layout;
use crate::dtype::NO_ELEMENT;
use crate::error::Result;
use crate::memory;

const PURPOSE: &str = "a batch of tiles to pack";

/// Some rows of one column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Portion<'a> {
    /// Dense rows, or the entries of sparse or ragged ones.
    pub bytes: &'a [u8],
    /// Where each such row starts, and then where the last ends. Dense rows have none.
    pub borders: &'a [usize],
}

impl<'a> Portion<'a> {
    pub fn rows(self, rows: Range<usize>, dense_row_bytes: usize) -> &'a [u8] {
        let start = |row: usize| if self.borders.is_empty() { row * dense_row_bytes } else { self.borders[row] };
        &self.bytes[start(rows.start)..start(rows.end)]
    }
}

/// It starts a tile.
#[derive(Debug)]
pub(super) struct Batch {
    pub rows: u64,
    pub streams: Vec<Vec<u8>>,
}

impl Batch {
    pub fn new(layout: &Layout) -> Self {
        Self { rows: 0, streams: vec![Vec::new(); layout.streams.len()] }
    }

    pub fn push(&mut self, layout: &Layout, portions: &[Portion], rows: Range<usize>) -> Result<()> {
        let (mut streams, mut sorted) = (self.streams.iter_mut(), Vec::new());
        let mut next = || streams.next().expect("the layout made the streams");
        for (column, portion) in layout.columns.iter().zip(portions) {
            if portion.borders.is_empty() {
                memory::extend(next(), portion.rows(rows.clone(), column.field.row_bytes()), PURPOSE)?;
                continue;
            }
            if column.is_ragged() {
                let (lengths, entry_bytes) = (next(), column.field.row_bytes());
                for pair in portion.borders[rows.start..=rows.end].windows(2) {
                    memory::extend(lengths, &(((pair[1] - pair[0]) / entry_bytes) as u32).to_le_bytes(), PURPOSE)?;
                }
                memory::extend(next(), portion.rows(rows.clone(), 0), PURPOSE)?;
                continue;
            }
            let (lengths, indices, values) = (next(), next(), next());
            for row in rows.clone() {
                let (dtype, bytes) = (column.field.dtype(), portion.rows(row..row + 1, 0));
                memory::reserve(&mut sorted, bytes.len() / dtype.entry_bytes(), PURPOSE)?;
                sorted.extend(dtype.entries(bytes).filter(|&(element, _)| element != NO_ELEMENT));
                sorted.sort_unstable_by_key(|&(element, _)| element);
                memory::extend(lengths, &(sorted.len() as u32).to_le_bytes(), PURPOSE)?;
                memory::reserve(indices, 4 * sorted.len(), PURPOSE)?;
                memory::reserve(values, dtype.size() * sorted.len(), PURPOSE)?;
                for (element, value) in sorted.drain(..) {
                    indices.extend_from_slice(&element.to_le_bytes());
                    values.extend_from_slice(value);
                }
            }
        }
        self.rows += rows.len() as u64;
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.streams.iter().map(|stream| stream.len() as u64).sum()
    }

    pub fn grid(&self, layout: &Layout, stream: usize) -> Result<Grid> {
        let stream = &layout.streams[stream];
        let Some(lengths) = stream.lengths else {
            return Ok(Grid::new(self.rows, stream.unit_bytes, layout.tile_rows));
        };
        let ends = self.streams[lengths].as_chunks().0.iter().scan(0, |end, length| {
            *end += u64::from(u32::from_le_bytes(*length));
            Some(*end)
        });
        let starts = memory::collect([0].into_iter().chain(ends), PURPOSE)?;
        Grid::ragged(starts.into(), stream.unit_bytes, layout.tile_rows)
    }

    pub fn clear(&mut self) {
        self.streams.iter_mut().for_each(Vec::clear);
        self.rows = 0;
    }
}
