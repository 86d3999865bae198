//! An array that is stored as a regular grid of chunks, as in HDF5 and Zarr.

mod layout;

pub(super) use layout::{Grid, Place, Places};
