//! Rows that have been found, written out while the rows to come are requested from memory.

use super::convert::converter;
use super::simd::Level;
use crate::prefetch::{LINE, prefetch};
use crate::transform::{Action, Transform};

/// Cache lines requested ahead of the copy.
const LINES_AHEAD: usize = 64;
/// Of a longer row only this much is requested at once; the processor's own prefetcher follows from there.
const HEAD_BYTES: usize = 1024;
/// Rows this long are copied [`SIDE_BY_SIDE`] at a time.
const LONG_ROW_BYTES: usize = 1024;
const SIDE_BY_SIDE: usize = 4;
/// While rows this long are converted, a later one is requested a line at a time. Requests in bursts would stall.
const PACED_ROW_BYTES: usize = 256;

/// One row at least, all of one length.
pub(super) trait Rows<'a>: Copy {
    fn count(self) -> usize;

    fn row(self, index: usize) -> &'a [u8];

    /// Where a row starts.
    fn address(self, index: usize) -> *const u8;
}

impl<'a> Rows<'a> for &[&'a [u8]] {
    #[inline(always)]
    fn count(self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn row(self, index: usize) -> &'a [u8] {
        self[index]
    }

    #[inline(always)]
    fn address(self, index: usize) -> *const u8 {
        self[index].as_ptr()
    }
}

/// Rows at even distances, which need no list of their own.
#[derive(Clone, Copy)]
pub(super) struct Strided<'a> {
    pub bytes: &'a [u8],
    pub stride: usize,
    pub length: usize,
    pub numbers: &'a [u64],
}

impl<'a> Rows<'a> for Strided<'a> {
    #[inline(always)]
    fn count(self) -> usize {
        self.numbers.len()
    }

    #[inline(always)]
    fn row(self, index: usize) -> &'a [u8] {
        &self.bytes[self.numbers[index] as usize * self.stride..][..self.length]
    }

    #[inline(always)]
    fn address(self, index: usize) -> *const u8 {
        self.bytes.as_ptr().wrapping_add(self.numbers[index] as usize * self.stride)
    }
}

/// Writes the taken bytes of each row to `out`, through the transform's action.
pub(super) fn emit<'a>(level: Level, transform: &Transform, rows: impl Rows<'a>, out: &mut [u8]) {
    let (action, row_bytes) = (&transform.action, rows.row(0).len());
    if *action == Action::Copy {
        return level.run(
            #[inline(always)]
            move || copy_rows(rows, out),
        );
    }
    let convert = converter(transform.stored.dtype(), transform.delivered.dtype());
    if row_bytes < PACED_ROW_BYTES {
        return for_each_row(rows, out, |row, out| convert(level, action, row, row.as_ptr(), out));
    }
    let ahead = (LINES_AHEAD * LINE).div_ceil(row_bytes);
    for (index, out) in out.chunks_exact_mut(out.len() / rows.count()).enumerate() {
        convert(level, action, rows.row(index), rows.address((index + ahead).min(rows.count() - 1)), out);
    }
}

/// Calls `emit` with each row and its place in `out`, prefetching the rows to come.
#[inline(always)]
fn for_each_row<'a>(rows: impl Rows<'a>, out: &mut [u8], mut emit: impl FnMut(&[u8], &mut [u8])) {
    let head = rows.row(0).len().min(HEAD_BYTES);
    let lines = head.div_ceil(LINE);
    let request = |index| {
        let row = rows.address(index);
        for line in 0..lines {
            prefetch(row.wrapping_add(line * LINE));
        }
        // A row seldom starts on a line, so its end may lie on one more.
        if head > 8 {
            prefetch(row.wrapping_add(head - 1));
        }
    };
    let ahead = (LINES_AHEAD / lines).min(rows.count());
    (0..ahead).for_each(request);
    for (index, out) in (0..rows.count()).zip(out.chunks_exact_mut(out.len() / rows.count())) {
        if index + ahead < rows.count() {
            request(index + ahead);
        }
        emit(rows.row(index), out);
    }
}

/// Short rows are copied by a few moves of a fixed size, which costs less than a call to `memcpy`.
#[inline(always)]
fn copy_rows<'a>(rows: impl Rows<'a>, out: &mut [u8]) {
    /// Copies from `N` to twice `N` bytes, as two moves that may overlap.
    #[inline(always)]
    fn ends<const N: usize>(row: &[u8], out: &mut [u8]) {
        let last = row.len() - N;
        out[..N].copy_from_slice(&row[..N]);
        out[last..][..N].copy_from_slice(&row[last..]);
    }
    match rows.row(0).len() {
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
fn copy_long_rows<'a>(rows: impl Rows<'a>, out: &mut [u8]) {
    let (row_bytes, last) = (rows.row(0).len(), rows.count() - 1);
    for (first, out) in (0..).step_by(SIDE_BY_SIDE).zip(out.chunks_mut(SIDE_BY_SIDE * row_bytes)) {
        let group: [_; SIDE_BY_SIDE] = std::array::from_fn(|number| rows.row((first + number).min(last)));
        let later: [_; SIDE_BY_SIDE] =
            std::array::from_fn(|number| rows.address((first + SIDE_BY_SIDE + number).min(last)));
        let group = &group[..out.len() / row_bytes];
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
