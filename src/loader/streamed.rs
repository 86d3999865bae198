//! What each fill does for a column that is streamed in place: it checks its blocks, and lets earlier fills' pages go.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::supply::{Portion, Supply};
use crate::device::Ends;
use crate::error::Result;
use crate::fork::lock;
use crate::source::Extent;
use crate::store::Mapped;

/// A page fault maps in at least this much.
const FAULT_BYTES: u64 = 64 << 10;
/// The pages of so many fills are let go at once, since that also takes those of the fill that is being gathered.
const MAPPED_FILLS: u64 = 2;

/// About how much of a column one fill takes.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    bytes: u64,
    /// With what page faults bring along.
    mapped_bytes: u64,
}

impl Footprint {
    pub fn of(supply: &Supply, fill: &Portion) -> Self {
        const SAMPLE_ROWS: u64 = 1 << 18;

        let (sample, mut bytes, mut around, mut last) = (fill.head(SAMPLE_ROWS), 0, 0, None);
        for run in supply.byte_runs(&sample) {
            bytes += u128::from(run.end - run.start);
            let gap = last.replace(run.end).map_or(FAULT_BYTES, |end: u64| end.abs_diff(run.start));
            around += u128::from(gap.min(FAULT_BYTES));
        }
        let scaled =
            |bytes| u64::try_from(bytes / u128::from(sample.len()) * u128::from(fill.len())).unwrap_or(u64::MAX);
        Self { bytes: scaled(bytes), mapped_bytes: scaled(bytes + around) }
    }

    /// Whether the whole column may stay mapped in, because the fills in use would map about as much.
    pub fn covers(self, extents: &[Extent]) -> bool {
        let paged = extents.iter().filter(|extent| extent.file.mapping().is_some_and(|mapping| mapping.is_paged()));
        paged.map(Extent::len).sum::<u64>() / MAPPED_FILLS <= self.mapped_bytes
    }

    /// Whether mapping each fill in, and letting so many `files` go again, costs less than a copy.
    pub fn pays(self, files: usize) -> bool {
        self.mapped_bytes.max(files as u64 * FAULT_BYTES) / 3 <= self.bytes
    }
}

pub(super) struct Streamed {
    /// All its extents, if any has checksums.
    checked: Option<Ends<Extent>>,
    /// The part of each file whose pages are let go.
    spans: Vec<(Mapped, Range<u64>)>,
    fills: AtomicU64,
}

impl Streamed {
    /// For a column in mapped `extents`. Unless it `stays` mapped in, its pages are let go as fills pass.
    pub fn new(extents: Vec<Extent>, stays: bool) -> Result<Self> {
        let mut spans = HashMap::new();
        for Extent { file, bytes, .. } in extents.iter().filter(|_| !stays) {
            let whole = || (Mapped::new(file).expect("it has a mapping"), bytes.clone());
            let (_, span) = spans.entry(Arc::as_ptr(file)).or_insert_with(whole);
            *span = span.start.min(bytes.start)..span.end.max(bytes.end);
        }
        let checked = extents.iter().any(|extent| extent.checks.is_some()).then(|| {
            let runs = extents.into_iter().map(|extent| (extent.len(), extent));
            Ends::new(runs.len(), runs, "the list of a column's extents")
        });
        Ok(Self { checked: checked.transpose()?, spans: spans.into_values().collect(), fills: 0.into() })
    }

    /// Stands in for the read of `portion`.
    pub fn ready(&self, supply: &Supply, portion: &Portion) -> Result<()> {
        if portion.rows.start == 0 && self.fills.fetch_add(1, Relaxed).is_multiple_of(MAPPED_FILLS) {
            self.release();
        }
        let Some(extents) = &self.checked else { return Ok(()) };
        let mut runs = supply.byte_runs(portion).peekable();
        while let Some(mut bytes) = runs.next() {
            // Near runs mostly share their checksums' chunks.
            while let Some(next) = runs.next_if(|next| (bytes.start..bytes.end + 4096).contains(&next.start)) {
                bytes.end = bytes.end.max(next.end);
            }
            while !bytes.is_empty() {
                let (extent, left) = extents.find(bytes.start);
                let (start, length) = (extent.len() - left, left.min(bytes.end - bytes.start));
                extent.part(start..start + length).verify()?;
                bytes.start += length;
            }
        }
        Ok(())
    }

    /// One call for each file costs far less than one for each block.
    fn release(&self) {
        self.spans.iter().for_each(|(file, span)| file.release(span.start as usize..span.end as usize));
    }
}

impl Drop for Streamed {
    fn drop(&mut self) {
        self.release();
    }
}

/// Keeps a check to a hundredth of one thread's time.
#[derive(Default)]
pub(super) struct Pace {
    due: Mutex<Option<Instant>>,
}

impl Pace {
    /// Runs `check` if it is due. Other threads wait for its result, and after a failure it stays due.
    pub fn run(&self, check: impl FnOnce() -> Result<()>) -> Result<()> {
        /// A check that was held up must not put the next one off for long.
        const LONGEST: Duration = Duration::from_secs(1);

        let (mut due, start) = (lock(&self.due), Instant::now());
        if due.is_none_or(|due| due <= start) {
            check()?;
            *due = Some(Instant::now() + LONGEST.min(100 * start.elapsed()));
        }
        Ok(())
    }
}
