//! The gather on the host. It is bound by memory latency, so rows are located a batch at a time and prefetched.

use std::ops::Range;

use super::expand::expand;
use super::locate::{BATCH, Finder, Located, fill_rows};
use super::rows::emit;
use super::simd::Level;
use crate::device::cached::{Cached, GatherColumn, Order};
use crate::error::Result;
use crate::memory::Scratch;
use crate::transform::{Action, Transform};

/// Broken rows this long are joined one at a time. Shorter ones need their neighbours to hide the latency.
const JOINED_ALONE_BYTES: usize = 4096;

pub(super) fn gather(level: Level, order: Order, positions: Range<u64>, columns: &mut [GatherColumn]) -> Result<()> {
    let mut located = Located::new(columns);
    let in_order = matches!(order, Order::Permuted(order) if order.is_identity());
    for first in positions.clone().step_by(BATCH) {
        located.locate(level, order, first, (positions.end - first).min(BATCH as u64) as usize);
        for GatherColumn { cached, transform, target, .. } in columns.iter_mut() {
            let numbers = located.numbers(cached);
            let out_bytes = transform.delivered.row_bytes();
            let out = &mut target.host()[(first - positions.start) as usize * out_bytes..][..numbers.len() * out_bytes];
            let as_stored = transform.action == Action::Copy && transform.part.len() == transform.stored.row_bytes();
            match cached {
                Cached::Dense(rows) if in_order && as_stored => {
                    Finder::dense(transform, rows).copy_in_order(fill_rows(cached), first, out)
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
                Cached::Ragged { .. } | Cached::Present | Cached::Weights(_) | Cached::Nothing => {
                    unreachable!("it is not gathered here")
                }
            }
        }
    }
    Ok(())
}

/// Writes the cache rows `numbers` to `out`. Most lie in one piece, and the few that are broken are joined first.
fn deliver(level: Level, transform: &Transform, finder: &Finder, numbers: &[u64], out: &mut [u8]) -> Result<()> {
    const PURPOSE: &str = "the rows that are joined";

    if let Some(rows) = finder.strided(numbers) {
        emit(level, transform, rows, out);
        return Ok(());
    }
    let (mut rows, taken_bytes) = ([&[][..]; BATCH], transform.taken_bytes());
    let rows = &mut rows[..numbers.len()];
    if finder.find(numbers, rows) {
        emit(level, transform, &*rows, out);
    } else if taken_bytes < JOINED_ALONE_BYTES {
        let mut joined = Scratch::new(taken_bytes * rows.iter().filter(|row| row.is_empty()).count(), PURPOSE)?;
        let broken = rows.iter_mut().zip(numbers).filter(|(row, _)| row.is_empty());
        for ((row, &number), joined) in broken.zip(joined.chunks_exact_mut(taken_bytes)) {
            finder.join(number, joined);
            *row = joined;
        }
        emit(level, transform, &*rows, out);
    } else {
        let (out_bytes, mut done) = (transform.delivered.row_bytes(), 0);
        for alike in rows.chunk_by(|row, next| !row.is_empty() && !next.is_empty()) {
            let out = &mut out[done * out_bytes..][..alike.len() * out_bytes];
            match alike {
                [[]] if transform.action == Action::Copy => finder.join(numbers[done], out),
                [[]] => {
                    let mut joined = Scratch::new(taken_bytes, PURPOSE)?;
                    finder.join(numbers[done], &mut joined);
                    emit(level, transform, &[&joined[..]][..], out);
                }
                unbroken => emit(level, transform, unbroken, out),
            }
            done += alike.len();
        }
    }
    Ok(())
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
