//! gzip around a file of another format, as MNIST's IDX files come.

#[cfg(feature = "deflate")]
mod read;

use std::path::{Path, PathBuf};

use super::{Format, Told};
#[cfg(feature = "deflate")]
use read::open;
#[cfg(feature = "deflate")]
pub(super) use read::{holds_data, inner_format};

pub(super) const FORMAT: Format =
    Format { name: "gzip", extensions: &["gz"], told: Told::Content(|bytes| is_gzip(bytes)), open };

pub(super) fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x1F\x8B\x08")
}

/// The path without its `.gz`, if it has one.
pub(crate) fn unzipped_name(path: &Path) -> PathBuf {
    let zipped = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    if zipped { path.with_extension("") } else { path.to_owned() }
}

#[cfg(not(feature = "deflate"))]
fn open(file: &crate::store::Location, _: &super::OpenOptions) -> crate::Result<super::Opened> {
    Err(super::left_out(file, "a gzip file", "deflate"))
}

#[cfg(not(feature = "deflate"))]
pub(super) fn inner_format(_: &crate::store::File) -> crate::Result<Option<&'static Format>> {
    Ok(None)
}

/// There is no looking inside, so any might.
#[cfg(not(feature = "deflate"))]
pub(super) fn holds_data(_: &crate::store::File) -> bool {
    true
}
