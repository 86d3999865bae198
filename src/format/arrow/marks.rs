//! How an Arrow file or stream starts.

pub(super) const MAGIC: &[u8] = b"ARROW1";

/// A stream has no magic number. It starts with a marker, a message's padded length, and a small offset into that.
pub(super) fn is_stream(bytes: &[u8]) -> bool {
    matches!(bytes, [0xFF, 0xFF, 0xFF, 0xFF, length, _, _, 0..0x80, 4..=64, 0, 0, 0, ..] if length % 8 == 0)
}
