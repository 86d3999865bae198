//! Rows pushed by the user.

mod builder;
mod column;
mod cycle;
mod held;
mod rows;

pub use builder::CacheBuilder;
pub use cycle::{Cache, CacheState};
pub use rows::Rows;
