//! From positions to the bytes of their rows, on the host.

use super::simd::Level;
use crate::device::cached::{Bytes, Cached, Order};
use crate::device::in_place::{FillRows, InPlace};
use crate::device::place::Place;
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

/// What turns cache rows into rows of the data, for a column that is streamed in place.
pub(super) fn fill_rows(cached: &Cached) -> Option<&FillRows> {
    if let Cached::Dense(Bytes::InPlace(column)) = cached { column.rows.as_deref() } else { None }
}

/// A column's rows or frames, in the form that is quickest to look into.
#[derive(Clone, Copy)]
enum Runs<'a> {
    One(&'a [u8]),
    Many(&'a InPlace),
}

impl<'a> Runs<'a> {
    fn of(bytes: &'a Bytes) -> Self {
        match bytes {
            Bytes::Copied(memory) => Self::One(memory.all().host()),
            Bytes::InPlace(runs) => runs.whole().map_or(Self::Many(runs), Self::One),
        }
    }

    #[inline(always)]
    fn rest_of_run(self, offset: usize) -> &'a [u8] {
        match self {
            Self::One(bytes) => &bytes[offset..],
            Self::Many(runs) => runs.rest_of_run(offset as u64),
        }
    }

    /// `length` bytes from `offset`, or none if they are in several runs.
    #[inline(always)]
    fn unbroken(self, offset: usize, length: usize) -> &'a [u8] {
        let rest = self.rest_of_run(offset);
        rest.get(..length).unwrap_or_else(|| {
            // They are soon joined, and the next run mostly follows this one closely.
            prefetch(rest.as_ptr());
            prefetch(rest.as_ptr().wrapping_add(length));
            &[]
        })
    }

    fn copy(self, mut offset: usize, mut out: &mut [u8]) {
        while !out.is_empty() {
            let rest = self.rest_of_run(offset);
            let head = out.split_off_mut(..rest.len().min(out.len())).expect("it is no longer than the output");
            head.copy_from_slice(&rest[..head.len()]);
            offset += head.len();
        }
    }
}

/// Finds the bytes that a transform takes of each cache row, for dense rows and for windows.
pub(super) struct Finder<'a> {
    transform: &'a Transform,
    runs: Runs<'a>,
    /// Of a dense row, or of a frame.
    stride: usize,
    /// `None` for dense rows.
    places: Option<&'a [u64]>,
}

impl<'a> Finder<'a> {
    pub fn dense(transform: &'a Transform, rows: &'a Bytes) -> Self {
        Self { transform, runs: Runs::of(rows), stride: transform.stored.row_bytes(), places: None }
    }

    pub fn windows(transform: &'a Transform, frames: &'a Bytes, frame_bytes: usize, places: &'a [u8]) -> Self {
        Self { transform, runs: Runs::of(frames), stride: frame_bytes, places: Some(bytemuck::cast_slice(places)) }
    }

    /// Fills `out` with whole dense rows, from the cache row `first` on.
    pub fn copy_in_order(&self, fill: Option<&FillRows>, mut first: u64, mut out: &mut [u8]) {
        while !out.is_empty() {
            let block = fill.map_or(first..u64::MAX, |fill| fill.rest_of_block(first));
            let rows = (block.end - block.start).min((out.len() / self.stride) as u64);
            let head = out.split_off_mut(..rows as usize * self.stride).expect("it is no longer than the output");
            self.runs.copy(block.start as usize * self.stride, head);
            first += rows;
        }
    }

    /// Sets `rows` to the bytes of the cache rows `numbers`, and tells whether all were found.
    ///
    /// A row that is broken, by an edge of the data or the end of an extent, is left empty for [`join`](Self::join).
    pub fn find(&self, numbers: &[u64], rows: &mut [&'a [u8]]) -> bool {
        let Self { transform, runs, stride, places } = *self;
        let (start, length) = (transform.part.start, transform.taken_bytes());
        let pairs = rows.iter_mut().zip(numbers);
        match (places, runs) {
            (None, Runs::One(bytes)) => {
                let bytes = &bytes[start..];
                pairs.for_each(|(row, &number)| *row = &bytes[number as usize * stride..][..length]);
                return true;
            }
            (None, Runs::Many(_)) => {
                pairs.for_each(|(row, &number)| *row = runs.unbroken(number as usize * stride + start, length));
            }
            (Some(places), _) => {
                numbers.iter().for_each(|&number| prefetch(places.as_ptr().wrapping_add(number as usize).cast()));
                let gapless = transform.frames() == 1 || transform.part.len() == stride;
                for (row, &number) in pairs {
                    let Place { frame, before, after } = Place::unpack(places[number as usize]);
                    let whole = gapless && (before + after) as usize == transform.before + transform.after;
                    *row = if whole { runs.unbroken((frame - before) as usize * stride + start, length) } else { &[] };
                }
            }
        }
        rows.iter().all(|row| !row.is_empty())
    }

    /// Puts the bytes of any cache row together in `out`.
    pub fn join(&self, number: u64, out: &mut [u8]) {
        let Transform { part, before, .. } = self.transform;
        let place = match self.places {
            Some(places) => Place::unpack(places[number as usize]),
            None => Place { frame: number, before: 0, after: 0 },
        };
        for (neighbour, out) in (-(*before as i64)..).zip(out.chunks_exact_mut(part.len())) {
            let frame = place.frame.wrapping_add_signed(neighbour.clamp(-(place.before as i64), place.after as i64));
            self.runs.copy(frame as usize * self.stride + part.start, out);
        }
    }
}
