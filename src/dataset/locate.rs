//! From the text of a source (`PATH`, `NAME=PATH` or `NAME:DTYPE[SHAPE]=PATH`) to the files that it means.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::format::{self, Raw, folders, unzipped_name};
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
type Lister = fn(&Path) -> Result<Vec<PathBuf>>;

#[derive(Debug)]
pub(super) struct DataFile {
    pub(super) path: PathBuf,
    /// What to call an array that has no name of its own.
    pub(super) stem: String,
}

impl DataFile {
    fn new(path: PathBuf) -> Self {
        Self { stem: stem(&path), path }
    }
}

fn stem(path: &Path) -> String {
    unzipped_name(path).file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn locate(source: &OsStr) -> Result<Located> {
    let whole = Path::new(source);
    if let Some(files) = find(whole, data_files)? {
        return Ok(Located { name: None, raw: None, files });
    }
    let bytes = source.as_bytes();
    let Some(equals) = bytes.iter().position(|&byte| byte == b'=').filter(|&at| 0 < at && at + 1 < bytes.len()) else {
        return Err(not_found(whole));
    };
    let (name, path) = (String::from_utf8_lossy(&bytes[..equals]), Path::new(OsStr::from_bytes(&bytes[equals + 1..])));
    let (name, raw) = if name.contains('/') { Raw::parse(&name).unwrap_or((&name, None)) } else { Raw::parse(&name)? };
    match find(path, if raw.is_some() { raw_files } else { data_files })? {
        Some(files) => Ok(Located { name: Some(name.to_owned()), raw, files }),
        // With a slash before it, the sign more likely belongs to a folder such as `data/year=2024`.
        None => Err(not_found(if name.contains('/') { whole } else { path })),
    }
}

/// The raw files at a path or a glob.
pub(super) fn locate_raw(name: String, path: &Path, raw: Raw) -> Result<Located> {
    let files = find(path, raw_files)?.ok_or_else(|| not_found(path))?;
    Ok(Located { name: Some(name), raw: Some(raw), files })
}

/// The files at a path or a glob, or none if there is nothing.
fn find(path: &Path, list: Lister) -> Result<Option<Vec<DataFile>>> {
    if path.is_dir() && !folders::is_whole(path) {
        let files: Vec<_> = list(path)?.into_iter().map(DataFile::new).collect();
        if files.is_empty() {
            let reason =
                format!("the folder holds no data files ({}); for subfolders, use a glob with **", format::names());
            return Err(Error::format(path, reason));
        }
        return Ok(Some(files));
    }
    if path.symlink_metadata().is_ok() {
        return Ok(Some(vec![DataFile::new(path.to_owned())]));
    }
    Ok(Some(expand(path, list)?).filter(|files| !files.is_empty()))
}

/// A folder's entries in natural order, but for those that start with `.` or `_`.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let (fault, mut paths) = (|cause| Error::io(folder, cause), Vec::new());
    for entry in fs::read_dir(folder).map_err(fault)? {
        watch::tick(TASK, 0, 1)?;
        paths.push(entry.map_err(fault)?.path());
    }
    paths.retain(|path| !matches!(first_byte(path), Some(b'.' | b'_')));
    sort_naturally(&mut paths)?;
    Ok(paths)
}

fn data_files(folder: &Path) -> Result<Vec<PathBuf>> {
    // A damaged shard may have neither contents nor an extension that tell, but it is named as the others are.
    let series = |path: &Path| -> Vec<u8> {
        path.file_name().unwrap_or_default().as_bytes().iter().copied().filter(|byte| !byte.is_ascii_digit()).collect()
    };
    let (paths, mut known) = (entries(folder)?, HashSet::new());
    for path in &paths {
        if !known.contains(&series(path)) && watch::check().and_then(|()| format::is_data(path))? {
            known.insert(series(path));
        }
    }
    let mut data = Vec::new();
    for path in paths {
        watch::check()?;
        let is_data = if path.is_dir() { folders::is_data(&path) } else { known.contains(&series(&path)) };
        data.extend(is_data.then_some(path));
    }
    drop_zipped_twins(&mut data);
    Ok(data)
}

