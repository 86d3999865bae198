//! Groups of named arrays with attributes, as HDF5 and Zarr have them, and the columns that they give.

mod contract;
mod walk;

pub(super) use contract::{Found, Node, Tree};
pub(super) use walk::open;
