//! Rows cut from flat columns.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::split::each_group_run;
use super::{Column, Dataset};
use crate::dtype::Field;
use crate::error::{ColumnKind, Error, Result, quoted};
use crate::memory::out_of_memory;
use crate::view::{Picks, Series, View};

/// How [`Dataset::windows_with`] cuts columns.
#[derive(Clone, Debug)]
pub struct Windowing {
    length: usize,
    stride: usize,
    groups: Option<String>,
    keep: Vec<String>,
}

impl Windowing {
    /// Windows of `length` rows, one every `stride`.
    pub fn new(length: usize, stride: usize) -> Self {
        Self { length, stride, groups: None, keep: Vec::new() }
    }

    /// Keeps each window within a series: the rows that have one value in this column, which must lie together. A
    /// warning says how many series are too short for a window.
    pub fn groups(self, column: impl Into<String>) -> Self {
        Self { groups: Some(column.into()), ..self }
    }

    /// Adds these columns, each with its value at a window's first row.
    pub fn keep(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.keep.extend(columns.into_iter().map(Into::into));
        self
    }
}

impl Dataset {
    /// One column, under the same name, whose row `r` is the `length` rows of `name` from `r * stride` on.
    ///
    /// Nothing is copied, and windows run across shards. Rows after the last whole window are left out. `@row` counts
    /// the windows.
    ///
    /// ```
    /// let tokens = bunchline::Dataset::from_vec("tokens", (0..8u16).collect(), &[8])?;
    /// let windows = tokens.windows("tokens", 4, 3)?;
    /// assert_eq!(windows.column("tokens")?.read::<u16>()?, [0, 1, 2, 3, 3, 4, 5, 6]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn windows(&self, name: &str, length: usize, stride: usize) -> Result<Self> {
        self.windows_with([name], &Windowing::new(length, stride))
    }

    /// As [`windows`](Self::windows), for several columns at once and perhaps within series.
    ///
    /// ```
    /// use bunchline::{Dataset, Windowing};
    /// let sales = Dataset::from_vec("sales", vec![1u8, 2, 3, 7, 8], &[5])?;
    /// let shop = Dataset::from_vec("shop", vec![0u8, 0, 0, 1, 1], &[5])?;
    /// let how = Windowing::new(2, 1).groups("shop").keep(["shop"]);
    /// let windows = Dataset::join([sales, shop])?.windows_with(["sales"], &how)?;
    /// assert_eq!(windows.column("sales")?.read::<u8>()?, [1, 2, 2, 3, 7, 8]);
    /// assert_eq!(windows.column("shop")?.read::<u8>()?, [0, 0, 1]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn windows_with(&self, columns: impl IntoIterator<Item = impl AsRef<str>>, how: &Windowing) -> Result<Self> {
        self.refuse_mix("cut each source into windows, then mix them")?;
        let (cut, kept) = (self.select(columns)?, self.select(&how.keep)?);
        let Some(first) = cut.columns.first() else { return Err(Error::usage("windows need at least one column")) };
        let frames = cut.columns.iter().map(Column::field).collect::<Result<Vec<_>>>()?;
        if how.length == 0 || how.stride == 0 {
            return Err(Error::usage("the length and the stride of windows must be at least 1"));
        }
        for frame in frames {
            Field::new(frame.name(), frame.dtype(), &[&[how.length], frame.row_shape()].concat())?;
            if kept.column(frame.name()).is_ok() {
                let reason = "it cannot be both cut and kept; slice the first value from its windows";
                return Err(Error::column(frame.name(), ColumnKind::Duplicate.because(reason)));
            }
        }
        kept.columns.iter().filter(|column| !column.has_rows()).try_for_each(|column| column.field().map(drop))?;
        let others = how.keep.iter().chain(&how.groups).map(String::as_str);
        let frame_count = self.select(cut.columns.iter().map(Column::name).chain(others))?.rows()?;
        let length = how.length as u64;
        let Some(last_start) = frame_count.checked_sub(length) else {
            return Err(first.fault(format!("it has {frame_count} rows, too few for a window of {length}")));
        };
        // Any larger stride gives the same single window, and this one cannot overflow.
        let stride = (how.stride as u64).min(frame_count);
        let series = how.groups.as_ref().map(|name| series(self.column(name)?, length, stride)).transpose()?;
        let rows = series.as_ref().map_or(last_start / stride + 1, |series| series.windows());

        let mut columns = Vec::new();
        for column in cut.columns.iter() {
            columns.push(column.regrouped(
                [&[rows, length], &column.shape()[1..]].concat(),
                |frames| match &series {
                    Some(series) => frames.windows_within(length, stride, series),
                    None => frames.windows(length, stride),
                },
            )?);
        }
        if !kept.columns.is_empty() {
            let starts =
                series.map_or(Ok(Picks::step(0, stride as i64, rows)), |series| series.first_frames(stride))?;
            let pick = |frames: &View| View { block_rows: frames.block_rows.div_ceil(stride), ..frames.pick(&starts) };
            for column in kept.columns.iter() {
                columns.push(column.regrouped([&[rows], &column.shape()[1..]].concat(), pick)?);
            }
        }
        Ok(self.with_columns(columns))
    }
}

/// The series that `groups` names and that have a window.
fn series(groups: &Column, length: u64, stride: u64) -> Result<Arc<Series>> {
    let (mut series, mut all, mut short, mut longest) = (Series::default(), 0u64, 0u64, 0);
    each_series(groups, |rows| {
        let frames = rows.end - rows.start;
        (all, short, longest) = (all + 1, short + u64::from(frames < length), frames.max(longest));
        frames.checked_sub(length).map_or(Ok(()), |last_start| series.push(rows.start, last_start / stride + 1))
    })?;
    if short == all {
        let reason = format!("the longest of its {all} series has {longest} rows, too few for a window of {length}");
        return Err(groups.fault(reason));
    }
    if short > 0 {
        let name = quoted(groups.name());
        log::warn!("column {name}: {short} of its {all} series are too short for a window of {length}, and give none");
    }
    Ok(series.into())
}

/// Calls `visit` with the rows of each value of `groups`, which has rows. It fails where a value comes back.
fn each_series(groups: &Column, mut visit: impl FnMut(Range<u64>) -> Result<()>) -> Result<()> {
    let (mut starts, mut current) = (HashMap::new(), None::<(u64, u64)>);
    each_group_run(groups, 0, |key, rows| {
        match current {
            Some((same, _)) if same == key => return Ok(()),
            Some((_, start)) => visit(start..rows.start)?,
            None => {}
        }
        current = Some((key, rows.start));
        starts.try_reserve(1).map_err(|_| out_of_memory(32 * starts.len(), "the list of series"))?;
        starts.insert(key, rows.start).map_or(Ok(()), |earlier| {
            let reason = format!(
                "the series that starts at row {earlier} comes back here, after another; sort the rows by series and \
                 then by time, or take them in that order"
            );
            Err(groups.fault_at(rows.start, reason))
        })
    })?;
    current.map_or(Ok(()), |(_, start)| visit(start..groups.shape()[0]))
}
