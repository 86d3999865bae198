//! Arrow IPC, as a file (Feather) or a stream. Only its flatbuffers come from a library, which keeps builds short.

#[cfg(feature = "arrow")]
mod batch;
#[cfg(feature = "arrow")]
mod file;
#[cfg(feature = "arrow")]
mod schema;

use super::{Format, Told};

const MAGIC: &[u8] = b"ARROW1";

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

/// A stream has no magic number. It starts with a marker, a message's padded length, and a small offset into that.
fn is_stream(bytes: &[u8]) -> bool {
    matches!(bytes, [0xFF, 0xFF, 0xFF, 0xFF, length, _, _, 0..0x80, 4..=64, 0, 0, 0, ..] if length % 8 == 0)
}
