//! Merging the first two axes.

use std::collections::HashSet;

use super::{Column, Dataset};
use crate::error::{Error, Result, quoted};

impl Dataset {
    /// Merges the first two axes without a copy, so that `[sequences, context, width]` shuffles by token.
    ///
    /// A column with one axis, such as a label for each sequence, is repeated to match. The others must agree in their
    /// second axis. `@row` becomes `sequence * context + position`, with the sequence's number in the files.
    ///
    /// ```
    /// use bunchline::Dataset;
    /// let x = Dataset::from_vec("x", vec![0f32; 24], &[2, 3, 4])?;
    /// let y = Dataset::from_vec("y", vec![7u8, 8], &[2])?;
    /// let tokens = Dataset::join([x, y])?.flatten()?;
    /// assert_eq!(tokens.column("x")?.shape(), [6, 4]);
    /// assert_eq!(tokens.column("y")?.read::<u8>()?, [7, 7, 7, 8, 8, 8]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn flatten(&self) -> Result<Self> {
        self.flatten_only(self.default_columns().iter().filter(|column| column.shape().len() > 1).map(|it| it.name()))
    }

    /// As [`flatten`](Self::flatten), but merges only the named columns, and repeats the rows of all others.
    pub fn flatten_only(&self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        self.rows()?;
        let merged = columns.into_iter().map(|name| self.column(name.as_ref())).collect::<Result<Vec<_>>>()?;
        let times = second_axis(&merged)?;
        let merged: HashSet<_> = merged.into_iter().map(Column::name).collect();
        let flatten = |column: &Column| match column.shape() {
            _ if !column.has_rows() => Ok(column.clone()),
            [_, _, row_shape @ ..] if merged.contains(column.name()) => {
                column.multiply(times, row_shape, |view, row_bytes| view.cut(times, row_bytes))
            }
            shape => column.multiply(times, &shape[1..], |view, _| view.repeat(times)),
        };
        Ok(self.with_columns(self.columns.iter().map(flatten).collect::<Result<Vec<_>>>()?))
    }
}

fn second_axis(columns: &[&Column]) -> Result<u64> {
    if let Some(column) = columns.iter().find(|column| !column.has_rows() || column.shape().len() < 2) {
        let reason = format!("it is {} {:?}, so it has no two axes to merge", column.dtype(), column.shape());
        return Err(Error::column(column.name(), reason));
    }
    if let Some(column) = columns.iter().find(|column| column.is_ragged()) {
        let remedy = "set its rows end to end with concat, or name the other columns to merge";
        return Err(column.fault(format!("it is ragged, so its second axis has no one length; {remedy}")));
    }
    let Some(first) = columns.first() else {
        return Err(Error::Data("there is no column with two axes to merge".into()));
    };
    let Some(other) = columns.iter().find(|column| column.shape()[1] != first.shape()[1]) else {
        return Ok(first.shape()[1]);
    };
    let [first, other] = [first, other].map(|column| format!("{} is {:?}", quoted(column.name()), column.shape()));
    Err(Error::Data(format!(
        "cannot flatten columns that differ in their second axis: {first} and {other}; name those to merge, and the \
         rows of the others are repeated"
    )))
}
