//! Dense and sparse rows whose elements are picked and computed.

use bytemuck::{cast_slice_mut, pod_read_unaligned};

use super::values::{Finish, PURPOSE};
use crate::dtype::NO_ELEMENT;
use crate::error::Result;
use crate::memory::{self, Scratch};
use crate::prefetch::{LINE, prefetch};
use crate::transform::steps::Picked;

/// Calls a function that is generic over the bytes of an element.
macro_rules! by_size {
    ($size:expr, $function:ident($($argument:expr),*)) => {
        match $size {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            _ => $function::<8>($($argument),*),
        }
    };
}
pub(super) use by_size;

pub(super) struct Picker<'a> {
    finish: Finish<'a>,
    picked: &'a Picked,
    /// A delivered row, as stored elements and as f32.
    elements: Scratch,
    values: Scratch,
    /// All that a stored row holds, as f32, and a sparse row's values as they are stored or delivered.
    all: Vec<f32>,
    packed: Vec<u64>,
}

impl<'a> Picker<'a> {
    pub fn new(finish: Finish<'a>, picked: &'a Picked) -> Result<Self> {
        let (stored, count) = (&finish.transform.stored, finish.transform.delivered.row_elements());
        let (elements, values) =
            (Scratch::new(count * stored.dtype().size(), PURPOSE)?, Scratch::new(4 * count, PURPOSE)?);
        let all = memory::filled(if picked.target.is_some() { stored.row_elements() } else { 0 }, 0.0, PURPOSE)?;
        Ok(Self { finish, picked, elements, values, all, packed: Vec::new() })
    }

    pub fn dense(&mut self, row: &[u8], later: &[u8], out: &mut [u8]) {
        let Self { finish, picked, elements, values, all, .. } = self;
        let (values, size) = (cast_slice_mut(values), finish.transform.stored.dtype().size());
        let first = picked.first as usize;
        match (picked.target, &picked.sources[..]) {
            (None, []) => {
                let later = later.get(first * size..).unwrap_or(later);
                finish.stored(&row[first * size..][..elements.len()], later, values, out);
            }
            (None, sources) => {
                by_size!(size, take(row, sources, elements));
                finish.stored(elements, later, values, out);
            }
            (Some(_), sources) => {
                finish.widen(row, later, all);
                finish.level.run(
                    #[inline(always)]
                    || picked.scale(all, |at| at),
                );
                values.iter_mut().zip(sources).for_each(|(value, &source)| *value = all[source as usize]);
                let values = if sources.is_empty() { &mut all[first..][..values.len()] } else { values };
                finish.computed(&finish.steps.ops, values, out);
            }
        }
    }

