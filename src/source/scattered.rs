//! Copying small pieces straight from a source's tiles.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::subset::Piece;
use super::{Checksums, Source};
use crate::error::Result;
use crate::fork::Lazy;
use crate::memory;
use crate::tile::Tile;

/// Bytes whose checksums are checked together, the first time that any of them is copied.
const UNIT_BYTES: u64 = 256 << 10;

#[derive(Debug)]
pub(super) struct Scattered {
    source: Arc<dyn Source>,
    tiles: Vec<Tile>,
    /// Where each tile starts, then where the last one ends.
    borders: Vec<u64>,
    in_memory: bool,
    verified: Lazy<Vec<AtomicBool>>,
}

impl Scattered {
    pub fn new(source: &Arc<dyn Source>) -> Option<Self> {
        let (tiles, mut borders) = (source.tiles()?, vec![0]);
        tiles.iter().for_each(|tile| borders.push(borders[borders.len() - 1] + tile.bytes().len() as u64));
        let in_memory = !tiles.iter().any(Tile::is_mapped) && source.checksums() == Checksums::None;
        Some(Self { source: Arc::clone(source), tiles, borders, in_memory, verified: Lazy::default() })
    }

    /// Whether anything may be copied without [`vouch`](Self::vouch).
    pub fn is_in_memory(&self) -> bool {
        self.in_memory
    }

    /// Fails if a file behind the sorted pieces was changed or is damaged.
    pub fn vouch(&self, pieces: &[Piece]) -> Result<()> {
        let span = pieces[0].from..pieces.iter().map(Piece::end).fold(0, u64::max);
        self.source.check(&[span])?;
        if self.source.checksums() == Checksums::None {
            return Ok(());
        }
        let total = self.borders[self.tiles.len()];
        let verified = self.verified.get_or_make(|| {
            memory::collect((0..total.div_ceil(UNIT_BYTES)).map(|_| false.into()), "the record of checked rows")
        })?;
        for unit in pieces.iter().flat_map(|piece| piece.from / UNIT_BYTES..piece.end().div_ceil(UNIT_BYTES)) {
            if !verified[unit as usize].load(Relaxed) {
                self.source.verify_tiles(unit * UNIT_BYTES..total.min((unit + 1) * UNIT_BYTES))?;
                verified[unit as usize].store(true, Relaxed);
            }
        }
        Ok(())
    }

    pub fn copy(&self, pieces: &[Piece], out: &mut [u8]) {
        let (mut start, mut tile) = (0, &[][..]);
        for piece in pieces {
            let (mut from, mut target) = (piece.from, piece.target(out));
            while !target.is_empty() {
                if from.wrapping_sub(start) >= tile.len() as u64 {
                    let index = self.borders.partition_point(|&border| border <= from) - 1;
                    (start, tile) = (self.borders[index], self.tiles[index].bytes());
                }
                let bytes = &tile[(from - start) as usize..];
                let bytes = &bytes[..bytes.len().min(target.len())];
                target.split_off_mut(..bytes.len()).expect("within the piece").copy_from_slice(bytes);
                from += bytes.len() as u64;
            }
        }
    }
}
