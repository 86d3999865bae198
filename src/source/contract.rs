//! The trait that every source implements.

use std::collections::HashMap;
use std::fmt::Debug;
use std::ops::{Deref, Range};
use std::sync::Arc;

use super::extent::Extent;
use crate::error::Result;
use crate::store::{File, Request};
use crate::{parallel, watch};

/// A run of little-endian elements. Many threads call it at once.
///
/// Ranges may be empty. They are in bytes, so that a row larger than a staging buffer can be read in parts. They start and end on an
/// element and lie within the source, and they may come in any order and overlap.
pub(crate) trait Source: Debug + Send + Sync {
    /// Fills every request, and checks whatever checksums its bytes have. It may reorder the requests and change their
    /// offsets, but leaves each its buffer.
    fn read(&self, requests: &mut [Request]) -> Result<()>;

    /// Adds to `found` what reading `ranges` would read from files. That is how they are fetched ahead, and how a file
    /// that has changed is noticed. It leaves to [`Backing::later`] whatever would wait for a far store.
    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()>;

    /// The extents that hold all its bytes end to end, if they need no decoding. None is empty.
    fn extents(&self) -> Result<Option<Vec<Extent>>>;
}

/// Files, each with some of its ranges.
pub(super) type Files<'a> = Vec<(Named<'a>, Vec<Range<u64>>)>;

/// A file that its source keeps open, or one that it opened for the occasion.
pub(super) enum Named<'a> {
    Kept(&'a File),
    #[cfg_attr(not(feature = "_grids"), allow(dead_code))]
    Opened(Arc<File>),
}

impl Deref for Named<'_> {
    type Target = File;

    fn deref(&self) -> &File {
        match self {
            Self::Kept(file) => file,
            Self::Opened(file) => file,
        }
    }
}

type Step<'a> = Box<dyn Fn(&mut Backing<'a>) -> Result<()> + Send + Sync + 'a>;

/// The files behind some bytes of a source, and perhaps the ranges of each.
pub(crate) struct Backing<'a> {
    wants_ranges: bool,
    files: Files<'a>,
    /// Each file's place in `files`, by its address.
    places: HashMap<usize, usize>,
    last: usize,
    later: Vec<Step<'a>>,
}

impl<'a> Backing<'a> {
    pub(super) fn new(wants_ranges: bool) -> Self {
        Self { wants_ranges, files: Vec::new(), places: HashMap::new(), last: 0, later: Vec::new() }
    }

    /// If not, a source may spare itself the work, and name any files that include the right ones.
    pub fn wants_ranges(&self) -> bool {
        self.wants_ranges
    }

    /// With no `ranges`, the file is checked for changes but not fetched from.
    pub fn add(&mut self, file: &'a File, ranges: impl IntoIterator<Item = Range<u64>>) {
        self.hold(Named::Kept(file), ranges);
    }

    /// As [`add`](Self::add), for a source with too many files to keep open.
    #[cfg(feature = "_grids")]
    pub fn add_opened(&mut self, file: Arc<File>, ranges: impl IntoIterator<Item = Range<u64>>) {
        /// Each is a mapping, of which a process has some tens of thousands.
        const MAX_HELD: usize = 1024;

        // Further files are not fetched ahead, and are checked now. One that fails is held, to fail again.
        let has_place =
            file.is_far() || self.files.len() < MAX_HELD || self.places.contains_key(&Arc::as_ptr(&file).addr());
        if has_place || (!self.wants_ranges && file.check().is_err()) {
            self.hold(Named::Opened(file), ranges);
        }
    }

    /// Leaves a `step` that must ask a far store before it can name its ranges, as for a shard's header or an index. The
    /// steps of all sources wait together, and each may leave more.
    pub fn later(&mut self, step: impl Fn(&mut Self) -> Result<()> + Send + Sync + 'a) {
        self.later.push(Box::new(step));
    }

    pub(super) fn has_steps_left(&self) -> bool {
        !self.later.is_empty()
    }

    /// Takes the steps that were left for later.
    pub(super) fn settle(&mut self) -> Result<()> {
        while self.has_steps_left() {
            let (steps, wants_ranges) = (std::mem::take(&mut self.later), self.wants_ranges);
            let take = |index: usize| {
                let mut found = Self::new(wants_ranges);
                steps[index](&mut found).map(|()| found)
            };
            for Self { files, later, .. } in watch::quietly(|| parallel::requests("", true, steps.len(), take))? {
                files.into_iter().for_each(|(file, ranges)| self.hold(file, ranges));
                self.later.extend(later);
            }
        }
        Ok(())
    }

    fn hold(&mut self, file: Named<'a>, ranges: impl IntoIterator<Item = Range<u64>>) {
        if !self.files.get(self.last).is_some_and(|(last, _)| std::ptr::eq(&**last, &*file)) {
            self.last = *self.places.entry(std::ptr::from_ref(&*file).addr()).or_insert_with(|| {
                self.files.push((file, Vec::new()));
                self.files.len() - 1
            });
        }
        if self.wants_ranges {
            self.files[self.last].1.extend(ranges.into_iter().filter(|range| !range.is_empty()));
        }
    }

    /// In the order in which they were first added.
    pub(super) fn into_files(self) -> Files<'a> {
        self.files
    }
}
