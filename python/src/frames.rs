//! Tables that Python lends through Arrow's C stream interface.

#![allow(unsafe_code)]

use std::ffi::CStr;

use bunchline::RecordBatches;
use bunchline::arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use pyo3::exceptions::{PyMemoryError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::array::HostArray;
use crate::shutdown::Kept;
use crate::watch::watched;

const CAPSULE: &CStr = c"arrow_array_stream";

/// Holds the batches for as long as any dataset uses them.
///
/// Their producer may take the GIL to release them, as pyarrow does for NumPy's memory. A loader's thread must not wait
/// for that, and nothing may once the interpreter is gone. So they end with this object, which Python itself frees.
#[pyclass(frozen, module = "bunchline._native")]
pub struct Frame(RecordBatches);

#[pymethods]
impl Frame {
    #[new]
    #[pyo3(signature = (stream, left_out = Vec::new(), rows = None, classes = Vec::new()))]
    fn new(
        py: Python<'_>,
        stream: &Bound<'_, PyCapsule>,
        left_out: Vec<(String, String)>,
        rows: Option<HostArray>,
        classes: Vec<(String, Vec<String>)>,
    ) -> PyResult<Self> {
        let pointer = stream.pointer_checked(Some(CAPSULE))?;
        // SAFETY: a capsule of this name holds a stream, which its consumer may move out and mark as released.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
        let reader = py.detach(|| RecordBatchStreamReader::try_new(stream)).map_err(|cause| {
            PyTypeError::new_err(format!("this is no table of named columns that can be read: {cause}"))
        })?;
        let mut batches = watched(py, || RecordBatches::read(reader))?;
        batches = left_out.iter().fold(batches, |batches, (column, holds)| batches.with_left_out(column, holds));
        if let Some(rows) = rows {
            batches = batches.only_rows(numbers(rows.as_ref())?);
        }
        Ok(Self(classes.into_iter().fold(batches, |batches, (column, names)| batches.with_names(column, names))))
    }
}

impl Frame {
    /// Its batches, which keep it alive.
    pub fn lend(frame: &Bound<'_, Self>) -> PyResult<RecordBatches> {
        Ok(frame.get().0.clone().with_owner(frame.extract::<Kept>()?))
    }
}

fn numbers(bytes: &[u8]) -> PyResult<Vec<u64>> {
    let mut rows = Vec::new();
    rows.try_reserve_exact(bytes.len() / 8).map_err(|_| {
        PyMemoryError::new_err(format!("out of memory: the list of rows to take needs {} bytes", bytes.len()))
    })?;
    rows.extend(bytes.as_chunks().0.iter().map(|&row| u64::from_ne_bytes(row)));
    Ok(rows)
}
