//! How many bytes a cache folder has, and which cells make way for new ones.
//!
//! Bytes are entered before they are written, and a shelf is counted again before a cell of it goes. So a kill or a
//! deleted cell leaves the sum too high only until that matters.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use twox_hash::XxHash3_64;

use crate::store::fetched::{SHELVES, cells, stored_bytes};

/// The oldest are sought among this many cells, so that a turn takes no longer in a larger cache.
const SAMPLE_CELLS: usize = 4096;
/// The most that goes beyond what must.
const MAX_SLACK_BYTES: u64 = 256 << 20;

/// Whoever has one holds the lock on its file.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Ledger {
    shelf_bytes: [u64; SHELVES],
    next_shelf: u64,
    /// Of the fields above.
    checksum: u64,
}

impl Ledger {
    /// One that is new or damaged is counted from the cells in `fetched`.
    pub fn read(file: &File, fetched: &Path) -> io::Result<Self> {
        let mut ledger: Self = bytemuck::Zeroable::zeroed();
        if file.read_exact_at(bytemuck::bytes_of_mut(&mut ledger), 0).is_err() || ledger.checksum != ledger.sum() {
            for (shelf, bytes) in ledger.shelf_bytes.iter_mut().enumerate() {
                *bytes = cells(fetched, shelf)?.iter().map(|(_, cell)| stored_bytes(cell)).sum();
            }
        }
        Ok(ledger)
    }

    fn sum(&self) -> u64 {
        XxHash3_64::oneshot(&bytemuck::bytes_of(self)[..size_of::<Self>() - 8])
    }

    pub fn write(mut self, file: &File) -> io::Result<()> {
        self.checksum = self.sum();
        file.write_all_at(bytemuck::bytes_of(&self), 0)
    }

    pub fn total_bytes(&self) -> u64 {
        self.shelf_bytes.iter().sum()
    }

    pub fn enter(&mut self, shelf: usize, bytes: u64) {
        self.shelf_bytes[shelf] += bytes;
    }

    /// Removes the cells that were used longest ago, until there are at most `most_bytes`.
    pub fn shrink_to(&mut self, most_bytes: u64, fetched: &Path) -> io::Result<()> {
        let goal = most_bytes - MAX_SLACK_BYTES.min(most_bytes / 16);
        while self.total_bytes() > most_bytes {
            let (mut sample, mut counted) = (Vec::new(), 0);
            while counted < SHELVES && sample.len() < SAMPLE_CELLS {
                let shelf = self.next_shelf as usize % SHELVES;
                let found = cells(fetched, shelf)?;
                self.shelf_bytes[shelf] = found.iter().map(|(_, cell)| stored_bytes(cell)).sum();
                sample.extend(found.into_iter().map(|(path, cell)| (used(&cell), stored_bytes(&cell), shelf, path)));
                (self.next_shelf, counted) = (shelf as u64 + 1, counted + 1);
            }
            if self.total_bytes() <= most_bytes {
                break;
            }
            sample.sort_unstable();
            // Other shelves have cells that are older than this sample's newer half.
            let old = if counted == SHELVES { sample.len() } else { sample.len() / 2 };
            for (_, bytes, shelf, path) in &sample[..old] {
                if self.total_bytes() <= goal {
                    break;
                }
                match fs::remove_file(path) {
                    Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
                    _ => self.shelf_bytes[*shelf] -= bytes,
                }
            }
        }
        Ok(())
    }
}

/// Most systems note the first read after a write, and then one a day.
fn used(cell: &fs::Metadata) -> (i64, i64) {
    (cell.mtime(), cell.mtime_nsec()).max((cell.atime(), cell.atime_nsec()))
}
