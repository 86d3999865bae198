//! Elements put together again from their bytes, which were grouped by significance.

#![allow(unsafe_code)]

/// Both have the same length. Bytes after the last whole element stay.
pub(super) fn unshuffle(width: usize, input: &[u8], out: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // With only SSE2, widths of 4 and 8 stay scalar, and take longer than LZ4 itself.
        #[target_feature(enable = "avx2")]
        fn with_avx2(width: usize, input: &[u8], out: &mut [u8]) {
            portable(width, input, out);
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(width, input, out) };
    }
    portable(width, input, out);
}

#[inline(always)]
fn portable(width: usize, input: &[u8], out: &mut [u8]) {
    let count = out.len() / width;
    match width {
        1 => out.copy_from_slice(input),
        2 => interleave::<2>(input, out),
        4 => interleave::<4>(input, out),
        8 => interleave::<8>(input, out),
        _ => (0..count * width).for_each(|at| out[at] = input[at % width * count + at / width]),
    }
    out[count * width..].copy_from_slice(&input[count * width..]);
}

/// With the width known, the compiler vectorises the loop.
#[inline(always)]
fn interleave<const WIDTH: usize>(input: &[u8], out: &mut [u8]) {
    let elements = out.as_chunks_mut::<WIDTH>().0;
    let count = elements.len();
    let planes: [&[u8]; WIDTH] = std::array::from_fn(|byte| &input[byte * count..][..count]);
    for index in 0..count {
        for byte in 0..WIDTH {
            elements[index][byte] = planes[byte][index];
        }
    }
}
