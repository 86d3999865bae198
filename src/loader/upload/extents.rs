//! Where each byte of a column lies in its files.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::memory::Scratch;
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

    /// Fills `requests` of the column past the page cache. An extent that has checksums can check copies.
    pub fn read_uncached(&self, requests: Vec<Request>) -> Result<()> {
        let (mut bare, mut checked) = (Vec::new(), Vec::new());
        for mut request in requests {
            for (index, bytes) in self.borders.split(request.bytes()) {
                let (extent, out) = (&self.all[index], request.split_off(bytes.end - bytes.start).out);
                let (file, part) = (&*extent.file, Request { offset: extent.bytes.start + bytes.start, out });
                match extent.copy_checks() {
                    Some(checks) => checked.push((file, checks, checks.around(part.bytes()), part)),
                    None => bare.push((file, part)),
                }
            }
        }
        // Blocks seldom end where checksums do, so those that have any are read aside with all that they cover.
        let length = |bytes: &Range<u64>| (bytes.end - bytes.start) as usize;
        let mut aside = Scratch::new(checked.iter().map(|it| length(&it.2)).sum(), "blocks that are being checked")?;
        let mut rest = &mut aside[..];
        let widened = checked.iter().map(|(file, _, around, _)| {
            let out = rest.split_off_mut(..length(around)).expect("the buffer has their length");
            (*file, Request { offset: around.start, out })
        });
        store::read_uncached(widened.chain(bare).collect())?;
        let mut rest = &aside[..];
        checked.into_iter().try_for_each(|(_, checks, around, mut part)| {
            let copy = rest.split_off(..length(&around)).expect("the buffer has their length");
            checks.verify_copy(around.start, copy).map(|()| part.copy_from(around.start, copy))
        })
    }
}
