//! From the text of a source (`PATH`, `NAME=PATH` or `NAME:DTYPE[SHAPE]=PATH`) to the files that it means.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::gzip::unzipped_name;
use super::raw::Raw;
use super::tell;
use crate::error::{Error, FormatKind, Result};
use crate::store::Location;
use crate::watch;

/// How many files there are is known only at its end.
const TASK: &str = "listing files";
const WILDCARDS: [char; 3] = ['*', '?', '['];

#[derive(Debug)]
pub(super) struct Located {
    /// The `NAME` of `NAME=PATH`.
    pub(super) name: Option<String>,
    pub(super) raw: Option<Raw>,
    pub(super) files: Vec<DataFile>,
}

/// Lists the files of a folder that a source means.
type Lister = fn(&Location) -> Result<Vec<PathBuf>>;

#[derive(Debug)]
pub(super) struct DataFile {
    pub(super) location: Location,
    /// What to call an array that has no name of its own.
    pub(super) stem: String,
}

impl DataFile {
    fn new(location: Location) -> Self {
        Self { stem: stem(location.path()), location }
    }
}

/// What an array with no name is called after its file.
pub(crate) fn stem(path: &Path) -> String {
    unzipped_name(path).file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// `store` is any place in the store that the source's path leads to.
pub(super) fn locate(store: &Location, source: &OsStr) -> Result<Located> {
    let whole = &store.at(source);
    if let Some(files) = find(whole, data_files)? {
        return Ok(Located { name: None, raw: None, files });
    }
    let bytes = source.as_bytes();
    let Some(equals) = bytes.iter().position(|&byte| byte == b'=').filter(|&at| 0 < at && at + 1 < bytes.len()) else {
        return Err(not_found(whole));
    };
    let (name, path) = (String::from_utf8_lossy(&bytes[..equals]), &store.at(OsStr::from_bytes(&bytes[equals + 1..])));
    let (name, raw) = if name.contains('/') { Raw::parse(&name).unwrap_or((&name, None)) } else { Raw::parse(&name)? };
    match find(path, if raw.is_some() { raw_files } else { data_files })? {
        Some(files) => Ok(Located { name: Some(name.to_owned()), raw, files }),
        // With a slash before it, the sign more likely belongs to a folder such as `data/year=2024`.
        None => Err(not_found(if name.contains('/') { whole } else { path })),
    }
}

/// The raw files at a path or a glob.
pub(super) fn locate_raw(name: String, path: &Location, raw: Raw) -> Result<Located> {
    let files = find(path, raw_files)?.ok_or_else(|| not_found(path))?;
    Ok(Located { name: Some(name), raw: Some(raw), files })
}

/// The files at a path or a glob, or none if there is nothing.
fn find(path: &Location, list: Lister) -> Result<Option<Vec<DataFile>>> {
    if is_listed(path) {
        let files: Vec<_> = list(path)?.into_iter().map(|file| DataFile::new(path.at(file))).collect();
        if files.is_empty() {
            let reason = FormatKind::Missing.because(format!(
                "the folder holds no data files ({}); for subfolders, use a glob with **",
                tell::names()
            ));
            return Err(Error::format(path, reason));
        }
        return Ok(Some(files));
    }
    if path.exists() {
        return Ok(Some(vec![DataFile::new(path.clone())]));
    }
    Ok(Some(expand(path, list)?).filter(|files| !files.is_empty()))
}

/// Whether this is a folder that means the files in it.
fn is_listed(location: &Location) -> bool {
    location.is_folder() && tell::of_folder(location).is_none()
}

/// A folder's entries in natural order, but for those that start with `.` or `_`.
fn entries(folder: &Location) -> Result<Vec<PathBuf>> {
    watch::tick(TASK, 0, 1)?;
    let mut paths = Vec::from_iter(folder.names()?.into_iter().map(|name| folder.path().join(name)));
    paths.retain(|path| !matches!(first_byte(path), Some(b'.' | b'_')));
    sort_naturally(&mut paths)?;
    Ok(paths)
}

fn data_files(folder: &Location) -> Result<Vec<PathBuf>> {
    // A damaged shard may have neither contents nor an extension that tell, but it is named as the others are.
    let series = |path: &Path| -> Vec<u8> {
        path.file_name().unwrap_or_default().as_bytes().iter().copied().filter(|byte| !byte.is_ascii_digit()).collect()
    };
    let (paths, mut known) = (entries(folder)?, HashSet::new());
    for path in &paths {
        if !known.contains(&series(path)) && watch::check().and_then(|()| tell::is_data(&folder.at(path)))? {
            known.insert(series(path));
        }
    }
    let mut data = Vec::new();
    for path in paths {
        watch::check()?;
        let entry = folder.at(&path);
        let is_data = if entry.is_folder() { tell::is_data_folder(&entry) } else { known.contains(&series(&path)) };
        data.extend(is_data.then_some(path));
    }
    drop_zipped_twins(folder, &mut data);
    Ok(data)
}

/// Nothing tells raw rows from a README, so the files must all be of a kind.
fn raw_files(folder: &Location) -> Result<Vec<PathBuf>> {
    let mut paths = entries(folder)?;
    paths.retain(|path| !folder.at(path).is_folder());
    if let Some([first, other]) = paths.windows(2).find(|pair| pair[0].extension() != pair[1].extension()) {
        let reason = format!("it holds both {first:?} and {other:?}; choose the raw files with a glob");
        return Err(Error::format(folder, reason));
    }
    Ok(paths)
}

/// Leaves out `x.gz` beside `x`, as downloaders leave them, or each row would come twice.
fn drop_zipped_twins(store: &Location, paths: &mut Vec<PathBuf>) {
    let all: HashSet<_> = paths.iter().cloned().collect();
    paths.retain(|path| all.get(&unzipped_name(path)).is_none_or(|plain| plain == path || store.at(plain).is_folder()));
}

fn expand(at: &Location, list: Lister) -> Result<Vec<DataFile>> {
    let pattern = at.path();
    // To the matcher a final `**` is only the folders.
    let pattern = &if pattern.ends_with("**") { pattern.join("*") } else { pattern.to_owned() };
    let Some(text) = glob_text(&at.at(pattern)) else { return Ok(Vec::new()) };
    watch::tick(TASK, 0, 1)?;
    let mut paths = at.matching(&text)?;
    paths.retain(|path| !is_hidden(path, pattern));
    sort_naturally(&mut paths)?;
    // With `**`, a file can match in several ways, or both itself and through its folder.
    paths.dedup();
    // It also matches the insides of a folder that is opened whole, which come right after that.
    paths.dedup_by(|inside, folder| inside.starts_with(&*folder) && tell::is_data_folder(&at.at(&*folder)));
    drop_zipped_twins(at, &mut paths);
    let matched: HashSet<_> = paths.iter().collect();
    let (stem, mut files) = (glob_stem(pattern), Vec::new());
    for path in &paths {
        watch::check()?;
        let location = at.at(path);
        if is_listed(&location) {
            let inside = list(&location)?.into_iter().filter(|file| !matched.contains(file));
            files.extend(inside.map(|file| DataFile::new(at.at(file))));
        } else {
            files.push(DataFile { location, stem: stem.clone() });
        }
    }
    Ok(files)
}

/// Whether a wildcard matched the leading dot of a file or a folder, which in a shell it does not, or our kept conversions.
fn is_hidden(path: &Path, pattern: &Path) -> bool {
    let dotted = |name: &&OsStr| name.as_bytes().starts_with(b".") || *name == super::options::CACHE_SUBFOLDER;
    let asks_for = |part: &OsStr, name: &OsStr| {
        part == name
            || glob::Pattern::new(&part.to_string_lossy()).is_ok_and(|part| part.matches(&name.to_string_lossy()))
    };
    path.iter().filter(dotted).any(|name| !pattern.iter().filter(dotted).any(|part| asks_for(part, name)))
}

/// The pattern for the matcher, if it has wildcards. Those in the names of folders that exist are taken literally.
fn glob_text(at: &Location) -> Option<String> {
    let pattern = at.path();
    let text = pattern.to_str()?;
    let existing =
        pattern.ancestors().find(|folder| at.at(folder).is_folder()).map_or(0, |folder| folder.as_os_str().len());
    let (folder, rest) = text.split_at_checked(existing)?;
    rest.contains(WILDCARDS).then(|| glob::Pattern::escape(folder) + rest)
}

/// The name of the column that a glob of unnamed arrays makes: `x` for `x-*.npy`, `*_x.npy` and `x/*.npy`. It comes
/// from the pattern alone, so that it stays the same when shards are added.
fn glob_stem(pattern: &Path) -> String {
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

fn not_found(path: &Location) -> Error {
    let io = |kind, reason: String| Error::io(path, std::io::Error::new(kind, reason));
    match glob_text(path).map(|text| glob::Pattern::new(&text)) {
        Some(Ok(_)) => io(std::io::ErrorKind::NotFound, "no file matches this pattern".into()),
        Some(Err(error)) => io(std::io::ErrorKind::NotFound, format!("no such file, and not a glob: {}", error.msg)),
        None => Error::io(path, path.kind().err().unwrap_or_else(|| std::io::ErrorKind::NotFound.into())),
    }
}

fn first_byte(path: &Path) -> Option<u8> {
    path.file_name()?.as_bytes().first().copied()
}

/// Sorts so that `x-2` precedes `x-10`. Numbers of any length compare by value, and ties go by bytes.
fn sort_naturally(paths: &mut Vec<PathBuf>) -> Result<()> {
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
