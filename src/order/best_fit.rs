//! Which documents share a row of fixed length: best fit decreasing.
//!
//! A document gives a full row for each `length` of its entries, and then a rest. The rests go, longest first, each to
//! the bin with the least room that holds it. Ties go to the earlier document, and to the bin that has had that room
//! longest. Bins come out sorted by their longest document, so a fixed bijection scatters them over the rows.

use std::collections::BTreeMap;
use std::ops::Range;

use super::bijection::{Bijection, Purpose, key};
use crate::error::Result;
use crate::{memory, watch};

const PURPOSE: &str = "the plan of packed sequences";
const TASK: &str = "planning";

/// A pure function of the documents' lengths and the row's. It never takes more than 20 bytes a document.
#[derive(Debug)]
pub(crate) struct BestFit {
    length: u64,
    /// The documents whose rests each bin holds, bin after bin.
    rests: Vec<u32>,
    /// Where each bin ends in `rests`.
    bin_ends: Vec<u32>,
    /// The documents that fill at least one row.
    long: Vec<u32>,
    /// The full rows up to and with each of `long`.
    full_ends: Vec<u64>,
    /// From a row to a bin or, past the bins, to a full row.
    scatter: Bijection,
}

impl BestFit {
    pub const MAX_DOCUMENTS: u64 = u32::MAX as u64;
    /// Planning has a counter for each length.
    pub const MAX_LENGTH: u64 = 1 << 24;

    /// `starts` has the entries before each document, and then their total. Both limits hold, and `length` is not 0.
    pub fn new(starts: &[u64], length: u64) -> Result<Self> {
        let (mut counts, mut long_count) = (memory::filled(length as usize, 0u32, PURPOSE)?, 0);
        each_document(starts, 0, |_, entries| {
            counts[(entries % length) as usize] += 1;
            long_count += usize::from(entries >= length);
        })?;
        counts[0] = 0;
        let (mut places, bins) = watch::part(TASK, 1, STAGES, || choose_bins(&counts))?;
        let bin_ends = watch::part(TASK, 2, STAGES, || bins_to_places(&mut places, bins))?;

        let mut next = counts;
        counts_to_starts(next.iter_mut().rev());
        let mut rests = memory::filled(places.len(), 0, PURPOSE)?;
        each_document(starts, 3, |document, entries| {
            let rest = (entries % length) as usize;
            if rest > 0 {
                rests[places[next[rest] as usize] as usize] = document;
                next[rest] += 1;
            }
        })?;
        drop(places);

        let (mut long, mut full_ends, mut full_rows) = (Vec::new(), Vec::new(), 0);
        memory::reserve(&mut long, long_count, PURPOSE)?;
        memory::reserve(&mut full_ends, long_count, PURPOSE)?;
        each_document(starts, 4, |document, entries| {
            if entries >= length {
                full_rows += entries / length;
                long.push(document);
                full_ends.push(full_rows);
            }
        })?;
        let scatter = Bijection::new(bins as u64 + full_rows, key(Purpose::Sequences, 0, 0, 0));
        Ok(Self { length, rests, bin_ends, long, full_ends, scatter })
    }

    pub fn rows(&self) -> u64 {
        self.scatter.rows()
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// The runs of entries in a row, in order. `starts` is what the plan was made from.
    pub fn pieces<'a>(&'a self, starts: &'a [u64], row: u64) -> impl Iterator<Item = Range<u64>> + 'a {
        let place = self.scatter.apply(row);
        let (full, rests) = match place.checked_sub(self.bin_ends.len() as u64) {
            Some(full_row) => {
                let index = self.full_ends.partition_point(|&end| end <= full_row);
                let before = index.checked_sub(1).map_or(0, |earlier| self.full_ends[earlier]);
                let start = starts[self.long[index] as usize] + (full_row - before) * self.length;
                (Some(start..start + self.length), &[][..])
            }
            None => {
                let start = (place as usize).checked_sub(1).map_or(0, |earlier| self.bin_ends[earlier]);
                (None, &self.rests[start as usize..self.bin_ends[place as usize] as usize])
            }
        };
        full.into_iter().chain(rests.iter().map(move |&document| {
            let (start, end) = (starts[document as usize], starts[document as usize + 1]);
            end - (end - start) % self.length..end
        }))
    }
}

/// The passes of planning, for its progress.
const STAGES: usize = 5;

/// Calls `visit` with the number and the length of each document.
fn each_document(starts: &[u64], stage: usize, mut visit: impl FnMut(u32, u64)) -> Result<()> {
    watch::part(TASK, stage, STAGES, || {
        for (document, pair) in starts.windows(2).enumerate() {
            watch::tick_turn(TASK, document as u64, starts.len() as u64)?;
            visit(document as u32, pair[1] - pair[0]);
        }
        Ok(())
    })
}

/// Replaces each count with the sum of those before it.
fn counts_to_starts<'a>(counts: impl Iterator<Item = &'a mut u32>) {
    counts.fold(0, |before, count| before + std::mem::replace(count, before));
}

/// The bin of each rest, longest first, and the number of bins. `counts` has the rests of each length below the row's.
fn choose_bins(counts: &[u32]) -> Result<(Vec<u32>, usize)> {
    let (total, mut chosen) = (counts.iter().map(|&count| count as usize).sum(), Vec::new());
    memory::reserve(&mut chosen, total, PURPOSE)?;
    // The bins with one amount of room wait in a queue: its first and last are here, and `behind` links them.
    let (mut queues, mut behind) = (BTreeMap::<usize, (u32, u32)>::new(), Vec::<u32>::new());
    let mut turn = 0;
    for (size, mut left) in counts.iter().map(|&count| count as usize).enumerate().rev() {
        while left > 0 {
            if turn % 4096 == 0 {
                watch::tick(TASK, chosen.len() as u64, total as u64)?;
            }
            turn += 1u64;
            let (bin, room) = match queues.range_mut(size..).next() {
                Some((&room, &mut (first, last))) if first == last => {
                    queues.remove(&room);
                    (first, room)
                }
                Some((&room, (first, _))) => {
                    let second = behind[*first as usize];
                    (std::mem::replace(first, second), room)
                }
                None => {
                    memory::push(&mut behind, 0, PURPOSE)?;
                    (behind.len() as u32 - 1, counts.len())
                }
            };
            // A bin that was the best for one rest is the best for the next of that size, while it has room.
            let taken = left.min(room / size);
            chosen.extend(std::iter::repeat_n(bin, taken));
            left -= taken;
            if room > taken * size {
                let join = |(_, last): &mut (u32, u32)| behind[std::mem::replace(last, bin) as usize] = bin;
                queues.entry(room - taken * size).and_modify(join).or_insert((bin, bin));
            }
        }
    }
    Ok((chosen, behind.len()))
}

/// Replaces each rest's bin with its place once the rests are listed by bin, and gives where each bin ends.
fn bins_to_places(chosen: &mut [u32], bins: usize) -> Result<Vec<u32>> {
    let (mut next, total) = (memory::filled(bins, 0u32, PURPOSE)?, chosen.len() as u64);
    for (turn, &bin) in (0..).zip(&*chosen) {
        watch::tick_turn(TASK, turn, 2 * total)?;
        next[bin as usize] += 1;
    }
    counts_to_starts(next.iter_mut());
    for (turn, bin) in (total..).zip(chosen) {
        watch::tick_turn(TASK, turn, 2 * total)?;
        let place = &mut next[*bin as usize];
        *bin = *place;
        *place += 1;
    }
    Ok(next)
}
