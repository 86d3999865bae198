//! Arrow IPC, as a file (Feather) or a stream. arrow-rs decodes it, a column of a batch at a time.

#[cfg(feature = "arrow")]
mod column;
#[cfg(feature = "arrow")]
mod file;
mod marks;
#[cfg(feature = "arrow")]
mod messages;

use super::{Format, Told};
use marks::{MAGIC, is_stream};
#[cfg(feature = "parquet")]
pub(super) use messages::embedded_schema;

pub(super) const FORMAT: Format = Format {
    name: "Arrow",
    extensions: &["arrow", "arrows", "feather", "ipc"],
    told: Told::Content(|bytes| {
        bytes.strip_prefix(MAGIC).is_some_and(|rest| rest.starts_with(&[0])) || is_stream(bytes)
    }),
    #[cfg(feature = "arrow")]
    open: file::open,
    #[cfg(not(feature = "arrow"))]
    open: |file, _| Err(super::left_out(file, "an Arrow file", "arrow")),
};
