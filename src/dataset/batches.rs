//! Datasets from Arrow record batches.

use arrow_array::RecordBatchReader;

use super::{Dataset, Input};
use crate::error::Result;
use crate::format::{OpenOptions, RecordBatches};

impl OpenOptions {
    /// Reads Arrow record batches as a table's file would be read. Columns of numbers without nulls stay in the batches'
    /// memory. To join them with other data, give [`RecordBatches`] to [`join`](Self::join).
    ///
    /// ```
    /// use std::sync::Arc;
    /// use bunchline::arrow_array::{ArrayRef, Float32Array, RecordBatch, RecordBatchIterator, StringArray};
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let x: ArrayRef = Arc::new(Float32Array::from(vec![0.5, 1.5]));
    /// let y: ArrayRef = Arc::new(StringArray::from(vec!["dog", "cat"]));
    /// let batch = RecordBatch::try_from_iter([("x", x), ("y", y)])?;
    /// let batches = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
    /// let data = bunchline::Dataset::options().label("y").batches(batches)?;
    /// assert_eq!(data.column("labels")?.read::<i64>()?, [1, 0]);
    /// # Ok(())
    /// # }
    /// ```
    pub fn batches(&self, reader: impl RecordBatchReader) -> Result<Dataset> {
        self.join([Input::Batches(RecordBatches::read(reader)?)])
    }
}

impl Dataset {
    /// As [`OpenOptions::batches`], with the default options.
    pub fn from_batches(reader: impl RecordBatchReader) -> Result<Self> {
        Self::options().batches(reader)
    }
}
