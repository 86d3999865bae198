//! The small framings that HDF5 and Zarr put around a chunk. Each gives the bytes that it holds, which are in `out` if
//! they are as many, or what is wrong.

const CUT: &str = "it is cut off";

fn take<'a>(input: &mut &'a [u8], bytes: usize) -> Result<&'a [u8], String> {
    input.split_off(..bytes).ok_or_else(|| CUT.into())
}

fn number<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], String> {
    take(input, N).map(|bytes| bytes.try_into().expect("it has that length"))
}

fn lz4_block(input: &[u8], out: &mut [u8]) -> Result<usize, String> {
    lz4_flex::block::decompress_into(input, out).map_err(|error| error.to_string())
}

/// A little-endian length, and one block.
pub(super) fn lz4_sized(mut input: &[u8], out: &mut [u8]) -> Result<usize, String> {
    let bytes = u32::from_le_bytes(number(&mut input)?) as usize;
    if bytes == out.len() { lz4_block(input, out) } else { Ok(bytes) }
}

/// Big-endian lengths of the whole and of a block, and then each block after its stored length. A block that would not
/// shrink is stored as it is.
pub(super) fn lz4_blocks(mut input: &[u8], out: &mut [u8]) -> Result<usize, String> {
    let bytes = u64::from_be_bytes(number(&mut input)?) as usize;
    let block_bytes = u32::from_be_bytes(number(&mut input)?) as usize;
    if bytes != out.len() {
        return Ok(bytes);
    }
    for block in out.chunks_mut(block_bytes.max(1)) {
        let stored_bytes = u32::from_be_bytes(number(&mut input)?) as usize;
        let stored = take(&mut input, stored_bytes)?;
        if stored.len() == block.len() {
            block.copy_from_slice(stored);
        } else if lz4_block(stored, block)? != block.len() {
            return Err("a block is too short".into());
        }
    }
    Ok(bytes)
}

/// Runs of literals, and copies of what came before.
pub(super) fn lzf(mut input: &[u8], out: &mut [u8]) -> Result<usize, String> {
    const OVERRUN: &str = "it holds too many bytes";

    let mut at = 0;
    while let Some(&control) = input.split_off_first() {
        let (length, low) = (usize::from(control >> 5), usize::from(control & 31));
        if length == 0 {
            out.get_mut(at..=at + low).ok_or(OVERRUN)?.copy_from_slice(take(&mut input, low + 1)?);
            at += low + 1;
            continue;
        }
        let mut next = || number(&mut input).map(|[byte]| usize::from(byte));
        let end = at + 2 + length + if length == 7 { next()? } else { 0 };
        let from = at.checked_sub((low << 8 | next()?) + 1).ok_or("a copy starts before the chunk")?;
        if end > out.len() {
            return Err(OVERRUN.into());
        }
        // A copy may overlap itself, and then repeats.
        while at < end {
            let bytes = (at - from).min(end - at);
            out.copy_within(from..from + bytes, at);
            at += bytes;
        }
    }
    Ok(at)
}
