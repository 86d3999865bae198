//! HDF5, and so NetCDF-4. The `hdf5-reader` crate parses what describes the arrays, and we read their bytes.

#[cfg(feature = "hdf5")]
mod attributes;
#[cfg(feature = "hdf5")]
mod element;
#[cfg(feature = "hdf5")]
mod fault;
#[cfg(feature = "hdf5")]
mod file;
#[cfg(feature = "hdf5")]
mod index;
#[cfg(feature = "hdf5")]
mod links;
#[cfg(feature = "hdf5")]
mod places;
#[cfg(feature = "hdf5")]
mod reader;
#[cfg(feature = "hdf5")]
mod stored;
#[cfg(all(test, feature = "hdf5"))]
mod tests;
#[cfg(feature = "hdf5")]
mod text;

use super::kind::Sample;
use super::{Format, Told};

const MAGIC: &[u8] = b"\x89HDF\r\n\x1a\n";
const EXTENSIONS: &[&str] = &["h5", "hdf5", "he5", "h5ad", "nc", "nc4"];

pub(super) const FORMAT: Format = Format {
    name: "HDF5",
    extensions: EXTENSIONS,
    told: Told::Content(is_hdf5),
    #[cfg(feature = "hdf5")]
    open: |location, options| super::tree::open(&file::Hdf5::open(location.open()?)?, options),
    #[cfg(not(feature = "hdf5"))]
    open: |file, _| Err(super::left_out(file, "an HDF5 file", "hdf5")),
};

/// The magic number may follow a user block of 512 bytes or a larger power of two. Past the sample, each look costs a
/// read, so only a file that is named as HDF5 gets those.
fn is_hdf5(sample: &Sample) -> bool {
    let (near, far): (Vec<u64>, _) = (9..63).map(|power| 1 << power).partition(|&start| start < Sample::SHORT_BYTES);
    let is_tar = sample.get(257..262) == Some(b"ustar");
    let in_sample = |start: u64| sample.get(start as usize..).is_some_and(|rest| rest.starts_with(MAGIC));
    let in_file = |file: &crate::store::File| {
        let is_named = |it: &std::ffi::OsStr| EXTENSIONS.iter().any(|known| it.eq_ignore_ascii_case(known));
        let has_magic = |start| file.bytes(start..start + MAGIC.len() as u64).is_ok_and(|bytes| *bytes == *MAGIC);
        file.path().extension().is_some_and(is_named)
            && far.into_iter().take_while(|&it| it < file.len()).any(has_magic)
    };
    in_sample(0) || (!is_tar && (near.into_iter().any(in_sample) || sample.file.is_some_and(in_file)))
}
