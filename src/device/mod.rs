//! Memory, uploads, gathers and events behind one small trait, and the policy that suits each device.

mod backend;
mod cached;
#[cfg(feature = "cpu")]
mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod direct;
mod ends;
mod formed;
mod in_place;
mod memory;
mod name;
mod open;
mod place;
mod policy;
mod stepped;
mod stream;

pub(crate) use backend::{Backend, Event, Queue, STAGING_BYTES};
pub(crate) use cached::{Bytes, Cached, GatherColumn, Order, Spaced};
pub(crate) use direct::{DirectUploads, Piece, Registered};
pub(crate) use ends::Ends;
pub(crate) use formed::{FormedColumn, Places};
pub(crate) use in_place::{FillRows, InPlace};
pub(crate) use memory::{Memory, Origin, Span, Target};
pub use name::Device;
pub(crate) use open::{open, open_for};
pub(crate) use place::Place;
pub(crate) use policy::FreeSlab;
pub(crate) use stepped::SteppedColumn;
pub use stream::Stream;
