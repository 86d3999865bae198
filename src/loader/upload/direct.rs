//! A column that a GPU fetches from the pages of its files.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use super::extents::Extents;
use super::pins::{PIN_BYTES, Pin};
use crate::device::{Device, DirectUploads, Piece};
use crate::error::Result;
use crate::source::{Extent, Source, units};
use crate::{memory, watch};

/// Bytes whose checksums are checked together, before any of them is first uploaded.
const UNIT_BYTES: u64 = 256 << 10;
/// What registering a short file counts as, since the call itself takes time.
const LEAST_PIN_BYTES: u64 = 1 << 20;

const UNCHECKED: u8 = 0;
const SOUND: u8 = 1;
const FAULTY: u8 = 2;

/// What is kept for each extent.
struct Held {
    pins: Vec<Arc<Pin>>,
    /// What is known of each unit, if it has checksums.
    units: Vec<AtomicU8>,
    /// The fill in which its file was last found to be as it was verified.
    unchanged_in: AtomicU64,
}

pub(in crate::loader) struct Direct {
    extents: Extents,
    held: Vec<Held>,
}

/// The bytes that one task may still register and check. That spreads the work over the first fills.
pub(super) struct Allowance {
    to_register: u64,
    to_check: u64,
}

impl Allowance {
    pub const NONE: Self = Self { to_register: 0, to_check: 0 };
    pub const ANY: Self = Self { to_register: u64::MAX, to_check: u64::MAX };

    /// For a task that uploads `bytes`. It covers all that a long run needs.
    pub fn of(bytes: u64) -> Self {
        Self { to_register: bytes.max(PIN_BYTES), to_check: 2 * bytes + UNIT_BYTES }
    }
}

/// Takes `bytes` from what is `left`, unless nothing is.
fn spend(left: &mut u64, bytes: u64) -> bool {
    std::mem::replace(left, left.saturating_sub(bytes)) > 0
}

impl Direct {
    /// This registers nothing yet.
    pub(super) fn new(extents: Extents, device: Device) -> Result<Self> {
        let mut held = Vec::new();
        for (turn, extent @ Extent { file, bytes, checks }) in (0..).zip(&extents.all) {
            watch::check_turn(turn)?;
            let pins = units(bytes, PIN_BYTES).map(|number| Pin::holding(device, file, number * PIN_BYTES)).collect();
            let count = if checks.is_some() { extent.len().div_ceil(UNIT_BYTES) } else { 0 };
            let units = memory::collect((0..count).map(|_| UNCHECKED.into()), "the record of checked rows")?;
            memory::push(
                &mut held,
                Held { pins, units, unchanged_in: u64::MAX.into() },
                "the list of a column's extents",
            )?;
        }
        Ok(Self { extents, held })
    }

    /// Where the device finds `runs`, or none if they are not all ready within the allowance. An error is a refusal to
    /// register. `fill` counts the fills that have been loaded.
    pub(super) fn pieces(
        &self,
        runs: &[Range<u64>],
        device: &dyn DirectUploads,
        fill: u64,
        mut allowance: Allowance,
    ) -> Result<Option<Vec<Piece<'_>>>> {
        let (mut pieces, mut are_ready) = (Vec::<Piece>::with_capacity(runs.len()), true);
        for (index, bytes) in self.extents.locate(runs.iter().cloned()) {
            if self.extents.all[index].checks.is_some() {
                are_ready &= self.is_unchanged(index, fill) && self.is_sound(index, &bytes, &mut allowance.to_check);
            }
            let first = self.extents.all[index].bytes.start;
            let bytes = first + bytes.start..first + bytes.end;
            for number in units(&bytes, PIN_BYTES) {
                let pin = &self.held[index].pins[(number - first / PIN_BYTES) as usize];
                let pages = match pin.registered() {
                    Some(pages) => pages,
                    None if spend(&mut allowance.to_register, pin.len().max(LEAST_PIN_BYTES)) => {
                        pin.register(device)?
                    }
                    None => return Ok(None),
                };
                let within = |offset: u64| (offset.clamp(pin.bytes.start, pin.bytes.end) - pin.bytes.start) as usize;
                let (start, end) = (within(bytes.start), within(bytes.end));
                match pieces.last_mut() {
                    Some((last, bytes)) if std::ptr::eq(*last, pages) && bytes.end == start => bytes.end = end,
                    _ => pieces.push((pages, start..end)),
                }
            }
        }
        Ok(are_ready.then_some(pieces))
    }

    /// A cache entry may be written to while it is open, and checking its file then verifies it again.
    fn is_unchanged(&self, index: usize, fill: u64) -> bool {
        let known = &self.held[index].unchanged_in;
        known.load(Relaxed) == fill || self.extents.all[index].file.check().map(|()| known.store(fill, Relaxed)).is_ok()
    }

    /// Whether these bytes of an extent have passed their checksums. A fault may lie beside them, where it is none of
    /// theirs, so it is left for a plain read to tell.
    fn is_sound(&self, index: usize, bytes: &Range<u64>, allowance: &mut u64) -> bool {
        let (extent, known) = (&self.extents.all[index], &self.held[index].units);
        units(bytes, UNIT_BYTES).all(|unit| {
            let state = &known[unit as usize];
            if state.load(Relaxed) == UNCHECKED && spend(allowance, UNIT_BYTES) {
                let part = extent.part(unit * UNIT_BYTES..extent.len().min((unit + 1) * UNIT_BYTES));
                state.store(if part.verify_by_reading().is_ok() { SOUND } else { FAULTY }, Relaxed);
            }
            state.load(Relaxed) == SOUND
        })
    }
}

/// Reads the first bytes of `runs` into `out`.
pub(super) fn read_head(source: &dyn Source, runs: &[Range<u64>], out: &mut [u8]) -> Result<()> {
    let mut left = out.len() as u64;
    let cut = |run: &Range<u64>| {
        let bytes = left.min(run.end - run.start);
        left -= bytes;
        run.start..run.start + bytes
    };
    source.read_ranges(runs.iter().map(cut), out)
}
