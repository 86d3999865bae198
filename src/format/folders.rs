//! Folders that are opened as one file is: TileDB's arrays and groups. A build without the reader knows them too.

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

fn holds(folder: &Location, names: &[&str]) -> bool {
    names.iter().any(|name| folder.join(name).exists())
}

/// A damaged array counts, so that a bad shard is reported and not left out.
pub(super) fn is_array(folder: &Location) -> bool {
    holds(folder, &["__schema", "__fragments", "__array_schema.tdb"])
}

pub(super) fn is_group(folder: &Location) -> bool {
    holds(folder, &["__group", "__tiledb_group.tdb"])
}

pub(super) fn is_experiment(folder: &Location) -> bool {
    is_group(folder) && is_array(&folder.join("obs")) && is_group(&folder.join("ms"))
}
