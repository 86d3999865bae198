//! Columns whose rows differ in length.

use std::sync::Arc;

use super::{Column, Dataset};
use crate::dtype::Field;
use crate::error::{ColumnKind, Error, Result};
use crate::format::Array;
use crate::source::Plain;
use crate::tile::{Tile, shape_bytes};
use crate::view::{Layout, Lists, RaggedRows};
use crate::{memory, watch};

impl Dataset {
    /// One [ragged](Column::is_ragged) column, without a copy of its values. Each cell of `values` is an entry of
    /// `entry_shape`, such as a token (`&[]`) or a frame (`&[80]`). Row `r` has the entries from `offsets[r]` to
    /// `offsets[r + 1]`, and together the rows have all of them.
    ///
    /// ```
    /// use bunchline::{Dataset, Tile};
    /// let data = Dataset::from_ragged("ids", Tile::from_vec(vec![7i32, 8, 9], 3, 1)?, &[0, 2, 3], &[])?;
    /// assert_eq!(data.column("ids")?.offsets()?, [0, 2, 3]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn from_ragged(name: impl Into<String>, values: Tile, offsets: &[u64], entry_shape: &[usize]) -> Result<Self> {
        let (name, dtype, entry_bytes) = (name.into(), values.dtype(), values.cell_bytes() as u64);
        let fault = |reason: String| Error::column(&name, ColumnKind::BadValue.because(reason));
        let entry_shape = Vec::from_iter(entry_shape.iter().map(|&axis| axis as u64));
        if entry_bytes == 0 || shape_bytes(dtype, &entry_shape) != Some(entry_bytes) {
            return Err(fault(format!("a cell of {entry_bytes} bytes is no entry of {dtype} {entry_shape:?}")));
        }
        if (offsets.first(), offsets.last()) != (Some(&0), Some(&values.cells())) {
            return Err(fault(format!("its offsets must run from 0 to its {} entries", values.cells())));
        }
        let rows = offsets.len() as u64 - 1;
        for (row, pair) in (0..).zip(offsets.windows(2)) {
            watch::tick_turn("indexing", row, rows)?;
            if pair[0] > pair[1] {
                return Err(fault(format!("row {row} (counted from 0) has the offsets {pair:?}, which fall")));
            }
        }
        let starts = memory::concat(&[offsets], "the index of a column's rows")?.into();
        let lists = Lists { starts, entries: Arc::new(Plain(values.into())), entry_bytes };
        let layout = Layout::Ragged(RaggedRows::new(move || Ok(lists.clone())));
        let array = Array::new(dtype, [&[rows, 0], &entry_shape[..]].concat(), layout);
        Self::from_columns([Column::new(name, array, None)])
    }
}

impl Column {
    /// Whether its rows differ in the length of their first axis. In its [shape](Self::shape) that axis is 0.
    pub fn is_ragged(&self) -> bool {
        self.view().ragged().is_some()
    }

    /// For a ragged column, the entries before each row, and then their total.
    pub fn offsets(&self) -> Result<&[u64]> {
        Ok(&self.lists()?.starts)
    }

    /// A ragged column's rows. The first call may have to read much.
    pub(crate) fn lists(&self) -> Result<&Lists> {
        self.view().ragged().ok_or_else(|| self.fault("it is not ragged: its rows all have one shape"))?.opened()
    }

    /// What each entry of a ragged column holds.
    pub(crate) fn entry_field(&self) -> Result<Field> {
        Field::new(self.name(), self.dtype(), &Vec::from_iter(self.shape()[2..].iter().map(|&axis| axis as usize)))
    }

    pub(super) fn refuse_ragged(&self) -> Result<()> {
        if self.is_ragged() { Err(self.fault("it is ragged, and this needs rows of one shape")) } else { Ok(()) }
    }
}
