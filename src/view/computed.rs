//! Sources that no file holds.

use std::ops::Range;

use super::picks::Picks;
use crate::error::Result;
use crate::source::{Backing, Extent, Request, Source, read_each};

/// One element, over and over. These bytes hold as many of it as fit.
#[derive(Debug)]
pub(super) struct Constant(pub [u8; 8]);

impl Source for Constant {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        for (words, rest) in requests.iter_mut().map(|request| request.out.as_chunks_mut()) {
            words.fill(self.0);
            rest.copy_from_slice(&self.0[..rest.len()]);
        }
        Ok(())
    }

    fn backing(&self, _ranges: &[Range<u64>], _found: &mut Backing) -> Result<()> {
        Ok(())
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}

/// An i64 for each row that is picked: its number.
#[derive(Debug)]
pub(super) struct Numbers(pub Picks);

impl Source for Numbers {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        let mut cursor = self.0.cursor();
        read_each(requests, |offset, out| {
            let (first, out) = (offset / 8, out.as_chunks_mut::<8>().0);
            let (runs, mut out) = (cursor.runs(first..first + out.len() as u64), out.iter_mut());
            runs.for_each(|run| run.zip(&mut out).for_each(|(row, out)| *out = row.to_le_bytes()));
            Ok(())
        })
    }

    fn backing(&self, _ranges: &[Range<u64>], _found: &mut Backing) -> Result<()> {
        Ok(())
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
