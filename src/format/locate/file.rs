//! A file that a source means, and what its path says of it.

use std::ffi::OsStr;
use std::path::{Component, Path};

use percent_encoding::percent_decode_str;

use crate::format::gzip::unzipped_name;
use crate::store::{Location, is_url};

#[derive(Debug)]
pub(in crate::format) struct DataFile {
    pub location: Location,
    /// What to call an array that has no name of its own.
    pub stem: String,
    /// The partition that it is in.
    pub keys: Vec<Key>,
}

impl DataFile {
    pub(super) fn new(location: Location) -> Self {
        Self { stem: stem(location.path()), location, keys: Vec::new() }
    }
}

/// A column that has one value in all the rows of a file, and is not stored in it.
#[derive(Clone, Debug)]
pub(in crate::format) struct Key {
    pub name: String,
    /// None for a null.
    pub value: Option<String>,
    /// Whether the writer says that it is text, whatever it looks like.
    pub is_text: bool,
}

impl Key {
    /// From a folder's name, as Hive has it: `city=New%20York`.
    pub(super) fn parse(folder: &OsStr) -> Option<Self> {
        // DuckDB has written the second.
        const NULLS: [&str; 3] = ["__HIVE_DEFAULT_PARTITION__", "NULL", ""];

        let decoded = |text: &str| percent_decode_str(text).decode_utf8().unwrap_or(text.into()).into_owned();
        let (name, value) = folder.to_str()?.split_once('=').filter(|(name, _)| !name.is_empty())?;
        Some(Self { name: decoded(name), value: (!NULLS.contains(&value)).then(|| decoded(value)), is_text: false })
    }
}

/// What an array with no name is called after its file.
pub(crate) fn stem(path: &Path) -> String {
    unzipped_name(path).file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// The names in `path` that follow those of `root`, with which it starts.
pub(in crate::format) fn below<'a>(root: &Path, path: &'a Path) -> impl Iterator<Item = &'a OsStr> + use<'a> {
    // The matcher of globs drops a leading `./`.
    let counts = |part: &Component| *part != Component::CurDir;
    let parts = path.components().filter(counts).skip(root.components().filter(counts).count());
    parts.filter_map(|part| if let Component::Normal(name) = part { Some(name) } else { None })
}

/// The folders that `path` lies in, nearest first. A URL's end at its bucket, since a name beside that is another bucket.
pub(super) fn folders_above(path: &Path) -> impl Iterator<Item = &Path> {
    let in_url = is_url(path);
    path.ancestors().skip(1).take_while(move |folder| !in_url || is_url(folder))
}

/// Whether a path that an index gives stays within the index's folder.
pub(super) fn stays_inside(path: &Path) -> bool {
    path.file_name().is_some() && path.components().all(|part| matches!(part, Component::Normal(_)))
}
