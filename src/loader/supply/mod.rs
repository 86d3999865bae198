//! How a fill is supplied with each column: which bytes it reads, and how they lie in the cache.
//!
//! A column has up to two parts there: bytes from its source, and a table with a u64 for each cache row.

mod dense;
mod entry_check;
mod kind;
mod labels;
mod portion;
mod sparse;
mod weights;
mod windows;

pub(super) use dense::{Dense, file_row};
pub(super) use entry_check::EntryCheck;
pub(super) use kind::Supply;
pub(super) use labels::Labels;
pub(super) use portion::{FillBounds, Portion};
pub(super) use sparse::Entries;
pub(super) use weights::{Weighing, Weights};
pub(super) use windows::Frames;
