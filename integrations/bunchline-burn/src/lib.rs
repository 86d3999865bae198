//! Burn's [`DataLoader`](burn_core::data::dataloader::DataLoader) over a bunchline [`Loader`](bunchline::Loader).
//!
//! Give a [`BunchLoader`] to Burn's trainer, and make its tensors with [`tensor`].

#[cfg(feature = "cuda")]
mod cuda;
mod data;
mod loader;

pub use data::{tensor, tensor_data};
pub use loader::BunchLoader;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/burn.md")]
struct Guide;
