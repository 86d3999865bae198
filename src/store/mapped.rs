//! A file that is known to have a mapping.

use std::ops::{Deref, Range};
use std::sync::Arc;

use super::file::{File, Mapping};

/// For a parser that takes a whole file as one slice, and for rows that are used where they lie.
#[derive(Clone, Debug)]
pub(crate) struct Mapped(Arc<File>);

impl Mapped {
    pub fn new(file: &Arc<File>) -> Option<Self> {
        file.mapping().map(|_| Self(Arc::clone(file)))
    }

    fn mapping(&self) -> &dyn Mapping {
        self.0.mapping().expect("it had a mapping when it was made")
    }

    /// As [`Mapping::bytes`].
    pub fn bytes(&self) -> &[u8] {
        self.mapping().bytes()
    }

    /// As [`Mapping::populate`].
    pub fn populate(&self, bytes: Range<usize>, go_on: &dyn Fn() -> bool) {
        self.mapping().populate(bytes, go_on);
    }

    /// As [`Mapping::release`].
    pub fn release(&self, bytes: Range<usize>) {
        self.mapping().release(bytes);
    }
}

impl Deref for Mapped {
    type Target = Arc<File>;

    fn deref(&self) -> &Arc<File> {
        &self.0
    }
}

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}
