//! Giving a set's files their names, and removing the set that it replaces.
//!
//! A writer removes only the shards of a head that it has replaced, so no timing can harm the set that stays.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempPath;

use super::description::ShardEntry;
use super::set::{listed_in, locate, shards_among};
use crate::codec::xxh3;
use crate::error::Result;
use crate::format::burnpack::aside::{Aside, folder_of};
use crate::store::Location;
use crate::temporary::hidden_name;
use crate::watch;

/// A turn is one read and one rename, so a marker that stays this long was left by a kill.
const PATIENCE: Duration = Duration::from_secs(10);

/// Names `shards`, and then `head` as `path`. No shard of the sets among `inputs` is removed.
pub(super) fn publish(
    head: Aside,
    path: &Path,
    shards: impl Iterator<Item = (Aside, PathBuf)>,
    inputs: &[PathBuf],
) -> io::Result<()> {
    let mut named = Vec::new();
    for (shard, path) in shards {
        shard.rename(&path)?;
        named.push(TempPath::try_from_path(path)?);
    }
    // Not every file system can sync a folder, and the files are whole either way.
    let sync_folder = || drop(File::open(folder_of(path)).and_then(|folder| folder.sync_all()));
    if !named.is_empty() {
        sync_folder();
    }
    let turn = take_turn(path, PATIENCE);
    let replaced = listed_in(&Location::local(path));
    head.rename(path)?;
    named.iter_mut().for_each(|shard| shard.disable_cleanup(true));
    drop(turn);
    sync_folder();

    if let Err(error) = replaced.and_then(|replaced| remove(path, &replaced, &named, inputs)) {
        log::warn!("if {path:?} replaced a packed set, its shards are still there: {error}");
    }
    Ok(())
}

/// Removes the `replaced` shards of `head`, but none that is among the `new` ones or belongs to one of `inputs`.
fn remove(head: &Path, replaced: &[ShardEntry], new: &[TempPath], inputs: &[PathBuf]) -> Result<()> {
    if replaced.is_empty() {
        return Ok(());
    }
    let mut kept: HashSet<_> = new.iter().map(|shard| identity(shard)).collect();
    // An input may be a copy of the earlier head.
    for input in inputs {
        kept.extend(
            listed_in(&Location::local(input))?
                .iter()
                .filter_map(|entry| locate(&Location::local(input), entry))
                .map(|shard| identity(shard.path())),
        );
    }
    let shards = watch::unstoppable(|| shards_among(&Location::local(head), replaced))?;
    for shard in shards.iter().map(Location::path).filter(|shard| !kept.contains(&identity(shard))) {
        match fs::remove_file(shard) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                log::warn!("{shard:?} is no longer needed, but cannot be removed: {cause}");
            }
            _ => {}
        }
    }
    Ok(())
}

/// Keeps other writers from replacing `path` while the result lives. Without it, two could read the same earlier head,
/// and neither would remove the shards of the first of them.
///
/// The turn is a file's existence, since a forked child would inherit a lock, and some file systems have none.
fn take_turn(path: &Path, patience: Duration) -> Option<TempPath> {
    let name = xxh3(path.file_name()?.as_encoded_bytes());
    let (marker, mut since) = (path.with_file_name(hidden_name(&format!("turn-{name:016x}"))), Instant::now());
    loop {
        match File::create_new(&marker) {
            Ok(_) => return TempPath::try_from_path(marker).ok(),
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => return None,
            Err(_) if since.elapsed() < patience => thread::sleep(Duration::from_millis(2)),
            Err(_) => {
                fs::remove_file(&marker).ok()?;
                since = Instant::now();
            }
        }
    }
}

pub(super) fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_turn_of_a_killed_writer_is_taken_over() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("x.bpk");
        let left = take_turn(&path, PATIENCE).unwrap().keep().unwrap();
        drop(take_turn(&path, Duration::ZERO).unwrap());
        assert!(!left.exists());
    }
}
