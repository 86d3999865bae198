//! The extents of a dense attribute without filters, from the runs of its tiles.

use super::tiles::DataFile;
use crate::error::{Error, Result};
use crate::format::strided::Strided;
use crate::source::Extent;
use crate::{memory, watch};

/// Where the mean run is shorter, finding the extents would take about as long as copying the column.
const MIN_RUN_BYTES: u64 = 16 << 10;
/// So few runs are quick to find, however short they are.
const FEW_RUNS: u64 = 64;
/// The runs whose chunk headers are fetched together.
const STEP_RUNS: usize = 1024;

/// Bytes that are together both in a tile and in the column.
struct Run<'a> {
    file: &'a DataFile,
    tile: u64,
    from: u64,
    to: u64,
    bytes: u64,
}

/// Why the search ends early.
pub(super) enum Miss {
    /// The column must be read to be put in order.
    NoExtents,
    Failed(Error),
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) struct Search<'a> {
    row_bytes: u64,
    runs: Vec<Run<'a>>,
    bytes: u64,
}

impl<'a> Search<'a> {
    pub fn new(row_bytes: u64) -> Self {
        Self { row_bytes, runs: Vec::new(), bytes: 0 }
    }

    /// Adds `cells` that start at `from` in a tile and at `to` in the column. This reads nothing.
    pub fn add(&mut self, (file, tile): (&'a DataFile, u64), from: u64, to: u64, cells: &Strided) -> Result<(), Miss> {
        let bytes = cells.run_bytes();
        self.bytes += cells.bytes();
        let is_long = self.runs.len() as u64 + cells.bytes() / bytes <= FEW_RUNS + self.bytes / MIN_RUN_BYTES;
        if !file.pipeline().is_empty() || !is_long || bytes < self.row_bytes.min(MIN_RUN_BYTES) {
            return Err(Miss::NoExtents);
        }
        for start in cells.runs() {
            watch::check_turn(self.runs.len() as u64)?;
            let run = Run { file, tile, from: from + start.0, to: to + start.1, bytes };
            memory::push(&mut self.runs, run, "the runs of an array's tiles")?;
        }
        Ok(())
    }

    /// The extents, if the runs, which cover the column, do not overlap.
    pub fn finish(mut self) -> Result<Vec<Extent>, Miss> {
        self.runs.sort_unstable_by_key(|run| run.to);
        if !self.runs.windows(2).all(|pair| pair[0].to + pair[0].bytes == pair[1].to) {
            return Err(Miss::NoExtents);
        }
        let mut extents = Vec::new();
        for step in self.runs.chunks(STEP_RUNS) {
            step.chunk_by(|a, b| std::ptr::eq(a.file, b.file)).for_each(fetch_headers);
            for &Run { file, tile, from, to, bytes } in step {
                watch::tick("indexing", to, self.bytes)?;
                file.runs(tile)?.ok_or(Miss::NoExtents)?.add_extents(from..from + bytes, &mut extents)?;
            }
        }
        Ok(extents)
    }
}

/// Spares a wait for the disk at each header. The runs are of one file.
fn fetch_headers(runs: &[Run]) {
    let Run { file, tile, .. } = runs[runs.len() - 1];
    if !file.headers(tile).all(|header| file.file().is_at_hand(header.start)) {
        file.file().fetch(runs.iter().flat_map(|run| file.headers(run.tile)).collect());
    }
}
