//! What is done with any source, in terms of its three methods.

use std::ops::Range;

use super::contract::{Backing, Files, Source};
use crate::error::Result;
use crate::memory::Scratch;
use crate::store::{File, Held, Request, read_merged};
use crate::watch;

/// The rows, or other units of this size, that `bytes` touch.
pub(crate) fn units(bytes: &Range<u64>, unit_bytes: u64) -> Range<u64> {
    if bytes.is_empty() { 0..0 } else { bytes.start / unit_bytes..bytes.end.div_ceil(unit_bytes) }
}

/// Collects any number of requests, and passes them to a source many at a time.
pub(crate) struct Batch<'a, S: ?Sized> {
    source: &'a S,
    requests: Vec<Request<'a>>,
}

impl<'a, S: Source + ?Sized> Batch<'a, S> {
    const MAX_REQUESTS: usize = 1 << 15;

    pub fn new(source: &'a S) -> Self {
        Self { source, requests: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, request: Request<'a>) -> Result<()> {
        if self.requests.len() == Self::MAX_REQUESTS {
            self.source.read(&mut self.requests)?;
            self.requests.clear();
        }
        self.requests.push(request);
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        if self.requests.is_empty() { Ok(()) } else { self.source.read(&mut self.requests) }
    }
}

/// For a source that reads one range at a time.
pub(crate) fn read_each(requests: &mut [Request], mut read: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<()> {
    requests.iter_mut().filter(|request| !request.out.is_empty()).try_for_each(|it| read(it.offset, it.out))
}

/// As [`read_each`], where each range costs about as much as a system call, so that near ones are better merged.
pub(crate) fn read_near(requests: &mut [Request], mut read: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<()> {
    read_merged(requests, 8 << 10, |merged| read_each(merged, &mut read))
}

impl dyn Source + '_ {
    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.read(&mut [Request { offset, out }])
    }

    /// Reads `ranges` end to end into `out`, which has just their length.
    pub fn read_ranges(&self, ranges: impl IntoIterator<Item = Range<u64>>, mut out: &mut [u8]) -> Result<()> {
        let mut batch = Batch::new(self);
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            let out = out.split_off_mut(..(range.end - range.start) as usize).expect("the buffer has their length");
            batch.push(Request { offset: range.start, out })?;
        }
        batch.finish()
    }

    /// Reads `bytes` in order and hands them to `visit` with their offset, `step_bytes` at a time.
    /// Each step is aligned for any element, and is reported as progress of `task`.
    pub fn scan(
        &self,
        task: &'static str,
        bytes: Range<u64>,
        step_bytes: u64,
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        /// The kernel's own read-ahead is off for our files.
        const AHEAD_BYTES: u64 = 8 << 20;

        let mut buffer = Scratch::new(step_bytes.min(bytes.end - bytes.start) as usize, "a step of a column")?;
        let (ahead_bytes, mut fetched) = (AHEAD_BYTES.next_multiple_of(step_bytes), bytes.start);
        for start in bytes.clone().step_by(step_bytes as usize) {
            watch::tick(task, start - bytes.start, bytes.end - bytes.start)?;
            // Even a single step may span many far files or chunks.
            let pays = || start + step_bytes < bytes.end || self.is_far(bytes.clone());
            if fetched < bytes.end.min(start + ahead_bytes) && pays() {
                let ahead = bytes.end.min(start + 2 * ahead_bytes);
                self.prefetch(std::mem::replace(&mut fetched, ahead)..ahead);
            }
            let step = &mut buffer[..step_bytes.min(bytes.end - start) as usize];
            self.read_at(start, step)?;
            visit(start, step)?;
        }
        Ok(())
    }

    pub fn prefetch(&self, bytes: Range<u64>) -> bool {
        self.prefetch_ranges(std::slice::from_ref(&bytes))
    }

    /// Starts fetching all of `ranges`, merged and in stored order, unless a sample of them is at hand. Returns whether
    /// it did. Faults are left for the reads.
    pub fn prefetch_ranges(&self, ranges: &[Range<u64>]) -> bool {
        let cold = self.is_cold(ranges);
        if cold {
            self.fetch(ranges);
        }
        cold
    }

