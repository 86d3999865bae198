//! Groups of named arrays with attributes, as HDF5 and Zarr have them, and the columns that they give.

mod contract;
mod unapplied;
mod walk;

pub(super) use contract::{Found, Node, Tree};
pub(super) use unapplied::Unapplied;

use super::{OpenOptions, Opened, anndata};
use crate::error::Result;

pub(super) fn open(tree: &dyn Tree, options: &OpenOptions) -> Result<Opened> {
    if anndata::is_anndata(tree)? {
        anndata::open(tree, options).map(Opened::Arrays)
    } else {
        walk::open(tree, options)
    }
}
