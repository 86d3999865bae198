//! File formats: a location to named arrays. A new format is one module, and one line in the list in `tell.rs`.

mod ahead;
#[cfg(feature = "_grids")]
mod anndata;
mod array;
mod arrow;
#[cfg(feature = "arrow")]
mod batches;
mod burnpack;
mod csr;
mod csv;
mod folders;
mod foreign;
#[cfg(feature = "_grids")]
mod grid;
#[cfg(any(feature = "arrow", feature = "hdf5"))]
mod guard;
mod gzip;
mod hdf5;
mod idx;
mod images;
#[cfg(feature = "deflate")]
mod inflate;
mod kept;
mod kind;
mod locate;
mod megatron;
mod members;
mod notes;
mod npy;
mod npz;
mod options;
mod parquet;
mod raw;
mod reading;
mod rehearsal;
mod safetensors;
mod shards;
mod sources;
mod spill;
#[cfg(any(feature = "tiledb", feature = "_grids"))]
mod strided;
mod swapped;
mod table;
mod tell;
#[cfg(test)]
mod tests;
#[cfg(feature = "tiledb")]
mod tiledb;
mod tiledb_marks;
mod tokens;
#[cfg(feature = "_grids")]
mod tree;
#[cfg(feature = "zarr")]
mod zarr;

#[cfg(feature = "_grids")]
pub use anndata::AnnData;
pub(crate) use array::Array;
use array::{MAX_AXES, array_bytes, cut_off, header, require_length};
#[cfg(feature = "arrow")]
pub use batches::RecordBatches;
pub use burnpack::{BurnpackWriter, PackWriter, Packed};
pub(crate) use burnpack::{Declared, Portion, Settings, replaced_input};
pub(crate) use csr::sparse_matrix;
pub(crate) use images::FILE;
pub use kept::{CacheDir, CacheEntry, EntryState};
use kind::{Format, Opened, Told};
pub(crate) use locate::stem;
pub use options::OpenOptions;
pub(crate) use sources::{Found, Given, open_all, open_raw};
use spill::Spill;
pub(crate) use table::Like;

/// The error for a file that this build cannot read.
#[cfg(not(all(
    feature = "arrow",
    feature = "deflate",
    feature = "hdf5",
    feature = "image",
    feature = "parquet",
    feature = "safetensors",
    feature = "tiledb",
    feature = "zarr"
)))]
fn left_out(path: impl AsRef<std::path::Path>, what: &str, feature: &str) -> crate::Error {
    crate::Error::format(
        path,
        crate::FormatKind::MissingFeature
            .because(format!("this is {what}, and bunchline was built without its cargo feature `{feature}`")),
    )
}
