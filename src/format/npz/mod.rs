//! NumPy's `.npz`: a zip archive of `.npy` files. Stored ones are mapped in place, and deflated ones converted.

mod arrays;
#[cfg_attr(not(feature = "deflate"), path = "no_deflate.rs")]
mod deflated;
mod scipy;
mod zip;

use super::{Format, OpenOptions, Opened, Told};
use crate::error::{Error, Result};
use crate::store::Location;
use arrays::members;

pub(super) const FORMAT: Format =
    Format { name: ".npz", extensions: &["npz"], told: Told::Content(zip::holds_arrays), open };

fn open(location: &Location, options: &OpenOptions) -> Result<Opened> {
    let file = &location.open()?;
    let (entries, others) =
        zip::list(file).map_err(|failure| failure.or(|reason| Error::format(file.path(), reason)))?;
    match scipy::open(file, &entries, options)? {
        Some(matrix) => Ok(matrix.into()),
        None => members(file, &Vec::from_iter(&entries), &others, options).map(Opened::Arrays),
    }
}
