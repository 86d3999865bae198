//! Checking a grid, and choosing its smallest block.

use super::cells::Cells;
use super::cuts::Cuts;
use super::layout::Grid;
use crate::codec::{CachedChunks, Pipeline};
use crate::error::{FormatKind, Reason};
use crate::format::swapped::from_big_endian;
use crate::format::{Array, array_bytes};
use crate::view::Checksums;

/// A chunk that has filters, when decoded.
const MAX_CHUNK_BYTES: u64 = 1 << 30;
/// All the chunks that a row is spread over, when decoded. They are held while their rows are read.
const MAX_BAND_BYTES: u64 = 2 << 30;
const PAGE_BYTES: u64 = 4 << 10;

impl Grid {
    /// The array, with no name. It reads nothing.
    pub fn into_array(self) -> Result<Array, Reason> {
        let Self { name, dtype, shape, chunk_shape, axes, big_endian, mut fill, filters, places } = self;
        let (bytes, element_bytes) = (array_bytes(dtype, &shape)?, dtype.size() as u64);
        let is_order = axes.len() == shape.len() && (0..shape.len()).all(|axis| axes.contains(&axis));
        if chunk_shape.len() != shape.len() || !is_order || (bytes > 0 && chunk_shape.contains(&0)) {
            return Err(FormatKind::Damaged.because(format!(
                "chunks of {chunk_shape:?}, with their axes in the order {axes:?}, do not fit its shape of {shape:?}"
            )));
        }
        array_bytes(dtype, &chunk_shape)?;
        // A scalar is one row. Nothing is ever read of an empty array, so any grid will do for it.
        let cuts = if shape.is_empty() || bytes == 0 {
            Cuts::new(&[1], &[1], &[0], element_bytes)
        } else {
            Cuts::new(&shape, &chunk_shape, &axes, element_bytes)
        };
        let (pipeline, chunk_bytes) = (Pipeline::new(filters)?, cuts.chunk_bytes());
        let band_bytes = chunk_bytes.saturating_mul(cuts.chunks_across());
        if !pipeline.is_empty() && (chunk_bytes > MAX_CHUNK_BYTES || band_bytes > MAX_BAND_BYTES) {
            return Err(FormatKind::Limit.because(format!(
                "with chunks of {chunk_shape:?}, one row takes decoding {band_bytes} bytes, past the limit of 1 GiB in a \
                 chunk and 2 GiB in all; save it with chunks of fewer rows"
            )));
        }
        let needed = match pipeline.is_empty() {
            false => u64::MAX,
            true if cuts.holds_rows() => 1,
            true => PAGE_BYTES.div_ceil(cuts.row_stride()),
        };
        let block_rows = [&chunk_shape, &shape].iter().filter_map(|it| it.first().copied()).fold(needed, u64::min);
        let block_rows = if shape.is_empty() { 1 } else { block_rows.max(1) };
        let checksums = if pipeline.has_checksum() { Checksums::All } else { Checksums::None };
        if big_endian {
            fill.reverse();
        }
        let (cached, reads) = (CachedChunks::new(), 0.into());
        let cells = Cells { name, bytes, cuts, fill, pipeline, places, cached, band_bytes, reads };
        let stored = Array::dense(dtype, shape, cells);
        let mut array = if big_endian { from_big_endian(stored) } else { stored };
        (array.view.block_rows, array.view.checksums) = (block_rows, checksums);
        Ok(array)
    }
}

/// For an array that is fed beside others. One value a row, such as a label, comes in chunks of very many rows, which
/// would set the block of all columns. Where all those chunks fit the chunk cache, they need not.
pub(in crate::format) fn as_column(mut array: Array) -> Array {
    const MAX_HELD_BYTES: u64 = 128 << 20;

    if array.view.row_bytes == array.dtype.size() as u64 && array.view.bytes() <= MAX_HELD_BYTES {
        array.view.block_rows = 1;
    }
    array
}
