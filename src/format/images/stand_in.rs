//! A folder of images as one file without bytes, by whose version a kept conversion knows it.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use twox_hash::XxHash3_64;

use super::listing::Listing;
use crate::error::{Error, Result};
use crate::store::{Contents, File, Location, Mapping, Request, Version};
use crate::{memory, parallel, watch};

/// Asked for together in a far store.
const STEP_FILES: usize = 4096;

/// Its version changes when any file in the folder does, or is added, removed or renamed.
pub(in crate::format) fn stand_in(folder: &Location) -> Result<Arc<File>> {
    Ok(File::new(folder.path().into(), 0, StandIn { folder: folder.clone(), version: version_of(folder)? }))
}

fn version_of(folder: &Location) -> Result<Version> {
    let (Listing { folders, loose, others }, mut hasher) = (Listing::of(folder)?, XxHash3_64::new());
    let mut settled = SystemTime::UNIX_EPOCH;
    (Vec::from_iter(folders.iter().map(|(name, _)| name)), others).hash(&mut hasher);
    let paths =
        memory::collect(folders.iter().flat_map(|(_, images)| images).chain(&loose), "the list of a folder's images")?;
    for step in paths.chunks(STEP_FILES) {
        let version = |index: usize| Ok(folder.join(step[index]).version());
        for (path, version) in
            step.iter().zip(watch::quietly(|| parallel::requests("", folder.is_far(), step.len(), version))?)
        {
            (path, version.as_ref().map(|it| &it.tag)).hash(&mut hasher);
            settled = version.map_or(settled, |it| it.settled.max(settled));
        }
    }
    Ok(Version { tag: format!("{:016x}", hasher.finish()), settled })
}

struct StandIn {
    folder: Location,
    version: Version,
}

impl Contents for StandIn {
    fn read(&self, _requests: &mut [Request]) -> Result<()> {
        Ok(())
    }

    fn call_bytes(&self) -> u64 {
        0
    }

    fn is_at_hand(&self, _offset: u64) -> bool {
        true
    }

    fn fetch(&self, _ranges: &[Range<u64>]) {}

    fn check(&self) -> Result<()> {
        if watch::quietly(|| version_of(&self.folder))?.tag == self.version.tag {
            return Ok(());
        }
        Err(Error::Changed { path: self.folder.path().into(), change: "its files are no longer the same".into() })
    }

    fn mapping(&self) -> Option<&dyn Mapping> {
        None
    }

    fn version(&self) -> Option<Version> {
        Some(self.version.clone())
    }
}
