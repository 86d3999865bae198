//! The files of a folder that no index describes.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::file::Key;
use super::natural::sort_naturally;
use crate::error::{Error, Result};
use crate::format::gzip::unzipped_name;
use crate::format::images;
use crate::format::rehearsal::rehearse;
use crate::format::tell::{self, Claim};
use crate::store::Location;
use crate::watch;

/// How many files there are is known only at its end.
pub(super) const TASK: &str = "listing files";

/// Whether this is a folder that means the files in it.
pub(super) fn is_listed(location: &Location) -> bool {
    location.is_folder() && tell::of_folder(location).is_none()
}

/// Whether a name starts as those do that writers give their marks, logs and unfinished work.
pub(super) fn is_marked_hidden(name: &OsStr) -> bool {
    matches!(name.as_bytes(), [b'.' | b'_', ..])
}

/// A folder's entries in natural order, but for the hidden ones and those that are not `wanted`.
fn entries(folder: &Location, wanted: impl Fn(&PathBuf) -> bool) -> Result<Vec<PathBuf>> {
    watch::tick(TASK, 0, 1)?;
    let names = folder.names()?.into_iter().filter(|name| !is_marked_hidden(name));
    let all = names.map(|name| folder.path().join(name)).take_while(|_| watch::check().is_ok());
    let mut paths = Vec::from_iter(all.filter(wanted));
    watch::check()?;
    sort_naturally(&mut paths)?;
    Ok(paths)
}

/// What a folder holds, in natural order.
#[derive(Default)]
pub(super) struct Contents {
    pub data: Vec<PathBuf>,
    /// What is data only where there is no other.
    pub weak: Vec<PathBuf>,
    /// The subfolders that are not data themselves.
    pub folders: Vec<PathBuf>,
}

impl Contents {
    pub fn of(folder: &Location) -> Result<Self> {
        // A damaged shard may have neither contents nor an extension that tell, but it is named as the others are.
        let series = |path: &Path| -> Vec<u8> {
            path.file_name()
                .unwrap_or_default()
                .as_bytes()
                .iter()
                .copied()
                .filter(|byte| !byte.is_ascii_digit())
                .collect()
        };
        // There may be millions of images, which would take long to sort and to look into.
        let is_no_image = |path: &PathBuf| !images::has_image_name(path) || folder.at(path).is_folder();
        let (paths, mut known) = (entries(folder, is_no_image)?, HashMap::new());
        if folder.is_far() {
            let mut seen = HashSet::new();
            let asked =
                paths.iter().map(|path| folder.at(path)).filter(|it| it.is_folder() || seen.insert(series(it.path())));
            rehearse(asked, claim_of);
        }
        for path in &paths {
            let claim = known.entry(series(path)).or_insert(Claim::None);
            if *claim == Claim::None {
                *claim = watch::check().and_then(|()| tell::claim(&folder.at(path)))?;
            }
        }

        let (mut data, mut weak, mut folders) = (Vec::new(), Vec::new(), Vec::new());
        for path in paths {
            watch::check()?;
            let entry = folder.at(&path);
            let is_folder = entry.is_folder();
            match if is_folder { tell::folder_claim(&entry) } else { known[&series(&path)] } {
                Claim::Strong => data.push(path),
                Claim::Weak => weak.push(path),
                Claim::None => folders.extend(is_folder.then_some(path)),
            }
        }
        drop_zipped_twins(folder, &mut data);
        drop_zipped_twins(folder, &mut weak);
        Ok(Self { data, weak, folders })
    }

    /// The subfolders with names like `year=2024`.
    pub fn partitions(&self) -> impl Iterator<Item = &PathBuf> {
        self.folders.iter().filter(|folder| folder.file_name().and_then(Key::parse).is_some())
    }

    /// What is in its partitions, and in theirs.
    pub fn partitioned(&self, store: &Location) -> Result<Self> {
        let (mut waiting, mut all) = (Vec::from_iter(self.partitions().cloned()), Self::default());
        while let Some(partition) = waiting.pop() {
            let inside = Self::of(&store.at(partition))?;
            waiting.extend(inside.partitions().cloned());
            all.data.extend(inside.data);
            all.weak.extend(inside.weak);
        }
        sort_naturally(&mut all.data)?;
        sort_naturally(&mut all.weak)?;
        Ok(all)
    }
}

/// A partition is listed in any case, and its listing answers all other questions about it.
fn claim_of(entry: &Location) -> Result<Claim> {
    if !entry.is_folder() {
        return tell::claim(entry);
    }
    if entry.path().file_name().and_then(Key::parse).is_some() {
        Contents::of(entry)?;
    }
    Ok(tell::folder_claim(entry))
}

/// Nothing tells raw rows from a README, so the files must all be of a kind.
pub(super) fn raw_files(folder: &Location) -> Result<Vec<PathBuf>> {
    let paths = entries(folder, |path| !folder.at(path).is_folder())?;
    if let Some([first, other]) = paths.windows(2).find(|pair| pair[0].extension() != pair[1].extension()) {
        let reason = format!("it holds both {first:?} and {other:?}; choose the raw files with a glob");
        return Err(Error::format(folder, reason));
    }
    Ok(paths)
}

/// Leaves out `x.gz` beside `x`, as downloaders leave them, or each row would come twice.
pub(super) fn drop_zipped_twins(store: &Location, paths: &mut Vec<PathBuf>) {
    let all: HashSet<_> = paths.iter().cloned().collect();
    paths.retain(|path| all.get(&unzipped_name(path)).is_none_or(|plain| plain == path || store.at(plain).is_folder()));
}
