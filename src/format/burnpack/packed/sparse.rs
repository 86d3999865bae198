//! Reading a packed sparse column: each row's length, and the indices and values of its entries.

use super::column::Tensors;
use super::lengths::Lengths;
use crate::dtype::{DType, Field};
use crate::error::Result;
use crate::view::{Csr, Layout, Sparse, SparseRows};

/// One file's part of a sparse column.
pub(super) struct StoredSparse {
    pub field: Field,
    pub lengths: Lengths,
    pub indices: Tensors,
    pub values: Tensors,
}

impl StoredSparse {
    pub fn into_layout(self) -> Layout {
        let (dtype, row_elements) = (self.field.dtype(), self.field.row_elements() as u64);
        Layout::Sparse(SparseRows::at(self.values.data.file.is_far(), dtype, row_elements, move || self.open()))
    }

    fn open(&self) -> Result<Sparse> {
        let (dtype, row_elements, lengths) = (self.field.dtype(), self.field.row_elements() as u64, &self.lengths);
        let starts = lengths.starts(row_elements, &self.indices, 4)?;
        let indices = lengths.stream(&self.indices, &starts, 4)?;
        let values = lengths.stream(&self.values, &starts, dtype.size() as u64)?;
        let (index_dtype, first_row, blame) = (DType::U32, lengths.first_row, lengths.blame.clone());
        Ok(Csr { dtype, row_elements, starts, indices, index_dtype, values, first_row, blame }.into_sparse())
    }
}
