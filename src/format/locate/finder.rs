//! Reads a source as a file, a folder or a glob, and finds the files that their writers count.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::file::{DataFile, Key, below};
use super::folder::{Contents, is_listed, raw_files};
use super::lakes::{self, Lakes};
use super::pairs::Pairs;
use super::pattern::{Glob, not_found};
use super::saved;
use crate::error::{Error, FormatKind, Result, listing};
use crate::format::raw::Raw;
use crate::format::rehearsal::rehearse;
use crate::format::{arrow, csv, folders, images, megatron, notes, tell};
use crate::store::{Location, is_url};
use crate::watch;

#[derive(Debug)]
pub(in crate::format) struct Located {
    /// The `NAME` of `NAME=PATH`.
    pub name: Option<String>,
    pub raw: Option<Raw>,
    /// As much of the files' paths as the source spells out.
    pub root: PathBuf,
    pub is_glob: bool,
    pub files: Vec<DataFile>,
}

/// The files of each of one call's sources. `store` is any place in the store that their paths lead to.
pub(in crate::format) fn locate(store: &Location, sources: &[&OsStr], wants_images: bool) -> Result<Vec<Located>> {
    let urls = sources.iter().filter_map(|source| url_in(store, source));
    rehearse(urls, |url| Ok(url.exists()));
    let mut finder = Finder { wants_images, ..Finder::default() };
    let all = sources.iter().map(|source| finder.locate(store, source)).collect::<Result<_>>()?;
    if finder.named.len() > 1 {
        finder.question(store)?;
    }
    Ok(all)
}

/// Where `PATH` or `NAME=PATH` leads, if that is a URL.
fn url_in(store: &Location, source: &OsStr) -> Option<Location> {
    let source = source.to_str()?;
    let path = [source, source.split_once('=').map_or("", |(_, path)| path)].into_iter().find(|it| is_url(it.as_ref()));
    store.enter(path?).ok()
}

/// The raw files at a path or a glob.
pub(in crate::format) fn locate_raw(name: String, path: &Location, raw: Raw) -> Result<Located> {
    Ok(Located { name: Some(name), ..Finder::default().find(path, Some(raw))?.ok_or_else(|| not_found(path))? })
}

#[derive(Default)]
struct Finder {
    lakes: Lakes,
    pairs: Pairs,
    /// The files that are sources themselves.
    named: Vec<PathBuf>,
    /// Whether a folder may mean the images in it.
    wants_images: bool,
}

impl Finder {
    fn locate(&mut self, store: &Location, source: &OsStr) -> Result<Located> {
        let (whole, bytes) = (&store.enter(source)?, source.as_bytes());
        // A sign in a URL belongs to its key or its query.
        let is_split = |&at: &usize| 0 < at && at + 1 < bytes.len() && !whole.is_url();
        let named = bytes.iter().position(|&byte| byte == b'=').filter(is_split);
        let named = named.map(|at| (String::from_utf8_lossy(&bytes[..at]), OsStr::from_bytes(&bytes[at + 1..])));
        // As a local path, a named URL would bring its secrets into messages.
        if !named.as_ref().is_some_and(|(_, path)| is_url(path.as_ref()))
            && let Some(located) = self.find(whole, None)?
        {
            return Ok(located);
        }
        let Some((name, path)) = named else { return Err(not_found(whole)) };
        let path = &store.enter(path)?;
        let (name, raw) =
            if name.contains('/') { Raw::parse(&name).unwrap_or((&name, None)) } else { Raw::parse(&name)? };
        // A source with a name of its own is no half of another's pair.
        let unnamed = std::mem::take(&mut self.pairs);
        let found = self.find(path, raw)?;
        self.pairs = unnamed;
        match found {
            Some(located) => Ok(Located { name: Some(name.to_owned()), ..located }),
            // With a slash before it, the sign more likely belongs to a folder such as `data/year=2024`.
            None => Err(not_found(if name.contains('/') && !path.is_url() { whole } else { path })),
        }
    }

