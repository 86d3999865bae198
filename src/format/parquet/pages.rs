//! Lends a mapped file to the `parquet` crate, a page at a time.

use std::ops::Range;

use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::reader::{ChunkReader, Length};

use crate::store::Mapped;

pub(super) struct Pages {
    file: Mapped,
    bytes: Bytes,
}

impl Pages {
    pub(super) fn new(file: &Mapped) -> Self {
        Self { file: file.clone(), bytes: Bytes::from_owner(file.clone()) }
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.bytes.len() as u64
    }
}

impl ChunkReader for Pages {
    type T = <Bytes as ChunkReader>::T;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        self.bytes.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let page = self.bytes.get_bytes(start, length)?;
        release_behind(&self.file, start as usize..start as usize + length);
        Ok(page)
    }
}

/// Now and then drops what lies before `page` from the resident set, since one row group can be most of a file.
pub(super) fn release_behind(file: &Mapped, page: Range<usize>) {
    const STEP_BYTES: usize = 8 << 20;
    if page.start / STEP_BYTES != page.end / STEP_BYTES {
        file.release(page.start.saturating_sub(2 * STEP_BYTES.max(page.len()))..page.start);
    }
}
