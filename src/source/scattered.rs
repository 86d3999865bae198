//! Copying small pieces straight from a source's mappings, where a system call for each would take most of the time.
//!
//! The pages that this touches count in our resident set, so it is only for views whose reads are small by nature.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::contract::{Backing, Source};
use super::extent::Extent;
use super::joined::{Borders, by_index};
use crate::error::Result;
use crate::fork::Lazy;
use crate::memory;
use crate::store::{Request, copy_all};

/// Pieces are small if their mean is below this.
const SMALL_BYTES: u64 = 1 << 10;
/// Pieces in stored order that start this close to each other are read faster in one go.
const DENSE_BYTES: u64 = 256;
/// Fewer reads than this are not worth avoiding.
const FEW: usize = 4;
/// Bytes whose checksums are checked together, the first time that any of them is copied.
const UNIT_BYTES: u64 = 256 << 10;

/// What keeps a copy from the pages of a file that was cut, which would end the process.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Guard {
    /// The file is checked just before. `docs/order.md` warns of a cut that comes between the two.
    Check,
    /// The kernel makes the copy, which is always safe but adds about 100 ns for each piece.
    Kernel,
}

#[derive(Debug)]
pub(crate) struct Scattered {
    source: Arc<dyn Source>,
    guard: Guard,
    /// None where the source has no extents, or one has no mapping.
    mapped: Lazy<Option<Mappings>>,
}

struct Mappings {
    /// Each with a mark for each of its units that has been verified, if it has checksums.
    extents: Vec<(Extent, Vec<AtomicBool>)>,
    /// For each extent, the first of those next to it that lie in the same file.
    firsts: Vec<usize>,
    borders: Borders,
}

impl Scattered {
    pub fn new(source: Arc<dyn Source>, guard: Guard) -> Self {
        Self { source, guard, mapped: Lazy::default() }
    }
}

fn are_scattered(requests: &[Request]) -> bool {
    let count = requests.len() as u64;
    let is_dense = || {
        requests.is_sorted_by_key(|request| request.offset)
            && requests[requests.len() - 1].offset - requests[0].offset < count * DENSE_BYTES
    };
    requests.len() >= FEW
        && requests.iter().map(|it| it.out.len() as u64).sum::<u64>() < count * SMALL_BYTES
        && !is_dense()
}

impl Mappings {
    fn of(source: &dyn Source) -> Result<Option<Self>> {
        let extents = source.extents()?.filter(|all| all.iter().all(|extent| extent.file.mapping().is_some()));
        let Some(extents) = extents else { return Ok(None) };
        let borders = Borders::of(extents.iter().map(Extent::len));
        let mut firsts = memory::collect(0..extents.len(), "the index of a column's extents")?;
        for next in (1..extents.len()).filter(|&next| Arc::ptr_eq(&extents[next - 1].file, &extents[next].file)) {
            firsts[next] = firsts[next - 1];
        }
        let marked = |extent: Extent| {
            let units = if extent.checks.is_some() { extent.len().div_ceil(UNIT_BYTES) } else { 0 };
            Ok((extent, memory::collect((0..units).map(|_| false.into()), "the record of checked rows")?))
        };
        Ok(Some(Self { extents: extents.into_iter().map(marked).collect::<Result<_>>()?, firsts, borders }))
    }

    fn verify(&self, index: usize, bytes: Range<u64>) -> Result<()> {
        let (extent, verified) = &self.extents[index];
        if verified.is_empty() {
            return Ok(());
        }
        for unit in bytes.start / UNIT_BYTES..bytes.end.div_ceil(UNIT_BYTES) {
            if !verified[unit as usize].load(Relaxed) {
                extent.part(unit * UNIT_BYTES..extent.len().min((unit + 1) * UNIT_BYTES)).verify()?;
                verified[unit as usize].store(true, Relaxed);
            }
        }
        Ok(())
    }

    /// Each file is asked once, however many of its extents are touched. The requests keep their offsets, for the source
    /// may yet be asked.
    fn copy(&self, requests: &mut [Request], guard: Guard) -> Result<()> {
        if let [(only, _)] = &self.extents[..] {
            requests.iter().try_for_each(|request| self.verify(0, request.bytes()))?;
            requests.iter_mut().for_each(|request| request.offset += only.bytes.start);
            let result = copy_from(only, requests, guard);
            requests.iter_mut().for_each(|request| request.offset -= only.bytes.start);
            return result;
        }
        let mut pieces = Vec::with_capacity(requests.len());
        for mut request in requests.iter_mut().map(Request::reborrow) {
            for (index, bytes) in self.borders.split(request.bytes()) {
                let offset = self.extents[index].0.bytes.start + bytes.start;
                pieces.push((self.firsts[index], Request { offset, ..request.split_off(bytes.end - bytes.start) }));
                self.verify(index, bytes)?;
            }
        }
        by_index(pieces, |first, pieces| copy_from(&self.extents[first].0, pieces, guard))
    }
}

/// Copies from anywhere in the extent's file.
fn copy_from(Extent { file, checks, .. }: &Extent, requests: &mut [Request], guard: Guard) -> Result<()> {
    let gathered = file.mapping().is_some_and(|mapping| match guard {
        Guard::Check => file.check().map(|()| copy_all(mapping.bytes(), requests)).is_ok(),
        // What has been verified stays so only while the file is the same.
        Guard::Kernel => (checks.is_none() || file.check().is_ok()) && mapping.gather(requests),
    });
    if gathered { Ok(()) } else { file.check().and_then(|()| file.read(requests)) }
}

impl Source for Scattered {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        // A fault may lie beside the pieces, where it is none of theirs. The source itself can tell.
        if are_scattered(requests)
            && let Ok(Some(mapped)) = self.mapped.get_or_make(|| Mappings::of(&*self.source))
            && requests.iter().all(|request| request.end() <= mapped.borders.total())
            && mapped.copy(requests, self.guard).is_ok()
        {
            return Ok(());
        }
        self.source.read(requests)
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        self.source.backing(ranges, found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        self.source.extents()
    }
}
