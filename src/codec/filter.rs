//! Reversible steps between a chunk's bytes and what is stored.

use super::unshuffle::unshuffle;
#[cfg(feature = "zstd")]
use super::zstandard;
#[cfg(feature = "_grids")]
use super::{blosc, framed, trailer};
use crate::error::{Failure, FormatKind, Reason};

/// One step. Each is undone into a buffer of the known, decoded length, so stored bytes never size an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Filter {
    /// Groups the bytes of elements of this width by significance. Bytes after the last whole element stay.
    Shuffle(usize),
    /// A raw LZ4 block.
    Lz4,
    /// A Zstandard frame.
    Zstd,
    /// A zlib stream. It and those below are only ever read.
    #[cfg(any(feature = "tiledb", feature = "_grids"))]
    Zlib,
    /// A bzip2 stream.
    #[cfg(feature = "tiledb")]
    Bzip2,
    /// Gzip members.
    #[cfg(feature = "_grids")]
    #[cfg_attr(not(feature = "zarr"), allow(dead_code))]
    Gzip,
    /// A Blosc 1 frame.
    #[cfg(feature = "_grids")]
    Blosc,
    /// An LZF stream.
    #[cfg(feature = "_grids")]
    #[cfg_attr(not(feature = "hdf5"), allow(dead_code))]
    Lzf,
    /// LZ4 blocks, as HDF5's plugin frames them.
    #[cfg(feature = "_grids")]
    #[cfg_attr(not(feature = "hdf5"), allow(dead_code))]
    Lz4Hdf5,
    /// An LZ4 block after its length, as numcodecs writes it.
    #[cfg(feature = "_grids")]
    #[cfg_attr(not(feature = "zarr"), allow(dead_code))]
    Lz4Sized,
    /// Appends HDF5's checksum.
    #[cfg(feature = "_grids")]
    Fletcher32,
    /// Appends Zarr's checksum.
    #[cfg(feature = "_grids")]
    #[cfg_attr(not(feature = "zarr"), allow(dead_code))]
    Crc32c,
}

