//! Folders that are opened as one file is: TileDB's arrays and groups. A build without the reader knows them too.

use super::tiledb_marks::{is_array, is_experiment, is_group};
use super::{Format, Told};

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
