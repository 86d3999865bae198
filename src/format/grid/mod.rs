//! An array that is stored as a regular grid of chunks, as in HDF5 and Zarr.

mod cells;
mod cuts;
mod layout;
mod open;
#[cfg(test)]
mod tests;

pub(super) use layout::{Grid, Place, Places};
pub(super) use open::as_column;
