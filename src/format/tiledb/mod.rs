//! TileDB arrays and SOMA experiments, read without libtiledb.

mod array;
mod band;
mod codecs;
mod columns;
mod commits;
mod cursor;
mod datatype;
mod dense;
mod enumeration;
mod filters;
mod fragment;
mod frame;
mod generic;
mod in_place;
mod intervals;
mod matrix;
mod pipeline;
mod runs;
mod schema;
mod soma;
mod sparse;
mod tiles;

use super::tiledb_marks::{is_array, is_experiment};
use super::{OpenOptions, Opened};
use crate::error::Result;
use crate::store::Location;

/// Opens an array or a group.
pub(super) fn open(folder: &Location, options: &OpenOptions) -> Result<Opened> {
    let columns = if is_array(folder) {
        let array = array::Folder::open(folder)?;
        array.columns(&array.region(None), options, |_| true)
    } else if is_experiment(folder) {
        soma::open(folder, options)
    } else {
        soma::refuse_group(folder)
    };
    columns.map(Opened::Arrays)
}
