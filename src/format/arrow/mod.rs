//! Arrow IPC, as a file (Feather) or a stream. Only its flatbuffers come from a library, which keeps builds short.

#[cfg(feature = "arrow")]
mod batch;
#[cfg(feature = "arrow")]
mod fault;
#[cfg(feature = "arrow")]
mod file;
#[cfg(feature = "arrow")]
mod in_place;
mod marks;
#[cfg(feature = "arrow")]
mod schema;

use super::{Format, Told};
use marks::{MAGIC, is_stream};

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
