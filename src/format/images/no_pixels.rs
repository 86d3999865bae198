//! What stands for the decoders in a build without them.

use std::path::Path;

use super::marks::Fault;
use super::options::Shape;
use crate::error::Result;
use crate::format::left_out;

pub(super) fn require(path: &Path) -> Result<()> {
    Err(left_out(path, "a source of encoded images", "image"))
}

pub(super) fn decode(_bytes: &[u8], _shape: Shape) -> Result<Vec<u8>, Fault> {
    unreachable!("`require` has failed")
}
