//! Bytes that lie in a file just as a column has them.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::store::File;
use crate::tile::Tile;

/// The checksums of a part of a file.
pub(crate) trait Checks: Debug + Send + Sync {
    /// Checks these bytes of the file where they lie.
    fn verify(&self, bytes: Range<u64>) -> Result<()>;

    /// As [`verify`](Self::verify), but never through the mapping, so that a file that is cut meanwhile is an error.
    fn verify_by_reading(&self, bytes: Range<u64>) -> Result<()> {
        self.verify(bytes)
    }

    /// None where only the source's own reads can check a copy, as when they mend what is damaged.
    fn of_copies(&self) -> Option<&dyn CopyChecks> {
        None
    }
}

/// Checksums for a reader that gets a file's bytes in its own way.
pub(crate) trait CopyChecks {
    /// The least that must be read to check these bytes of the file.
    fn around(&self, bytes: Range<u64>) -> Range<u64>;

    /// Checks a `copy` of what [`around`](Self::around) named, which starts at `offset` in the file.
    fn verify_copy(&self, offset: u64, copy: &[u8]) -> Result<()>;
}

/// A range of a file, or of memory that is lent as one.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    pub file: Arc<File>,
    pub bytes: Range<u64>,
    /// Whoever takes the bytes from the file itself must verify them first.
    pub checks: Option<Arc<dyn Checks>>,
}

impl Extent {
    /// `bytes` from `offset`, if the file has them.
    pub fn new(file: &Arc<File>, offset: u64, bytes: u64) -> Result<Self> {
        Ok(Self { file: Arc::clone(file), bytes: file.range(offset, bytes)?, checks: None })
    }

    pub fn len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// Some of it, counted from its start.
    pub fn part(&self, bytes: Range<u64>) -> Self {
        Self { bytes: self.bytes.start + bytes.start..self.bytes.start + bytes.end, ..self.clone() }
    }

    /// Checks it against its checksums, if it has any.
    pub fn verify(&self) -> Result<()> {
        self.checks.as_ref().map_or(Ok(()), |checks| checks.verify(self.bytes.clone()))
    }

    /// As [`Checks::verify_by_reading`].
    pub fn verify_by_reading(&self) -> Result<()> {
        self.checks.as_ref().map_or(Ok(()), |checks| checks.verify_by_reading(self.bytes.clone()))
    }

    /// As [`Checks::of_copies`], if it has checksums.
    pub fn copy_checks(&self) -> Option<&dyn CopyChecks> {
        self.checks.as_ref()?.of_copies()
    }

    /// Its bytes where they lie, not yet verified, if its file has a mapping.
    #[cfg(test)]
    pub fn tile(&self) -> Option<Tile> {
        Tile::mapped(&crate::store::Mapped::new(&self.file)?, self.bytes.start, crate::DType::U8, self.len(), 1).ok()
    }
}

impl From<Tile> for Extent {
    fn from(tile: Tile) -> Self {
        let (file, bytes) = tile.into_file();
        Self { file, bytes, checks: None }
    }
}
