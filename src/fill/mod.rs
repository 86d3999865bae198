//! The slabs that are gathered from a fill, and the bunches that they are cut into. Written once for both devices.

mod bunch;
mod gatherer;
mod joined;
mod output;
mod pool;
mod shapes;
mod size;
mod tables;
mod tensor;

pub use bunch::Bunch;
pub(crate) use bunch::{Bunches, WeakBunches};
pub(crate) use gatherer::{Draft, Gatherer, Listing};
pub(crate) use output::{Output, delivered_row_bytes};
pub use pool::Reuse;
pub(crate) use size::{SlabSize, check_bunch_size, slab_reserve};
pub use tensor::Tensor;
