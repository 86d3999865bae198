//! The two promises: what was written for release 1 still compiles and runs, and what release 1 wrote or delivered
//! still gives the same rows in the same order.
//!
//! Only the public API is used. The expected values are in `tests/fixtures/release-1`. An addition fails nothing here.

mod api;
#[cfg(all(feature = "cpu", feature = "tiledb"))]
#[path = "../fixtures/archive.rs"]
mod archive;
#[cfg(feature = "cpu")]
mod budgets;
#[cfg(feature = "cpu")]
mod cases;
#[cfg(all(feature = "cli", feature = "cpu"))]
mod cli;
#[cfg(feature = "cpu")]
mod files;
#[cfg(feature = "cpu")]
mod freeze;
#[cfg(feature = "cpu")]
mod frozen;
mod manifest;
mod names;
#[cfg(feature = "cpu")]
mod orders;
#[cfg(feature = "cpu")]
mod pushed;
#[cfg(feature = "cpu")]
mod samples;
#[cfg(all(feature = "cli", feature = "cpu", feature = "cuda"))]
#[path = "../sim/mod.rs"]
mod sim;
#[cfg(feature = "cpu")]
mod states;
