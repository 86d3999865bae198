//! Buckets and web servers as a store.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, io};

use glob::Pattern;
use url::Url;

use super::address::{Address, admit};
use super::cached::DiskCache;
use super::client::Target;
use super::fault::Fault;
use super::lookup::Lookup;
use super::memory::{Entry, Memory};
use super::versioned::Versioned;
use super::{upload, web, whole};
use crate::error::{Error, FormatKind, Result};
use crate::parallel;
use crate::store::{File, Kind, RemoteSettings, Store};

const LISTINGS_AT_ONCE: usize = 16;

pub(in crate::store) struct Remote {
    shared: Arc<Shared>,
    /// The HTTP source that led here, with its secrets.
    typed: Option<Url>,
}

struct Shared {
    lookup: Lookup,
    cache: DiskCache,
    has_warned_of_download: AtomicBool,
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Remote")
    }
}

impl Remote {
    pub fn new(RemoteSettings { options, cache_dir, temp_dir, disk_cache }: RemoteSettings) -> Self {
        let cache = DiskCache { cache_dir, temp_dir, max_bytes: disk_cache };
        let shared = Shared { lookup: Lookup::new(options), cache, has_warned_of_download: AtomicBool::new(false) };
        Self { shared: Arc::new(shared), typed: None }
    }

    /// The store for a URL that a user typed, and its path there.
    pub fn entered(&self, typed: &Path) -> Result<(Self, PathBuf), String> {
        admit(typed).map(|(path, typed)| (Self { shared: self.shared.clone(), typed }, path))
    }

    fn target(&self, path: &Path) -> Result<Target, Fault> {
        let mut address = Address::parse(path)?;
        // Another server gets none of its secrets.
        let typed = self.typed.as_ref().filter(|typed| typed.origin().ascii_serialization() == address.root);
        if let Some(typed) = typed {
            let mut hasher = DefaultHasher::new();
            (typed.username(), typed.password(), typed.query()).hash(&mut hasher);
            address.source = hasher.finish();
        }
        let url = address.is_web().then(|| web::url_of(&address, typed)).transpose()?;
        Ok(Target { client: self.shared.lookup.client(&address)?, address, url })
    }

    /// The entries that match `pattern` in each of `folders`, and whether each is a folder itself.
    fn entries(&self, folders: &[PathBuf], pattern: &str) -> Result<Vec<(PathBuf, bool)>> {
        let Ok(matcher) = Pattern::new(pattern) else { return Ok(Vec::new()) };
        let start = pattern.split(['*', '?', '[']).next().unwrap_or_default();
        let found = parallel::map(folders.len(), LISTINGS_AT_ONCE, |index| {
            let folder = &folders[index];
            let listing = self.target(folder).and_then(|target| self.shared.lookup.listing(&target, start));
            let listing = listing.map_err(|fault| fault.at(folder))?;
            let matches = listing.iter().filter(|(name, _)| matcher.matches(name));
            Ok(Vec::from_iter(matches.map(|(name, entry)| (folder.join(name), matches!(entry, Entry::Folder)))))
        })?;
        Ok(found.concat())
    }

    fn subfolders(&self, folders: &[PathBuf], pattern: &str) -> Result<Vec<PathBuf>> {
        Ok(self.entries(folders, pattern)?.into_iter().filter_map(|(path, is)| is.then_some(path)).collect())
    }
}

impl Store for Remote {
    fn kind(&self, path: &Path) -> io::Result<Kind> {
        let (target, lookup) = (self.target(path)?, &self.shared.lookup);
        Ok(match lookup.noting(&target.address, || lookup.entry(&target, path))? {
            Entry::File(file) => file.length.map_or(Kind::Other, |bytes| Kind::File { bytes }),
            Entry::Folder => Kind::Folder,
        })
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        let (target, lookup) = (self.target(folder)?, &self.shared.lookup);
        let listing = lookup.noting(&target.address, || lookup.listing(&target, ""))?;
        if listing.is_empty() {
            self.kind(folder)?;
        }
        Ok(listing.keys().map(OsString::from).collect())
    }

    /// It goes a level at a time, so that only the folders which can match are listed.
    fn matching(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        let address = Address::parse(pattern.as_ref()).map_err(|fault| fault.at(pattern))?;
        let (folders, last) = address.key.rsplit_once('/').unwrap_or(("", &address.key));
        let mut reached = vec![PathBuf::from(&address.root)];
        for part in folders.split_terminator('/') {
            if part == "**" {
                let mut level = reached.clone();
                while !level.is_empty() {
                    level = self.subfolders(&level, "*")?;
                    reached.extend(level.iter().cloned());
                }
            } else if part.contains(['*', '?', '[']) {
                reached = self.subfolders(&reached, part)?;
            } else {
                reached.iter_mut().for_each(|folder| folder.push(part));
            }
        }
        let found = self.entries(&reached, last)?.into_iter();
        Ok(found.filter(|(_, is_folder)| *is_folder || !pattern.ends_with('/')).map(|(path, _)| path).collect())
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(Address::parse(path)?.path())
    }

    fn open(&self, path: &Path) -> Result<Arc<File>> {
        let Shared { lookup, cache, has_warned_of_download } = &*self.shared;
        let target = self.target(path).map_err(|fault| fault.at(path))?;
        // Most callers pass a fault on, but some only ask whether a file is theirs.
        let file = lookup.noting(&target.address, || lookup.file(&target)).map_err(|fault| fault.at(path))?;
        let empty = || FormatKind::CutOff.because("the file is empty; its upload or its writer may have failed");
        let file = match target.url.clone().filter(|_| !file.has_ranges) {
            Some(url) => {
                if !has_warned_of_download.swap(true, Relaxed) {
                    log::warn!("{path:?} is downloaded whole each time it is opened, since its server ignores ranges");
                }
                let address = target.address.clone();
                let known = lookup.remembering(|memory| memory.downloads.get(&address).cloned());
                let file = known.map_or_else(|| whole::download(target, url, path, &cache.temp_dir), Ok)?;
                lookup.remembering(|memory| memory.downloads.insert(address, file.clone()));
                file
            }
            None => {
                let length = file.length.filter(|&length| length > 0).ok_or_else(|| Error::format(path, empty()))?;
                let fetched = Vec::from_iter((!file.start.is_empty()).then_some((0, file.start)));
                let (shared, address) = (self.shared.clone(), target.address.clone());
                let note = Box::new(move |fault: &Fault| shared.lookup.note_unread(&address, fault));
                cache.open(Arc::new(Versioned::new(target, path, length, file.tag, note)), fetched)?
            }
        };
        if file.len() == 0 { Err(Error::format(path, empty())) } else { Ok(file) }
    }

    fn settle(&self, failure: Option<&Error>) -> Result<()> {
        self.shared.lookup.settle(failure)
    }

    fn upload(&self, local: &Path, path: &Path) -> Result<()> {
        let outcome = upload::upload(local, &self.target(path).map_err(|fault| fault.at(path))?);
        self.shared.lookup.remembering(Memory::forget);
        outcome
    }

    fn delete(&self, path: &Path) -> Result<()> {
        let outcome = upload::delete(&self.target(path).map_err(|fault| fault.at(path))?);
        self.shared.lookup.remembering(Memory::forget);
        outcome
    }
}
