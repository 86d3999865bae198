//! Each row of a source, several times in a row.

use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::memory::Scratch;
use crate::source::{Backing, Extent, Request, Source, units};

#[derive(Debug)]
pub(super) struct Repeated {
    pub source: Arc<dyn Source>,
    pub times: u64,
    pub row_bytes: u64,
}

impl Repeated {
    /// The source's whole rows behind `bytes`.
    fn stored(&self, bytes: &Range<u64>) -> Range<u64> {
        let rows = units(bytes, self.row_bytes * self.times);
        rows.start * self.row_bytes..rows.end * self.row_bytes
    }

    /// Fills `request` from the stored `rows` behind it, which it may change.
    fn spread(&self, rows: &mut [u8], request: &mut Request) {
        let (row_bytes, run_bytes) = (self.row_bytes as usize, self.row_bytes * self.times);
        let mut request = request.reborrow();
        for row in rows.chunks_exact_mut(row_bytes) {
            let skipped = request.offset % run_bytes;
            let run = request.split_off(run_bytes - skipped).out;
            row.rotate_left(skipped as usize % row_bytes);
            let mut filled = row_bytes.min(run.len());
            run[..filled].copy_from_slice(&row[..filled]);
            while filled < run.len() {
                let more = filled.min(run.len() - filled);
                run.copy_within(..more, filled);
                filled += more;
            }
        }
    }
}

impl Source for Repeated {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        let stored = Vec::from_iter(requests.iter().map(|request| self.stored(&request.bytes())));
        let length = |bytes: &Range<u64>| (bytes.end - bytes.start) as usize;
        let mut rows = Scratch::new(stored.iter().map(length).sum(), "the rows to repeat")?;
        self.source.read_ranges(stored.iter().cloned(), &mut rows)?;
        let mut rest = &mut rows[..];
        for (request, bytes) in requests.iter_mut().zip(&stored).filter(|(_, bytes)| !bytes.is_empty()) {
            self.spread(rest.split_off_mut(..length(bytes)).expect("they were all read"), request);
        }
        Ok(())
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        self.source.backing(&Vec::from_iter(ranges.iter().map(|bytes| self.stored(bytes))), found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
