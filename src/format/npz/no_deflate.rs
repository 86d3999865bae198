//! Takes the place of `deflated.rs` in a build that cannot inflate.

use std::sync::Arc;

use super::zip::Entry;
use crate::error::Result;
use crate::format::OpenOptions;
use crate::format::npy::{Fault, Layout};
use crate::store::File;

pub(super) fn layout(file: &File, _: &Entry) -> Result<Result<Layout, Fault>> {
    Err(left_out(file))
}

pub(super) fn read(file: &File, _: &Entry) -> Result<Vec<u8>> {
    Err(left_out(file))
}

fn left_out(file: &File) -> crate::Error {
    crate::format::left_out(file.path(), "a compressed .npz file", "deflate")
}

/// No deflated member gets past [`layout`].
pub(super) fn convert(_: &File, _: &[&Entry], _: &OpenOptions) -> Result<Vec<(Arc<File>, u64)>> {
    Ok(Vec::new())
}