/// Nothing tells raw rows from a README, so the files must all be of a kind.
fn raw_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = entries(folder)?;
    paths.retain(|path| !path.is_dir());
    if let Some([first, other]) = paths.windows(2).find(|pair| pair[0].extension() != pair[1].extension()) {
        let reason = format!("it holds both {first:?} and {other:?}; choose the raw files with a glob");
        return Err(Error::format(folder, reason));
    }
    Ok(paths)
}

/// Leaves out `x.gz` beside `x`, as downloaders leave them, or each row would come twice.
fn drop_zipped_twins(paths: &mut Vec<PathBuf>) {
    let all: HashSet<_> = paths.iter().cloned().collect();
    paths.retain(|path| all.get(&unzipped_name(path)).is_none_or(|plain| plain == path || plain.is_dir()));
}

fn expand(pattern: &Path, list: Lister) -> Result<Vec<DataFile>> {
    // To the matcher a final `**` is only the folders.
    let pattern = &if pattern.ends_with("**") { pattern.join("*") } else { pattern.to_owned() };
    let Some(Ok(matches)) = glob_text(pattern).map(|text| glob::glob(&text)) else { return Ok(Vec::new()) };
    let mut paths = Vec::new();
    for found in matches {
        watch::tick(TASK, 0, 1)?;
        let path = found.map_err(|error| Error::Io { path: error.path().to_owned(), cause: error.into() })?;
        if !is_hidden(&path, pattern) {
            paths.push(path);
        }
    }
    sort_naturally(&mut paths)?;
    // With `**`, a file can match in several ways, or both itself and through its folder.
    paths.dedup();
    // It also matches the insides of a folder that is opened whole, which come right after that.
    paths.dedup_by(|inside, folder| inside.starts_with(&*folder) && folders::is_data(folder));
    drop_zipped_twins(&mut paths);
    let matched: HashSet<_> = paths.iter().collect();
    let (stem, mut files) = (glob_stem(pattern), Vec::new());
    for path in &paths {
        watch::check()?;
        if path.is_dir() && !folders::is_whole(path) {
            files.extend(list(path)?.into_iter().filter(|file| !matched.contains(file)).map(DataFile::new));
        } else {
            files.push(DataFile { path: path.clone(), stem: stem.clone() });
        }
    }
    Ok(files)
}

/// Whether a wildcard matched the leading dot of a file or a folder, which in a shell it does not.
fn is_hidden(path: &Path, pattern: &Path) -> bool {
    let dotted = |name: &&OsStr| name.as_bytes().starts_with(b".");
    let asks_for = |part: &OsStr, name: &OsStr| {
        part == name
            || glob::Pattern::new(&part.to_string_lossy()).is_ok_and(|part| part.matches(&name.to_string_lossy()))
    };
    path.iter().filter(dotted).any(|name| !pattern.iter().filter(dotted).any(|part| asks_for(part, name)))
}

/// The pattern for the matcher, if it has wildcards. Those in the names of folders that exist are taken literally.
fn glob_text(pattern: &Path) -> Option<String> {
    let text = pattern.to_str()?;
    let existing = pattern.ancestors().find(|folder| folder.is_dir()).map_or(0, |folder| folder.as_os_str().len());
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

fn not_found(path: &Path) -> Error {
    let io = |kind, reason: String| Error::io(path, std::io::Error::new(kind, reason));
    match glob_text(path).map(|text| glob::Pattern::new(&text)) {
        Some(Ok(_)) => io(std::io::ErrorKind::NotFound, "no file matches this pattern".into()),
        Some(Err(error)) => io(std::io::ErrorKind::NotFound, format!("no such file, and not a glob: {}", error.msg)),
        None => Error::io(path, path.metadata().err().unwrap_or_else(|| std::io::ErrorKind::NotFound.into())),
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
