//! Where each byte of a column lies in its files.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::source::{Borders, Extent, Request, Source};
use crate::store;

pub(in crate::loader) struct Extents {
    pub all: Vec<Extent>,
    borders: Borders,
}

impl Extents {
    /// None where the bytes must be decoded or picked. A fault is left for a read of its own rows to report.
    pub fn of(source: &dyn Source) -> Result<Option<Self>> {
        let all = match source.extents() {
            Err(Error::Stopped) => return Err(Error::Stopped),
            found => found.ok().flatten().filter(|all| !all.is_empty()),
        };
        Ok(all.map(|all| Self { borders: Borders::of(all.iter().map(Extent::len)), all }))
    }

    pub fn mean_bytes(&self) -> u64 {
        self.borders.total() / self.all.len() as u64
    }

    /// The index of each extent that `runs` touch, in their order, with the bytes that they take of it.
    pub fn locate(&self, runs: impl Iterator<Item = Range<u64>>) -> impl Iterator<Item = (usize, Range<u64>)> {
        runs.flat_map(|run| self.borders.split(run))
    }

    /// Fills `requests` of the column past the page cache. It has no checksums.
    pub fn read_uncached(&self, requests: Vec<Request>) -> Result<()> {
        let mut reads = Vec::with_capacity(requests.len());
        for mut request in requests {
            for (index, bytes) in self.borders.split(request.bytes()) {
                let (extent, out) = (&self.all[index], request.split_off(bytes.end - bytes.start).out);
                reads.push((&*extent.file, Request { offset: extent.bytes.start + bytes.start, out }));
            }
        }
        store::read_uncached(reads)
    }
}
