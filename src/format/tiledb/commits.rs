//! Which of an array's fragments count, and in which order.

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;

use super::cursor::damaged;
use super::generic::require_version;
use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::store::{Kind, Location};

/// The first version that keeps fragments in a folder of their own.
const NESTED_VERSION: u32 = 12;

/// `__T1_T2_UUID`, which a fragment follows with `_VERSION`. They sort from old to new.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stamped {
    pub times: [u64; 2],
    pub name: String,
    version: Option<u32>,
}

impl Stamped {
    pub fn parse(name: &str) -> Option<Self> {
        let mut parts = name.strip_prefix("__")?.split('_');
        let times = [parts.next()?.parse().ok()?, parts.next()?.parse().ok()?];
        parts.next().filter(|id| id.len() == 32 && id.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
        let version = parts.next().map(str::parse).transpose().ok()?;
        parts.next().is_none().then(|| Self { times, name: name.into(), version })
    }
}

/// The sorted names in a folder. Copying tools drop empty folders, so a missing one has none.
pub(super) fn names(folder: &Location) -> Result<Vec<String>> {
    match folder.names() {
        Ok(names) => {
            Ok(Vec::from_iter(BTreeSet::from_iter(names.iter().map(|name| name.to_string_lossy().into_owned()))))
        }
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

/// The folder and the first timestamp of each fragment that counts, oldest first.
pub(super) fn fragments(array: &Location) -> Result<Vec<(Location, u64)>> {
    let (mut markers, mut listed) = (Vec::new(), Vec::new());
    let (mut cancelled, mut replaced) = (HashSet::new(), HashSet::new());
    for folder in [array.to_owned(), array.join("__commits")] {
        for name in names(&folder)?.into_iter().filter(|name| name.starts_with("__")) {
            let path = folder.join(&name);
            match name.rsplit_once('.').map(|(_, extension)| extension) {
                Some("wrt" | "ok" | "del" | "upd") => markers.push(name),
                Some("con") => listed.extend(lines(&path)?),
                Some("ign") => cancelled.extend(lines(&path)?),
                Some("vac") => replaced.extend(lines(&path)?),
                // Before version 5 a fragment had no version in its name, and needed no commit.
                None if Stamped::parse(&name).is_none_or(|stamped| stamped.version.is_none())
                    && path.join("__fragment_metadata.tdb").exists() =>
                {
                    return Err(Error::format(path, too_old()));
                }
                _ => {}
            }
        }
    }
    let mut committed = BTreeSet::new();
    for marker in markers.iter().chain(listed.iter().filter(|line| !cancelled.contains(*line))) {
        let fault = |reason| Error::format(array, reason);
        if let Some(kind) = condition(marker) {
            return Err(fault(FormatKind::Unsupported.because(format!(
                "it has {kind} commit, whose condition is not evaluated; copy its data to a new array"
            ))));
        }
        let stamped = marker.rsplit_once('.').and_then(|(name, _)| Stamped::parse(name));
        let stamped =
            stamped.ok_or_else(|| fault(damaged(format!("the commit {} names no fragment", quoted(marker)))))?;
        if !replaced.contains(&stamped.name) {
            stamped.version.ok_or_else(too_old).and_then(require_version).map_err(fault)?;
            committed.insert(stamped);
        }
    }
    let folder = |stamped: &Stamped| match stamped.version >= Some(NESTED_VERSION) {
        true => array.join("__fragments").join(&stamped.name),
        false => array.join(&stamped.name),
    };
    Ok(committed.iter().map(|stamped| (folder(stamped), stamped.times[0])).collect())
}

pub(super) fn too_old() -> Reason {
    FormatKind::Unsupported.because(
        "it has TileDB format version 9 or older, and only versions 10 to 23 are read; copy its data to a new array \
         with a later TileDB",
    )
}

fn condition(commit: &str) -> Option<&'static str> {
    [(".del", "a delete"), (".upd", "an update")].iter().find(|kind| commit.ends_with(kind.0)).map(|kind| kind.1)
}

/// The last component of each path that a file lists, up to a condition, which binary data follows.
fn lines(path: &Location) -> Result<Vec<String>> {
    if matches!(path.kind(), Ok(Kind::File { bytes: 0 })) {
        return Ok(Vec::new());
    }
    let (file, mut names) = (path.open()?, Vec::new());
    for line in file.bytes(0..file.len())?.split(|&byte| byte == b'\n') {
        let Some(name) = line.trim_ascii().rsplit(|&byte| byte == b'/').find(|name| !name.is_empty()) else { continue };
        let name = String::from_utf8_lossy(name).into_owned();
        if !name.starts_with("__") {
            return Err(Error::format(path, damaged(format!("{} is no fragment's name", quoted(&name)))));
        }
        let last = condition(&name).is_some();
        names.push(name);
        if last {
            break;
        }
    }
    Ok(names)
}
