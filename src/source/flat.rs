//! Sources with several rows for each row of another: its pieces, or its copies.

use std::ops::Range;
use std::sync::Arc;

use super::{Checksums, Picks, Source, Sparse, subset};
use crate::error::Result;
use crate::tile::Tile;

/// The same bytes, with each row cut into `times` rows of `row_bytes`.
#[derive(Debug)]
pub(crate) struct Cut {
    pub source: Arc<dyn Source>,
    pub times: u64,
    pub row_bytes: u64,
}

impl Source for Cut {
    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.source.read(offset, out)
    }

    fn tiles(&self) -> Option<Vec<Tile>> {
        Some(self.source.tiles()?.iter().filter(|_| self.times > 0).map(|tile| tile.cut_cells(self.times)).collect())
    }

    fn prefetch(&self, bytes: Range<u64>) -> bool {
        self.source.prefetch(bytes)
    }

    fn check(&self, ranges: &[Range<u64>]) -> Result<()> {
        self.source.check(ranges)
    }

    fn block_rows(&self) -> u64 {
        let rows = match (self.source.block_rows(), self.source.checksums()) {
            (1, Checksums::None) => 1,
            // A long row has several chunks, and each is read whole.
            (1, _) => self.times.min(Tile::MAX_CHUNK_BYTES as u64 / self.row_bytes.max(1)),
            (rows, _) => rows.saturating_mul(self.times),
        };
        rows.max(1)
    }

    fn checksums(&self) -> Checksums {
        self.source.checksums()
    }

    fn verify_tiles(&self, bytes: Range<u64>) -> Result<()> {
        self.source.verify_tiles(bytes)
    }
}

/// Each of the source's `rows` comes `times` times in a row.
#[derive(Debug)]
pub(crate) struct Repeated {
    pub source: Arc<dyn Source>,
    pub rows: u64,
    pub times: u64,
    pub row_bytes: u64,
}

impl Repeated {
    /// The source's whole rows behind `bytes`.
    fn stored(&self, bytes: &Range<u64>) -> Range<u64> {
        if bytes.is_empty() {
            return 0..0;
        }
        let run_bytes = self.row_bytes * self.times;
        bytes.start / run_bytes * self.row_bytes..bytes.end.div_ceil(run_bytes) * self.row_bytes
    }
}

impl Source for Repeated {
    fn read(&self, offset: u64, mut out: &mut [u8]) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let stored = self.stored(&(offset..offset + out.len() as u64));
        let (length, row_bytes) = ((stored.end - stored.start) as usize, self.row_bytes as usize);
        let mut words = vec![0u64; length.div_ceil(8)];
        let rows = &mut bytemuck::cast_slice_mut(&mut words)[..length];
        self.source.read(stored.start, rows)?;
        let run_bytes = row_bytes * self.times as usize;
        let mut skipped = offset as usize % run_bytes;
        for row in rows.chunks_exact_mut(row_bytes) {
            let run = out.split_off_mut(..out.len().min(run_bytes - skipped)).expect("within the buffer");
            row.rotate_left(std::mem::take(&mut skipped) % row_bytes);
            let mut filled = row_bytes.min(run.len());
            run[..filled].copy_from_slice(&row[..filled]);
            while filled < run.len() {
                let more = filled.min(run.len() - filled);
                run.copy_within(..more, filled);
                filled += more;
            }
        }
        Ok(())
    }

    fn prefetch(&self, bytes: Range<u64>) -> bool {
        self.source.prefetch(self.stored(&bytes))
    }

    fn check(&self, ranges: &[Range<u64>]) -> Result<()> {
        self.source.check(&ranges.iter().map(|bytes| self.stored(bytes)).collect::<Vec<_>>())
    }

    // Its `block_rows` is 1: a chunk of labels spans so many rows that blocks of them would leave nothing to shuffle.

    fn checksums(&self) -> Checksums {
        self.source.checksums()
    }

    fn sparse(&self) -> Result<Option<Sparse>> {
        if self.source.sparse()?.is_none() {
            return Ok(None);
        }
        let copies = (0..self.rows).flat_map(|row| std::iter::repeat_n(row..row + 1, self.times as usize));
        subset(&self.source, self.rows, self.row_bytes, &Picks::list(copies)?).sparse()
    }
}
