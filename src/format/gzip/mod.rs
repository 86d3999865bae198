//! gzip around a file of another format, as MNIST's IDX files come. The list of formats is passed in as functions.

mod marks;
#[cfg_attr(not(feature = "deflate"), path = "no_deflate.rs")]
mod read;

pub(super) use marks::{is_gzip, unzipped_name};
pub(super) use read::{holds_data, inner_format, open};