    /// The files at a path, a glob or the prefix of a pair, or none if there is nothing.
    fn find(&mut self, path: &Location, raw: Option<Raw>) -> Result<Option<Located>> {
        if raw.is_some() {
            return self.find_files(path, raw);
        }
        if path.is_url() {
            folders::look_for_zarr(path);
        }
        let index = if path.exists() { None } else { megatron::index_at(path) };
        let mut located = self.find_files(index.as_ref().unwrap_or(path), None)?;
        located.iter_mut().for_each(|it| self.pairs.keep_indexes(&mut it.files));
        #[cfg(feature = "zarr")]
        located.iter_mut().try_for_each(|it| super::collection::spread(&mut it.files))?;
        Ok(located)
    }

    fn find_files(&mut self, path: &Location, raw: Option<Raw>) -> Result<Option<Located>> {
        let (root, is_glob, files) = if is_listed(path) {
            if self.wants_images && path.is_far() {
                // One listing of a class answers all the questions that would tell what else it might be.
                let entries = path.names()?.into_iter().map(|name| path.join(name));
                rehearse(entries.filter(Location::is_folder), Location::names);
            }
            let files = list(path, raw.is_some(), |_| false)?;
            // Images often come with a list of themselves, and other data with a picture of itself.
            let may_be_images = self.wants_images && raw.is_none() && files.iter().all(may_go_with_images);
            if may_be_images && images::first_image(path)?.is_some() {
                let files = vec![DataFile::new(path.clone())];
                return Ok(Some(Located { name: None, raw, root: path.path().into(), is_glob: false, files }));
            }
            if files.is_empty() {
                return Err(no_data(path)?);
            }
            (path.path().to_owned(), false, files)
        } else if path.exists() {
            // No shell expands a URL.
            self.named.extend((!path.is_url()).then(|| path.path().into()));
            let files = vec![DataFile::new(path.clone())];
            return Ok(Some(Located { name: None, raw, root: path.path().into(), is_glob: false, files }));
        } else if let Some(glob) = Glob::new(path) {
            let files = expand(path, &glob, raw.is_some())?;
            (glob.root, true, files)
        } else {
            return Ok(None);
        };
        let mut files = self.lakes.keep_live(path, files)?;
        for DataFile { location, keys, .. } in files.iter_mut().filter(|file| file.keys.is_empty()) {
            keys.extend(location.path().parent().into_iter().flat_map(|it| below(&root, it)).filter_map(Key::parse));
        }
        Ok((!files.is_empty()).then_some(Located { name: None, raw, root, is_glob, files }))
    }

    /// A file that is named is always read, but one of several may come from a glob that the shell expanded.
    fn question(mut self, store: &Location) -> Result<()> {
        self.lakes.question(self.named.iter().map(|path| store.at(path)))?;
        let mut counted = self.named.clone();
        // An index that cannot be read has nothing to say of them.
        saved::drop_unlisted(store, &mut counted).or_else(|_| watch::check())?;
        let counted = HashSet::<PathBuf>::from_iter(counted);
        let is_unfinished = |path: &Path| path.iter().any(|part| part == "_temporary");
        let has_finished = !self.named.iter().all(|path| is_unfinished(path));
        let is_doubtful =
            |path: &&PathBuf| (is_arrow(path) && !counted.contains(*path)) || (has_finished && is_unfinished(path));
        let doubtful = Vec::from_iter(self.named.iter().filter(is_doubtful));
        if let Some(first) = doubtful.first() {
            let files = listing(doubtful.iter().map(|path| format!("{path:?}")));
            let text =
                format!("the tool that wrote these files does not count {files}; open the folder, or quote the glob");
            notes::warn(first, text);
        }
        Ok(())
    }
}

fn may_go_with_images(DataFile { location, .. }: &DataFile) -> bool {
    let claim = || if location.is_folder() { Ok(tell::folder_claim(location)) } else { tell::claim(location) };
    tell::named(location.path()).is_some_and(|format| format.name == csv::FORMAT.name)
        || claim().is_ok_and(|claim| claim == tell::Claim::Weak)
}

