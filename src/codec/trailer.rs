//! Checksums that follow the bytes which they cover.

use crate::error::{FormatKind, Reason};

pub(super) const BYTES: usize = 4;

/// The bytes before the checksum, if `matches` them.
fn strip<'a>(name: &str, input: &'a [u8], matches: impl Fn(&[u8], u32) -> bool) -> Result<&'a [u8], Reason> {
    match input.split_last_chunk() {
        Some((bytes, &sum)) if matches(bytes, u32::from_le_bytes(sum)) => Ok(bytes),
        _ => Err(FormatKind::Damaged.because(format!("it does not match its {name} checksum"))),
    }
}

pub(super) fn strip_crc32c(input: &[u8]) -> Result<&[u8], Reason> {
    strip("CRC-32C", input, |bytes, sum| crc32c::crc32c(bytes) == sum)
}

pub(super) fn strip_fletcher32(input: &[u8]) -> Result<&[u8], Reason> {
    // Before 1.6.3, HDF5 wrote each half with its bytes swapped, and it still takes that.
    strip("Fletcher-32", input, |bytes, sum| [sum, sum.swap_bytes().rotate_left(16)].contains(&fletcher32(bytes)))
}

/// HDF5's: over big-endian words, with an odd byte as the high half of one, and 65,535 for a positive multiple of it.
fn fletcher32(bytes: &[u8]) -> u32 {
    let fold = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 0xFFFF + 1 };
    let (mut low, mut high) = (0, 0);
    for step in bytes.chunks(1 << 16) {
        let (words, odd) = step.as_chunks();
        for word in words.iter().copied().chain(odd.iter().map(|&byte| [byte, 0])) {
            low += u64::from(u16::from_be_bytes(word));
            high += low;
        }
        (low, high) = (fold(low), fold(high));
    }
    (high << 16 | low) as u32
}
