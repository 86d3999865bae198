//! Serves the crate's many small reads from few reads of a file.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hdf5_reader::error::{Error as Theirs, Result};
use hdf5_reader::superblock::Superblock;
use hdf5_reader::{BlockCacheStorage, Storage, StorageBuffer};

use super::fault::carried;
use crate::store::File;
use crate::{memory, watch};

const CACHE_BYTES: u64 = 16 << 20;

/// How a file writes its addresses.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Addressing {
    /// What they count from: the end of the user block.
    pub base: u64,
    pub offset_size: u8,
    pub length_size: u8,
}

impl Addressing {
    pub fn of(superblock: &Superblock) -> Self {
        let &Superblock { base_address, offset_size, length_size, .. } = superblock;
        Self { base: base_address, offset_size, length_size }
    }

    /// Whether `address` is the one that stands for none.
    pub fn is_undefined(self, address: u64) -> bool {
        hdf5_reader::io::Cursor::is_undefined_offset(address, self.offset_size)
    }
}

/// It never uses the mapping, since an index is read long after opening, when the file may have been cut.
pub(super) struct Reader {
    pub file: Arc<File>,
    pub addressing: Addressing,
    block_bytes: u64,
    blocks: Arc<BlockCacheStorage>,
    left_bytes: AtomicU64,
}

impl Reader {
    /// With offsets from the file's start, and no limit on what is read.
    pub fn new(file: &Arc<File>) -> crate::Result<Self> {
        memory::require_margin("a file's header")?;
        let block_bytes = if file.mapping().is_some() { 4 << 10 } else { 64 << 10 };
        let count = (CACHE_BYTES / block_bytes) as usize;
        let blocks = Arc::new(BlockCacheStorage::new(Arc::new(Whole(file.clone())), block_bytes as usize, count));
        let (addressing, left_bytes) = (Addressing::default(), u64::MAX.into());
        Ok(Self { file: file.clone(), addressing, block_bytes, blocks, left_bytes })
    }

    /// For one pass over one structure. Its parts do not overlap in a sound file, so the file's length bounds the work.
    pub fn pass(&self, addressing: Addressing) -> Self {
        let left_bytes = self.file.len().saturating_mul(4).into();
        Self { file: self.file.clone(), addressing, blocks: self.blocks.clone(), left_bytes, ..*self }
    }

    /// Asks ahead for the small structures at `addresses`, so that reading them all waits once.
    pub fn fetch(&self, addresses: impl Iterator<Item = u64>) {
        const USUAL_BYTES: u64 = 4 << 10;
        let starts = addresses.filter(|&it| it < self.len()).map(|it| it + self.addressing.base);
        let blocks =
            |start: u64| start - start % self.block_bytes..(start + USUAL_BYTES).next_multiple_of(self.block_bytes);
        self.file.fetch(starts.map(blocks).collect());
    }
}

impl Storage for Reader {
    fn len(&self) -> u64 {
        self.file.len() - self.addressing.base
    }

    fn read_range(&self, address: u64, bytes: usize) -> Result<StorageBuffer> {
        if address.checked_add(bytes as u64).is_none_or(|end| end > self.len()) {
            return Err(Theirs::Other(format!("{bytes} bytes at address {address} lie past its end")));
        }
        if self.left_bytes.fetch_sub(bytes as u64, Relaxed) < bytes as u64 {
            self.left_bytes.store(0, Relaxed);
            return Err(Theirs::Other("its parts overlap".into()));
        }
        memory::require_for_header(bytes).map_err(carried)?;
        let offset = self.addressing.base + address;
        match bytes as u64 > self.block_bytes {
            true => Whole(self.file.clone()).read_range(offset, bytes),
            false => self.blocks.read_range(offset, bytes),
        }
    }
}

struct Whole(Arc<File>);

impl Storage for Whole {
    fn len(&self) -> u64 {
        self.0.len()
    }

    fn read_range(&self, offset: u64, bytes: usize) -> Result<StorageBuffer> {
        let read = || {
            watch::check()?;
            let mut out = memory::filled(bytes, 0, "a file's header")?;
            self.0.read_at(offset, &mut out).map(|()| StorageBuffer::from_vec(out))
        };
        read().map_err(carried)
    }
}
