//! An object as a file, with no cache.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use super::object::Object;
use super::runtime;
use crate::error::Result;
use crate::store::{Contents, File, Mapping, Request, Version};

pub(super) fn open(object: Arc<dyn Object>, mut fetched: Vec<(u64, Bytes)>) -> Result<Arc<File>> {
    let start = fetched.pop().unwrap_or_default().1;
    Ok(File::new(object.url().into(), object.len(), Plain(object, start)))
}

struct Plain(Arc<dyn Object>, Bytes);

impl Contents for Plain {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        for request in requests {
            let range = request.bytes();
            match self.1.get(range.start as usize..range.end as usize) {
                Some(bytes) => request.out.copy_from_slice(bytes),
                None => request.out.copy_from_slice(&runtime::wait(self.0.get(range))??),
            }
        }
        Ok(())
    }

    fn call_bytes(&self) -> u64 {
        64 << 10
    }

    fn is_at_hand(&self, _: u64) -> bool {
        false
    }

    fn fetch(&self, _: &[Range<u64>]) {}

    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn mapping(&self) -> Option<&dyn Mapping> {
        None
    }

    fn version(&self) -> Option<Version> {
        self.0.identity().map(|tag| Version { tag: tag.into(), settled: SystemTime::UNIX_EPOCH })
    }
}
