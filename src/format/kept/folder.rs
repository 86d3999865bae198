//! Listing and clearing a cache folder.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{self, Path, PathBuf};
use std::time::SystemTime;

use super::entry::{Entry, unless_faulty};
use super::key::{CONVERTER, Key, is_unfinished, open_source, version_in};
use super::lock::Lock;
use super::places::{folders, listed, name_of, unless_gone, written};
use crate::error::{Error, Result};
use crate::format::OpenOptions;
use crate::store::{Fetched, Location, private_folder};
use crate::watch;

/// A folder in which [`OpenOptions::cache_dir`](crate::OpenOptions::cache_dir) keeps converted files, and the bytes
/// that were fetched from servers.
///
/// ```no_run
/// # fn main() -> bunchline::Result<()> {
/// use bunchline::{CacheDir, EntryState};
/// let removed = CacheDir::new("/nvme").clear(|entry| entry.state == EntryState::Stale)?;
/// println!("freed {} bytes", removed.iter().map(|entry| entry.bytes).sum::<u64>());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct CacheDir(PathBuf);

/// One converted file in a [`CacheDir`], or all the bytes there that were fetched from servers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CacheEntry {
    /// The entry's own file, or the folder of the fetched bytes.
    pub path: PathBuf,
    /// The file that it was converted from, unless the entry is unreadable or has the fetched bytes.
    pub source: Option<PathBuf>,
    /// The entry's size.
    pub bytes: u64,
    /// When it was written.
    pub written: SystemTime,
    /// Whether it is still of use.
    pub state: EntryState,
}

/// Whether a [`CacheEntry`] is still of use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryState {
    /// Its source is as it was, or is a URL. Its rows are checked only when they are read.
    Current,
    /// Its source has changed or gone, or another version of bunchline made it.
    Stale,
    /// Its header cannot be read.
    Unreadable,
    /// It has the fetched bytes. Those that are of no more use make way for new ones.
    Fetched,
}

impl CacheDir {
    /// The folder at `path`, which need not exist.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self(path::absolute(&path).unwrap_or(path))
    }

    /// The folder that `BUNCHLINE_CACHE_DIR` names, if it is set and not empty.
    pub fn from_env() -> Option<Self> {
        OpenOptions::default().cache().map(Self::new)
    }

    /// The folder in the system's temporary one that has this user's fetched bytes where no other is named.
    pub fn temporary() -> Self {
        Self::new(private_folder(&std::env::temp_dir()))
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Its entries, sorted by their sources.
    pub fn entries(&self) -> Result<Vec<CacheEntry>> {
        let mut entries = Vec::new();
        for folder in folders(&self.0)? {
            for (path, file) in listed(&folder)? {
                if file.is_file() && version_in(name_of(&path)).is_some() {
                    watch::check()?;
                    entries.push(CacheEntry::new(path, &file)?);
                }
            }
        }
        let fetched = |Fetched { path, bytes, written }| CacheEntry {
            path,
            source: None,
            bytes,
            written,
            state: EntryState::Fetched,
        };
        entries.extend(Fetched::find(&self.0)?.map(fetched));
        entries.sort_by(|a, b| (&a.source, a.written, &a.path).cmp(&(&b.source, b.written, &b.path)));
        Ok(entries)
    }

    /// Removes the entries that `chosen` picks, and returns them. What killed conversions left goes too, and no other
    /// file is touched. Datasets that are open keep working, and their entries' space is freed when they close.
    pub fn clear(&self, chosen: impl FnMut(&CacheEntry) -> bool) -> Result<Vec<CacheEntry>> {
        let mut entries = self.entries()?;
        entries.retain(chosen);
        for entry in &entries {
            match entry.state {
                EntryState::Fetched => Fetched::clear(&entry.path)?,
                _ => drop(unless_gone(fs::remove_file(&entry.path)).map_err(|cause| Error::io(&entry.path, cause))?),
            }
        }
        for folder in folders(&self.0)? {
            // The lock takes an empty folder with it.
            if let Ok(Ok(_lock)) = Lock::attempt(&folder) {
                let unfinished = listed(&folder)?.into_iter().filter(|(path, _)| is_unfinished(name_of(path)));
                unfinished.for_each(|(path, _)| drop(fs::remove_file(path)));
            }
        }
        Ok(entries)
    }
}

impl CacheEntry {
    fn new(path: PathBuf, file: &fs::Metadata) -> Result<Self> {
        let key = unless_faulty(Entry::open(&path))?.map(|(_, manifest)| manifest.key);
        let source = key.as_ref().map(|key| PathBuf::from(OsString::from_vec(key.source.clone())));
        let is_same = |key: &Key, source: &Location| {
            // Its server is not asked, for the keys to it are not known here.
            source.is_url()
                || open_source(source).ok().and_then(|it| it.version()).is_some_and(|it| it.tag == key.version)
        };
        let state = match key {
            Some(key) if key.converter == CONVERTER && source.iter().any(|it| is_same(&key, &Location::local(it))) => {
                EntryState::Current
            }
            Some(_) => EntryState::Stale,
            None => EntryState::Unreadable,
        };
        Ok(Self { path, source, bytes: file.len(), written: written(file), state })
    }
}
