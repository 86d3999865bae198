//! The options that concern tables and labels.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::quoted;
use crate::format::OpenOptions;
use crate::format::notes::{self, Note};

#[derive(Clone, Debug, Default)]
pub(crate) struct TableOptions {
    pub(crate) label: Option<String>,
    pub(crate) classes: Option<Vec<String>>,
    pub(crate) codes: Vec<String>,
    pub(crate) skip: Vec<String>,
    pub(in crate::format) fill: Option<f64>,
    /// The columns that the current call to `open_all` has left out so far.
    left_out: Arc<Mutex<HashSet<String>>>,
}

impl OpenOptions {
    /// Gives the columns `features` and `labels`, as [`Dataset::with_label`](crate::Dataset::with_label) does. A
    /// label of text becomes i64 codes, in the sorted order of its names over all shards.
    pub fn label(mut self, column: impl Into<String>) -> Self {
        self.table.label = Some(column.into());
        self
    }

    /// Fixes the label's codes, as [`Dataset::with_classes`](crate::Dataset::with_classes) does.
    pub fn classes(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.table.classes = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// The value for blanks, nulls and stray words in a table's numeric columns, which are otherwise errors. It
    /// must fit each column that needs it.
    pub fn fill(mut self, value: f64) -> Self {
        self.table.fill = Some(value);
        self
    }

    /// Text columns of a table to keep, as i64 codes. Others are left out, except the label.
    pub fn codes(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.table.codes = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Columns to leave out. A table's are not read, so they may hold anything.
    pub fn skip(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.table.skip = columns.into_iter().map(Into::into).collect();
        self
    }
}

impl TableOptions {
    /// A copy for one call to `open_all`.
    pub(crate) fn begin(&self) -> Self {
        Self { left_out: Arc::default(), ..self.clone() }
    }

    /// All that can change what a table is converted to, for the key of a kept conversion.
    pub(in crate::format) fn affecting_conversion(&self) -> String {
        let Self { label, classes, codes, skip, fill, left_out: _ } = self;
        let [codes, skip] = [codes, skip].map(BTreeSet::from_iter);
        // The classes themselves are applied later.
        format!("{:?}", (label, classes.is_some(), codes, skip, fill.map(f64::to_bits)))
    }

    pub(crate) fn has_left_out(&self, name: &str) -> bool {
        self.left_out.lock().unwrap_or_else(PoisonError::into_inner).contains(name)
    }

    pub(in crate::format) fn is_label(&self, name: &str) -> bool {
        self.label.as_deref() == Some(name)
    }

    pub(in crate::format) fn wants(&self, name: &str) -> bool {
        self.is_label(name) || self.codes.iter().any(|wanted| wanted == name)
    }

    /// Whether the user leaves this column out.
    pub(in crate::format) fn skips(&self, name: &str) -> bool {
        let skipped = self.skip.iter().any(|skipped| skipped == name);
        if skipped && !notes::hold(|| Note::Skipped(name.into())) {
            self.note_left_out(name);
        }
        skipped
    }

    /// Warns of columns that are left out, each with what it holds, once for all shards.
    pub(in crate::format) fn leave_out(&self, path: &Path, columns: &[(String, String)]) {
        if notes::hold(|| Note::LeftOut(columns.into())) {
            return;
        }
        let new = columns.iter().filter(|(name, _)| self.note_left_out(name));
        let new: Vec<_> = new.map(|(name, holds)| format!("{} ({holds})", quoted(name))).collect();
        if !new.is_empty() {
            log::warn!("{path:?}: leaving out {}", crate::error::listing(new.into_iter()));
        }
    }

    fn note_left_out(&self, name: &str) -> bool {
        self.left_out.lock().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned())
    }
}
