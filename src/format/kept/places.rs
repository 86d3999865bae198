//! Where entries lie in a cache folder, and which of them make way for a new one.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use super::key::{Key, is_hash, is_unfinished, version_in};
use crate::error::{Error, Result};
use crate::format::options::CACHE_SUBFOLDER;

/// For one version of one source, each with other options, fellow shards or converter.
const MAX_ENTRIES: usize = 8;
/// An unfinished file that has not grown for this long has lost its writer. A younger entry may belong to the job that is
/// starting, however many there are.
const OLD: Duration = Duration::from_secs(3600);

pub(super) fn folder_of(cache: &Path, key: &Key) -> PathBuf {
    cache.join(CACHE_SUBFOLDER).join(key.folder_name())
}

/// The folders of all the sources.
pub(super) fn folders(cache: &Path) -> Result<impl Iterator<Item = PathBuf>> {
    let all = listed(&cache.join(CACHE_SUBFOLDER))?.into_iter();
    Ok(all.filter(|(path, file)| file.is_dir() && is_hash(name_of(path))).map(|(path, _)| path))
}

/// Removes what lies beside the entry at `newest` and is of another version of its source, abandoned, or too much.
pub(super) fn prune(newest: &Path) {
    let mut files = newest.parent().and_then(|folder| listed(folder).ok()).unwrap_or_default();
    files.retain(|(path, file)| file.is_file() && path != newest);
    files.sort_by_key(|(_, file)| std::cmp::Reverse(written(file)));
    let mut kept = 1;
    for (path, file) in files {
        let is_old = written(&file).elapsed().is_ok_and(|age| age > OLD);
        let goes = match version_in(name_of(&path)) {
            None => is_unfinished(name_of(&path)) && is_old,
            version if version != version_in(name_of(newest)) => true,
            Some(_) => {
                kept += 1;
                kept > MAX_ENTRIES && is_old
            }
        };
        if goes {
            let _ = fs::remove_file(path);
        }
    }
}

pub(super) fn written(file: &fs::Metadata) -> SystemTime {
    file.modified().unwrap_or(SystemTime::UNIX_EPOCH)
}

/// What a folder holds, with no link followed. Others may be removing it meanwhile.
pub(super) fn listed(folder: &Path) -> Result<Vec<(PathBuf, fs::Metadata)>> {
    let described = |entry: io::Result<fs::DirEntry>| unless_gone(entry.and_then(|it| Ok((it.path(), it.metadata()?))));
    let list = || {
        unless_gone(fs::read_dir(folder))?.into_iter().flatten().filter_map(|it| described(it).transpose()).collect()
    };
    let all: io::Result<_> = list();
    all.map_err(|cause| Error::io(folder, cause))
}

pub(super) fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(None) } else { Err(cause) })
}

/// The last part of a path, where it is text.
pub(super) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
