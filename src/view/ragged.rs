//! Rows whose first axis varies.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::lists::Lists;
use crate::error::{Error, Result};
use crate::fork::Lazy;
use crate::source::{Backing, Extent, Request, Source};

/// A ragged column, whose rows are indexed when they are first needed. An entry is one step along a row's first axis,
/// such as a token or a frame.
pub(crate) struct RaggedRows {
    open: Box<dyn Fn() -> Result<Lists> + Send + Sync>,
    opened: Lazy<Lists>,
    /// Whether indexing them is mostly a wait for a far store.
    pub(super) is_far: bool,
}

impl RaggedRows {
    pub fn new(open: impl Fn() -> Result<Lists> + Send + Sync + 'static) -> Arc<Self> {
        Self::at(false, open)
    }

    /// As [`new`](Self::new). Shards whose store `is_far` are indexed together.
    pub fn at(is_far: bool, open: impl Fn() -> Result<Lists> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { open: Box::new(open), opened: Lazy::default(), is_far })
    }

    pub fn opened(&self) -> Result<&Lists> {
        self.opened.get_or_make(&self.open)
    }

    /// Other rows, which are made from these.
    pub(super) fn derive(self: Arc<Self>, make: impl Fn(&Lists) -> Result<Lists> + Send + Sync + 'static) -> Arc<Self> {
        Self::at(self.is_far, move || make(self.opened()?))
    }
}

/// Ragged rows have no row-major form, so whatever takes them for dense ones gets an error and no bytes.
impl Source for RaggedRows {
    fn read(&self, _: &mut [Request]) -> Result<()> {
        Err(Error::Data("a ragged column's rows have no one shape, so they cannot be read as an array".into()))
    }

    fn backing<'a>(&'a self, _: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let lists = self.opened()?;
        lists.entries.backing(&[lists.bytes(0..lists.rows())], found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}

/// The entries of ragged rows, which are indexed only once these are used.
#[derive(Debug)]
pub(super) struct Entries(pub Arc<RaggedRows>);

impl Source for Entries {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        self.0.opened()?.entries.read(requests)
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        self.0.opened()?.entries.backing(ranges, found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        self.0.opened()?.entries.extents()
    }
}

impl fmt::Debug for RaggedRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RaggedRows").finish_non_exhaustive()
    }
}
