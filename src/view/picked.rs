//! Picked rows of a source.

use std::ops::Range;
use std::sync::Arc;

use super::picks::Picks;
use crate::error::Result;
use crate::source::{Backing, Batch, Extent, Guard, Part, Request, Scattered, Source, units};

/// Runs of picks that start further apart than this, on average, need a read each.
const THIN_BYTES: u64 = 8 << 10;
/// Smaller blocks make many reads for any data, and a subset makes them no worse.
const SCATTERED_BLOCK_ROWS: u64 = 16;

/// The rows that `picks` names among the `rows` of `source`.
pub(super) fn picked(source: Arc<dyn Source>, rows: u64, row_bytes: u64, picks: &Picks) -> Arc<dyn Source> {
    match picks.as_range() {
        Some(all) if all == (0..rows) => source,
        Some(some) => Arc::new(Part(source, some.start * row_bytes..some.end * row_bytes)),
        None => {
            let is_thin = !picks.is_ascending() || rows * row_bytes / picks.run_count().max(1) > THIN_BYTES;
            let scattered = is_thin.then(|| Scattered::new(source.clone(), Guard::Check));
            Arc::new(Picked { whole: source, scattered, whole_rows: rows, row_bytes, picks: picks.clone() })
        }
    }
}

#[derive(Debug)]
struct Picked {
    whole: Arc<dyn Source>,
    /// The same, if runs of picks lie too far apart to share a read.
    scattered: Option<Scattered>,
    whole_rows: u64,
    row_bytes: u64,
    picks: Picks,
}

impl Picked {
    fn whole_bytes(&self, rows: Range<u64>) -> Range<u64> {
        rows.start * self.row_bytes..rows.end * self.row_bytes
    }
}

impl Source for Picked {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        let bytes: u64 = requests.iter().map(|request| request.out.len() as u64).sum();
        let whole: &dyn Source = match &self.scattered {
            Some(scattered) if bytes / SCATTERED_BLOCK_ROWS / requests.len().max(1) as u64 >= self.row_bytes => {
                scattered
            }
            _ => &*self.whole,
        };
        let (mut cursor, mut batch) = (self.picks.cursor(), Batch::new(whole));
        for mut request in requests.iter_mut().filter(|request| !request.out.is_empty()).map(Request::reborrow) {
            let mut skipped = request.offset % self.row_bytes;
            for run in cursor.runs(units(&request.bytes(), self.row_bytes)) {
                let Range { start, end } = self.whole_bytes(run);
                let offset = start + std::mem::take(&mut skipped);
                batch.push(Request { offset, ..request.split_off(end - offset) })?;
            }
        }
        batch.finish()
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        /// A thin subset must not flood the page cache with the rows between its own.
        const THIN: u64 = 16;

        let (mut cursor, mut behind) = (self.picks.cursor(), Vec::new());
        for rows in ranges.iter().map(|bytes| units(bytes, self.row_bytes)) {
            match self.picks.span(rows.clone()) {
                Some(span) if !found.wants_ranges() || (span.end - span.start) / THIN <= rows.end - rows.start => {
                    behind.push(self.whole_bytes(span));
                }
                None if !found.wants_ranges() => {
                    return self.whole.backing(&[self.whole_bytes(0..self.whole_rows)], found);
                }
                _ => behind.extend(cursor.runs(rows).map(|run| self.whole_bytes(run))),
            }
        }
        self.whole.backing(&behind, found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
