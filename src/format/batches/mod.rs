//! Arrow record batches to columns: the one path for Arrow files, Parquet files and frames in memory.

mod convert;
mod encoded;
mod held;
mod lists;
mod names;
mod survey;
mod table;
mod tensor;
mod types;
mod values;

pub(super) use convert::{is_worth_placing, rows_of};
pub(super) use encoded::read_table;
pub use held::RecordBatches;
pub(super) use names::{HUB_KEY, Names};
pub(super) use table::{Arrays, Table};
#[cfg(feature = "parquet")]
pub(super) use types::opaque;
pub(super) use types::{item_of, leaf_of};
pub(super) use values::stored_rows;
