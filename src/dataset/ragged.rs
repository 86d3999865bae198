//! Columns whose rows differ in length.

use std::sync::Arc;

use super::{Column, Dataset};
use crate::dtype::{Element, Field};
use crate::error::{ColumnKind, Error, Result};
use crate::format::Array;
use crate::source::Plain;
use crate::tile::{Tile, shape_bytes};
use crate::view::{Layout, Lists, Picks, RaggedRows, View};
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
        let (entries, rows) = (values.cells(), offsets.len().saturating_sub(1) as u64);
        let rule = format!("the offsets must rise from 0 to the {entries} entries, with one more than there are rows");
        if offsets.first() != Some(&0) {
            return Err(fault(format!("row 0 does not start at 0; {rule}")));
        }
        for (row, pair) in (0..).zip(offsets.windows(2)) {
            watch::tick_turn("indexing", row, rows)?;
            if pair[0] > pair[1] || pair[1] > entries {
                return Err(fault(format!("row {row} (counted from 0) has the offsets {pair:?}; {rule}")));
            }
        }
        if let Some(end) = offsets.last().filter(|&&end| end != entries) {
            return Err(fault(format!("row {rows} (counted from 0) starts at {end} and has no end; {rule}")));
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

    /// A ragged column's entries end to end, as a column with a row for each. [`offsets`](Self::offsets) cut it into
    /// the rows.
    pub fn values(&self) -> Result<Self> {
        self.flat(None)
    }

    /// Copies one row into memory, row-major, be it ragged or not. `T` is as for [`read`](Self::read).
    ///
    /// ```
    /// use bunchline::{Dataset, Tile};
    /// let data = Dataset::from_ragged("ids", Tile::from_vec(vec![7i32, 8, 9], 3, 1)?, &[0, 2, 3], &[])?;
    /// assert_eq!(data.column("ids")?.read_row::<i32>(0)?, [7, 8]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn read_row<T: Element>(&self, row: u64) -> Result<Vec<T>> {
        let rows = self.shape().first().copied().filter(|_| self.has_rows()).unwrap_or(0);
        if row >= rows {
            return Err(self.fault(format!("cannot read row {row}: it has {rows} rows")));
        }
        let one = self.take(&Picks::range(row..row + 1))?;
        if self.is_ragged() { one.values()?.read() } else { one.read() }
    }

    /// As [`values`](Self::values), with an element after each row.
    pub(super) fn flat(&self, separator: Option<[u8; 8]>) -> Result<Self> {
        let view = self.view().entries(self.lists()?, separator);
        self.regrouped([&[view.rows], &self.shape()[2..]].concat(), |_| view)
    }

    /// It as a ragged column. The first axis of rows of one shape becomes the one that varies.
    pub(crate) fn to_ragged(&self) -> Result<Self> {
        if self.is_ragged() {
            return Ok(self.clone());
        }
        self.field()?;
        self.refuse_packed()?;
        let (length, entry_shape) = match self.shape() {
            [_, length, entry_shape @ ..] if !entry_shape.contains(&0) => (*length, entry_shape),
            shape => return Err(self.fault(format!("it is {} {shape:?}, so its rows are no lists", self.dtype()))),
        };
        let entry_bytes = entry_shape.iter().product::<u64>() * self.dtype().size() as u64;
        let shape = [&[self.shape()[0], 0], entry_shape].concat();
        let make = |views: Vec<&View>| Ok(views[0].as_ragged(length, entry_bytes));
        Self::made_from(&[self], self.name().into(), self.dtype(), shape, make)
    }

    /// Where some shards are ragged, so become those whose rows have one length.
    pub(super) fn share_raggedness(shards: &mut [Self]) -> Result<()> {
        let Some(entry_shape) = shards.iter().find(|it| it.is_ragged()).map(|it| it.shape()[2..].to_vec()) else {
            return Ok(());
        };
        for shard in shards.iter_mut().filter(|it| it.shape().get(2..) == Some(&entry_shape)) {
            *shard = shard.to_ragged()?;
        }
        Ok(())
    }

    /// Its shape for a person, as in `[1000, ?, 80]`.
    pub fn shape_text(&self) -> String {
        let axis =
            |(nth, axis): (usize, &u64)| if nth == 1 && self.is_ragged() { "?".into() } else { axis.to_string() };
        format!("[{}]", Vec::from_iter(self.shape().iter().enumerate().map(axis)).join(", "))
    }

    /// What each of its rows holds, or each entry if it is ragged.
    pub(crate) fn unit_field(&self) -> Result<Field> {
        if self.is_ragged() { self.entry_field() } else { self.field() }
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
        if !self.is_ragged() {
            return Ok(());
        }
        Err(self.fault(format!(
            "it is ragged, {}, and this needs rows of one shape; leave it out, or set its rows end to end with concat",
            self.shape_text()
        )))
    }
}
