//! A packed column's filters. A stored chunk is one byte that tells which of them it went through, then the result.

use crate::codec::Filter;
use crate::dtype::DType;
use crate::error::{Failure, FormatKind, Reason, quoted};
use crate::memory;

/// At most a shuffle, then at most a codec.
#[derive(Clone, Debug, Default)]
pub(super) struct Pipeline(Vec<Filter>);

impl Pipeline {
    /// The names of the filters for a column whose widest elements have `size` bytes.
    pub fn names(codec: Filter, size: usize) -> Vec<String> {
        let shuffle = (size > 1).then_some(Filter::Shuffle(size));
        shuffle.into_iter().chain([codec]).map(|filter| filter.name().into()).collect()
    }

    pub fn parse(names: &[String], dtype: DType) -> Result<Self, Reason> {
        let known = [Filter::Shuffle(dtype.size()), Filter::Lz4, Filter::Zstd];
        let find = |name: &String| {
            let filter = known.into_iter().find(|filter| filter.name() == name);
            filter.ok_or_else(|| {
                FormatKind::Unsupported
                    .because(format!("it has the unknown filter {}; upgrade bunchline", quoted(name)))
            })
        };
        let filters = names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        match filters[..] {
            [] | [_] => Ok(Self(filters)),
            [first, second] if first.keeps_length() && !second.keeps_length() => Ok(Self(filters)),
            _ => Err(FormatKind::Unsupported.because("its filters are not a shuffle followed by a codec")),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What the index has for each chunk: its checksum, and before that its end if it is filtered.
    pub fn index_bytes(&self) -> u64 {
        if self.is_empty() { 8 } else { 16 }
    }

    fn chosen(&self, mask: u8) -> impl DoubleEndedIterator<Item = Filter> {
        self.0.iter().enumerate().filter(move |(bit, _)| mask >> bit & 1 == 1).map(|(_, filter)| *filter)
    }

    /// The mask that suits chunks like `sample`. Undoing a shuffle takes time, so it has to save 3%.
    pub fn choose(&self, sample: &[u8]) -> Result<u8, Failure> {
        if self.0.len() == 1 {
            return Ok(0b1);
        }
        let (shuffled, straight) = (self.encode(0b11, sample)?.len(), self.encode(0b10, sample)?.len());
        Ok(if shuffled * 100 < straight * 97 { 0b11 } else { 0b10 })
    }

    /// The stored chunk. One that the filters of `mask` do not shrink goes through none.
    pub fn encode(&self, mask: u8, chunk: &[u8]) -> Result<Vec<u8>, Failure> {
        let mut filtered = None::<Vec<u8>>;
        for filter in self.chosen(mask) {
            filtered = Some(filter.apply(filtered.as_deref().unwrap_or(chunk))?);
        }
        let (mask, bytes) = filtered.as_deref().filter(|it| it.len() < chunk.len()).map_or((0, chunk), |it| (mask, it));
        Ok(memory::concat(&[&[mask], bytes], "a compressed chunk")?)
    }

    pub fn decode(&self, stored: &[u8], out: &mut [u8]) -> Result<(), Failure> {
        let Some((&mask, bytes)) = stored.split_first().filter(|(mask, _)| *mask >> self.0.len() == 0) else {
            return Err(Failure::Reason(FormatKind::Damaged.because("a chunk names filters that the column lacks")));
        };
        let mut filters = self.chosen(mask).rev();
        match (filters.next(), filters.next()) {
            (Some(codec), Some(shuffle)) => {
                let between = &mut memory::Scratch::new(out.len(), "a decoded chunk")?;
                codec.undo(bytes, between)?;
                shuffle.undo(between, out)
            }
            (Some(only), None) => only.undo(bytes, out),
            _ if bytes.len() == out.len() => {
                out.copy_from_slice(bytes);
                Ok(())
            }
            _ => Err(FormatKind::Damaged
                .because(format!("a chunk has {} bytes where {} are due", bytes.len(), out.len()))
                .into()),
        }
    }
}
