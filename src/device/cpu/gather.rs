//! The gather on the host. It is bound by memory latency, so rows are located a batch at a time and prefetched.

use std::ops::Range;

use super::convert::converter;
use super::expand::expand;
use super::locate::{self, BATCH, Finder};
use super::simd::Level;
use crate::device::cached::{Cached, GatherColumn, Order};
use crate::error::Result;
use crate::memory::Scratch;
use crate::prefetch::prefetch;
use crate::transform::{Action, Transform};

const LINE: usize = 64;
/// Cache lines requested ahead of the copy.
const LINES_AHEAD: usize = 64;
/// Of a longer row only this much is requested; the processor's own prefetcher follows from there.
const HEAD_BYTES: usize = 1024;
/// Rows this long are copied [`SIDE_BY_SIDE`] at a time.
const LONG_ROW_BYTES: usize = 1024;
const SIDE_BY_SIDE: usize = 4;
/// Broken rows this long are joined one at a time. Shorter ones need their neighbours to hide the latency.
const JOINED_ALONE_BYTES: usize = 4096;

pub(super) fn gather(level: Level, order: Order, positions: Range<u64>, columns: &mut [GatherColumn]) -> Result<()> {
    let mut numbers = [0u64; BATCH];
    let mut data_rows = [0u64; BATCH];
    let in_order = matches!(order, Order::Permuted(order) if order.is_identity());
    for first in positions.clone().step_by(BATCH) {
        let numbers = &mut numbers[..(positions.end - first).min(BATCH as u64) as usize];
        locate::numbers(level, order, first, numbers);
        let data_rows = &mut data_rows[..numbers.len()];
        if let Some(fill) = columns.iter().find_map(|column| locate::fill_rows(column.cached)) {
            data_rows.iter_mut().zip(&*numbers).for_each(|(row, &number)| *row = fill.rest_of_block(number).start);
        }
        for GatherColumn { cached, transform, target, .. } in columns.iter_mut() {
            let out_bytes = transform.delivered.row_bytes();
            let out = &mut target.host()[(first - positions.start) as usize * out_bytes..][..numbers.len() * out_bytes];
            let as_stored = transform.action == Action::Copy && transform.part.len() == transform.stored.row_bytes();
            let fill = locate::fill_rows(cached);
            let numbers: &[u64] = if fill.is_some() { data_rows } else { numbers };
            match cached {
                Cached::Dense(rows) if in_order && as_stored => {
                    Finder::dense(transform, rows).copy_in_order(fill, first, out)
                }
                Cached::Dense(rows) => deliver(level, transform, &Finder::dense(transform, rows), numbers, out)?,
                Cached::Sparse { ends, entries } => {
                    expand(level, transform, ends.all().host(), entries.all().host(), numbers, out)?;
                }
                Cached::Windows { frames, frame_bytes, places } => {
                    let finder = Finder::windows(transform, frames, *frame_bytes, places.all().host());
                    deliver(level, transform, &finder, numbers, out)?;
                }
                Cached::Numbers => out.copy_from_slice(bytemuck::cast_slice(numbers)),
                Cached::Present | Cached::Weights(_) | Cached::Nothing => unreachable!("it is not gathered"),
            }
        }
    }
    Ok(())
}

/// Writes the cache rows `numbers` to `out`. Most lie in one piece, and the few that are broken are joined first.
fn deliver(level: Level, transform: &Transform, finder: &Finder, numbers: &[u64], out: &mut [u8]) -> Result<()> {
    const PURPOSE: &str = "the rows that are joined";

    let (mut rows, taken_bytes) = ([&[][..]; BATCH], transform.taken_bytes());
    let rows = &mut rows[..numbers.len()];
    if finder.find(numbers, rows) {
        emit(level, transform, rows, out);
    } else if taken_bytes < JOINED_ALONE_BYTES {
        let mut joined = Scratch::new(taken_bytes * rows.iter().filter(|row| row.is_empty()).count(), PURPOSE)?;
        let broken = rows.iter_mut().zip(numbers).filter(|(row, _)| row.is_empty());
        for ((row, &number), joined) in broken.zip(joined.chunks_exact_mut(taken_bytes)) {
            finder.join(number, joined);
            *row = joined;
        }
        emit(level, transform, rows, out);
    } else {
        let (out_bytes, mut done) = (transform.delivered.row_bytes(), 0);
        for alike in rows.chunk_by(|row, next| !row.is_empty() && !next.is_empty()) {
            let out = &mut out[done * out_bytes..][..alike.len() * out_bytes];
            match alike {
                [[]] if transform.action == Action::Copy => finder.join(numbers[done], out),
                [[]] => {
                    let mut joined = Scratch::new(taken_bytes, PURPOSE)?;
                    finder.join(numbers[done], &mut joined);
                    emit(level, transform, &[&joined], out);
                }
                unbroken => emit(level, transform, unbroken, out),
            }
            done += alike.len();
        }
    }
    Ok(())
}

