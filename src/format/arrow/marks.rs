//! How an Arrow file or stream starts.

pub(super) const MAGIC: &[u8] = b"ARROW1";

/// A stream has no magic number. It starts with a marker, a message's padded length, and a small offset into that.
/// Before Arrow 0.15 there was no marker, and as the rest could be anything's start, its message must be a schema too.
pub(super) fn is_stream(bytes: &[u8]) -> bool {
    match bytes {
        [0xFF, 0xFF, 0xFF, 0xFF, length, _, _, 0..0x80, 4..=64, 0, 0, 0, ..] => length % 8 == 0,
        [length, _, _, 0..0x80, 4..=64, 0, 0, 0, ..] => length % 4 == 0 && is_schema(&bytes[4..]) == Some(true),
        _ => false,
    }
}

/// Whether a flatbuffer's first two fields are those of a schema's message: version 4 or 5, and the first kind of header.
fn is_schema(message: &[u8]) -> Option<bool> {
    let table = usize::from(message[0]);
    let &[back, 0, 0, 0] = message.get(table..table + 4)? else { return None };
    let &[10..=14, 0, _, 0, version, 0, kind, 0] = message.get(table.checked_sub(back.into())?..)?.get(..8)? else {
        return None;
    };
    let field = |offset: u8, bytes: usize| message.get(table + usize::from(offset)..)?.get(..bytes);
    Some(matches!((field(version, 2)?, field(kind, 1)?), ([3 | 4, 0], [1])))
}
