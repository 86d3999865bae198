//! Finds the columns whose rows lie in an Arrow file just as we have them.

use std::sync::Arc;

use super::batch::{Batch, Values};
use super::fault::Fault;
use super::schema::Node;
use crate::error::Result;
use crate::format::table::Heading;
use crate::source::{Runs, Source};
use crate::store::Mapped;
use crate::watch;

/// A column with less than this in its mean batch is read much faster from a converted copy.
const MIN_RUN_BYTES: u64 = 512;
/// So few batches are quick to read, however small they are.
const FEW_BATCHES: u64 = 256;

/// None if the column must be converted. That includes one with a fault, which the conversion then reports.
pub(super) fn source<'a>(
    file: &Mapped,
    node: &'a Node,
    heading: &Heading,
    batches: impl ExactSizeIterator<Item = &'a Batch<'a>>,
    rows: u64,
) -> Result<Option<Arc<dyn Source>>> {
    let row_bytes = heading.row_shape.iter().product::<u64>() * heading.dtype.size() as u64;
    let (count, Some(bytes)) = (batches.len() as u64, rows.checked_mul(row_bytes)) else { return Ok(None) };
    if count > FEW_BATCHES && bytes / count < MIN_RUN_BYTES {
        return Ok(None);
    }
    let mut runs = Runs::new(file);
    for batch in batches {
        watch::check()?;
        if batch.is_compressed() {
            return Ok(None);
        }
        let place = |run: &[u8]| (run.as_ptr().addr().wrapping_sub(file.bytes().as_ptr().addr()), run.len());
        let found = Values::load(node, batch, &[])
            .and_then(|values| Ok(values.run(0..batch.rows, &heading.row_shape)?.map(place)));
        match found {
            Ok(Some((_, 0))) => {}
            Ok(Some((offset, bytes))) => runs.push(offset as u64, bytes as u64)?,
            Err(Fault::Other(error)) => return Err(error),
            Ok(None) | Err(_) => return Ok(None),
        }
    }
    Ok(Some(Arc::new(runs)))
}
