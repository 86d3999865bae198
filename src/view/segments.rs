//! The labels and the mask of packed rows, which follow from the numbers of their pieces.

use std::ops::Range;
use std::sync::Arc;

use super::kind::{Layout, View};
use crate::error::Result;
use crate::memory::Scratch;
use crate::source::{Backing, Extent, Request, Source};

/// The label that a language model's loss leaves out.
pub(crate) const NO_LABEL: i64 = -100;

impl View {
    /// Its i64 values, with [`NO_LABEL`] at padding and at the start of each piece. `segments` has an i32 for each.
    pub fn labels_within(&self, segments: &Self) -> Self {
        let source = Labels { values: self.source(), segments: segments.source(), length: self.row_bytes / 8 };
        Self {
            block_rows: self.block_rows,
            calls_user: self.calls_user || segments.calls_user,
            ..Self::plain(self.rows, self.row_bytes, Layout::Dense(Arc::new(source)))
        }
    }

    /// A bool for each of its i32 segments, which is false at padding.
    pub fn unpadded(&self) -> Self {
        Self {
            block_rows: self.block_rows,
            calls_user: self.calls_user,
            ..Self::plain(self.rows, self.row_bytes / 4, Layout::Dense(Arc::new(Mask(self.source()))))
        }
    }
}

/// Reads the i32 segments that `behind` names for each request, and hands them to `visit` with it.
fn with_segments(
    segments: &dyn Source,
    requests: &mut [Request],
    behind: fn(&Range<u64>) -> Range<u64>,
    mut visit: impl FnMut(&mut Request, &[i32]),
) -> Result<()> {
    let ranges = Vec::from_iter(requests.iter().map(|request| behind(&request.bytes())));
    let length = |bytes: &Range<u64>| (bytes.end - bytes.start) as usize;
    let mut read = Scratch::new(ranges.iter().map(length).sum(), "the segments of packed rows")?;
    segments.read_ranges(ranges.iter().cloned(), &mut read)?;
    let mut rest: &[i32] = bytemuck::cast_slice(&read);
    for (request, bytes) in requests.iter_mut().zip(&ranges) {
        visit(request, rest.split_off(..length(bytes) / 4).expect("they were all read"));
    }
    Ok(())
}

#[derive(Debug)]
struct Labels {
    values: Arc<dyn Source>,
    segments: Arc<dyn Source>,
    length: u64,
}

impl Labels {
    /// The segments of these labels, after the one before them if there is one.
    fn behind(bytes: &Range<u64>) -> Range<u64> {
        (bytes.start / 2).saturating_sub(4)..bytes.end / 2
    }
}

impl Source for Labels {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        // A source may reorder its requests and change their offsets, so it gets a copy of the list.
        self.values.read(&mut Vec::from_iter(requests.iter_mut().map(Request::reborrow)))?;
        with_segments(&*self.segments, requests, Self::behind, |request, segments| {
            let (mut place, labels) = (request.offset / 8 % self.length, request.out.as_chunks_mut().0);
            let (before, segments) = segments.split_at(segments.len() - labels.len());
            let mut last = before.first().copied().unwrap_or(0);
            for (label, &segment) in labels.iter_mut().zip(segments) {
                if segment == 0 || segment != last || place == 0 {
                    *label = NO_LABEL.to_le_bytes();
                }
                (last, place) = (segment, if place + 1 == self.length { 0 } else { place + 1 });
            }
        })
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        self.values.backing(ranges, found)?;
        self.segments.backing(&Vec::from_iter(ranges.iter().map(Self::behind)), found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}

#[derive(Debug)]
struct Mask(Arc<dyn Source>);

impl Mask {
    fn behind(bytes: &Range<u64>) -> Range<u64> {
        bytes.start * 4..bytes.end * 4
    }
}

impl Source for Mask {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        with_segments(&*self.0, requests, Self::behind, |request, segments| {
            request.out.iter_mut().zip(segments).for_each(|(out, &segment)| *out = u8::from(segment != 0));
        })
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        self.0.backing(&Vec::from_iter(ranges.iter().map(Self::behind)), found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
