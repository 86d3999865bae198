//! Folders that are opened as one file is: the arrays and groups of TileDB and Zarr.
//!
//! A build without the reader knows them too.

use super::tiledb_marks::{is_array, is_experiment, is_group};
use super::{Format, Told};
use crate::store::Location;

pub(super) const TILEDB: Format = Format {
    name: "TileDB",
    extensions: &[],
    told: Told::Folder {
        whole: |folder| is_array(folder) || is_group(folder),
        data: |folder| is_array(folder) || is_experiment(folder),
    },
    #[cfg(feature = "tiledb")]
    open: super::tiledb::open,
    #[cfg(not(feature = "tiledb"))]
    open: |folder, _| Err(super::left_out(folder, "a TileDB array or group", "tiledb")),
};

pub(super) const ZARR: Format = Format {
    name: "Zarr",
    extensions: &[],
    told: Told::Folder { whole: is_zarr, data: is_zarr },
    #[cfg(feature = "zarr")]
    open: super::zarr::open,
    #[cfg(not(feature = "zarr"))]
    open: |folder, _| Err(super::left_out(folder, "a Zarr array or group", "zarr")),
};

/// The name is enough, so that a shard which has lost its metadata is reported and not left out.
pub(super) fn is_zarr(folder: &Location) -> bool {
    folder.path().extension().is_some_and(|it| it.eq_ignore_ascii_case("zarr")) || has_zarr_metadata(folder)
}

fn has_zarr_metadata(folder: &Location) -> bool {
    ["zarr.json", ".zgroup", ".zarray"].iter().any(|name| folder.join(name).exists())
}

/// A store that cannot list learns that a path is a folder when a file is found in it.
pub(super) fn look_for_zarr(path: &Location) {
    if path.path().iter().any(|name| name.as_encoded_bytes().to_ascii_lowercase().ends_with(b".zarr")) {
        _ = path.is_folder() || has_zarr_metadata(path);
    }
}
