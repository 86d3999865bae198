//! Several tables in memory, opened in one call.

use std::collections::{BTreeSet, HashMap};

use crate::dataset::{Column, Dataset};
use crate::error::{ColumnKind, Error, Result, quoted};
use crate::format::{OpenOptions, RecordBatches};

/// The tables in memory of one call, so far.
#[derive(Default)]
pub(in crate::dataset) struct Tables {
    /// The names of each one's columns.
    names: Vec<BTreeSet<String>>,
    /// The first that has a column.
    firsts: HashMap<String, usize>,
}

impl Tables {
    /// Tables that share a column are shards. They must share all, or a column would slide against the others.
    pub(in crate::dataset) fn open(&mut self, batches: &RecordBatches, options: &OpenOptions) -> Result<Dataset> {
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
