//! The order of rows, as pure arithmetic: no device, no file, no clock.
//!
//! Everything here is permanent. A seed gives the same order in every release, and golden tests hold it to that.

mod best_fit;
mod bijection;
mod bucket;
mod chance;
mod contents;
pub(crate) mod draw;
mod geometry;
mod pick;
mod plan;
mod shares;
mod split;
mod step;
mod strata;
mod tail;
#[cfg(test)]
mod tests;

pub(crate) use best_fit::BestFit;
pub(crate) use bijection::{Bijection, Purpose, key};
pub(crate) use bucket::Pool;
pub(crate) use chance::{Chance, Dice};
pub(crate) use contents::FillContents;
pub(crate) use geometry::{Geometry, MIXED_BLOCKS, most_blocks, most_drawn_blocks};
pub(crate) use pick::{Blocks, Picking};
pub(crate) use plan::{Fill, Plan, Point};
pub(crate) use shares::MAX_WORLD_SIZE;
pub(crate) use split::{SplitPart, WINDOW_ROWS, Window, group_ends, group_key, part_sizes};
pub use step::Step;
pub(crate) use strata::{MAX_STRATIFIED_ROWS, Strata};
pub use tail::Tail;
