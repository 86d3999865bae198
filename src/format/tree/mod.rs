//! Groups of named arrays with attributes, as HDF5 and Zarr have them, and the columns that they give.

mod contract;
#[cfg(feature = "zarr")]
mod unapplied;
mod walk;

pub(super) use contract::{Found, Node, Tree};
#[cfg(feature = "zarr")]
pub(super) use unapplied::Unapplied;
pub(super) use walk::open;
