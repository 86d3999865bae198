//! A file from a server that ignores ranges, which is downloaded whole.

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, io};

use futures_util::StreamExt;
use url::Url;

use super::client::Target;
use super::fault::Fault;
use super::runtime;
use super::transport::{Tag, cut_off};
use crate::error::{Error, Result};
use crate::store::{Contents, File, Mapping, Request, Version};
use crate::temporary;

/// Into a nameless file in `folder`.
pub(super) fn download(target: Target, url: Url, path: &Path, folder: &Path) -> Result<Arc<File>> {
    let copy = temporary::scratch(folder).map_err(|cause| Error::io(folder, cause))?;
    let folder = folder.to_owned();
    let work = async move {
        let (length, tag) = target.client.limits().retrying(|| attempt(&target, &url, &copy, &folder)).await?;
        Ok((copy, target.identity(length, &tag)))
    };
    let (copy, identity) = runtime::wait(work)?.map_err(|fault: Fault| fault.at(path))?;
    let copy = File::nameless(copy, path)?;
    Ok(File::new(path.into(), copy.len(), Downloaded { copy, identity }))
}

/// Each starts anew, so two versions are never mixed.
async fn attempt(target: &Target, url: &Url, copy: &fs::File, folder: &Path) -> Result<(u64, Tag), Fault> {
    let unwritten = |cause: io::Error| {
        Fault::lasting(io::ErrorKind::Other, format!("its download to {folder:?} failed: {cause}; set temp_dir"))
    };
    let (mut answer, mut length) = (target.get_url(url, None, &Tag::None).await?, 0);
    copy.set_len(0).map_err(unwritten)?;
    while let Some(part) = target.client.limits().timed(answer.body.next()).await?.transpose()? {
        copy.write_all_at(&part, length).map_err(unwritten)?;
        length += part.len() as u64;
    }
    answer.length.filter(|&told| told != length).map_or(Ok((length, answer.tag)), |told| Err(cut_off(length, told)))
}

struct Downloaded {
    copy: Arc<File>,
    identity: Option<String>,
}

impl Contents for Downloaded {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        self.copy.read(requests)
    }

    fn call_bytes(&self) -> u64 {
        0
    }

    fn is_at_hand(&self, offset: u64) -> bool {
        self.copy.is_at_hand(offset)
    }

    fn fetch(&self, ranges: &[Range<u64>]) {
        self.copy.fetch(ranges.to_vec());
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn mapping(&self) -> Option<&dyn Mapping> {
        self.copy.mapping()
    }

    fn version(&self) -> Option<Version> {
        self.identity.clone().map(|tag| Version { tag, settled: SystemTime::UNIX_EPOCH })
    }
}
