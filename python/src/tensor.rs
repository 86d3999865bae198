//! Rows of one column, as the frameworks import them.

#![allow(unsafe_code)]

use bunchline::{Device, Stream};
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::dlpack;
use crate::error::OrRaise;

/// A stream from its handle. As in DLPack, 1 is the legacy default stream and 2 the thread's.
pub fn stream(handle: usize) -> Stream {
    // SAFETY: handles come from a framework, whose streams are in the primary context and last as long as it does.
    unsafe { Stream::from_raw(std::ptr::with_exposed_provenance_mut(handle)) }
}

#[pyclass(frozen, module = "bunchline._native")]
pub struct Tensor(pub bunchline::Tensor);

#[pymethods]
impl Tensor {
    #[getter]
    fn name(&self) -> &str {
        self.0.field().name()
    }

    #[getter]
    fn dtype(&self) -> &str {
        self.0.dtype().name()
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    #[getter]
    fn address(&self) -> u64 {
        self.0.device_ptr()
    }

    fn split(&self, rows: usize) -> Vec<Self> {
        self.0.split(rows).map(Self).collect()
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        PyBytes::new_with(py, self.0.byte_len(), |out| py.detach(|| self.0.copy_to_host(out)).or_raise())
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        dlpack::device(&self.0)
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(true) || dl_device.is_some_and(|device| device != dlpack::device(&self.0)) {
            return Err(PyBufferError::new_err("a bunch is exported where it is, without a copy"));
        }
        match stream.unwrap_or(1) {
            _ if self.0.device() == Device::Cpu => {}
            -1 => {}
            handle @ 1.. => self.0.ready_on(self::stream(handle as usize)).or_raise()?,
            handle => {
                return Err(PyValueError::new_err(format!("{handle} is not a DLPack stream; the default stream is 1")));
            }
        }
        dlpack::capsule(py, &self.0, max_version.is_some_and(|(major, _)| major >= 1))
    }
}
