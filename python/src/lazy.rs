//! Columns that Python code reads.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bunchline::{BoxError, Field, RowSource};
use pyo3::exceptions::{PyMemoryError, PyRuntimeError};
use pyo3::prelude::*;

use crate::array::HostArray;
use crate::readers::{self, Wanted};
use crate::shutdown::{Kept, call};

/// Python's `_lazy.Reader`.
#[derive(FromPyObject)]
pub struct Reader {
    name: String,
    dtype: String,
    rows: u64,
    row_shape: Vec<usize>,
    pub chunk_rows: u64,
    /// Reads with the same key take turns.
    key: Option<usize>,
    #[pyo3(from_py_with = shared)]
    read: Arc<Kept>,
}

fn shared(value: &Bound<'_, PyAny>) -> PyResult<Arc<Kept>> {
    value.extract().map(Arc::new)
}

impl RowSource for Reader {
    fn field(&self) -> bunchline::Result<Field> {
        Field::new(&self.name, self.dtype.parse()?, &self.row_shape)
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn read(&self, runs: &[Range<u64>], out: &mut [u8]) -> Result<(), BoxError> {
        let (read, length) = (self.read.clone(), out.len());
        let runs = Vec::from_iter(runs.iter().map(|run| (run.start, run.end)));
        // The reader has a buffer of its own, so that this thread can leave while the user's code still runs.
        let rows = readers::run(self.key, move |py, wanted| {
            collect(py, &read, runs, length, wanted).map_err(|error| Raised(error.into_value(py).into_any()))
        })??;
        out.copy_from_slice(&rows);
        Ok(())
    }
}

fn collect(py: Python<'_>, read: &Kept, runs: Vec<(u64, u64)>, length: usize, wanted: Wanted) -> PyResult<Vec<u8>> {
    let mut bytes = Vec::new();
    let no_room = |_| PyMemoryError::new_err(format!("{length} bytes of a lazy column's rows do not fit in memory"));
    bytes.try_reserve_exact(length).map_err(no_room)?;
    let rows = Bound::new(py, Rows { bytes, wanted })?;
    call(py, read.get(), (runs, &rows))?;
    let bytes = std::mem::take(&mut rows.try_borrow_mut()?.bytes);
    match bytes.len() {
        given if given == length => Ok(bytes),
        given => Err(PyRuntimeError::new_err(format!("a lazy column gave {given} of {length} bytes"))),
    }
}

/// Where Python puts the rows of one read.
#[pyclass(module = "bunchline._native")]
pub struct Rows {
    bytes: Vec<u8>,
    wanted: Wanted,
}

#[pymethods]
impl Rows {
    /// Returns whether more are still wanted.
    fn append(&mut self, py: Python<'_>, rows: HostArray) -> bool {
        /// Taking the GIL back can cost milliseconds, so it is kept for a shorter copy than this.
        const LONG_BYTES: usize = 1 << 20;

        let (rows, bytes) = (rows.as_ref(), &mut self.bytes);
        let mut copy = || bytes.extend_from_slice(rows);
        if rows.len() < LONG_BYTES {
            copy()
        } else {
            py.detach(copy)
        }
        self.wanted.still()
    }
}

/// An exception on its way to the training loop. Unlike a `PyErr`, it can be shown without the GIL.
#[derive(Debug)]
pub struct Raised(Py<PyAny>);

impl Raised {
    pub fn into_error(self) -> PyErr {
        Python::attach(|py| PyErr::from_value(self.0.into_bound(py)))
    }
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it raised an exception")
    }
}

impl std::error::Error for Raised {}
