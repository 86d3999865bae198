//! Shuffled minibatches in GPU memory, straight from mapped files.
//!
//! Four types make the crate. A [`Dataset`] is named columns over files. A [`Loader`] feeds one to a [`Device`], epoch
//! by epoch. A [`Cache`] does the same for rows that a program produces as it goes. Both hand out [`Bunch`]es.

#[cfg(not(any(feature = "cpu", feature = "cuda")))]
compile_error!("bunchline needs a device: enable the feature `cpu`, `cuda` or both");
#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("bunchline needs a 64-bit, little-endian target");

pub mod bench;
mod cache;
mod codec;
#[cfg(feature = "cuda")]
pub mod cudarc_0_19;
mod dataset;
mod device;
mod dtype;
mod error;
mod fill;
mod fork;
mod format;
mod host;
mod launcher;
mod loader;
mod memory;
mod order;
mod pack;
mod parallel;
mod prefetch;
mod size;
mod source;
mod store;
mod temporary;
#[cfg(all(test, feature = "cpu"))]
mod tests;
mod tile;
mod transform;
mod view;
mod watch;

#[cfg(feature = "arrow")]
pub use arrow_array;
pub use cache::{Cache, CacheBuilder, CacheState, Rows};
pub use dataset::{Boundary, Column, Dataset, Input, Packing, Selection, Stats, Windowing};
pub use device::{Device, Stream};
pub use dtype::{DType, Element, Field};
pub use error::{BoxError, ColumnKind, Error, FormatKind, Result};
pub use fill::{Bunch, Reuse, Tensor};
#[cfg(feature = "_grids")]
pub use format::AnnData;
#[cfg(feature = "arrow")]
pub use format::RecordBatches;
pub use format::{BurnpackWriter, CacheDir, CacheEntry, EntryState, OpenOptions, PackWriter, Packed};
pub use half::{bf16, f16};
pub use launcher::Launch;
pub use loader::{Epoch, Loader, LoaderBuilder, Route, State};
pub use order::{Step, Tail};
pub use pack::{Compression, Damage, Packer, Verified};
pub use size::parse_size;
pub use source::RowSource;
pub use store::is_url;
pub use tile::Tile;
pub use transform::steps::{Crop, Flip, Place, ResizedCrop, Size};
pub use transform::{Col, Pad, Truncated, Values, col};
pub use view::TimeUnit;
pub use watch::{Progress, stop_requested, watch};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/guide.md")]
struct Guide;

#[cfg(doctest)]
#[doc = include_str!("../docs/ranks.md")]
struct Ranks;

#[cfg(doctest)]
#[doc = include_str!("../docs/ragged.md")]
struct Ragged;

#[cfg(doctest)]
#[doc = include_str!("../docs/views.md")]
struct Views;

#[cfg(doctest)]
#[doc = include_str!("../docs/windows.md")]
struct Windows;

#[cfg(doctest)]
#[doc = include_str!("../docs/sources.md")]
struct Sources;
