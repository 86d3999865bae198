//! Filters that work on little-endian elements of up to 8 bytes. Integers wrap.

/// Up to 8 little-endian bytes.
#[inline(always)]
pub(crate) fn integer(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)),
    }
}

/// The low `width` bytes of `value` as a signed number.
pub(crate) fn signed(value: u64, width: usize) -> i64 {
    ((value << (64 - 8 * width)) as i64) >> (64 - 8 * width)
}

#[inline(always)]
fn store(value: u64, out: &mut [u8]) {
    match out.len() {
        8 => out.copy_from_slice(&value.to_le_bytes()),
        4 => out.copy_from_slice(&(value as u32).to_le_bytes()),
        width => out.copy_from_slice(&value.to_le_bytes()[..width]),
    }
}

/// Replaces each whole element by `step` of the one before and itself.
pub(crate) fn accumulate(width: usize, first: u64, bytes: &mut [u8], step: impl Fn(u64, u64) -> u64) {
    let mut value = first;
    for element in bytes.chunks_exact_mut(width) {
        value = step(value, integer(element));
        store(value, element);
    }
}

/// Fills `rest` with the elements that follow the two of `head`. Each has a sign and `bits` more in the stream of
/// `next_word`, from the high end of a word down, which give the change in its difference from the one before.
pub(crate) fn undo_double_delta<E>(
    width: usize,
    bits: u32,
    head: &[u8],
    rest: &mut [u8],
    mut next_word: impl FnMut() -> Result<u64, E>,
) -> Result<(), E> {
    if rest.is_empty() {
        return Ok(());
    }
    let (mut before, mut last) = (integer(&head[..width]), integer(&head[width..]));
    // The low `held` bits of `stream` are unread.
    let (mut stream, mut held) = (0u128, 0);
    for element in rest.chunks_exact_mut(width) {
        if held <= bits {
            (stream, held) = (stream << 64 | u128::from(next_word()?), held + 64);
        }
        held -= bits + 1;
        let code = (stream >> held) as u64;
        let magnitude = code & ((1 << bits) - 1);
        let change = if code >> bits & 1 == 1 { magnitude.wrapping_neg() } else { magnitude };
        (before, last) = (last, last.wrapping_mul(2).wrapping_sub(before).wrapping_add(change));
        store(last, element);
    }
    Ok(())
}

/// One window of bit-width reduction, whose values are `stored_width` bytes wide.
pub(crate) fn widen(base: u64, is_signed: bool, stored_width: usize, width: usize, input: &[u8], out: &mut [u8]) {
    for (stored, element) in input.chunks_exact(stored_width).map(integer).zip(out.chunks_exact_mut(width)) {
        store(base.wrapping_add(if is_signed { signed(stored, stored_width) as u64 } else { stored }), element);
    }
}

pub(crate) fn rescale(scale: f64, offset: f64, stored_width: usize, width: usize, input: &[u8], out: &mut [u8]) {
    for (stored, element) in input.chunks_exact(stored_width).zip(out.chunks_exact_mut(width)) {
        let stored = signed(integer(stored), stored_width);
        match width {
            4 => store(((f64::from(stored as f32) * scale + offset) as f32).to_bits().into(), element),
            _ => store((stored as f64 * scale + offset).to_bits(), element),
        }
    }
}
