//! How TileDB frames its run lengths and deltas. Each fills `out` exactly.

use super::cursor::{Cursor, Parsed, damaged};
use crate::codec::{accumulate, undo_double_delta};

pub(super) fn copy(input: &[u8], out: &mut [u8]) -> Parsed<()> {
    if input.len() != out.len() {
        return Err(damaged(format!("a filter gives {} bytes where {} are due", input.len(), out.len())));
    }
    out.copy_from_slice(input);
    Ok(())
}

pub(super) fn run_length(cell_bytes: usize, input: &[u8], mut out: &mut [u8]) -> Parsed<()> {
    let mut input = Cursor(input);
    while !input.0.is_empty() {
        let cell = input.take(cell_bytes as u64)?;
        let count = (input.integer(2)? as u16).swap_bytes();
        let run = out.split_off_mut(..cell_bytes * usize::from(count)).ok_or_else(|| damaged("a run is too long"))?;
        run.chunks_exact_mut(cell_bytes).for_each(|out| out.copy_from_slice(cell));
    }
    copy(&[], out)
}

fn require_count(count: u64, width: usize, out: &[u8]) -> Parsed<()> {
    if count.checked_mul(width as u64) == Some(out.len() as u64) {
        return Ok(());
    }
    Err(damaged(format!("a filter gives {count} values of {width} bytes where {} bytes are due", out.len())))
}

pub(super) fn delta(width: usize, input: &[u8], out: &mut [u8]) -> Parsed<()> {
    let mut input = Cursor(input);
    require_count(input.u64()?, width, out)?;
    // Some releases write a surplus value after these.
    copy(input.take(out.len() as u64)?, out)?;
    accumulate(width, 0, out, u64::wrapping_add);
    Ok(())
}

pub(super) fn double_delta(width: usize, input: &[u8], out: &mut [u8]) -> Parsed<()> {
    let mut input = Cursor(input);
    let bits = u32::from(input.u8()?);
    require_count(input.u64()?, width, out)?;
    if bits >= 8 * width as u32 - 1 {
        return copy(input.0, out);
    }
    let (head, rest) = out.split_at_mut(out.len().min(2 * width));
    copy(input.take(head.len() as u64)?, head)?;
    undo_double_delta(width, bits, head, rest, || input.u64())
}
