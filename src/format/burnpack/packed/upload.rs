//! Packing to a bucket. Each shard is uploaded as soon as it is whole, under a name that no head lists yet.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::description::ShardEntry;
use super::set::{beside, listed_in, shards_among};
use crate::error::{Error, Result};
use crate::format::OpenOptions;
use crate::format::burnpack::aside::Aside;
use crate::store::Location;
use crate::{parallel, watch};

/// A stop waits no longer for the server to remove the shards of a set that was given up.
const CLEANING: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(super) struct Upload {
    pub head: Location,
    /// The shards to remove if this is dropped.
    unlisted: Vec<Location>,
    process: u32,
}

// A writer is both. A location could hold an open file, which is neither, but these hold none.
impl UnwindSafe for Upload {}
impl RefUnwindSafe for Upload {}

impl Upload {
    /// Fails now, and not after the first shard's work, if the store cannot be reached.
    pub fn new(url: &Path, options: &OpenOptions) -> Result<Self> {
        let head = options.root().enter(url)?;
        // Nothing that the store says is to be remembered.
        head.settle(Ok(()))?;
        let (path, text) = (head.path(), head.path().as_os_str().as_encoded_bytes());
        if text.starts_with(b"http") {
            return Err(Error::usage(format!("{path:?} can only be read; pack to an s3://, gs:// or az:// URL")));
        }
        if text.ends_with(b"/") || path.components().count() < 3 {
            return Err(Error::usage(format!("{path:?} is a bucket or a prefix; name an object to write")));
        }
        let upload = Self { head, unlisted: Vec::new(), process: std::process::id() };
        upload.earlier().map(|_| upload)
    }

    /// The shards of the set that is there now. None are known to one who may write but not read.
    fn earlier(&self) -> Result<Vec<ShardEntry>> {
        match listed_in(&self.head) {
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::PermissionDenied => Ok(Vec::new()),
            listed => listed,
        }
    }

    pub fn add_shard(&mut self, shard: Aside, name: &str) -> Result<()> {
        let place = self.head.at(self.head.path().with_file_name(name));
        // An upload that fails may still arrive.
        self.unlisted.push(place.clone());
        watch::quietly(|| place.upload(&shard.readable_path()))
    }

    /// Uploads the head, and then removes the shards of the set that it replaced, unless one of `inputs` lists them.
    pub fn publish(&mut self, head: Aside, inputs: &[PathBuf]) -> Result<()> {
        let replaced = self.earlier()?;
        watch::check()?;
        // From here on the head may be in the store, whatever its answer is.
        let new = std::mem::take(&mut self.unlisted);
        self.head.upload(&head.readable_path())?;
        if let Err(error) = self.remove_replaced(&replaced, &new, inputs) {
            log::warn!("{:?} replaced a packed set, some of whose shards are still there: {error}", self.head.path());
        }
        Ok(())
    }

    fn remove_replaced(&self, replaced: &[ShardEntry], new: &[Location], inputs: &[PathBuf]) -> Result<()> {
        if replaced.is_empty() {
            return Ok(());
        }
        let mut kept = HashSet::<PathBuf>::from_iter(new.iter().map(|shard| shard.path().into()));
        // An input may be a copy of the earlier head.
        let inputs = Vec::from_iter(inputs.iter().filter(|input| input.parent() == self.head.path().parent()));
        let listed = parallel::requests("cleaning", true, inputs.len(), |nth| listed_in(&self.head.at(inputs[nth])))?;
        kept.extend(listed.iter().flatten().map(|entry| beside(&self.head, entry).path().into()));
        let mut shards = shards_among(&self.head, replaced)?;
        shards.retain(|shard| !kept.contains(shard.path()));
        remove(&shards)
    }
}

fn remove(shards: &[Location]) -> Result<()> {
    parallel::requests("cleaning", true, shards.len(), |index| shards[index].delete()).map(drop)
}

impl Drop for Upload {
    fn drop(&mut self) {
        // A forked child leaves the shards to its parent.
        if self.unlisted.is_empty() || self.process != std::process::id() {
            return;
        }
        let began = Instant::now();
        let in_time = |_| if began.elapsed() < CLEANING { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
        if watch::unstoppable(|| watch::watch(in_time, || remove(&self.unlisted))).is_err() {
            let first = self.unlisted[0].path();
            log::warn!(
                "shards of an unfinished set, such as {first:?}, may be left in the bucket; you can delete them"
            );
        }
    }
}
