//! What Arrow files, Parquet files and frames have in common.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Field;

use crate::error::Result;
use crate::format::table::{Heading, InPlace};

pub(in crate::format) type Arrays<'a> = Box<dyn Iterator<Item = Result<ArrayRef>> + 'a>;

/// Columns of Arrow arrays, in parts that can be decoded independently.
pub(in crate::format) trait Table: Sync {
    /// What messages call it.
    fn path(&self) -> &Path;

    /// Its stored size, which limits what it may be converted to.
    fn bytes(&self) -> u64;

    fn fields(&self) -> &[Arc<Field>];

    /// The rows of each part, end to end from 0.
    fn parts(&self) -> &[Range<u64>];

    /// One column of one part. A decoder that has the choice gives at most `step_rows` at a time.
    fn arrays(&self, part: usize, column: usize, step_rows: usize) -> Result<Arrays<'_>>;

    /// The rows of a column where they lie, if they are stored just as `heading` has them.
    fn in_place(&self, column: usize, heading: &Heading) -> Result<Option<InPlace>>;

    /// Says that a part has been converted, so that its memory can go.
    fn release(&self, part: usize);
}
