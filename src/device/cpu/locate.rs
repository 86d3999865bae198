//! From positions to the bytes of their rows, on the host.

use std::cell::RefCell;

use super::simd::Level;
use crate::device::{Memory, Order, Place, Segment};
use crate::error::Result;
use crate::memory;
use crate::order::draw;
use crate::prefetch::prefetch;
use crate::transform::Transform;

/// Rows located at a time.
pub(super) const BATCH: usize = 1024;

/// The cache rows at the positions from `first` on.
pub(super) fn numbers(level: Level, order: Order, first: u64, out: &mut [u64]) {
    match order {
        Order::Permuted(order) => level.run(
            #[inline(always)]
            || order.apply_run(first, out),
        ),
        Order::Drawn { key, rows, table } => {
            let table: &[u64] = bytemuck::cast_slice(table.all().host());
            let toss = |position| draw::toss(key, position, rows);
            // Tossing twice costs less than waiting for each entry in turn.
            for position in first..first + out.len() as u64 {
                prefetch(table.as_ptr().wrapping_add(toss(position).0 as usize).cast());
            }
            (first..).zip(out).for_each(|(position, number)| *number = draw::settle(table, toss(position)));
        }
    }
}

/// The bytes from the start of cache row `number` to the end of its segment.
#[inline(always)]
fn from_row(segments: &[Segment], row_bytes: usize, number: u64) -> &[u8] {
    let segment = &segments[segments.partition_point(|segment| segment.first_row <= number) - 1];
    &segment.memory.all().host()[(number - segment.first_row) as usize * row_bytes..]
}

/// The `count` rows from position `first`, if they are unshuffled, taken whole, and lie in one segment.
pub(super) fn run<'a>(
    segments: &'a [Segment],
    transform: &Transform,
    order: Order,
    first: u64,
    count: usize,
) -> Option<&'a [u8]> {
    let row_bytes = transform.stored.row_bytes();
    let in_order = matches!(order, Order::Permuted(order) if order.is_identity());
    (in_order && transform.part.len() == row_bytes)
        .then(|| from_row(segments, row_bytes, first))?
        .get(..count * row_bytes)
}

/// The part of each of the cache rows `numbers` that the transform takes.
pub(super) fn dense<'a>(segments: &'a [Segment], transform: &Transform, numbers: &[u64], rows: &mut [&'a [u8]]) {
    let (row_bytes, start, length) = (transform.stored.row_bytes(), transform.part.start, transform.part.len());
    let pairs = rows.iter_mut().zip(numbers);
    if let [only] = segments {
        let bytes = &only.memory.all().host()[start..];
        pairs.for_each(|(row, &number)| *row = &bytes[number as usize * row_bytes..][..length]);
    } else {
        pairs.for_each(|(row, &number)| *row = &from_row(segments, row_bytes, number)[start..][..length]);
    }
}

/// The frames that overlapping rows are made of.
pub(super) struct Frames<'a> {
    pub segments: &'a [Segment],
    pub frame_bytes: usize,
}

impl Frames<'_> {
    /// Calls `then` with the bytes that the transform takes for each of the cache rows `numbers`.
    ///
    /// Most lie in one piece. The few at an edge, or across two files, are put together first.
    pub fn with_windows(
        &self,
        transform: &Transform,
        places: &Memory,
        numbers: &[u64],
        then: impl FnOnce(&[&[u8]]),
    ) -> Result<()> {
        thread_local!(static JOINED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        let places: &[u64] = bytemuck::cast_slice(places.all().host());
        numbers.iter().for_each(|&number| prefetch(places.as_ptr().wrapping_add(number as usize).cast()));
        JOINED.with_borrow_mut(|joined| {
            joined.clear();
            let mut rows = [&[][..]; BATCH];
            let rows = &mut rows[..numbers.len()];
            for (row, &number) in rows.iter_mut().zip(numbers) {
                let place = Place::unpack(places[number as usize]);
                match self.in_one_piece(transform, place) {
                    Some(piece) => *row = piece,
                    None => self.join(transform, place, joined)?,
                }
            }
            let missing = rows.iter_mut().filter(|row| row.is_empty());
            missing.zip(joined.chunks(transform.taken_bytes())).for_each(|(row, joined)| *row = joined);
            then(rows);
            Ok(())
        })
    }

    #[inline(always)]
    fn in_one_piece(&self, transform: &Transform, place: Place) -> Option<&[u8]> {
        let whole = (place.before + place.after) as usize == transform.before + transform.after;
        let gapless = transform.frames() == 1 || transform.part.len() == self.frame_bytes;
        let rest = (whole && gapless).then(|| from_row(self.segments, self.frame_bytes, place.frame - place.before))?;
        rest.get(transform.part.start..transform.part.start + transform.taken_bytes())
    }

    fn join(&self, transform: &Transform, place: Place, out: &mut Vec<u8>) -> Result<()> {
        memory::reserve(out, transform.taken_bytes(), "the windows at an edge")?;
        for neighbour in -(transform.before as i64)..=transform.after as i64 {
            let frame = place.frame.wrapping_add_signed(neighbour.clamp(-(place.before as i64), place.after as i64));
            let mut part = transform.part.clone();
            while !part.is_empty() {
                let rest = from_row(self.segments, self.frame_bytes, frame + (part.start / self.frame_bytes) as u64);
                let rest = &rest[part.start % self.frame_bytes..];
                out.extend_from_slice(&rest[..rest.len().min(part.len())]);
                part.start += rest.len().min(part.len());
            }
        }
        Ok(())
    }
}
