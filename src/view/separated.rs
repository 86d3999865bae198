//! Ragged rows end to end, each followed by one more entry.

use std::ops::Range;

use super::lists::Lists;
use crate::error::Result;
use crate::source::{Backing, Extent, Request, Source, read_each};

/// The rows of `lists`, whose entries are single elements, with `separator` after each.
#[derive(Debug)]
pub(super) struct Separated {
    pub lists: Lists,
    /// In the low bytes.
    pub separator: [u8; 8],
}

impl Separated {
    /// Where the separator of `row` lies.
    fn place(&self, row: usize) -> u64 {
        (self.lists.starts[row + 1] + row as u64) * self.lists.entry_bytes
    }

    /// How many separators come before `offset`.
    fn before(&self, offset: u64) -> usize {
        let (mut low, mut high) = (0, self.lists.rows() as usize);
        while low < high {
            let middle = low.midpoint(high);
            if self.place(middle) < offset { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The rows whose separators lie in `bytes`, and the stored bytes of all else there.
    fn stored(&self, bytes: &Range<u64>) -> (Range<usize>, Range<u64>) {
        let (rows, size) = (self.before(bytes.start)..self.before(bytes.end), self.lists.entry_bytes);
        (rows.clone(), bytes.start - rows.start as u64 * size..bytes.end - rows.end as u64 * size)
    }
}

impl Source for Separated {
    /// Each request is one read into the start of its buffer, in which the rows are then moved apart.
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        let mut stored = Vec::from_iter(requests.iter_mut().map(|request| {
            let bytes = self.stored(&request.bytes()).1;
            Request { offset: bytes.start, out: &mut request.out[..(bytes.end - bytes.start) as usize] }
        }));
        self.lists.entries.read(&mut stored)?;
        let size = self.lists.entry_bytes as usize;
        read_each(requests, |offset, out| {
            let (rows, mut end) = (self.stored(&(offset..offset + out.len() as u64)).0, out.len());
            for row in rows.clone().rev() {
                let (at, shift) = ((self.place(row) - offset) as usize, (row - rows.start + 1) * size);
                out.copy_within(at + size - shift..end - shift, at + size);
                out[at..at + size].copy_from_slice(&self.separator[..size]);
                end = at;
            }
            Ok(())
        })
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let stored = ranges.iter().map(|bytes| self.stored(bytes).1).filter(|bytes| !bytes.is_empty());
        self.lists.entries.backing(&Vec::from_iter(stored), found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
