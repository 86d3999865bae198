//! A list of filters of which only the last one's stored length is known, as in HDF5 and Zarr.

use super::filter::Filter;
use super::trailer;
use crate::error::{Failure, FormatKind, Reason};
use crate::memory::Scratch;

/// Filters in the order in which they were applied. With one compressor at most, every length in between is known
/// before anything is decoded.
#[derive(Debug)]
pub(crate) struct Pipeline(Vec<Filter>);

impl Pipeline {
    const MAX_FILTERS: usize = 32;

    pub fn new(filters: Vec<Filter>) -> Result<Self, Reason> {
        if filters.len() > Self::MAX_FILTERS {
            let (count, limit) = (filters.len(), Self::MAX_FILTERS);
            return Err(FormatKind::Limit.because(format!("it has {count} filters, past the limit of {limit}")));
        }
        match Vec::from_iter(filters.iter().filter(|it| it.added_bytes().is_none()).map(|it| it.name()))[..] {
            [first, second, ..] => Err(FormatKind::Unsupported
                .because(format!("it is compressed twice, by {first} and by {second}; save it with one of them"))),
            _ => Ok(Self(filters)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_checksum(&self) -> bool {
        self.0.iter().any(|filter| filter.added_bytes() == Some(trailer::BYTES))
    }

    /// Fills `out` exactly, or says why it cannot. Filter `n` was left out if bit `n` of `skipped` is set.
    pub fn undo(&self, skipped: u32, stored: &[u8], out: &mut [u8]) -> Result<(), Failure> {
        let applied = self.0.iter().enumerate().filter(|(index, _)| skipped >> index & 1 == 0);
        undo(&Vec::from_iter(applied.map(|(_, &filter)| filter)), stored, out)
    }
}

fn undo(filters: &[Filter], input: &[u8], out: &mut [u8]) -> Result<(), Failure> {
    match filters {
        [] if input.len() == out.len() => out.copy_from_slice(input),
        [] => {
            let reason = format!("it has {} bytes where {} are due", input.len(), out.len());
            return Err(FormatKind::Damaged.because(reason).into());
        }
        [rest @ .., Filter::Crc32c] => undo(rest, trailer::strip_crc32c(input)?, out)?,
        [rest @ .., Filter::Fletcher32] => undo(rest, trailer::strip_fletcher32(input)?, out)?,
        [only] => only.undo(input, out)?,
        [rest @ .., last] => {
            let added = rest.iter().map(|filter| filter.added_bytes()).sum::<Option<usize>>();
            let mut between = Scratch::new(added.map_or(input.len(), |added| out.len() + added), "a decoded chunk")?;
            last.undo(input, &mut between)?;
            undo(rest, &between, out)?;
        }
    }
    Ok(())
}
