//! The methods of [`OpenOptions`] that concern tables and labels.

use crate::format::OpenOptions;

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

    /// As [`fill`](Self::fill), for one column. It comes before the value for all.
    pub fn fill_column(mut self, column: impl Into<String>, value: f64) -> Self {
        self.table.fills.insert(column.into(), value);
        self
    }

    /// The class that a blank or unseen value gets, in the label and in the columns of [`codes`](Self::codes). Each
    /// column with classes then has this one, whether or not a row needs it, and numbers in `codes` become classes too.
    pub fn unknown(mut self, class: impl Into<String>) -> Self {
        self.table.unknown = Some(class.into());
        self
    }

    /// Whether the first line of a text file names its columns. By default its cells decide.
    pub fn header(mut self, header: bool) -> Self {
        self.table.header = Some(header);
        self
    }

    /// Columns of timestamps, dates or durations to keep, as i64 counts of their [unit](crate::TimeUnit).
    pub fn times(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.table.times = columns.into_iter().map(Into::into).collect();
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