    /// Writes the cache `rows` to `outs`. `ends` holds where the entries of each end.
    pub fn sparse<'o>(
        &mut self,
        ends: &[u64],
        entries: &[u8],
        rows: &[u64],
        outs: impl Iterator<Item = &'o mut [u8]>,
    ) -> Result<()> {
        let Self { finish, picked, elements, values, all, packed } = self;
        let (stored, ops) = (finish.transform.stored.dtype(), &finish.steps.ops);
        let (size, entry_bytes, to_size) =
            (stored.size(), stored.entry_bytes(), finish.transform.delivered.dtype().size());
        let entries_of = |&row: &u64| {
            let start = if row == 0 { 0 } else { ends[row as usize - 1] };
            &entries[start as usize * entry_bytes..ends[row as usize] as usize * entry_bytes]
        };
        // Ops without tables treat all zeros alike, so only the entries go through them.
        let ((stage, zero), mut delivered_zero) = (finish.steps.zero(), [0u64]);
        if finish.steps.computes {
            finish.computed(&[], &mut [zero], &mut cast_slice_mut(&mut delivered_zero)[..to_size]);
        }
        for (nth, (row, out)) in rows.iter().zip(outs).enumerate() {
            let (own, next) = (entries_of(row), rows.get(nth + 1).map_or(&[][..], entries_of));
            let count = own.len() / entry_bytes;
            memory::resize(packed, count.max(packed.len()), 0, PURPOSE)?;
            let packed: &mut [u8] = cast_slice_mut(packed);
            finish.level.run(
                #[inline(always)]
                || by_size!(size, unpack(own, &mut packed[..count * size])),
            );
            let spread = Spread { picked, entries: own, entry_bytes };
            if !finish.steps.computes {
                next.iter().step_by(LINE).take(256).for_each(|byte| prefetch(byte));
                by_size!(size, place(&spread, packed, 0, if finish.copies() { out } else { elements }));
                if !finish.copies() {
                    finish.stored(elements, elements, &mut [], out);
                }
                continue;
            }
            memory::resize(all, count.max(all.len()), 0.0, PURPOSE)?;
            let all = &mut all[..count];
            finish.widen(&packed[..count * size], next, all);
            finish.level.run(
                #[inline(always)]
                || picked.scale(all, |at| pod_read_unaligned::<u32>(&own[at * entry_bytes..][..4]) as usize),
            );
            // Widening has requested the first of them.
            next.iter().skip(count * size).step_by(LINE).take(256).for_each(|byte| prefetch(byte));
            if stage == ops.len() {
                finish.computed(ops, all, &mut packed[..count * to_size]);
                by_size!(to_size, place(&spread, packed, delivered_zero[0], out));
            } else {
                finish.apply(&ops[..stage], all);
                place::<4>(&spread, bytemuck::cast_slice(all), zero.to_bits().into(), values);
                finish.computed(&ops[stage..], cast_slice_mut(values), out);
            }
        }
        Ok(())
    }
}

fn take<const SIZE: usize>(row: &[u8], sources: &[u32], out: &mut [u8]) {
    let row = row.as_chunks::<SIZE>().0;
    out.as_chunks_mut().0.iter_mut().zip(sources).for_each(|(out, &source)| *out = row[source as usize]);
}

/// Sets the values of `entries` end to end. One that stands for no element gives zero.
#[inline(always)]
fn unpack<const SIZE: usize>(entries: &[u8], out: &mut [u8]) {
    let outs = out.as_chunks_mut::<SIZE>().0.iter_mut();
    if SIZE == 8 {
        for (out, entry) in outs.zip(entries.as_chunks::<16>().0) {
            out.copy_from_slice(if entry[..4] == NO_ELEMENT.to_le_bytes() { &[0; 8] } else { &entry[8..] });
        }
    } else {
        for (out, &entry) in outs.zip(entries.as_chunks().0) {
            let entry = u64::from_le_bytes(entry);
            let value = if entry as u32 == NO_ELEMENT { 0 } else { (entry >> 32) as u32 };
            out.copy_from_slice(&value.to_le_bytes()[..SIZE]);
        }
    }
}

/// The entries of one row, and where they go.
struct Spread<'a> {
    picked: &'a Picked,
    entries: &'a [u8],
    entry_bytes: usize,
}

/// Fills `out` with the bits of `zero`, and puts each entry's value in its places.
fn place<const SIZE: usize>(spread: &Spread, values: &[u8], zero: u64, out: &mut [u8]) {
    let Picked { first, places, repeats, .. } = spread.picked;
    match zero {
        0 => out.fill(0),
        _ => out.as_chunks_mut::<SIZE>().0.fill(*zero.to_le_bytes().first_chunk().expect("no element is wider")),
    }
    let (out, first) = (out.as_chunks_mut::<SIZE>().0, *first);
    let elements = spread.entries.chunks_exact(spread.entry_bytes).map(|entry| pod_read_unaligned::<u32>(&entry[..4]));
    let entries = elements.zip(values.as_chunks().0);
    if places.is_empty() {
        for (element, value) in entries {
            // An element before the first wraps around, to far beyond the row.
            if let Some(out) = out.get_mut(element.wrapping_sub(first) as usize) {
                *out = *value;
            }
        }
        return;
    }
    for (element, value) in entries {
        let mut place = places.get(element as usize);
        while let Some(&at) = place.filter(|&&at| at != NO_ELEMENT) {
            (out[at as usize], place) = (*value, repeats.get(at as usize));
        }
    }
}
