//! How a column's rows lie over its sources, and the picks, shards and stacks that are made of them.

mod coded;
mod compose;
mod computed;
mod converted;
mod csr;
mod entries;
mod kind;
mod lists;
mod named;
mod numbers;
mod picked;
mod picks;
mod ragged;
mod recipe;
mod repeated;
mod segments;
mod separated;
mod sequences;
mod sparse;
mod stack;
#[cfg(test)]
mod tests;
mod unit;
mod windows;

pub(crate) use converted::{Conversion, Number};
#[cfg(feature = "tiledb")]
pub(crate) use csr::add_element;
pub(crate) use csr::{Blame, Csr, integer};
pub(crate) use kind::{Checksums, Layout, View};
pub(crate) use lists::{Lists, Starts};
pub(crate) use numbers::{for_each_number, widen};
pub(crate) use picks::{MAX_ROWS, Marks, Picks};
pub(crate) use ragged::RaggedRows;
pub(crate) use recipe::{Fill, Form, Recipe};
pub(crate) use segments::NO_LABEL;
pub(crate) use sequences::Sequences;
pub(crate) use sparse::{Sparse, SparseRows};
pub use unit::TimeUnit;
pub(crate) use windows::{Series, Windows};
