//! One filter of a pipeline, undone on a chunk's metadata and data.

use super::codecs;
use super::cursor::{Cursor, Parsed, damaged};
use crate::codec::{self, Digest, Filter};
use crate::error::Failure;
use crate::memory::{self, Scratch};

/// A filter, with the width of the elements that it sees.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Compressed(Codec),
    ByteShuffle(usize),
    BitShuffle(usize),
    Xor(usize),
    FloatScale { scale: f64, offset: f64, stored_width: usize, width: usize },
    BitWidth { width: usize, signed: bool },
    PositiveDelta(usize),
    Checksum(Digest),
}

/// What TileDB counts as a compressor. It packs the metadata of earlier filters too.
#[derive(Clone, Copy, Debug)]
pub(super) enum Codec {
    Common(Filter),
    RunLength { cell_bytes: usize },
    Delta(usize),
    DoubleDelta(usize),
}

impl Codec {
    fn undo(self, input: &[u8], out: &mut [u8]) -> Result<(), Failure> {
        let blame = |failure| match failure {
            Failure::Reason(reason) => damaged(reason.text).into(),
            other => other,
        };
        Ok(match self {
            Self::Common(filter) => return filter.undo(input, out).map_err(blame),
            Self::RunLength { cell_bytes } => codecs::run_length(cell_bytes, input, out),
            Self::Delta(width) => codecs::delta(width, input, out),
            Self::DoubleDelta(width) => codecs::double_delta(width, input, out),
        }?)
    }
}

/// Where a step writes.
pub(super) enum Output<'a> {
    /// The chunk's place in the reader's buffer.
    Last(&'a mut [u8]),
    Between(&'a mut Option<Scratch>),
}

impl<'a> Output<'a> {
    fn sized(self, bytes: u64, limit: u64) -> Result<&'a mut [u8], Failure> {
        match self {
            Self::Last(out) if out.len() as u64 == bytes => Ok(out),
            Self::Between(buffer) if bytes <= limit => {
                // The last one goes back first, to be used again.
                *buffer = None;
                Ok(buffer.insert(Scratch::new(bytes as usize, "a chunk between two filters")?))
            }
            _ => Err(damaged(format!("a filter gives {bytes} bytes, which does not fit its chunk")).into()),
        }
    }
}

fn next<'a>(out: &mut &'a mut [u8], bytes: u64) -> Parsed<&'a mut [u8]> {
    out.split_off_mut(..bytes as usize).ok_or_else(|| damaged("a filter's parts overrun their chunk"))
}

impl Step {
    /// Writes the data for the step before to `out`, and returns its metadata. Each may have `limit` bytes.
    pub fn undo(self, metadata: &[u8], data: &[u8], out: Output, limit: u64) -> Result<Vec<u8>, Failure> {
        let (mut header, mut input, bytes) = (Cursor(metadata), Cursor(data), data.len() as u64);
        match self {
            Self::Compressed(codec) => return decompress(codec, header, input, out, limit),
            Self::ByteShuffle(width) | Self::BitShuffle(width) | Self::Xor(width) => {
                let mut out = out.sized(bytes, limit)?;
                for _ in 0..header.u32()? {
                    let part = input.take(header.integer(4)?)?;
                    let out = next(&mut out, part.len() as u64)?;
                    match self {
                        Self::ByteShuffle(_) => Filter::Shuffle(width).undo(part, out)?,
                        Self::BitShuffle(_) => codec::bit_unshuffle(width, part, out),
                        _ => {
                            out.copy_from_slice(part);
                            codec::accumulate(width, 0, out, |before, value| before ^ value);
                        }
                    }
                }
            }
            Self::FloatScale { scale, offset, stored_width, width } => {
                let parts = header.integer(4)?;
                header.take(4 * parts)?;
                let count = bytes / stored_width as u64;
                let (input, out) = (input.take(count * stored_width as u64)?, out.sized(count * width as u64, limit)?);
                codec::rescale(scale, offset, stored_width, width, input, out);
            }
            Self::BitWidth { width, signed } => {
                let mut out = out.sized(header.integer(4)?, limit)?;
                for _ in 0..header.u32()? {
                    let (base, bits) = (header.integer(width)?, usize::from(header.u8()?));
                    let window = next(&mut out, header.integer(4)?)?;
                    if bits >= 8 * width || !window.len().is_multiple_of(width) {
                        window.copy_from_slice(input.take(window.len() as u64)?);
                    } else if matches!(bits, 8 | 16 | 32) {
                        let stored = input.take((window.len() / width * (bits / 8)) as u64)?;
                        codec::widen(base, signed, bits / 8, width, stored, window);
                    } else {
                        return Err(damaged(format!("a window has values of {bits} bits")).into());
                    }
                }
                codecs::copy(&[], out)?;
            }
            Self::PositiveDelta(width) => {
                let mut out = out.sized(bytes, limit)?;
                for _ in 0..header.u32()? {
                    let base = header.integer(width)?;
                    let window = next(&mut out, header.integer(4)?)?;
                    window.copy_from_slice(input.take(window.len() as u64)?);
                    if window.len().is_multiple_of(width) {
                        codec::accumulate(width, base, window, u64::wrapping_add);
                    }
                }
            }
            Self::Checksum(digest) => {
                verify(digest, &mut header, &mut input)?;
                out.sized(bytes, limit)?.copy_from_slice(data);
            }
        }
        input.finish()?;
        Ok(header.0.to_vec())
    }
}

fn decompress(
    codec: Codec,
    mut header: Cursor,
    mut input: Cursor,
    out: Output,
    limit: u64,
) -> Result<Vec<u8>, Failure> {
    let counts = [header.integer(4)?, header.integer(4)?];
    let (metadata_parts, data_parts) = (header.take(8 * counts[0])?, header.take(8 * counts[1])?);
    header.finish()?;
    let mut metadata = None;
    for (parts, out) in [(metadata_parts, Output::Between(&mut metadata)), (data_parts, out)] {
        // Each part's decoded and stored length.
        let lengths = parts.as_chunks().0.iter().map(|&pair| u64::from_le_bytes(pair));
        let lengths = lengths.map(|pair| (u64::from(pair as u32), pair >> 32));
        let mut out = out.sized(lengths.clone().map(|(decoded, _)| decoded).sum(), limit)?;
        for (decoded, stored) in lengths {
            codec.undo(input.take(stored)?, next(&mut out, decoded)?)?;
        }
    }
    input.finish()?;
    Ok(memory::concat(metadata.as_deref().as_slice(), "a chunk's metadata")?)
}

/// Checks the digests at the front of `header` against the rest of it, and against `data`.
fn verify(digest: Digest, header: &mut Cursor, data: &mut Cursor) -> Parsed<()> {
    let (of_metadata, of_data) = (header.integer(4)?, header.integer(4)?);
    let digest_bytes = digest.bytes();
    let mut digests = Cursor(header.take((of_metadata + of_data) * (8 + digest_bytes))?);
    let mut metadata = Cursor(header.0);
    for index in 0..of_metadata + of_data {
        let bytes = digests.u64()?;
        let piece = if index < of_metadata { metadata.take(bytes) } else { data.take(bytes) }?;
        if !digest.matches(piece, digests.take(digest_bytes)?) {
            return Err(damaged("a chunk fails its checksum"));
        }
    }
    Ok(())
}
