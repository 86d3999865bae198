//! Elements put together again from their bits, which were grouped by significance.

/// Both have the same length. Elements after the last whole group of 8 in a block stay.
pub(crate) fn bit_unshuffle(width: usize, input: &[u8], out: &mut [u8]) {
    const BLOCK_BYTES: usize = 8192;

    out.copy_from_slice(input);
    if !input.len().is_multiple_of(8) {
        return;
    }
    for (block, out) in input.chunks(BLOCK_BYTES).zip(out.chunks_mut(BLOCK_BYTES)) {
        let plane_bytes = block.len() / width / 8;
        for (group, elements) in out.chunks_exact_mut(8 * width).enumerate() {
            for byte in 0..width {
                let planes = std::array::from_fn(|bit| block[(8 * byte + bit) * plane_bytes + group]);
                for (element, value) in transpose(u64::from_le_bytes(planes)).to_le_bytes().into_iter().enumerate() {
                    elements[element * width + byte] = value;
                }
            }
        }
    }
}

/// Transposes 8 by 8 bits, by swapping ever larger squares across the diagonal.
fn transpose(mut bits: u64) -> u64 {
    for (distance, mask) in [(7, 0x00AA_00AA_00AA_00AA), (14, 0x0000_CCCC_0000_CCCC), (28, 0x0000_0000_F0F0_F0F0)] {
        let differing = (bits ^ bits >> distance) & mask;
        bits ^= differing ^ differing << distance;
    }
    bits
}
