//! What the table formats share: their columns are converted side by side into temporary files.

mod growing;
mod heading;
mod like;
mod options;
mod output;
mod setters;
mod time;
#[cfg(feature = "arrow")]
mod typed;
mod writer;

use std::path::Path;

use crate::error::{Error, FormatKind, Result, quoted};
pub(super) use heading::Heading;
#[cfg(feature = "arrow")]
pub(super) use heading::InPlace;
pub(crate) use like::Like;
pub(crate) use options::TableOptions;
pub(super) use output::Output;
pub(super) use time::Time;
#[cfg(feature = "arrow")]
pub(super) use typed::{Chooser, MAX_NESTING, damaged, in_parallel};
#[cfg(feature = "_grids")]
pub(super) use writer::MAX_CLASSES;
pub(super) use writer::{Writer, encode};

pub(super) const MAX_COLUMNS: usize = 100_000;
/// About what is kept for each column while a table is converted, beside its rows.
pub(super) const COLUMN_BYTES: usize = 1 << 10;
/// As that, for each class, beside its name.
pub(super) const CLASS_BYTES: usize = 192;
/// What a column holds that has no type. The other shards of its table may give it one.
pub(super) const NULLS: &str = "only nulls";
/// The remedy for a column that cannot be read.
pub(super) const SKIP: &str = "leave the column out with --skip (skip=)";

pub(super) fn check_width(path: &Path, columns: usize) -> Result<()> {
    if columns <= MAX_COLUMNS {
        return Ok(());
    }
    Err(Error::format(
        path,
        FormatKind::Limit.because(format!("it has more than {MAX_COLUMNS} columns, which is the limit")),
    ))
}

/// The error for a table of which every column was left out.
pub(super) fn nothing_to_read(path: &Path, left_out: &[(String, String)]) -> Error {
    let columns = crate::error::listing(left_out.iter().map(|(name, holds)| format!("{} ({holds})", quoted(name))));
    Error::format(
        path,
        FormatKind::Unsupported.because(format!("it has no column of numbers; its columns are {columns}")),
    )
}
