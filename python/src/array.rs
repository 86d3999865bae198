//! Memory that Python owns.

#![allow(unsafe_code)]

use bunchline::{DType, Tile};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::OrRaise;
use crate::shutdown::Kept;

/// Python's `HostArray`: contiguous bytes, and the NumPy array that keeps them.
#[derive(FromPyObject)]
pub struct HostArray {
    #[pyo3(attribute("owner"))]
    _owner: Kept,
    address: usize,
    nbytes: usize,
    pub dtype: String,
    pub shape: Vec<usize>,
}

impl HostArray {
    pub fn into_tile(self) -> PyResult<Tile> {
        let dtype: DType = self.dtype.parse().or_raise()?;
        let (rows, row_elements) = (self.shape[0] as u64, self.shape[1..].iter().product());
        Tile::from_owner(self, dtype, rows, row_elements).or_raise()
    }

    /// Row numbers or offsets.
    pub fn as_words(&self) -> PyResult<&[u64]> {
        // SAFETY: any eight bytes are a `u64`.
        let ([], words, []) = (unsafe { self.as_ref().align_to::<u64>() }) else {
            return Err(PyValueError::new_err("row numbers must be aligned 64-bit integers"));
        };
        Ok(words)
    }
}

impl AsRef<[u8]> for HostArray {
    fn as_ref(&self) -> &[u8] {
        if self.nbytes == 0 {
            return &[];
        }
        // SAFETY: these are the bytes of the owner, which NumPy does not move while it is referenced. The package's
        // documentation asks users not to write to an array that is in use.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.nbytes) }
    }
}
