//! What an entry was made from. It is used only while all of that is the same.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::error::{Error, Result};
use crate::format::{Format, OpenOptions, gzip, idx, images, npy, npz, tell};
use crate::store::{File, Location, Version};
use crate::{temporary, watch};

/// `build.rs` hashes the code that converts, so that no change to it can be served what the earlier code made.
pub(super) const CONVERTER: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("BUNCHLINE_CONVERTER"));

/// The file at `location`, or what stands for the folder of images there.
pub(super) fn open_source(location: &Location) -> Result<Arc<File>> {
    if location.is_folder() { images::stand_in(location) } else { location.open() }
}

/// A file as it was when it was opened. It is not held open.
#[derive(Debug)]
pub(in crate::format) struct Origin {
    pub(super) location: Location,
    pub(super) format: &'static Format,
    /// The format inside it, if it is gzipped.
    inner: &'static Format,
    pub(super) picked: Option<String>,
    /// With its links followed.
    pub(super) resolved: PathBuf,
    version: Version,
}

impl Origin {
    pub(super) fn new(location: &Location, file: &File, options: &OpenOptions) -> Result<Self> {
        let format = tell::of_images(location, options).map_or_else(|| tell::of_file(location, file), Ok)?;
        let inner = if format.name == tell::GZIP.name { gzip::inner_format(file, tell::tell)? } else { None };
        let location = location.at(file.path());
        let resolved = location.resolved().as_ref().unwrap_or(&location).path().to_owned();
        let version = file.version().ok_or_else(|| {
            Error::format(file.path(), "its store cannot tell when it changes, so open it without a cache folder")
        })?;
        let picked = options.picked().map(str::to_owned);
        Ok(Self { location, format, inner: inner.unwrap_or(format), picked, resolved, version })
    }

    pub(super) fn holds(&self, format: &Format) -> bool {
        self.inner.name == format.name
    }

    pub(super) fn path(&self) -> &Path {
        self.location.path()
    }

    /// Opens it again, provided that it is the same.
    pub(super) fn open(&self) -> Result<Arc<File>> {
        let file = open_source(&self.location)?;
        if file.version().is_some_and(|now| now.tag == self.version.tag) {
            return Ok(file);
        }
        Err(Error::Changed { path: self.path().into(), change: "it is no longer the file that was converted".into() })
    }

    /// Waits until a write to the file would give it another version.
    pub(super) fn settle(&self) -> Result<()> {
        /// A longer wait means that the file's clock is not ours.
        const MOST: Duration = Duration::from_secs(2);

        while self.version.settled.duration_since(SystemTime::now()).is_ok_and(|left| left <= MOST) {
            watch::check()?;
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(super) struct Key {
    pub converter: String,
    /// The bytes of its resolved path.
    pub source: Vec<u8>,
    pub version: String,
    options: String,
    /// Hashes of the paths, and of the versions, of all the files that were converted together.
    group: (u64, u64),
}

impl Key {
    /// One for each of `origins`, which are converted together.
    pub fn of_each(origins: &[Origin], options: &OpenOptions) -> Vec<Self> {
        let paths = hash(&Vec::from_iter(origins.iter().map(|it| (it.resolved.as_os_str(), &it.picked))));
        let versions = hash(&Vec::from_iter(origins.iter().map(|it| &it.version.tag)));
        let key = |origin: &Origin| {
            let is_arrays = [&npz::FORMAT, &npy::FORMAT, &idx::FORMAT].iter().any(|format| origin.holds(format));
            // The names of images start with the path as it was given.
            let images = (options.affecting_images(), options.images.file_names.then(|| origin.path()));
            let table = (!is_arrays).then(|| (options.table.affecting_conversion(), images));
            Self {
                converter: CONVERTER.into(),
                source: origin.resolved.as_os_str().as_bytes().into(),
                version: origin.version.tag.clone(),
                // The name of a link can decide the format.
                options: format!("{:?}", (origin.format.name, origin.inner.name, &origin.picked, table)),
                group: (paths, versions),
            }
        };
        origins.iter().map(key).collect()
    }

    /// The name of the folder that holds all the entries of its source.
    pub fn folder_name(&self) -> String {
        format!("{:016x}", hash(&self.source))
    }

    /// The source's version, then the rest. An entry takes the place of one whose fellow shards were older.
    pub fn file_name(&self) -> String {
        format!("{:016x}-{:016x}.bpk", hash(&self.version), hash(&(&self.converter, &self.options, self.group.0)))
    }
}

pub(super) fn is_hash(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

/// The part of an entry's name that stands for its source's version. None if this is no such name.
pub(super) fn version_in(name: &str) -> Option<&str> {
    let (version, rest) = name.strip_suffix(".bpk")?.split_once('-')?;
    (is_hash(version) && is_hash(rest)).then_some(version)
}

/// Whether this is the name of an entry that is being written, where the system has no files without names.
pub(super) fn is_unfinished(name: &str) -> bool {
    name.split(['-', '.']).any(|tag| is_hash(tag) && name == temporary::hidden_name(tag))
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("writing to memory cannot fail");
    bytes
}

fn hash(value: &impl Serialize) -> u64 {
    XxHash3_64::oneshot(&encode(value))
}
