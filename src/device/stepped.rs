//! What a gather of a column with steps is told.

use super::cached::{Cached, GatherColumn};
use crate::order::Chance;
use crate::transform::steps::Steps;

/// One column that has [`Steps`]. It is gathered on its own.
pub(crate) struct SteppedColumn<'a> {
    /// Dense, windows, or sparse unless it is an image. Its tables are those of the steps, end to end.
    pub column: GatherColumn<'a>,
    pub steps: &'a Steps,
    /// Each row's number in the files: [`Cached::Numbers`], or a dense copy with a u64 for each cache row.
    pub numbers: &'a Cached,
    pub chance: Chance,
}
