//! What Parquet, Arrow and frames share: their columns have types, and are decoded in independent pieces.

use std::fmt::Display;
use std::path::Path;

use super::{Heading, NULLS, SKIP, TableOptions, Writer, nothing_to_read};
use crate::dtype::{DType, Field};
use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::format::OpenOptions;
use crate::{memory, parallel};

pub(in crate::format) const MAX_NESTING: usize = 32;
/// Each holds a page or a buffer in memory, and all write to one file.
const MAX_THREADS: usize = 8;
/// What a column holds that has a unit.
const TIMES: &str = "dates or times, which --times or times= keeps as i64";

/// Decides which of a file's columns are converted.
pub(in crate::format) struct Chooser<'a> {
    path: &'a Path,
    options: &'a TableOptions,
    /// The column that `NAME=PATH` picks.
    only: Option<&'a str>,
    left_out: Vec<(String, String)>,
}

impl<'a> Chooser<'a> {
    pub(in crate::format) fn new(path: &'a Path, options: &'a OpenOptions, has_column: impl Fn(&str) -> bool) -> Self {
        Self {
            path,
            options: &options.table,
            only: options.picked().filter(|name| has_column(name)),
            left_out: Vec::new(),
        }
    }

    /// `found` is the column's heading, or else what it holds.
    pub(in crate::format) fn choose(&mut self, name: &str, found: Result<Heading, String>) -> Result<Option<Heading>> {
        let as_times = self.only.is_some() || self.options.times.iter().any(|times| times == name);
        let wanted = as_times || self.options.wants(name);
        let refuse = |holds: &str, remedy: &str| {
            let reason = FormatKind::Unsupported.because(format!("column {} holds {holds}{remedy}", quoted(name)));
            Err(Error::format(self.path, reason))
        };
        let found = match found {
            Err(holds) if holds == NULLS && self.options.is_text(name) => Ok(Heading::text(name)),
            found => found,
        };
        let holds = match found {
            _ if self.options.skips(name) || self.only.is_some_and(|only| only != name) => return Ok(None),
            Ok(heading) if heading.unit.is_some() && wanted && !as_times => return refuse(TIMES, ""),
            Ok(heading) if heading.text && as_times && self.only.is_none() => {
                return refuse("text", ", not times; save it as timestamps or dates");
            }
            Ok(heading) if wanted => return Ok(Some(heading)),
            Err(holds) if wanted && holds != NULLS => {
                return refuse(&holds, ", and only numbers, times and text can be read");
            }
            Ok(_) if name.starts_with("__index_level_") => "the index of pandas".into(),
            Ok(heading) if heading.unit.is_some() => TIMES.into(),
            Ok(heading) if !heading.text => return Ok(Some(heading)),
            Ok(_) => "text".into(),
            Err(holds) => holds,
        };
        self.left_out.push((name.into(), holds));
        Ok(None)
    }

    /// Gives a column of lists the shape of its first list. False if it has none, in a file without rows.
    pub(in crate::format) fn shape(&self, heading: &mut Heading, first: Option<Vec<u64>>, rows: u64) -> Result<bool> {
        let fault = |Reason { kind, text }: Reason| {
            Error::format(self.path, kind.because(format!("column {}: {text}; {SKIP}", quoted(&heading.name))))
        };
        let Some(shape) = first else {
            return if rows == 0 {
                Ok(false)
            } else {
                Err(fault(FormatKind::BadCell.because("all its lists are empty")))
            };
        };
        let axes: Vec<_> = shape.iter().map(|&axis| axis as usize).collect();
        Field::new("", heading.dtype, &axes)
            .map_err(|_| fault(FormatKind::Limit.because("its rows are past the limit of 1 GiB")))?;
        heading.row_shape = shape;
        Ok(true)
    }

    pub(in crate::format) fn finish(self, chosen: usize) -> Result<()> {
        // Other shards may have numbers under these names.
        let may_be_filled = |(name, holds): &(String, String)| holds == NULLS || self.options.fill_for(name).is_some();
        if chosen == 0 && !self.left_out.is_empty() && !self.left_out.iter().any(may_be_filled) {
            return Err(nothing_to_read(self.path, &self.left_out));
        }
        self.options.leave_out(self.path, &self.left_out);
        Ok(())
    }
}

impl Heading {
    /// A column of decimals, which are whole numbers where no digits follow the point.
    pub(in crate::format) fn decimals(name: &str, scale: i32) -> Self {
        Self::numbers(name, if scale == 0 { DType::I64 } else { DType::F64 })
    }
}

impl Writer<'_> {
    pub(in crate::format) fn decimal(&mut self, digits: i128, scale: i32) -> Result<()> {
        if scale == 0 {
            let value = i64::try_from(digits)
                .map_err(|_| self.fault(FormatKind::BadCell.because(format!("{digits} does not fit i64; {SKIP}"))))?;
            return self.bytes(&value.to_le_bytes());
        }
        // The quotient of two exact floats is rounded once. Beyond them, the parser does the same.
        let value = if digits.unsigned_abs() < 1 << 53 && (1..=22).contains(&scale) {
            digits as f64 / 10i128.pow(scale as u32) as f64
        } else {
            format!("{digits}e{}", -i64::from(scale)).parse().unwrap_or(f64::NAN)
        };
        self.bytes(&value.to_le_bytes())
    }

    pub(in crate::format) fn nulls(&mut self, elements: u64) -> Result<()> {
        self.missing(elements, || "null".into())
    }

    /// Adds a row to a ragged column for a list that is null. Where gaps are filled, it is empty.
    pub(in crate::format) fn null_list(&mut self) -> Result<()> {
        self.nulls(0).and_then(|()| self.list(0))
    }

    pub(in crate::format) fn uneven(&self, length: u64, expected: u64) -> Error {
        self.fault(FormatKind::BadCell.because(format!(
            "a list within it has {length} values, where the first has {expected} values, and only the outermost lists \
             may differ in length; pad them alike, or {SKIP}"
        )))
    }
}

pub(in crate::format) fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::format(
        path,
        FormatKind::Damaged
            .because(format!("the file is damaged: {}; copy or download it again", quoted(&cause.to_string()))),
    )
}

/// Runs the tasks `0..count`. The error is that of the first to fail, whatever the timing.
pub(in crate::format) fn in_parallel<T: Send>(
    count: usize,
    task: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let task = |index| crate::watch::tick("converting", index as u64, count as u64).and_then(|()| task(index));
    // The results are listed, in lists that double as they grow.
    memory::require(count.saturating_mul(4 * size_of::<(usize, Result<T>)>()), "the list of a table's pieces")?;
    parallel::map(count, parallel::threads(MAX_THREADS), task)
}
