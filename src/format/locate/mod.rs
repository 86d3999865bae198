//! From the text of a source (`PATH`, `NAME=PATH` or `NAME:DTYPE[SHAPE]=PATH`) to the files that it means.

#[cfg(feature = "zarr")]
mod collection;
mod delta;
mod file;
mod finder;
mod folder;
mod lakes;
mod natural;
mod pairs;
mod pattern;
mod saved;

pub(crate) use file::stem;
pub(super) use file::{DataFile, Key, below};
pub(super) use finder::{Located, locate, locate_raw};
