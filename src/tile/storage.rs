//! Where a tile's bytes lie.

use std::ops::Range;
use std::sync::Arc;

use crate::dtype::Element;
use crate::error::{Error, Result};
use crate::memory;
use crate::store::Mapped;

#[derive(Clone)]
pub(super) enum Storage {
    Mapped(Mapped, Range<usize>),
    Lent(Arc<dyn AsRef<[u8]> + Send + Sync>),
    /// Words, so that every dtype is aligned, and how many of their bytes count.
    Owned(Arc<Vec<u64>>, usize),
}

struct Elements<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Elements<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl AsRef<[u8]> for Storage {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

impl Storage {
    pub(super) fn zeroed(bytes: usize) -> Result<Self> {
        let words = memory::filled(bytes.div_ceil(8), 0, "a tile")
            .map_err(|_| Error::Data(format!("there is not enough memory for a tile of {bytes} bytes")))?;
        Ok(Self::Owned(Arc::new(words), bytes))
    }

    pub(super) fn from_vec<T: Element>(values: Vec<T>) -> Self {
        Self::Lent(Arc::new(Elements(values)))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::Mapped(file, range) => &file.bytes()[range.clone()],
            Self::Lent(owner) => (**owner).as_ref(),
            Self::Owned(words, bytes) => &bytemuck::cast_slice(words)[..*bytes],
        }
    }

    /// The bytes, aligned, after copying them if anyone else can see them.
    pub(super) fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        if !matches!(self, Self::Owned(..)) {
            let mut copy = Self::zeroed(self.bytes().len())?;
            match self {
                Self::Mapped(file, range) => file.read_at(range.start as u64, copy.bytes_mut()?)?,
                _ => copy.bytes_mut()?.copy_from_slice(self.bytes()),
            }
            *self = copy;
        }
        let Self::Owned(words, bytes) = self else { unreachable!("the bytes were just copied") };
        Ok(&mut bytemuck::cast_slice_mut(Arc::make_mut(words).as_mut_slice())[..*bytes])
    }
}
