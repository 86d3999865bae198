//! Where the disk cache of remote bytes lies, and how it is listed and cleared. That takes no `remote` feature.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::{Error, Result};
use crate::watch;

/// The part of a cache folder that has the fetched bytes.
pub(crate) const FETCHED_SUBFOLDER: &str = "bunchline-fetched";
/// Cells are dealt to so many folders, each of which can be counted on its own.
pub(super) const SHELVES: usize = 64;
pub(super) const LEDGER: &str = "ledger";
/// Of the hexadecimal name of a cell.
pub(super) const NAME_LENGTH: usize = 32;

/// The cache folder of a user who has named none.
pub(crate) fn private_folder(temp_dir: &Path) -> PathBuf {
    temp_dir.join(format!("bunchline-{}", rustix::process::geteuid().as_raw()))
}

pub(super) fn shelf_path(fetched: &Path, shelf: usize) -> PathBuf {
    fetched.join(format!("{shelf:02x}"))
}

/// The cells on a shelf, and no other file. Others may be removing them meanwhile.
pub(super) fn cells(fetched: &Path, shelf: usize) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let entries = match fs::read_dir(shelf_path(fetched, shelf)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        other => other?,
    };
    let is_cell = |name: &[u8]| name.len() == NAME_LENGTH && name.iter().all(u8::is_ascii_hexdigit);
    let named = entries.flatten().filter(|entry| is_cell(entry.file_name().as_encoded_bytes()));
    Ok(named.filter_map(|entry| Some((entry.path(), entry.metadata().ok().filter(Metadata::is_file)?))).collect())
}

/// Cells have holes, which take no room.
pub(super) fn stored_bytes(cell: &Metadata) -> u64 {
    cell.blocks() * 512
}

/// All the fetched bytes in one cache folder.
pub(crate) struct Fetched {
    pub path: PathBuf,
    pub bytes: u64,
    pub written: SystemTime,
}

impl Fetched {
    /// None if `cache` has none.
    pub fn find(cache: &Path) -> Result<Option<Self>> {
        let (path, mut bytes, mut written) = (cache.join(FETCHED_SUBFOLDER), 0, None);
        each_cell(&path, |_, cell| {
            bytes += stored_bytes(cell);
            written = written.max(Some(cell.modified()?));
            Ok(())
        })?;
        Ok(written.map(|written| Self { path, bytes, written }))
    }

    /// Empties the folder at a [`path`](Self::path). Runs that are using it go on.
    pub fn clear(path: &Path) -> Result<()> {
        let remove = |path: &Path| match fs::remove_file(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        };
        each_cell(path, |cell, _| remove(cell))?;
        // Its next user counts anew.
        remove(&path.join(LEDGER)).map_err(|cause| Error::io(path, cause))?;
        // These fail where a folder is not empty.
        (0..SHELVES).for_each(|shelf| drop(fs::remove_dir(shelf_path(path, shelf))));
        let _ = fs::remove_dir(path);
        Ok(())
    }
}

fn each_cell(fetched: &Path, mut visit: impl FnMut(&Path, &Metadata) -> io::Result<()>) -> Result<()> {
    for shelf in 0..SHELVES {
        for (path, cell) in cells(fetched, shelf).map_err(|cause| Error::io(fetched, cause))? {
            watch::check()?;
            visit(&path, &cell).map_err(|cause| Error::io(&path, cause))?;
        }
    }
    Ok(())
}
