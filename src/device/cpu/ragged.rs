//! Rows of any length, given their form on the host.

use std::ops::Range;

use super::convert::converter;
use super::locate::{BATCH, Located, Runs};
use super::simd::Level;
use crate::device::cached::{Cached, GatherColumn, Order};
use crate::device::formed::FormedColumn;
use crate::dtype::DType;
use crate::error::Result;
use crate::memory::Scratch;
use crate::prefetch::{LINE, prefetch};
use crate::transform::{Action, Form, Kind, Transform};

/// While a row is written, the start of the one this far ahead is requested.
const ROWS_AHEAD: usize = 2;
/// The processor's own prefetcher follows from there.
const HEAD_BYTES: usize = 1024;

pub(super) fn gather(level: Level, order: Order, positions: Range<u64>, formed: &mut FormedColumn) -> Result<()> {
    let FormedColumn { column, form, places } = formed;
    let mut located = Located::for_one(column.cached);
    let GatherColumn { cached, transform, target, .. } = column;
    let (runs, ends): (_, Option<&[u64]>) = match cached {
        Cached::Ragged { entries, ends } => (Some(Runs::of(entries)), Some(bytemuck::cast_slice(ends.all().host()))),
        Cached::Dense(rows) => (Some(Runs::of(rows)), None),
        _ => (None, None),
    };
    let kept = |number: u64| {
        let (begin, length) = match (ends, runs) {
            (Some(ends), _) => {
                let begin = if number == 0 { 0 } else { ends[number as usize - 1] };
                (begin, ends[number as usize] - begin)
            }
            (None, Some(_)) => (form.spans.start(number), form.spans.length(number)),
            (None, None) => (0, 0),
        };
        let kept = form.kept.of(length);
        (begin + kept.start) as usize..(begin + kept.end) as usize
    };
    let (stored_bytes, out_bytes) = (transform.stored.row_bytes(), transform.delivered.row_bytes());
    let runs = runs.filter(|_| matches!(form.kind, Kind::Values | Kind::MultiHot));
    let mut rows = Vec::with_capacity(BATCH);
    for first in positions.clone().step_by(BATCH) {
        located.locate(level, order, first, (positions.end - first).min(BATCH as u64) as usize);
        rows.clear();
        rows.extend(located.numbers(cached).iter().map(|&number| kept(number)));
        // They have no bytes to look for if they are empty.
        let found = |row: &Range<usize>| {
            let runs = runs.filter(|_| !row.is_empty());
            runs.map_or(&[][..], |runs| runs.unbroken(row.start * stored_bytes, row.len() * stored_bytes))
        };
        for (index, row) in rows.iter().enumerate() {
            let later = rows.get(index + ROWS_AHEAD).map_or(&[][..], found);
            later.iter().step_by(LINE).take(HEAD_BYTES / LINE).for_each(|byte| prefetch(byte));
            let nth = (first - positions.start) as usize + index;
            let out = &mut target.host()[places.start(nth) * out_bytes..places.start(nth + 1) * out_bytes];
            match (runs, found(row)) {
                (Some(runs), []) if !row.is_empty() => {
                    let mut joined = Scratch::new(row.len() * stored_bytes, "a row that is joined")?;
                    runs.copy(row.start * stored_bytes, &mut joined);
                    write_row(level, transform, form, row.len(), &joined, out);
                }
                (_, stored) => write_row(level, transform, form, row.len(), stored, out),
            }
        }
    }
    Ok(())
}

/// Writes a row of `count` entries. `stored` has their bytes, where the form needs them.
fn write_row(level: Level, transform: &Transform, form: &Form, count: usize, stored: &[u8], out: &mut [u8]) {
    let (from, to) = (transform.stored.dtype(), transform.delivered.dtype());
    match form.kind {
        Kind::Lengths => set(to, count as u64, out),
        Kind::MultiHot => {
            out.fill(0);
            for label in stored.chunks_exact(from.size()) {
                // The label's bits, unsigned, as in the kernel. The loader refuses those out of range.
                let label = label.iter().rev().fold(0, |bits, &byte| bits << 8 | usize::from(byte));
                let label = if from == DType::Bool { label.min(1) } else { label };
                out.chunks_exact_mut(to.size()).nth(label).into_iter().for_each(|place| set(to, form.one, place));
            }
        }
        Kind::Values | Kind::Mask => {
            let own_bytes = count * transform.delivered.row_bytes();
            let (head, tail) = out.split_at_mut(if form.left { out.len() - own_bytes } else { own_bytes });
            let (own, padding) = if form.left { (tail, head) } else { (head, tail) };
            set(to, form.fill, padding);
            match &transform.action {
                _ if form.kind == Kind::Mask => set(to, form.one, own),
                _ if count == 0 => {}
                Action::Copy => own.copy_from_slice(stored),
                // Its tables are those of one entry.
                action @ Action::NormalizeEach { .. } => {
                    let (convert, outs) = (converter(from, to), own.chunks_exact_mut(transform.delivered.row_bytes()));
                    for (entry, out) in stored.chunks_exact(transform.stored.row_bytes()).zip(outs) {
                        convert(level, action, entry, entry.as_ptr(), out);
                    }
                }
                action => converter(from, to)(level, action, stored, stored.as_ptr(), own),
            }
        }
        Kind::Offsets => unreachable!("the host writes them"),
    }
}

/// Gives every element of `out` these bits.
fn set(dtype: DType, bits: u64, out: &mut [u8]) {
    match dtype.size() {
        size if size == 1 || bits == 0 => out.fill(bits as u8),
        2 => out.as_chunks_mut().0.fill((bits as u16).to_le_bytes()),
        4 => out.as_chunks_mut().0.fill((bits as u32).to_le_bytes()),
        _ => out.as_chunks_mut().0.fill(bits.to_le_bytes()),
    }
}
