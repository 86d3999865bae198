//! The index of a shard, which says where its inner chunks lie.

use std::ops::Range;

use crate::error::{Error, FormatKind, Reason, Result};
use crate::memory;
use crate::store::File;

const MAX_CHUNKS: u64 = 1 << 22;
/// The offset and the length of a chunk that was never written.
const ABSENT: [u64; 2] = [u64::MAX; 2];

/// One level of shards.
#[derive(Clone, Debug)]
pub(super) struct Sharding {
    /// The inner chunks of a shard along each of the array's axes.
    pub counts: Vec<u64>,
    /// The order of those axes in the index, slowest first.
    pub axes: Vec<usize>,
    /// Whether the index comes before the chunks.
    pub is_first: bool,
    pub big_endian: bool,
    pub has_checksum: bool,
}

/// Offsets in the file, and lengths.
#[derive(Default)]
pub(super) struct Index(Vec<[u64; 2]>);

impl Sharding {
    pub fn limited(self) -> Result<Self, Reason> {
        match self.counts.iter().try_fold(1u64, |all, &count| all.checked_mul(count)) {
            Some(..=MAX_CHUNKS) => Ok(self),
            _ => Err(FormatKind::Limit.because(format!(
                "its shards have {:?} chunks, past the limit of {MAX_CHUNKS} in all; save it in smaller shards",
                self.counts
            ))),
        }
    }

    /// The position of the shard that has the chunk at `position`, and the chunk's number in its index.
    pub fn split(&self, position: &[u64]) -> (Vec<u64>, usize) {
        let number = self.axes.iter().fold(0, |number, &it| number * self.counts[it] + position[it] % self.counts[it]);
        (position.iter().zip(&self.counts).map(|(at, count)| at / count).collect(), number as usize)
    }

    /// Reads and checks the index of the shard that lies at `shard`.
    pub fn index(&self, file: &File, shard: Range<u64>) -> Result<Index> {
        let fault = |kind: FormatKind, text: String| {
            Error::format(file.path(), kind.because(format!("{text}; copy or download it again")))
        };
        let (count, length) = (self.counts.iter().product::<u64>(), shard.end - shard.start);
        let bytes = 16 * count + 4 * u64::from(self.has_checksum);
        if length < bytes {
            let text = format!("the shard is cut off: it has {length} bytes, but its index needs {bytes}");
            return Err(fault(FormatKind::CutOff, text));
        }
        let (at, body) = if self.is_first { (0, bytes..length) } else { (length - bytes, 0..length - bytes) };
        let (mut entries, mut sum) = (memory::filled(count as usize, [0u64; 2], "a shard's index")?, [0; 4]);
        let stored = bytemuck::cast_slice_mut(&mut entries);
        file.read_parts(shard.start + at, [stored, &mut sum[..4 * usize::from(self.has_checksum)]])?;
        if self.has_checksum && crc32c::crc32c(stored) != u32::from_le_bytes(sum) {
            return Err(fault(
                FormatKind::Damaged,
                "the shard's index fails its CRC-32C, so it is damaged or cut off".into(),
            ));
        }
        for (number, entry) in entries.iter_mut().enumerate().filter(|(_, entry)| **entry != ABSENT) {
            let [offset, bytes] = entry.map(if self.big_endian { u64::from_be } else { u64::from_le });
            if offset < body.start || offset.checked_add(bytes).is_none_or(|end| end > body.end) {
                let text = format!(
                    "the shard is damaged or cut off: its index gives chunk {number} {bytes} bytes at offset {offset}, \
                     but its chunks lie in {body:?}"
                );
                return Err(fault(FormatKind::Damaged, text));
            }
            *entry = [shard.start + offset, bytes];
        }
        Ok(Index(entries))
    }
}

impl Index {
    pub fn get(&self, number: usize) -> Option<Range<u64>> {
        Some(self.0[number]).filter(|entry| *entry != ABSENT).map(|[offset, bytes]| offset..offset + bytes)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}
