//! What tells a gzip file.

use std::path::{Path, PathBuf};

pub(in crate::format) fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x1F\x8B\x08")
}

/// The path without its `.gz`, if it has one.
pub(crate) fn unzipped_name(path: &Path) -> PathBuf {
    let zipped = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    if zipped { path.with_extension("") } else { path.to_owned() }
}
