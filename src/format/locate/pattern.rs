//! Globs: the paths that one matches, and what it calls them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::file::{below, stem};
use super::folder::{TASK, drop_zipped_twins, is_marked_hidden};
use super::natural::sort_naturally;
use crate::error::{Error, Result, listing};
use crate::format::options::CACHE_SUBFOLDER;
use crate::format::{notes, tell};
use crate::store::Location;
use crate::watch;

const WILDCARDS: [char; 3] = ['*', '?', '['];

pub(super) struct Glob {
    at: Location,
    /// The folder that it spells out before its first wildcard.
    pub root: PathBuf,
    /// For the matcher.
    text: String,
}

impl Glob {
    /// None without wildcards. Those in the names of folders that exist are taken literally.
    pub fn new(at: &Location) -> Option<Self> {
        // Each question about a URL is a request.
        if at.is_url() && !at.path().to_str()?.contains(WILDCARDS) {
            return None;
        }
        // To the matcher a final `**` is only the folders.
        let at = if at.path().ends_with("**") { at.join("*") } else { at.clone() };
        let is_plain = |folder: &Path| !folder.to_string_lossy().contains(WILDCARDS);
        // A bucket may let only some of its keys be listed.
        let is_root = |folder: &&Path| at.at(folder).is_folder() || (at.is_url() && is_plain(folder));
        let root = at.path().ancestors().find(is_root).unwrap_or(Path::new("")).to_owned();
        let (folder, rest) = at.path().to_str()?.split_at_checked(root.as_os_str().len())?;
        let text = rest.contains(WILDCARDS).then(|| glob::Pattern::escape(folder) + rest)?;
        Some(Self { at, root, text })
    }

    /// Files and folders, each once and in natural order.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        watch::tick(TASK, 0, 1)?;
        let (at, mut paths) = (&self.at, self.at.matching(&self.text)?);
        sort_naturally(&mut paths)?;
        // With `**`, a file can match in several ways, or both itself and through its folder.
        paths.dedup();
        self.drop_hidden(&mut paths);
        // It also matches the insides of a folder that is opened whole, which come right after that.
        let is_whole = |folder: &Path| tell::folder_claim(&at.at(folder)) != tell::Claim::None;
        paths.dedup_by(|inside, folder| inside.starts_with(&*folder) && is_whole(folder));
        drop_zipped_twins(at, &mut paths);
        Ok(paths)
    }

    /// Leaves out the paths in which a wildcard matched a leading `.` or `_`, or what our caches keep.
    fn drop_hidden(&self, paths: &mut Vec<PathBuf>) {
        let is_hidden = |name: &&OsStr| {
            is_marked_hidden(name) || *name == CACHE_SUBFOLDER || *name == crate::store::FETCHED_SUBFOLDER
        };
        let spelled = below(&self.root, self.at.path()).filter(is_hidden);
        let spelled = Vec::from_iter(spelled.filter_map(|part| glob::Pattern::new(&part.to_string_lossy()).ok()));
        let is_unasked =
            |name: &OsStr| is_hidden(&name) && !spelled.iter().any(|part| part.matches(&name.to_string_lossy()));
        // A name that is an id may start with `_` by chance, and its rows would be missed.
        let mut doubtful = Vec::new();
        paths.retain(|path| {
            let Some(name) = below(&self.root, path).find(|name| is_unasked(name)) else { return true };
            let is_data = path.file_name() == Some(name) && tell::named(path).is_some();
            doubtful.extend((is_data && name.as_encoded_bytes().starts_with(b"_")).then(|| format!("{path:?}")));
            false
        });
        if !doubtful.is_empty() {
            let files = listing(doubtful.into_iter());
            let remedy = "to read a name that starts with _, spell that out in a glob of its own";
            notes::warn(self.at.path(), format_args!("leaving out {files}; {remedy}"));
        }
    }

    /// The name of the column that a glob of unnamed arrays makes: `x` for `x-*.npy`, `*_x.npy` and `x/*.npy`. It comes
    /// from the pattern alone, so that it stays the same when shards are added.
    pub fn stem(&self) -> String {
        let pattern = self.at.path();
        let stem = stem(pattern);
        if !stem.contains(WILDCARDS) {
            return stem;
        }
        let folder = pattern.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        // Each piece after the first starts inside a `[...]`.
        let outside_brackets = |text: &str| {
            let pieces = text.split('[').map(|piece| piece.split_once(']').map_or(piece, |(_, after)| after));
            pieces.collect::<Vec<_>>().join("*")
        };
        let literals = outside_brackets(&format!("{stem}*{folder}"));
        let mut words = literals.split(WILDCARDS).map(|word| word.trim_matches(['-', '_', '.', ' ']));
        words.find(|word| !word.is_empty()).unwrap_or("data").to_owned()
    }
}

pub(super) fn not_found(path: &Location) -> Error {
    let io = |kind, reason: String| Error::io(path, std::io::Error::new(kind, reason));
    match Glob::new(path).map(|glob| glob::Pattern::new(&glob.text)) {
        Some(Ok(_)) => io(std::io::ErrorKind::NotFound, "no file matches this pattern".into()),
        Some(Err(error)) => io(std::io::ErrorKind::NotFound, format!("no such file, and not a glob: {}", error.msg)),
        None => Error::io(path, path.kind().err().unwrap_or_else(|| std::io::ErrorKind::NotFound.into())),
    }
}
