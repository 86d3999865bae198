//! Arrow record batches to columns: the one path for Arrow files, Parquet files and frames in memory.

mod convert;
mod guard;
mod held;
mod lists;
mod survey;
mod table;
mod tensor;
mod types;
mod values;

pub(super) use convert::{convert, is_worth_placing, rows_of};
pub(super) use guard::guard;
pub use held::RecordBatches;
pub(super) use table::{Arrays, Table};
#[cfg(feature = "parquet")]
pub(super) use types::opaque;
pub(super) use types::{item_of, leaf_of};
pub(super) use values::stored_rows;
