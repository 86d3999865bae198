//! One suite for every device, which compares bytes with a simple reference.
//!
//! `BUNCHLINE_TEST_DEVICE` names the device; by default it is the CPU. The binary needs no file of the repository, so
//! it can be copied to a GPU host and run there with `--skip simulated`.

mod cache;
mod cache_model;
mod casts;
mod choice;
#[cfg(feature = "cuda")]
mod crowded;
#[cfg(feature = "cuda")]
mod gpu;
mod held;
mod integers;
#[cfg(feature = "cuda")]
mod interop;
#[cfg(feature = "cuda")]
mod kernels;
mod layouts;
#[cfg(feature = "cpu")]
mod memory;
mod order;
mod ragged;
mod reference;
mod refusals;
mod sequences;
mod series;
#[path = "../sim/mod.rs"]
mod sim;
#[cfg(feature = "cuda")]
mod simulated;
mod sparse;
mod steps;
mod support;
mod take;
mod weights;
mod windows;
