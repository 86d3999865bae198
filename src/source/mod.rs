//! One column's stored bytes: reading many ranges of them, or naming the extents that hold them as they are.
//!
//! A source knows nothing of rows. That is left to a [`View`](crate::view::View).

mod chunked;
mod contract;
mod custom;
mod extent;
mod joined;
mod reading;
#[cfg(any(feature = "arrow", feature = "tiledb"))]
mod runs;
mod scattered;
#[cfg(test)]
mod tests;

pub(crate) use chunked::{Chunked, Chunks};
pub(crate) use contract::{Backing, Source};
pub use custom::RowSource;
pub(crate) use custom::{Custom, with_chunks_up_to};
pub(crate) use extent::{Checks, CopyChecks, Extent};
pub(crate) use joined::{Borders, Joined, Part, Plain};
pub(crate) use reading::{Batch, read_each, read_near, units};
#[cfg(any(feature = "arrow", feature = "tiledb"))]
pub(crate) use runs::Runs;
pub(crate) use scattered::{Guard, Scattered};

pub(crate) use crate::store::Request;
