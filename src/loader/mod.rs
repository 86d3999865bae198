//! Epochs of a dataset, filled in the background.
//!
//! The way of a column, and the files to read for it:
//!
//! 1. `columns` resolves each [`Col`](crate::Col) into an `Output`, which says what is delivered, and a `Supply`, which
//!    says how a fill gets the stored rows. Outputs that need the same rows share a supply.
//! 2. `pipeline` allocates a `Cached` on the device for each supply. Rows may stay in `mapped` files instead, and
//!    `streamed` has what each fill then does for them.
//! 3. `load` reads a fill into those, a portion for each task, by the way that `upload` chose for the column. Where
//!    the column is `remote`, `ahead` has long since asked for the portion.
//! 4. `schedule` hands out a `task` in which the `Gatherer` makes a slab of the loaded fill. The device gets a
//!    `GatherColumn` for each output. Where shapes vary or bunches are bucketed, `listing` first names the slab's rows.
//! 5. `engine` runs these tasks on its threads, and `epoch` cuts the slabs into bunches.

mod ahead;
mod budget;
mod builder;
mod columns;
mod crowded;
mod engine;
mod epoch;
mod formed;
mod handle;
mod identity;
mod listing;
mod load;
mod mapped;
mod pipeline;
mod remote;
mod route;
mod schedule;
mod setup;
mod sliced;
mod state;
mod streamed;
mod supply;
mod task;
#[cfg(all(test, feature = "cpu"))]
mod tests;
mod upload;

pub use builder::LoaderBuilder;
pub use epoch::Epoch;
pub use handle::Loader;
pub use route::Route;
pub use state::State;