    /// Starts fetching all of `ranges`, merged and in stored order. Faults are left for the reads.
    pub fn fetch(&self, ranges: &[Range<u64>]) {
        self.files(ranges, true).unwrap_or_default().into_iter().for_each(|(file, ranges)| file.fetch(ranges));
    }

    /// As [`fetch`](Self::fetch), for `ranges` that are sure to be read. What comes from a server waits in `held`.
    pub fn hold(&self, ranges: &[Range<u64>], held: &mut Held) {
        self.files(ranges, true).unwrap_or_default().into_iter().for_each(|(file, ranges)| file.hold(ranges, held));
    }

    /// Whether a file behind `ranges` is on a server. That takes no request.
    pub fn is_remote(&self, ranges: &[Range<u64>]) -> bool {
        self.has_file(ranges, File::is_remote)
    }

    /// Whether a read of `ranges` would have to wait, by a sample of them.
    pub fn is_cold(&self, ranges: &[Range<u64>]) -> bool {
        const SAMPLES: usize = 8;
        /// A whole number of any elements.
        const SAMPLE_BYTES: u64 = 4096;

        let end = |range: &Range<u64>| range.start.max(range.end.saturating_sub(SAMPLE_BYTES))..range.end;
        let sample = Vec::from_iter(ranges.iter().rev().step_by(ranges.len().div_ceil(SAMPLES).max(1)).map(end));
        let Ok(found) = self.found(&sample, true) else { return false };
        if found.has_steps_left() {
            return true;
        }
        let sampled = found.into_files();
        let ends =
            Vec::from_iter(sampled.iter().flat_map(|(file, ranges)| ranges.iter().map(move |it| (file, it.end))));
        ends.iter().rev().step_by(ends.len().div_ceil(SAMPLES).max(1)).any(|(file, end)| !file.is_at_hand(end - 1))
    }

    /// Whether the start of `bytes` lies in a far store.
    pub fn is_far(&self, bytes: Range<u64>) -> bool {
        /// A whole number of any elements.
        const SAMPLE_BYTES: u64 = 16;

        let sample = bytes.start..bytes.end.min(bytes.start + SAMPLE_BYTES);
        self.has_file(&[sample], File::is_far)
    }

    /// Whether `holds` for a file behind `ranges`. It is taken to hold for one that only a far store could name.
    fn has_file(&self, ranges: &[Range<u64>], holds: fn(&File) -> bool) -> bool {
        let any = |found: Backing| found.has_steps_left() || found.into_files().iter().any(|(file, _)| holds(file));
        self.found(ranges, true).is_ok_and(any)
    }

    /// Whether a read of `bytes` takes just as many from files, as it does where no header or checksum lies among them.
    pub fn is_stored_bare(&self, bytes: Range<u64>) -> bool {
        let files = self.files(std::slice::from_ref(&bytes), true).unwrap_or_default();
        files.iter().flat_map(|(_, ranges)| ranges).map(|it| it.end - it.start).sum::<u64>() == bytes.end - bytes.start
    }

    /// Fails if a file behind `bytes` has changed since it was opened.
    pub fn check(&self, bytes: Range<u64>) -> Result<()> {
        self.check_ranges(std::slice::from_ref(&bytes))
    }

    /// As [`check`](Self::check). Each file is asked once.
    pub fn check_ranges(&self, ranges: &[Range<u64>]) -> Result<()> {
        self.files(ranges, false)?.into_iter().try_for_each(|(file, _)| file.check())
    }

    fn files(&self, ranges: &[Range<u64>], with_ranges: bool) -> Result<Files<'_>> {
        let mut found = self.found(ranges, with_ranges)?;
        found.settle().map(|()| found.into_files())
    }

    /// What is known without a wait.
    fn found(&self, ranges: &[Range<u64>], with_ranges: bool) -> Result<Backing<'_>> {
        let (ranges, mut found) =
            (Vec::from_iter(ranges.iter().filter(|it| !it.is_empty()).cloned()), Backing::new(with_ranges));
        if !ranges.is_empty() {
            self.backing(&ranges, &mut found)?;
        }
        Ok(found)
    }
}
