//! The ways for a fill's bytes beside a plain read, which every column can fall back on.
//!
//! `choice` picks a way for each column. `direct` has a GPU fetch blocks from the files' own pages, which `pins` holds
//! in memory. Data that is larger than memory is read past the page cache. Both find a block's files by `extents`.

mod choice;
mod direct;
mod extents;
mod pins;

pub(super) use choice::{Uploads, Way};
