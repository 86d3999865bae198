//! llm.c's token shards: 256 words, of which three hold a magic number, a version and a count, then the tokens.

use super::{Array, Format, OpenOptions, Opened, Told, header, require_length};
use crate::dtype::DType;
use crate::error::{Error, FormatKind, Result};
use crate::store::{File, Location};

/// `.bin` says too little to be listed.
pub(super) const FORMAT: Format =
    Format { name: "llm.c tokens", extensions: &[], told: Told::Content(|bytes| dtype(bytes).is_some()), open };

pub(super) const HEADER_BYTES: u64 = 1024;

/// The type of the tokens, if these bytes start a shard.
pub(super) fn dtype(bytes: &[u8]) -> Option<DType> {
    match u32::from_le_bytes(*bytes.first_chunk()?) {
        20240520 => Some(DType::U16),
        20240801 => Some(DType::U32),
        _ => None,
    }
}

/// The number of tokens, checked against the file's length.
pub(super) fn count(file: &File, dtype: DType) -> Result<u64> {
    let count = u64::from(u32::from_le_bytes(header(file, HEADER_BYTES as usize)?.as_chunks().0[2]));
    let part = format!("an llm.c shard of {count} {dtype} tokens");
    require_length(file, &part, HEADER_BYTES + count * dtype.size() as u64)?;
    Ok(count)
}

fn open(location: &Location, _: &OpenOptions) -> Result<Opened> {
    let file = &location.open()?;
    let dtype = dtype(&file.bytes(0..4)?)
        .ok_or_else(|| Error::format(file.path(), FormatKind::Unsupported.because("it has no llm.c header")))?;
    Ok(Array::in_file(file, HEADER_BYTES, dtype, vec![count(file, dtype)?])?.into())
}
