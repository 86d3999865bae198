//! What a format says of an array's chunks.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use crate::codec::Filter;
use crate::dtype::DType;
use crate::error::Result;
use crate::store::File;

/// Every chunk has `chunk_shape`, even one that reaches past the array's edge.
#[derive(Debug)]
pub(in crate::format) struct Grid {
    /// What messages call the array.
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<u64>,
    pub chunk_shape: Vec<u64>,
    /// The array's axes as a chunk stores them, slowest first. Row-major order counts up from 0.
    pub axes: Vec<usize>,
    pub big_endian: bool,
    /// One little-endian element, for the chunks that were never written.
    pub fill: Vec<u8>,
    /// In the order in which the writer applied them.
    pub filters: Vec<Filter>,
    pub places: Box<dyn Places>,
}

/// Finds an array's chunks. Many threads call it at once.
pub(in crate::format) trait Places: Debug + Send + Sync {
    /// The chunk at this position in the grid, or None if it was never written.
    fn find(&self, position: &[u64]) -> Result<Option<Place>>;

    /// None if [`find`](Self::find) would answer without a read. Otherwise the same for all chunks that one read finds.
    fn unknown(&self, position: &[u64]) -> Option<Vec<u64>>;

    /// The file that describes the array. It is checked for changes along with those that hold chunks.
    fn head(&self) -> &File;

    /// Whether all chunks lie in the [`head`](Self::head).
    fn is_one_file(&self) -> bool;
}

/// Where a chunk lies.
pub(in crate::format) struct Place {
    pub file: Arc<File>,
    /// It need not have been checked against the file's length.
    pub bytes: Range<u64>,
    /// Bit `n` is set if the writer left filter `n` out for this chunk.
    pub skipped: u32,
}
