//! Checking and decoding a chunk, for every format, and the one cache of decoded chunks.

mod cache;
mod filter;
mod unshuffle;
#[cfg(feature = "zstd")]
mod zstandard;

pub(crate) use cache::CachedChunks;
pub(crate) use filter::Filter;

/// The checksum of a packed chunk: XXH3, which is over twice as fast as CRC-32 here.
pub(crate) fn xxh3(chunk: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(chunk)
}
