//! Rows that are overlapping runs of another source's rows.

use std::ops::Range;
use std::sync::Arc;

use super::picks::Picks;
use crate::error::Result;
use crate::memory;
use crate::source::{Backing, Batch, Extent, Request, Source, units};

/// The runs of frames that have windows, in order.
#[derive(Debug, Default)]
pub(crate) struct Series {
    /// The first window and the first frame of each.
    starts: Vec<(u64, u64)>,
    windows: u64,
}

impl Series {
    /// Adds one that has at least one window.
    pub fn push(&mut self, first_frame: u64, windows: u64) -> Result<()> {
        memory::push(&mut self.starts, (self.windows, first_frame), "the list of series")?;
        self.windows += windows;
        Ok(())
    }

    pub fn windows(&self) -> u64 {
        self.windows
    }

    /// The windows of the series at this place in the list, and its first frame.
    fn at(&self, index: usize) -> (Range<u64>, u64) {
        let (first, frame) = self.starts[index];
        (first..self.starts.get(index + 1).map_or(self.windows, |&(next, _)| next), frame)
    }

    /// As [`at`](Self::at), for the series that has `window`.
    fn of(&self, window: u64) -> (Range<u64>, u64) {
        self.at(self.starts.partition_point(|&(first, _)| first <= window) - 1)
    }

    /// The first frame of every window.
    pub fn first_frames(&self, stride: u64) -> Result<Picks> {
        Picks::list((0..self.starts.len()).map(|index| self.at(index)).flat_map(|(windows, frame)| {
            let count = windows.end - windows.start;
            let (runs, each) = if stride == 1 { (1, count) } else { (count, 1) };
            (0..runs).map(move |run| frame + run * stride..frame + run * stride + each)
        }))
    }
}

/// Each row is `length` frames, and starts `stride` after the one before. A frame is a row of the source beneath.
///
/// As a source, it gives each row in full.
#[derive(Clone, Debug)]
pub(crate) struct Windows {
    pub frames: Arc<dyn Source>,
    pub frame_count: u64,
    pub frame_bytes: u64,
    pub length: u64,
    pub stride: u64,
    /// Without them, all the frames are one series.
    pub series: Option<Arc<Series>>,
}

impl Windows {
    pub(super) fn count(&self) -> u64 {
        self.series.as_ref().map_or_else(|| (self.frame_count - self.length) / self.stride + 1, |all| all.windows)
    }

    /// The rows of the series that has `row`, and its first frame.
    fn series_of(&self, row: u64) -> (Range<u64>, u64) {
        self.series.as_ref().map_or((0..u64::MAX, 0), |all| all.of(row))
    }

    pub fn first_frame(&self, row: u64) -> u64 {
        let (rows, frame) = self.series_of(row);
        frame + (row - rows.start) * self.stride
    }

    /// `rows`, cut where a series starts.
    pub fn by_series(&self, mut rows: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        std::iter::from_fn(move || {
            let end = (!rows.is_empty()).then(|| rows.end.min(self.series_of(rows.start).0.end))?;
            Some(std::mem::replace(&mut rows.start, end)..end)
        })
    }

    fn row_bytes(&self) -> u64 {
        self.length * self.frame_bytes
    }

    /// Where a row starts among the frames' bytes.
    fn start(&self, row: u64) -> u64 {
        self.first_frame(row) * self.frame_bytes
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
