//! Datasets from Arrow record batches.

use std::collections::{BTreeSet, HashMap};

use arrow_array::RecordBatchReader;

use super::{Column, Dataset, Input};
use crate::error::{ColumnKind, Error, Result, quoted};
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

/// The tables in memory of one call, so far.
#[derive(Default)]
pub(super) struct Tables {
    /// The names of each one's columns.
    names: Vec<BTreeSet<String>>,
    /// The first that has a column.
    firsts: HashMap<String, usize>,
}

impl Tables {
    /// Tables that share a column are shards. They must share all, or a column would slide against the others.
    pub(super) fn open(&mut self, batches: &RecordBatches, options: &OpenOptions) -> Result<Dataset> {
        let (arrays, this) = (batches.open(options)?, self.names.len());
        let names = BTreeSet::from_iter(arrays.iter().map(|(name, _)| name.clone()));
        let firsts = BTreeSet::from_iter(names.iter().map(|name| *self.firsts.entry(name.clone()).or_insert(this)));
        for other in firsts.into_iter().filter(|&other| other != this) {
            if let Some(name) = self.names[other].symmetric_difference(&names).next() {
                let lacking = if names.contains(name) { other } else { this };
                let reason = format!(
                    "table {lacking} (counted from 0) of those in memory lacks it, or has only nulls in it; give each \
                     of them {}, or skip it",
                    quoted(name)
                );
                return Err(Error::column(name, ColumnKind::ShardsDisagree.because(reason)));
            }
        }
        self.names.push(names);
        Dataset::from_columns(arrays.into_iter().map(|(name, array)| Column::new(name, array, None)))
    }
}

impl Dataset {
    /// As [`OpenOptions::batches`], with the default options.
    pub fn from_batches(reader: impl RecordBatchReader) -> Result<Self> {
        Self::options().batches(reader)
    }
}
