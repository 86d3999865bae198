//! The order of rows, as pure arithmetic: no device, no file, no clock.
//!
//! Everything here is permanent. A seed gives the same order in every release, and golden tests hold it to that.

mod best_fit;
mod bijection;
mod bucket;
mod chance;
mod contents;
pub(crate) mod draw;
mod pick;
mod plan;
mod split;
mod step;
mod strata;
#[cfg(test)]
mod tests;

pub(crate) use best_fit::BestFit;
pub(crate) use bijection::{Bijection, Purpose, key};
pub(crate) use bucket::Pool;
pub(crate) use chance::{Chance, Dice};
pub(crate) use contents::FillContents;
pub(crate) use pick::{Blocks, Picking};
pub use plan::Tail;
pub(crate) use plan::{Fill, Geometry, MAX_WORLD_SIZE, MIXED_BLOCKS, Plan, Point, most_blocks, most_drawn_blocks};
pub(crate) use split::{SplitPart, WINDOW_ROWS, Window, group_ends, group_key, part_sizes};
pub use step::Step;
pub(crate) use strata::{MAX_STRATIFIED_ROWS, Strata};
