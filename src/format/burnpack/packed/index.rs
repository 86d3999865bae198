//! The checksums of a stream's chunks.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::Result;
use crate::fork::Lazy;
use crate::memory;
use crate::source::Extent;

/// The most that this process keeps of all indexes together. That covers about 50 GiB of uncompressed rows.
const MAX_KEPT_BYTES: u64 = 64 << 20;
static KEPT_BYTES: AtomicU64 = AtomicU64::new(0);

/// A tensor of u64. It is kept in memory from its first use, which spares each block a system call.
#[derive(Debug)]
pub(super) struct Index {
    extent: Extent,
    kept: Lazy<Option<Vec<u64>>>,
}

impl Index {
    pub fn new(extent: Extent) -> Self {
        Self { extent, kept: Lazy::default() }
    }

    /// Copies the words from number `first` on.
    pub fn read(&self, first: u64, out: &mut [u64]) -> Result<()> {
        let Some(words) = self.kept.get_or_make(|| Ok(self.keep()))? else {
            return self.read_stored(first, out);
        };
        out.copy_from_slice(&words[first as usize..][..out.len()]);
        Ok(())
    }

    /// What a read of `words` would take from a far file. A local one is not asked ahead for so little.
    pub fn unread(&self, words: Range<u64>) -> Option<Range<u64>> {
        let Range { start, end } = self.extent.bytes;
        match self.kept.get() {
            _ if !self.extent.file.is_far() || words.is_empty() => None,
            Some(Some(_)) => None,
            None if KEPT_BYTES.load(Relaxed) + self.extent.len() <= MAX_KEPT_BYTES => Some(start..end),
            _ => Some(start + 8 * words.start..start + 8 * words.end),
        }
    }

    fn read_stored(&self, first: u64, out: &mut [u64]) -> Result<()> {
        self.extent.file.read_at(self.extent.bytes.start + first * 8, bytemuck::cast_slice_mut(out))
    }

    /// A fault is left for the read that follows.
    fn keep(&self) -> Option<Vec<u64>> {
        let bytes = self.extent.len();
        let fits = KEPT_BYTES.fetch_add(bytes, Relaxed) + bytes <= MAX_KEPT_BYTES;
        let words = fits.then(|| memory::filled(bytes as usize / 8, 0, "an index of chunks").ok()).flatten();
        let words = words.and_then(|mut it| self.read_stored(0, &mut it).ok().map(|()| it));
        if words.is_none() {
            KEPT_BYTES.fetch_sub(bytes, Relaxed);
        }
        words
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        if let Some(Some(words)) = self.kept.get() {
            KEPT_BYTES.fetch_sub(8 * words.len() as u64, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_reads_the_same_whether_or_not_it_is_kept() {
        let tile = Extent::from(crate::Tile::from_vec(vec![5u64, 6, 7, 8], 2, 2).unwrap());
        let not_kept = Index::new(tile.clone());
        not_kept.kept.get_or_make(|| Ok(None)).unwrap();
        for index in [Index::new(tile), not_kept] {
            let mut words = [0; 2];
            index.read(1, &mut words).unwrap();
            assert_eq!(words, [6, 7]);
        }
    }
}
