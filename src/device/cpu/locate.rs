//! From positions to the bytes of their rows, on the host.

use super::rows::Strided;
use super::simd::Level;
use crate::device::cached::{Bytes, Cached, GatherColumn, Order};
use crate::device::in_place::{FillRows, InPlace};
use crate::device::place::Place;
use crate::order::draw;
use crate::prefetch::{LINE, prefetch};
use crate::transform::Transform;

/// Rows located at a time.
pub(super) const BATCH: usize = 1024;

/// The rows of one batch.
pub(super) struct Located<'a> {
    fill: Option<&'a FillRows>,
    /// The bytes and the stride of a column with short rows, and whether those go by the rows of the data. They are
    /// requested while the shuffle is computed, when memory would else be idle.
    early: Option<(&'a [u8], usize, bool)>,
    cache_rows: [u64; BATCH],
    /// Only with a `fill`.
    data_rows: [u64; BATCH],
    count: usize,
}

impl<'a> Located<'a> {
    pub fn new(columns: &[GatherColumn<'a>]) -> Self {
        let short = |&GatherColumn { cached, transform, .. }: &GatherColumn<'a>| match cached {
            Cached::Dense(rows) if transform.taken_bytes() <= LINE => {
                let Strided { bytes, stride, .. } = Finder::dense(transform, rows).strided(&[])?;
                Some((bytes, stride, fill_rows(cached).is_some()))
            }
            Cached::Windows { places, .. } => Some((places.all().host(), 8, false)),
            _ => None,
        };
        let (fill, early) = (columns.iter().find_map(|it| fill_rows(it.cached)), columns.iter().find_map(short));
        Self { fill, early, cache_rows: [0; BATCH], data_rows: [0; BATCH], count: 0 }
    }

    /// For one column that is gathered on its own.
    pub fn for_one(cached: &'a Cached) -> Self {
        let early = if let Cached::Ragged { ends, .. } = cached { Some((ends.all().host(), 8, false)) } else { None };
        Self { fill: fill_rows(cached), early, ..Self::new(&[]) }
    }

    /// Moves on to the `count` positions from `first`.
    pub fn locate(&mut self, level: Level, order: Order, first: u64, count: usize) {
        let Self { fill, early, .. } = *self;
        let (out, data_rows) = (&mut self.cache_rows[..count], &mut self.data_rows);
        self.count = count;
        let (bytes, stride, by_data_row) = early.unwrap_or((&[0], 0, false));
        let request = move |row: u64| prefetch(bytes.as_ptr().wrapping_add(row as usize * stride));
        match fill {
            None => numbers(
                level,
                order,
                first,
                out,
                #[inline(always)]
                move |_, row| request(row),
            ),
            Some(fill) => numbers(
                level,
                order,
                first,
                out,
                #[inline(always)]
                move |index, row| {
                    let data_row = fill.rest_of_block(row).start;
                    data_rows[index % BATCH] = data_row;
                    request(if by_data_row { data_row } else { row });
                },
            ),
        }
    }

    /// The numbers by which `cached` knows the rows.
    pub fn numbers(&self, cached: &Cached) -> &[u64] {
        &(if fill_rows(cached).is_some() { &self.data_rows } else { &self.cache_rows })[..self.count]
    }
}

/// The cache rows at the positions from `first` on. `found` is as for [`apply_run`](crate::order::Bijection::apply_run).
fn numbers(level: Level, order: Order, first: u64, out: &mut [u64], mut found: impl FnMut(usize, u64)) {
    match order {
        Order::Permuted(order) => level.run(
            #[inline(always)]
            move || order.apply_run(first, out, found),
        ),
        Order::Listed { table, .. } => {
            out.copy_from_slice(&bytemuck::cast_slice(table.all().host())[first as usize..][..out.len()]);
            out.iter().enumerate().for_each(|(index, &number)| found(index, number));
        }
        Order::Drawn { key, rows, table } => {
            let table: &[u64] = bytemuck::cast_slice(table.all().host());
            let toss = |position| draw::toss(key, position, rows);
            // Tossing twice costs less than waiting for each entry in turn.
            for position in first..first + out.len() as u64 {
                prefetch(table.as_ptr().wrapping_add(toss(position).0 as usize).cast());
            }
            for (index, number) in out.iter_mut().enumerate() {
                *number = draw::settle(table, toss(first + index as u64));
                found(index, *number);
            }
        }
    }
}

/// What turns cache rows into rows of the data, for a column that is streamed in place.
pub(super) fn fill_rows(cached: &Cached) -> Option<&FillRows> {
    if let Cached::Dense(Bytes::InPlace(column)) = cached { column.rows.as_deref() } else { None }
}

/// A column's rows or frames, in the form that is quickest to look into.
#[derive(Clone, Copy)]
pub(super) enum Runs<'a> {
    One(&'a [u8]),
    Many(&'a InPlace),
}

impl<'a> Runs<'a> {
    pub fn of(bytes: &'a Bytes) -> Self {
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
    pub fn unbroken(self, offset: usize, length: usize) -> &'a [u8] {
        let rest = self.rest_of_run(offset);
        rest.get(..length).unwrap_or_else(|| {
            // They are soon joined, and the next run mostly follows this one closely.
            prefetch(rest.as_ptr());
            prefetch(rest.as_ptr().wrapping_add(length));
            &[]
        })
    }

    pub fn copy(self, mut offset: usize, mut out: &mut [u8]) {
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

    /// The cache rows `numbers`, where each is found by a multiplication.
    pub fn strided(&self, numbers: &'a [u64]) -> Option<Strided<'a>> {
        let Self { transform, runs: Runs::One(bytes), stride, places: None } = *self else { return None };
        Some(Strided { bytes: bytes.get(transform.part.start..)?, stride, length: transform.taken_bytes(), numbers })
    }

    /// Sets `rows` to the bytes of the cache rows `numbers`, and tells whether all were found.
    ///
    /// A row that is broken, by an edge of the data or the end of an extent, is left empty for [`join`](Self::join).
    pub fn find(&self, numbers: &[u64], rows: &mut [&'a [u8]]) -> bool {
        let Self { transform, runs, stride, places } = *self;
        let (start, length) = (transform.part.start, transform.taken_bytes());
        let pairs = rows.iter_mut().zip(numbers);
        match places {
            None => pairs.for_each(|(row, &number)| *row = runs.unbroken(number as usize * stride + start, length)),
            Some(places) => {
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
