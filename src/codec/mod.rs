//! Checking and decoding a chunk, for every format, and the one cache of decoded chunks.

#[cfg(feature = "tiledb")]
mod bit_shuffle;
#[cfg(feature = "_grids")]
mod blosc;
mod cache;
#[cfg(feature = "tiledb")]
mod digest;
#[cfg(feature = "tiledb")]
mod elements;
mod filter;
#[cfg(feature = "_grids")]
mod framed;
#[cfg(feature = "zarr")]
mod measure;
#[cfg(feature = "_grids")]
mod pipeline;
#[cfg(feature = "_grids")]
mod trailer;
mod unshuffle;
#[cfg(feature = "zstd")]
mod zstandard;

#[cfg(feature = "tiledb")]
pub(crate) use bit_shuffle::bit_unshuffle;
pub(crate) use cache::CachedChunks;
#[cfg(feature = "tiledb")]
pub(crate) use digest::Digest;
#[cfg(feature = "tiledb")]
pub(crate) use elements::{accumulate, integer, rescale, signed, undo_double_delta, widen};
pub(crate) use filter::Filter;
#[cfg(feature = "zarr")]
pub(crate) use measure::decoded_bytes;
#[cfg(feature = "_grids")]
pub(crate) use pipeline::Pipeline;

/// The checksum of a packed chunk: XXH3, which is over twice as fast as CRC-32 here.
pub(crate) fn xxh3(chunk: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(chunk)
}
