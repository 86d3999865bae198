//! Columns whose rows come from the user's own code.

use std::sync::Arc;

use super::{Column, Dataset};
use crate::error::{Error, Result};
use crate::format::Array;
use crate::source::{Custom, RowSource};
use crate::tile::shape_bytes;
use crate::view::MAX_ROWS;

impl Dataset {
    /// One column whose rows are read from `source` as they are needed. For several columns, [`join`](Self::join) one
    /// for each.
    pub fn from_source(source: impl RowSource) -> Result<Self> {
        Self::from_chunked_source(source, 1)
    }

    /// As [`from_source`](Self::from_source), for rows that are stored in chunks of `chunk_rows`, so that a part of a
    /// chunk costs as much as all of it.
    ///
    /// That is the smallest block in which a loader streams, so the order of streamed rows depends on it.
    pub fn from_chunked_source(source: impl RowSource, chunk_rows: u64) -> Result<Self> {
        let (field, rows) = (source.field()?, source.rows());
        let (name, dtype) = (field.name().to_owned(), field.dtype());
        if chunk_rows == 0 {
            return Err(Error::column(name, "its chunks have 0 rows; give 1 if any row can be read alone"));
        }
        let shape = Vec::from_iter([rows].into_iter().chain(field.row_shape().iter().map(|&axis| axis as u64)));
        if rows > MAX_ROWS || shape_bytes(dtype, &shape).is_none() {
            return Err(Error::column(name, format!("{dtype} {shape:?} is too large to address")));
        }
        let chunk_rows = chunk_rows.min(rows.max(1));
        let mut array = Array::dense(dtype, shape, Custom::new(Arc::new(source), &field, rows, chunk_rows));
        (array.view.block_rows, array.view.calls_user) = (chunk_rows, true);
        Self::from_columns([Column::new(name, array, None)])
    }
}
