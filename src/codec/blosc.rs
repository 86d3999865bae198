//! Blosc frames, through c-blosc's calls that share no state and start no thread.

#![allow(unsafe_code)]

use blosc_src::{blosc_cbuffer_sizes, blosc_cbuffer_validate, blosc_decompress_ctx};

use crate::error::{Failure, FormatKind};
use crate::memory;

const HEADER_BYTES: usize = 16;
/// What `blosc_decompress_ctx` gives for a compressor that it lacks.
const NO_COMPRESSOR: i32 = -5;

/// The bytes that the frame holds, which are in `out` if they are as many, or what is wrong with it.
pub(super) fn decompress(input: &[u8], out: &mut [u8]) -> Result<Result<usize, String>, Failure> {
    if input.len() < HEADER_BYTES {
        return Ok(Err("its header is cut off".into()));
    }
    let (frame, mut bytes, mut frame_bytes, mut block_bytes) = (input.as_ptr().cast(), 0, 0, 0);
    // SAFETY: both read the header alone, which `input` has.
    let is_whole = unsafe {
        blosc_cbuffer_sizes(frame, &mut bytes, &mut frame_bytes, &mut block_bytes);
        blosc_cbuffer_validate(frame, input.len(), &mut bytes) == 0
    };
    if !is_whole {
        return Ok(Err("its header is not that of a Blosc 1 frame of this length".into()));
    }
    if bytes != out.len() {
        return Ok(Ok(bytes));
    }
    // It does not check that it got its two buffers.
    memory::require(2 * block_bytes.min(bytes), "a Blosc block")?;
    // SAFETY: the frame's length was validated, so it reads within `input`, and it writes at most `out.len()` bytes.
    match unsafe { blosc_decompress_ctx(frame, out.as_mut_ptr().cast(), out.len(), 1) } {
        NO_COMPRESSOR => Err(FormatKind::Unsupported
            .because("Blosc is read with blosclz, lz4, lz4hc, zlib or zstd inside; save the array with one of those")
            .into()),
        written => Ok(usize::try_from(written).map_err(|_| "a block does not decode".into())),
    }
}