fn is_arrow(path: &Path) -> bool {
    tell::named(path).is_some_and(|format| format.name == arrow::FORMAT.name)
}

/// The files that a folder means. `is_taken` tells the paths that are read anyway.
fn list(folder: &Location, is_raw: bool, is_taken: impl Fn(&PathBuf) -> bool) -> Result<Vec<DataFile>> {
    let files = |paths: Vec<PathBuf>| Ok(paths.into_iter().map(|path| DataFile::new(folder.at(path))).collect());
    if is_raw {
        return files(raw_files(folder)?);
    }
    if let Some(live) = lakes::files(folder)? {
        return Ok(live);
    }
    let folder = &saved::only_split(folder)?.unwrap_or_else(|| folder.clone());
    let mut contents = Contents::of(folder)?;
    if let Some(listed) = saved::files(folder)? {
        let is_listed = HashSet::<_>::from_iter(&listed);
        contents.data.retain(|path| !is_arrow(path) && !is_taken(path) && !is_listed.contains(path));
        if !contents.data.is_empty() {
            let others = listing(contents.data.iter().map(|path| format!("{path:?}")));
            notes::warn(folder.path(), format_args!("leaving out {others}, which its state.json does not list"));
        }
        return files(listed);
    }
    contents.data.retain(|path| !saved::is_cache(&folder.at(path)));
    if contents.data.is_empty() {
        let inside = contents.partitioned(folder)?;
        if !inside.data.is_empty() || contents.weak.is_empty() {
            contents = Contents { weak: [contents.weak, inside.weak].concat(), ..inside };
        }
    }
    if let Some(partition) = contents.partitions().find(|partition| !is_taken(partition)) {
        let text = "since the folder has data files of its own; to read both, use a glob with **";
        notes::warn(folder.path(), format_args!("leaving out subfolders such as {partition:?}, {text}"));
    }
    if contents.data.is_empty() {
        return files(contents.weak);
    }
    contents.weak.retain(|path| !is_taken(path));
    if !contents.weak.is_empty() {
        let others = listing(contents.weak.iter().map(|path| format!("{path:?}")));
        let text = "since the folder has data in other formats; name HDF5 and Zarr by a path or a glob";
        notes::warn(folder.path(), format_args!("leaving out {others}, {text}"));
    }
    files(contents.data)
}

fn no_data(folder: &Location) -> Result<Error> {
    let subfolders = Contents::of(folder)?.folders;
    let remedy = match listing(subfolders.iter().map(|path| format!("{path:?}"))) {
        _ if subfolders.is_empty() => "for subfolders, use a glob with **".into(),
        paths => format!("open one of its subfolders ({paths}), or for all of them use a glob with **"),
    };
    images::refuse_unsized(folder, &remedy)?;
    let reason = format!("the folder holds no data files ({}); {remedy}", tell::names());
    Ok(Error::format(folder, FormatKind::Missing.because(reason)))
}

fn expand(at: &Location, glob: &Glob, is_raw: bool) -> Result<Vec<DataFile>> {
    let mut paths = glob.paths()?;
    saved::drop_unlisted(at, &mut paths)?;
    let (mut taken, stem, mut files) = (HashSet::<PathBuf>::from_iter(paths.clone()), glob.stem(), Vec::new());
    rehearse(paths.iter().map(|path| at.at(path)), |it| is_listed(it).then(|| list(it, is_raw, |_| false)).transpose());
    for path in paths {
        watch::check()?;
        let location = at.at(path);
        if is_listed(&location) {
            let inside = list(&location, is_raw, |path| taken.contains(path))?;
            files.extend(inside.into_iter().filter(|file| taken.insert(file.location.path().into())));
        } else {
            files.push(DataFile { location, stem: stem.clone(), keys: Vec::new() });
        }
    }
    Ok(files)
}
