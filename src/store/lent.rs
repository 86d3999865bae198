//! Bytes in memory, as a file, so that arrays are read as files are.

use std::ops::Range;
use std::sync::Arc;

use super::file::{Contents, File, Mapping, Version};
use super::ranges::{Request, copy_all};
use crate::error::Result;

struct Lent<T>(T);

impl File {
    pub fn lent(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Arc<Self> {
        Self::new("memory".into(), owner.as_ref().len() as u64, Lent(owner))
    }
}

impl<T: AsRef<[u8]> + Send + Sync> Contents for Lent<T> {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        self.gather(requests);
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
        Ok(())
    }

    fn version(&self) -> Option<Version> {
        None
    }

    fn mapping(&self) -> Option<&dyn Mapping> {
        Some(self)
    }
}

impl<T: AsRef<[u8]> + Send + Sync> Mapping for Lent<T> {
    fn bytes(&self) -> &[u8] {
        self.0.as_ref()
    }

    fn gather(&self, requests: &mut [Request]) -> bool {
        copy_all(self.bytes(), requests);
        true
    }

    fn populate(&self, _bytes: Range<usize>, _go_on: &dyn Fn() -> bool) {}

    fn release(&self, _bytes: Range<usize>) {}

    fn is_paged(&self) -> bool {
        false
    }
}
