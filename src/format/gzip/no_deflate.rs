//! Takes the place of `read.rs` in a build that cannot inflate.

use std::path::Path;

use crate::error::{Reason, Result};
use crate::format::kind::{Format, Opened, Sample};
use crate::format::{OpenOptions, left_out};
use crate::store::{File, Location};

pub(in crate::format) fn open(
    location: &Location,
    _: &OpenOptions,
    _: impl Fn(&Sample, &Path) -> Result<&'static Format, Reason>,
) -> Result<Opened> {
    Err(left_out(location, "a gzip file", "deflate"))
}

pub(in crate::format) fn inner_format(
    _: &File,
    _: impl Fn(&Sample, &Path) -> Result<&'static Format, Reason>,
) -> Result<Option<&'static Format>> {
    Ok(None)
}

/// There is no looking inside, so any might.
pub(in crate::format) fn holds_data(_: &File, _: impl Fn(&Path) -> bool, _: impl Fn(&Sample) -> bool) -> bool {
    true
}
