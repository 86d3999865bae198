//! What tells a TileDB folder, in a build with or without the reader.

use crate::store::Location;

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
