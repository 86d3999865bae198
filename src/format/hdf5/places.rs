//! Finds a dataset's chunks, in an index that is read at the first need.

use std::sync::Arc;

use super::fault::needed;
use super::index::{Chunk, Index};
use super::reader::{Addressing, Reader};
use crate::error::Result;
use crate::fork::Lazy;
use crate::format::grid::{Place, Places};
use crate::store::File;

#[derive(Debug)]
pub(super) struct Located {
    file: Arc<File>,
    addressing: Addressing,
    path: String,
    index: Index,
    chunks: Lazy<Vec<Chunk>>,
}

impl Located {
    /// It keeps nothing of `reader` that has a lock, so a forked child can use it.
    pub fn new(reader: &Reader, path: &str, index: Index) -> Self {
        let (file, addressing) = (reader.file.clone(), reader.addressing);
        Self { file, addressing, path: path.into(), index, chunks: Lazy::default() }
    }
}

impl Places for Located {
    fn find(&self, position: &[u64]) -> Result<Option<Place>> {
        let read = || self.index.read(&Reader::new(&self.file)?.pass(self.addressing));
        let chunks = self.chunks.get_or_make(|| needed(&self.file, &self.path, read))?;
        let number = self.index.number(position.iter().copied());
        Ok(chunks.binary_search_by_key(&number, |chunk| chunk.number).ok().map(|nth| {
            let Chunk { address, bytes, skipped, .. } = chunks[nth];
            let start = self.addressing.base.saturating_add(address);
            Place { file: self.file.clone(), bytes: start..start.saturating_add(bytes), skipped }
        }))
    }

    fn unknown(&self, _position: &[u64]) -> Option<Vec<u64>> {
        self.chunks.get().is_none().then(Vec::new)
    }

    fn head(&self) -> &File {
        &self.file
    }

    fn is_one_file(&self) -> bool {
        true
    }
}
