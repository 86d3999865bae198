//! Data that lies in two files, as Megatron's does. Either stands for both, and is opened by the index.

use std::collections::HashSet;
use std::path::PathBuf;

use super::file::DataFile;
use crate::format::megatron;
use crate::format::rehearsal::rehearse;

/// The indexes that one call has come to, each with whether that was through its tokens.
#[derive(Default)]
pub(super) struct Pairs(HashSet<(PathBuf, bool)>);

impl Pairs {
    /// Leaves the index of each pair, unless its other file came first, as in a glob that the shell expanded.
    pub fn keep_indexes(&mut self, files: &mut Vec<DataFile>) {
        rehearse(files.iter().map(|file| file.location.clone()), |file| Ok(megatron::index_of(file)));
        files.retain_mut(|file| {
            let index = megatron::index_of(&file.location);
            let by_tokens = index.is_some();
            if let Some(index) = index {
                file.location = index;
            }
            let path = file.location.path();
            if path.extension().is_none_or(|it| it != "idx") {
                return true;
            }
            let is_new = !self.0.remove(&(path.into(), !by_tokens));
            if is_new {
                self.0.insert((path.into(), by_tokens));
            }
            is_new
        });
    }
}
