//! Zarr stores of formats 2 and 3.

mod cache;
mod chunks;
mod codecs;
mod described;
mod documents;
mod element;
mod hierarchy;
mod json;
mod shard;
#[cfg(test)]
mod tests;
mod text;

use super::{OpenOptions, Opened, anndata, tree};
use crate::error::Result;
use crate::store::Location;

/// Opens an array or a group, which need not be the root of its store.
pub(super) fn open(folder: &Location, options: &OpenOptions) -> Result<Opened> {
    tree::open(&hierarchy::Hierarchy::open(folder)?, options)
}

/// The names of the stores in a group that stands for them as shards.
pub(super) fn shards(folder: &Location) -> Result<Vec<String>> {
    anndata::collected(&hierarchy::Hierarchy::open(folder)?)
}
