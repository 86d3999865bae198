//! What the host's memory allows. Each ceiling does a part of a stage's work and nothing else, in the easiest order, so
//! it holds whether or not the sample fits the processor's caches.

use std::hint::black_box;
use std::time::Duration;

use super::sample::{Sample, Workload};
use super::timing::{share, time};
use crate::error::Result;
use crate::memory;
use crate::prefetch::prefetch;

const PIECE_BYTES: usize = 1 << 20;
const LINE_BYTES: usize = 64;
const PAGE_BYTES: usize = 4 << 10;

/// In bytes a second.
#[derive(Clone, Copy)]
pub(super) struct HostCeilings {
    /// Loading the mapped file into the processor's caches.
    load: f64,
    /// Writing to memory that stays in them.
    store: f64,
    /// Having the system copy the file to such memory.
    pub read: f64,
}

/// Touches each cache line once. One core has the most loads in flight when it follows several pages at a time.
fn load(piece: &[u8]) -> u8 {
    let part = piece.len() / 4;
    let mut sum = 0;
    for line in (0..part).step_by(LINE_BYTES) {
        for at in [line, line + part, line + 2 * part, line + 3 * part] {
            prefetch(piece.as_ptr().wrapping_add(at + PAGE_BYTES / 2));
            sum ^= piece[at];
        }
    }
    sum
}

impl HostCeilings {
    pub fn measure(sample: &Sample, threads: usize, duration: Duration) -> Result<Self> {
        let buffers = (0..threads).map(|_| memory::filled(PIECE_BYTES / 4, 1u8, "a buffer of the benchmark"));
        let mut buffers = buffers.collect::<Result<Vec<_>>>()?;
        let bytes = sample.mapped();
        // A small sample is gone through several times, or starting the threads would be most of a pass.
        let count = (bytes.len() / PIECE_BYTES).max(32 * threads);
        let mut best = |work: &(dyn Fn(usize, &mut [u8]) -> Result<()> + Sync)| {
            let offsets = || (0..count).map(|index| index * PIECE_BYTES % bytes.len()).collect();
            let pass = || share(offsets(), &mut buffers, |at, buffer| work(at, buffer)).map(|()| count * PIECE_BYTES);
            time(duration / 2, pass, || Ok(())).map(|timed| timed.best)
        };
        Ok(Self {
            load: best(&|at, _| {
                black_box(load(&bytes[at..][..PIECE_BYTES]));
                Ok(())
            })?,
            store: best(&|at, buffer| {
                (0..4).for_each(|_| black_box(&mut *buffer).fill(at as u8));
                Ok(())
            })?,
            read: best(&|at, buffer| (0..4).try_for_each(|part| sample.read(at + part * buffer.len(), buffer)))?,
        })
    }

    /// The better of two measurements.
    pub fn max(self, other: Self) -> Self {
        Self { load: self.load.max(other.load), store: self.store.max(other.store), read: self.read.max(other.read) }
    }

    /// A gather must load every stored byte, and store every delivered one.
    pub fn rows_per_s(&self, workload: Workload) -> f64 {
        (self.load / workload.stored_row_bytes() as f64).min(self.store / workload.delivered_row_bytes() as f64)
    }
}