impl Filter {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Shuffle(_) => "shuffle",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
            #[cfg(any(feature = "tiledb", feature = "_grids"))]
            Self::Zlib => "zlib",
            #[cfg(feature = "tiledb")]
            Self::Bzip2 => "bzip2",
            #[cfg(feature = "_grids")]
            Self::Gzip => "gzip",
            #[cfg(feature = "_grids")]
            Self::Blosc => "Blosc",
            #[cfg(feature = "_grids")]
            Self::Lzf => "LZF",
            #[cfg(feature = "_grids")]
            Self::Lz4Hdf5 => "lz4",
            #[cfg(feature = "_grids")]
            Self::Lz4Sized => "lz4",
            #[cfg(feature = "_grids")]
            Self::Fletcher32 => "Fletcher-32",
            #[cfg(feature = "_grids")]
            Self::Crc32c => "CRC-32C",
        }
    }

    pub(crate) fn keeps_length(self) -> bool {
        matches!(self, Self::Shuffle(_))
    }

    /// The bytes that it adds to any input. None for a compressor.
    #[cfg(feature = "_grids")]
    pub(super) fn added_bytes(self) -> Option<usize> {
        matches!(self, Self::Fletcher32 | Self::Crc32c).then_some(trailer::BYTES).or(self.keeps_length().then_some(0))
    }

    /// Fails if this build lacks the filter.
    pub(crate) fn require(self) -> Result<(), Reason> {
        let built = [(Self::Lz4, cfg!(feature = "lz4")), (Self::Zstd, cfg!(feature = "zstd"))];
        if built.contains(&(self, false)) { Err(self.left_out()) } else { Ok(()) }
    }

    fn left_out(self) -> Reason {
        FormatKind::MissingFeature
            .because(format!("this build of bunchline has no {0}; enable its cargo feature `{0}`", self.name()))
    }

    /// `input` is one chunk, which is small.
    pub(crate) fn apply(self, input: &[u8]) -> Result<Vec<u8>, Failure> {
        match self {
            Self::Shuffle(width) => {
                let mut out = input.to_vec();
                let count = input.len() / width;
                for (byte, plane) in out[..count * width].chunks_exact_mut(count.max(1)).enumerate() {
                    plane.iter_mut().zip(input.chunks_exact(width)).for_each(|(out, element)| *out = element[byte]);
                }
                Ok(out)
            }
            #[cfg(feature = "lz4")]
            Self::Lz4 => Ok(lz4_flex::block::compress(input)),
            #[cfg(feature = "zstd")]
            Self::Zstd => zstandard::compress(input),
            #[cfg(any(feature = "tiledb", feature = "_grids"))]
            _ => Err(format!("{} is only read", self.name()).into()),
            #[cfg(not(all(feature = "lz4", feature = "zstd")))]
            _ => Err(self.left_out().into()),
        }
    }

    /// Fills `out` exactly, or says why it cannot.
    pub(crate) fn undo(self, input: &[u8], out: &mut [u8]) -> Result<(), Failure> {
        let decoded: Result<usize, String> = match self {
            Self::Shuffle(width) => {
                if input.len() == out.len() {
                    unshuffle(width, input, out);
                }
                Ok(input.len())
            }
            #[cfg(feature = "lz4")]
            Self::Lz4 => lz4_flex::block::decompress_into(input, out).map_err(|error| error.to_string()),
            #[cfg(feature = "zstd")]
            Self::Zstd => zstandard::decompress(input, out)?,
            #[cfg(feature = "_grids")]
            Self::Gzip => read_stream(flate2::bufread::MultiGzDecoder::new(input), out),
            #[cfg(feature = "_grids")]
            Self::Blosc => blosc::decompress(input, out)?,
            #[cfg(feature = "_grids")]
            Self::Lzf => framed::lzf(input, out),
            #[cfg(feature = "_grids")]
            Self::Lz4Hdf5 => framed::lz4_blocks(input, out),
            #[cfg(feature = "_grids")]
            Self::Lz4Sized => framed::lz4_sized(input, out),
            #[cfg(feature = "_grids")]
            Self::Fletcher32 | Self::Crc32c => unreachable!("a pipeline checks these where they lie"),
            #[cfg(any(feature = "tiledb", feature = "_grids"))]
            Self::Zlib => read_stream(flate2::bufread::ZlibDecoder::new(input), out),
            #[cfg(feature = "tiledb")]
            Self::Bzip2 => {
                // Its decoder panics without the memory for its largest block.
                crate::memory::require(4 << 20, "a bzip2 decoder")?;
                read_stream(bzip2::bufread::BzDecoder::new(input), out)
            }
            #[cfg(not(all(feature = "lz4", feature = "zstd")))]
            _ => return Err(self.left_out().into()),
        };
        match decoded {
            Ok(bytes) if bytes == out.len() => Ok(()),
            Ok(bytes) => Err(FormatKind::Damaged
                .because(format!("{} gives {bytes} bytes where {} are due", self.name(), out.len()))
                .into()),
            Err(error) => Err(FormatKind::Damaged.because(format!("{} fails: {error}", self.name())).into()),
        }
    }
}

/// Fills `out`, and reads on to the stream's checksum. Gives more than its length if the stream is longer.
#[cfg(any(feature = "tiledb", feature = "_grids"))]
fn read_stream(mut stream: impl std::io::Read, out: &mut [u8]) -> Result<usize, String> {
    let more = stream.read_exact(out).and_then(|()| stream.read(&mut [0]));
    more.map(|more| out.len() + more).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::Filter;

    #[test]
    fn shuffling_groups_bytes_by_significance() {
        assert_eq!(Filter::Shuffle(2).apply(&[1, 2, 3, 4, 5, 6, 7]).unwrap(), [1, 3, 5, 2, 4, 6, 7]);
    }

    #[test]
    fn every_filter_is_undone_only_at_its_own_length() {
        for filter in [1, 2, 3, 4, 8].map(Filter::Shuffle).into_iter().chain([Filter::Lz4, Filter::Zstd]) {
            for length in [1, 7, 64, 1001] {
                let bytes = Vec::from_iter((0..length).map(|at: usize| (at * at / 50) as u8));
                if let Err(reason) = filter.require() {
                    assert!(reason.text.contains("cargo feature"));
                    assert_eq!(filter.undo(&bytes, &mut [0]).map_err(String::from), Err(reason.text));
                    continue;
                }
                let (stored, mut out) = (filter.apply(&bytes).unwrap(), vec![0; length + 1]);
                assert!(filter.undo(&stored, &mut out).is_err() && filter.undo(&stored, &mut out[2..]).is_err());
                filter.undo(&stored, &mut out[1..]).unwrap();
                assert_eq!(out[1..], bytes, "{filter:?}");
            }
        }
    }
}
