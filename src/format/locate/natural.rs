//! The order of files, in which numbers go by their value.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::error::Result;
use crate::watch;

/// Sorts so that `x-2` precedes `x-10`. Numbers of any length compare by value, and ties go by bytes.
pub(super) fn sort_naturally(paths: &mut Vec<PathBuf>) -> Result<()> {
    let keyed = |path: PathBuf| watch::check().map(|()| (Vec::from_iter(path.iter().map(natural_key)), path));
    let mut keyed = paths.drain(..).map(keyed).collect::<Result<Vec<_>>>()?;
    keyed.sort_unstable();
    paths.extend(keyed.into_iter().map(|(_, path)| path));
    Ok(())
}

/// One entry for each number and for each other byte: where it sorts among bytes, then its length and digits.
fn natural_key(name: &OsStr) -> Vec<(u8, usize, Vec<u8>)> {
    let pieces = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    let key = |piece: &[u8]| {
        if !piece[0].is_ascii_digit() {
            return (piece[0], 0, Vec::new());
        }
        let digits: Vec<u8> = piece.iter().copied().skip_while(|&digit| digit == b'0').collect();
        (b'0', digits.len(), digits)
    };
    pieces.map(key).collect()
}
