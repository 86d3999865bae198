//! safetensors: the length of a JSON map of tensors, the map, then their bytes.
//!
//! The `safetensors` crate buffers a whole header several times over before it checks anything, so the map is read
//! here, with caps that apply as it goes.

use super::{Format, Told};

pub(super) const FORMAT: Format = Format {
    name: "safetensors",
    extensions: &["safetensors"],
    told: Told::Content(|bytes| is_safetensors(bytes)),
    open,
};

/// There is no magic number, but a map follows a length that is not text.
fn is_safetensors(bytes: &[u8]) -> bool {
    matches!(bytes, [_, _, _, _, 0, 0, 0, 0, b'{', ..] | [_, _, _, _, _, _, _, 0 | 0x7F.., b'{', b'"', ..])
}

#[cfg(not(feature = "safetensors"))]
fn open(file: &crate::store::Location, _: &super::OpenOptions) -> crate::Result<super::Opened> {
    Err(super::left_out(file, "a safetensors file", "safetensors"))
}

#[cfg(feature = "safetensors")]
use read::open;

#[cfg(feature = "safetensors")]
mod read;
