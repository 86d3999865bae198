//! A column whose bytes lie in one file as they are, with other bytes between its runs.

use std::ops::Range;
use std::sync::Arc;

use super::contract::{Backing, Source};
use super::extent::Extent;
use super::joined::Plain;
use super::reading::Batch;
use crate::error::Result;
use crate::memory;
use crate::store::{File, Request};

/// The file is asked for all the runs of a read at once, so that it can merge near ones.
#[derive(Debug)]
pub(crate) struct Runs {
    file: Arc<File>,
    /// Where each run ends in the column and in the file.
    ends: Vec<(u64, u64)>,
}

impl Runs {
    pub fn new(file: &Arc<File>) -> Self {
        Self { file: Arc::clone(file), ends: Vec::new() }
    }

    /// Appends `bytes` from `offset`, if the file has them.
    pub fn push(&mut self, offset: u64, bytes: u64) -> Result<()> {
        let ends = (self.bytes() + bytes, self.file.range(offset, bytes)?.end);
        if bytes == 0 { Ok(()) } else { memory::push(&mut self.ends, ends, "an index of a column's runs") }
    }

    fn bytes(&self) -> u64 {
        self.ends.last().map_or(0, |ends| ends.0)
    }

    /// The ranges of the file that hold `bytes` of the column.
    fn locate(&self, mut bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.ends.partition_point(|ends| ends.0 <= bytes.start);
        self.ends[first..].iter().map_while(move |&(end, stored_end)| {
            let part = bytes.start..bytes.end.min(end);
            bytes.start = part.end;
            (!part.is_empty()).then(|| stored_end - (end - part.start)..stored_end - (end - part.end))
        })
    }

    /// Appends the extents that hold `bytes` of the column.
    pub fn add_extents(&self, bytes: Range<u64>, extents: &mut Vec<Extent>) -> Result<()> {
        self.locate(bytes).try_for_each(|bytes| {
            memory::push(extents, Extent { file: Arc::clone(&self.file), bytes, checks: None }, "a column's extents")
        })
    }
}

impl Source for Runs {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        let whole = Plain(Extent::new(&self.file, 0, self.file.len())?);
        let mut batch = Batch::new(&whole);
        for mut request in requests.iter_mut().map(Request::reborrow) {
            for stored in self.locate(request.bytes()) {
                batch.push(Request { offset: stored.start, ..request.split_off(stored.end - stored.start) })?;
            }
        }
        batch.finish()
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        found.add(&self.file, ranges.iter().flat_map(|bytes| self.locate(bytes.clone())));
        Ok(())
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        let mut extents = Vec::new();
        self.add_extents(0..self.bytes(), &mut extents).map(|()| Some(extents))
    }
}
