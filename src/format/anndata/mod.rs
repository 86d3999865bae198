//! AnnData, in any [`Tree`](super::tree::Tree): its matrices, and the columns of `obs`.

mod cells;
mod csc;
mod element;
mod frame;
mod held;
mod marks;
mod matrix;
mod open;
mod series;

pub use held::AnnData;
#[cfg(feature = "zarr")]
pub(super) use marks::collected;
pub(super) use marks::is_anndata;
pub(super) use open::open;
