//! The arrays of AnnData in memory.

use super::Column;
use crate::format::{AnnData, Array};

impl AnnData {
    /// A dense or a sparse array.
    pub fn add_column(&mut self, path: String, column: &Column) {
        let view = column.view().clone().with_names(None);
        self.add_array(path, Array { name: None, dtype: column.dtype(), shape: column.shape().into(), view });
    }
}