/// Writes the taken bytes of each row to `out`, through the transform's action.
fn emit(level: Level, transform: &Transform, rows: &[&[u8]], out: &mut [u8]) {
    if transform.action == Action::Copy {
        level.run(
            #[inline(always)]
            || copy_rows(rows, out),
        );
    } else {
        let convert = converter(transform.stored.dtype(), transform.delivered.dtype());
        for_each_row(rows, out, |row, out| convert(level, &transform.action, row, out));
    }
}

/// Calls `emit` with each row and its place in `out`, prefetching the rows to come.
#[inline(always)]
fn for_each_row(rows: &[&[u8]], out: &mut [u8], mut emit: impl FnMut(&[u8], &mut [u8])) {
    let head = rows[0].len().min(HEAD_BYTES);
    let lines = head.div_ceil(LINE);
    let request = |row: &[u8]| {
        for line in 0..lines {
            prefetch(row.as_ptr().wrapping_add(line * LINE));
        }
        // A row seldom starts on a line, so its end may lie on one more.
        if head > 8 {
            prefetch(row.as_ptr().wrapping_add(head - 1));
        }
    };
    let ahead = (LINES_AHEAD / lines).min(rows.len());
    rows[..ahead].iter().for_each(|row| request(row));
    for (index, (row, out)) in rows.iter().zip(out.chunks_exact_mut(out.len() / rows.len())).enumerate() {
        if let Some(later) = rows.get(index + ahead) {
            request(later);
        }
        emit(row, out);
    }
}

/// Short rows are copied by a few moves of a fixed size, which costs less than a call to `memcpy`.
#[inline(always)]
fn copy_rows(rows: &[&[u8]], out: &mut [u8]) {
    /// Copies from `N` to twice `N` bytes, as two moves that may overlap.
    #[inline(always)]
    fn ends<const N: usize>(row: &[u8], out: &mut [u8]) {
        let last = row.len() - N;
        out[..N].copy_from_slice(&row[..N]);
        out[last..][..N].copy_from_slice(&row[last..]);
    }
    match rows[0].len() {
        1 => for_each_row(rows, out, |row, out| out[0] = row[0]),
        2..4 => for_each_row(rows, out, ends::<2>),
        4..8 => for_each_row(rows, out, ends::<4>),
        8..16 => for_each_row(rows, out, ends::<8>),
        16..32 => for_each_row(rows, out, ends::<16>),
        32..64 => for_each_row(rows, out, ends::<32>),
        64..128 => for_each_row(rows, out, ends::<64>),
        128..=256 => for_each_row(rows, out, ends::<128>),
        LONG_ROW_BYTES.. => copy_long_rows(rows, out),
        _ => for_each_row(rows, out, |row, out| out.copy_from_slice(row)),
    }
}

/// Copies several rows side by side, a line of each in turn, and with each line requests one of a row to come. Requests
/// in bursts would stall, and one row alone is over before the processor's own prefetcher is up to speed.
#[inline(always)]
fn copy_long_rows(rows: &[&[u8]], out: &mut [u8]) {
    let row_bytes = rows[0].len();
    for (index, (group, out)) in rows.chunks(SIDE_BY_SIDE).zip(out.chunks_mut(SIDE_BY_SIDE * row_bytes)).enumerate() {
        let later = |number: usize| rows[((index + 1) * SIDE_BY_SIDE + number).min(rows.len() - 1)].as_ptr();
        let later: [_; SIDE_BY_SIDE] = std::array::from_fn(later);
        // One line more than a row has, since it seldom starts on one.
        for at in (0..=row_bytes).step_by(LINE) {
            let start = at.min(row_bytes - LINE);
            for (number, (row, later)) in group.iter().zip(later).enumerate() {
                prefetch(later.wrapping_add(at));
                out[number * row_bytes + start..][..LINE].copy_from_slice(&row[start..][..LINE]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::allocate::allocate;
    use super::*;
    use crate::device::cached::Bytes;
    use crate::device::memory::Memory;
    use crate::order::Bijection;
    use crate::{DType, Field, col};

    #[test]
    fn the_portable_code_gives_the_same_bytes() {
        const ROWS: usize = 300;
        let bytes: Vec<u8> = (0..ROWS as u32 * 37 * 8).map(|i| (i.wrapping_mul(0x9E37_79B1) >> 24) as u8).collect();
        let cached = Cached::Dense(Bytes::Copied(Memory::lent(bytes, |bytes| bytes)));
        for &from in DType::ALL {
            for to in [DType::F32, DType::F16, DType::BF16, DType::I64] {
                for column in [col("x").cast(to), col("x").normalize([0.5; 37], 0.3).cast(to)] {
                    let transform = column.resolve(&Field::new("x", from, &[37]).unwrap()).unwrap();
                    let [portable, detected] = [Level::PORTABLE, Level::detect()].map(|level| {
                        let mut out = allocate(ROWS * transform.delivered.row_bytes()).unwrap();
                        let target = out.target(0..out.len());
                        let column = GatherColumn { cached: &cached, transform: &transform, tables: None, target };
                        gather(level, Order::Permuted(&Bijection::new(ROWS as u64, 7)), 0..ROWS as u64, &mut [column])
                            .unwrap();
                        out.all().host().to_vec()
                    });
                    assert!(portable == detected && portable.iter().any(|&byte| byte != 0), "{from} to {to}");
                }
            }
        }
    }
}
