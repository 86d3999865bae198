//! Reading a packed sparse column: each row's length, and the indices and values of its entries.

use std::sync::Arc;

use super::column::{Stored, Tensors};
use super::grid::{CHUNK_BYTES, Grid};
use super::index::Index;
use crate::dtype::{DType, Field};
use crate::error::{Error, FormatKind, Result};
use crate::memory;
use crate::source::Source;
use crate::view::{Blame, Csr, Layout, Sparse, SparseRows, Starts};

/// One file's part of a sparse column.
pub(super) struct StoredSparse {
    pub field: Field,
    pub lengths: Arc<dyn Source>,
    /// Only the rows' lengths tell whether these and the values have the right sizes.
    pub indices: Tensors,
    pub values: Tensors,
    pub rows: u64,
    pub tile_rows: u64,
    pub first_row: u64,
    pub blame: Blame,
}

impl StoredSparse {
    pub fn into_layout(self) -> Layout {
        let (dtype, row_elements) = (self.field.dtype(), self.field.row_elements() as u64);
        Layout::Sparse(SparseRows::new(dtype, row_elements, move || self.open()))
    }

    fn open(&self) -> Result<Sparse> {
        let (dtype, row_elements, starts) = (self.field.dtype(), self.field.row_elements() as u64, self.starts()?);
        let stream = |Tensors { data, index, pipeline }: &Tensors, dtype: DType| {
            let (grid, entries) =
                (Grid::ragged(starts.clone(), dtype.size() as u64, self.tile_rows)?, starts[starts.len() - 1]);
            if index.len() / pipeline.index_bytes() != grid.chunks()
                || (pipeline.is_empty() && data.len() != grid.bytes())
            {
                return Err((self.blame)(
                    FormatKind::Damaged
                        .because(format!("its tensors do not hold the {entries} entries that its rows have")),
                ));
            }
            let (name, data, index) = (self.field.name().into(), data.clone(), Index::new(index.clone()));
            let stored = Stored { name, data, index, grid, first_row: self.first_row };
            Ok(stored.into_source(pipeline.clone()))
        };
        let (indices, values) = (stream(&self.indices, DType::U32)?, stream(&self.values, dtype)?);
        let (index_dtype, first_row, blame) = (DType::U32, self.first_row, self.blame.clone());
        Ok(Csr { dtype, row_elements, starts, indices, index_dtype, values, first_row, blame }.into_sparse())
    }

    fn starts(&self) -> Result<Starts> {
        const STEP_ROWS: u64 = 1 << 18;
        const PURPOSE: &str = "the index of sparse rows";

        // What the file has room for bounds what is allocated later.
        let most = (self.indices.index.len() / self.indices.pipeline.index_bytes()).saturating_mul(CHUNK_BYTES / 4);
        let (mut starts, mut lengths, mut end) = (vec![0], Vec::new(), 0);
        for first in (0..self.rows).step_by(STEP_ROWS as usize) {
            crate::watch::tick("indexing", first, self.rows)?;
            memory::resize(&mut lengths, STEP_ROWS.min(self.rows - first) as usize, 0u32, PURPOSE)?;
            self.lengths.read_at(4 * first, bytemuck::cast_slice_mut(&mut lengths)).map_err(|error| match error {
                // Without all the lengths, no row of this file can be found.
                Error::Damaged { path, column, .. } => {
                    Error::Damaged { path, column, rows: self.first_row..self.first_row + self.rows }
                }
                other => other,
            })?;
            for (row, &length) in (self.first_row + first..).zip(&lengths) {
                end += u64::from(length);
                if length as usize > self.field.row_elements() || end > most {
                    return Err((self.blame)(
                        FormatKind::Damaged
                            .because(format!("row {row} claims {length} entries, more than it has room for")),
                    ));
                }
                memory::push(&mut starts, end, PURPOSE)?;
            }
        }
        Ok(starts.into())
    }
}
