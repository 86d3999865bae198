//! Rows that are overlapping runs of another source's rows.

use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::source::{Backing, Batch, Extent, Request, Source, units};

/// Row `r` is the `length` frames from `r * stride` on. A frame is a row of the source beneath.
///
/// As a source, it gives each row in full.
#[derive(Clone, Debug)]
pub(crate) struct Windows {
    pub frames: Arc<dyn Source>,
    pub frame_count: u64,
    pub frame_bytes: u64,
    pub length: u64,
    pub stride: u64,
}

impl Windows {
    pub(super) fn count(&self) -> u64 {
        (self.frame_count - self.length) / self.stride + 1
    }

    fn row_bytes(&self) -> u64 {
        self.length * self.frame_bytes
    }

    /// Where a row starts among the frames' bytes.
    fn start(&self, row: u64) -> u64 {
        row * self.stride * self.frame_bytes
    }
}

impl Source for Windows {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        let mut batch = Batch::new(&*self.frames);
        for mut request in requests.iter_mut().map(Request::reborrow) {
            while !request.out.is_empty() {
                let (row, within) = (request.offset / self.row_bytes(), request.offset % self.row_bytes());
                batch.push(Request {
                    offset: self.start(row) + within,
                    ..request.split_off(self.row_bytes() - within)
                })?;
            }
        }
        batch.finish()
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let rows = ranges.iter().map(|bytes| units(bytes, self.row_bytes())).filter(|rows| !rows.is_empty());
        let covering = rows.map(|rows| self.start(rows.start)..self.start(rows.end - 1) + self.row_bytes());
        self.frames.backing(&Vec::from_iter(covering), found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
