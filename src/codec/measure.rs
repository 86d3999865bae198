//! The decoded length of a chunk for which no shape gives it, as with text.

use std::io::{self, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use super::filter::Filter;
use crate::error::{Failure, FormatKind};
use crate::memory::Scratch;

/// What a [`Pipeline`](super::Pipeline) of `filters` would make of `stored`, if it is sound. Counting stops past `limit`.
pub(crate) fn decoded_bytes(filters: &[Filter], stored: &[u8], limit: u64) -> Result<u64, Failure> {
    let Some((&last, rest)) = filters.split_last() else { return Ok(stored.len() as u64) };
    let count = |stream: &mut dyn Read| io::copy(&mut stream.take(2 * limit), &mut io::sink());
    let stated = |at: usize| {
        let bytes = stored.get(at..).and_then(<[u8]>::first_chunk).ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(u64::from(u32::from_le_bytes(*bytes)))
    };
    let bytes = match last {
        Filter::Blosc => stated(4),
        Filter::Lz4Sized => stated(0),
        Filter::Gzip => count(&mut MultiGzDecoder::new(stored)),
        Filter::Zlib => count(&mut ZlibDecoder::new(stored)),
        Filter::Zstd => zstd::Decoder::with_buffer(stored).and_then(|mut stream| count(&mut stream)),
        Filter::Shuffle(_) => {
            let mut between = Scratch::new(stored.len(), "a decoded chunk")?;
            return last.undo(stored, &mut between).and_then(|()| decoded_bytes(rest, &between, limit));
        }
        _ => match last.added_bytes() {
            Some(added) => return decoded_bytes(rest, &stored[..stored.len().saturating_sub(added)], limit),
            None => Err(io::ErrorKind::Unsupported.into()),
        },
    };
    let bytes = bytes.map_err(|error| FormatKind::Damaged.because(format!("{} fails: {error}", last.name())))?;
    Ok(bytes.saturating_sub(rest.iter().filter_map(|filter| filter.added_bytes()).sum::<usize>() as u64))
}
