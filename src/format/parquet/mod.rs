//! Parquet, through the `parquet` crate's Arrow reader.

#[cfg(feature = "parquet")]
mod column;
#[cfg(feature = "parquet")]
mod file;
#[cfg(feature = "parquet")]
mod limits;
#[cfg(feature = "parquet")]
mod pages;
#[cfg(feature = "parquet")]
mod schema;
#[cfg(feature = "parquet")]
mod thrift;

use super::{Format, Told};

pub(super) const FORMAT: Format = Format {
    name: "Parquet",
    extensions: &["parquet", "pq"],
    // A CSV file's header can start with these letters too.
    told: Told::Content(|bytes| {
        bytes.starts_with(b"PAR1") && (bytes.ends_with(b"PAR1") || bytes.get(4) == Some(&0x15))
    }),
    #[cfg(feature = "parquet")]
    open: file::open,
    #[cfg(not(feature = "parquet"))]
    open: |file, _| Err(super::left_out(file, "a Parquet file", "parquet")),
};
