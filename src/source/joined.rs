//! Sources that only move offsets: an extent, a part of a source, and several sources end to end.

use std::ops::Range;
use std::sync::Arc;

use super::contract::{Backing, Source};
use super::extent::Extent;
use crate::error::{Error, Result};
use crate::store::Request;

fn shifted(ranges: &[Range<u64>], by: u64) -> impl Iterator<Item = Range<u64>> {
    ranges.iter().map(move |range| range.start + by..range.end + by)
}

/// An extent that has no checksums.
#[derive(Debug)]
pub(crate) struct Plain(pub Extent);

impl Source for Plain {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        requests.iter_mut().for_each(|request| request.offset += self.0.bytes.start);
        self.0.file.read(requests)
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        found.add(&self.0.file, shifted(ranges, self.0.bytes.start));
        Ok(())
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(Some(if self.0.len() == 0 { Vec::new() } else { vec![self.0.clone()] }))
    }
}

/// These bytes of a source.
#[derive(Debug)]
pub(crate) struct Part(pub Arc<dyn Source>, pub Range<u64>);

impl Source for Part {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        requests.iter_mut().for_each(|request| request.offset += self.1.start);
        self.0.read(requests)
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        self.0.backing(&Vec::from_iter(shifted(ranges, self.1.start)), found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        let Some(extents) = self.0.extents()? else { return Ok(None) };
        let borders = Borders::of(extents.iter().map(Extent::len));
        Ok(Some(borders.split(self.1.clone()).map(|(index, bytes)| extents[index].part(bytes)).collect()))
    }
}

/// Where each of several runs of bytes starts, and then where the last one ends.
#[derive(Debug)]
pub(crate) struct Borders(Vec<u64>);

impl Borders {
    /// The lengths' sum fits a `u64`.
    pub fn of(lengths: impl Iterator<Item = u64>) -> Self {
        let ends = lengths.scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        Self(std::iter::once(0).chain(ends).collect())
    }

    pub fn total(&self) -> u64 {
        self.0[self.0.len() - 1]
    }

    /// Cuts `bytes` at the borders, giving the index of each run that it touches and the range within that.
    pub fn split(&self, Range { start, end }: Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> {
        let first = self.0.partition_point(|&border| border <= start) - 1;
        (first..self.0.len() - 1).take_while(move |&index| self.0[index] < end).filter_map(move |index| {
            let (low, high) = (self.0[index], self.0[index + 1]);
            let part = start.max(low) - low..end.min(high) - low;
            (!part.is_empty()).then_some((index, part))
        })
    }

    /// Calls `read` once for each run that `requests` touch, with all that they want of it.
    pub fn deal(
        &self,
        requests: &mut [Request],
        mut read: impl FnMut(usize, &mut [Request]) -> Result<()>,
    ) -> Result<()> {
        if let Some(beyond) = requests.iter().find(|request| request.end() > self.total()) {
            return Err(Error::usage(format!("bytes {:?} overrun a column of {} bytes", beyond.bytes(), self.total())));
        }
        if self.0.len() == 2 {
            return read(0, requests);
        }
        let mut pieces = Vec::with_capacity(requests.len());
        for mut request in requests.iter_mut().map(Request::reborrow) {
            for (index, bytes) in self.split(request.bytes()) {
                pieces.push((index, Request { offset: bytes.start, ..request.split_off(bytes.end - bytes.start) }));
            }
        }
        by_index(pieces, read)
    }
}

/// Calls `visit` with each index that `items` have, and all the items that have it.
pub(super) fn by_index<T>(
    mut items: Vec<(usize, T)>,
    mut visit: impl FnMut(usize, &mut [T]) -> Result<()>,
) -> Result<()> {
    items.sort_by_key(|(index, _)| *index);
    let (mut items, mut alike) = (items.into_iter().peekable(), Vec::new());
    while let Some((index, item)) = items.next() {
        alike.push(item);
        if items.peek().is_none_or(|(next, _)| *next != index) {
            visit(index, &mut alike)?;
            alike.clear();
        }
    }
    Ok(())
}

/// Several sources end to end.
#[derive(Debug)]
pub(crate) struct Joined {
    sources: Vec<Arc<dyn Source>>,
    borders: Borders,
}

impl Joined {
    /// Each source comes with its length in bytes. The lengths' sum fits a `u64`.
    pub fn new(parts: impl IntoIterator<Item = (Arc<dyn Source>, u64)>) -> Self {
        let (sources, lengths): (_, Vec<_>) = parts.into_iter().unzip();
        Self { sources, borders: Borders::of(lengths.into_iter()) }
    }
}

impl Source for Joined {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        self.borders.deal(requests, |index, requests| self.sources[index].read(requests))
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let parts = ranges.iter().flat_map(|range| self.borders.split(range.clone()));
        by_index(parts.collect(), |index, ranges| self.sources[index].backing(ranges, found))
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        let mut all = Vec::with_capacity(self.sources.len());
        for source in &self.sources {
            let Some(extents) = source.extents()? else { return Ok(None) };
            all.extend(extents);
        }
        Ok(Some(all))
    }
}
