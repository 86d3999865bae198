//! Writing and checking packed files.

use std::ffi::OsString;

use bunchline::{Field, PackWriter, Packer};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::dataset::{Dataset, HostArray};
use crate::error::OrRaise;
use crate::watch::{reported, watched};

/// Python's `PackSettings`.
#[derive(FromPyObject)]
pub struct Settings {
    compress: String,
    seed: Option<u64>,
    tile_rows: Option<u64>,
    shard_bytes: Option<u64>,
}

impl Settings {
    fn packer(self) -> PyResult<Packer> {
        let packer = Packer::new().compression(self.compress.parse().or_raise()?);
        let packer = self.seed.into_iter().fold(packer, Packer::shuffle);
        let packer = self.tile_rows.into_iter().fold(packer, Packer::tile_rows);
        Ok(self.shard_bytes.into_iter().fold(packer, Packer::shard_bytes))
    }
}

#[pyfunction]
pub fn pack(
    py: Python<'_>,
    data: &Dataset,
    path: OsString,
    settings: Settings,
    progress: Option<Py<PyAny>>,
) -> PyResult<()> {
    let packer = settings.packer()?;
    reported(py, progress, |progress| packer.pack_with_progress(&data.0, path, progress)).map(drop)
}

/// A line for each run of damaged rows, and the columns without checksums.
#[pyfunction]
pub fn verify(py: Python<'_>, data: &Dataset, progress: Option<Py<PyAny>>) -> PyResult<(Vec<String>, Vec<String>)> {
    let found = reported(py, progress, |progress| data.0.verify_with_progress(progress))?;
    Ok((found.damage.iter().map(ToString::to_string).collect(), found.unchecked))
}

#[pyclass(module = "bunchline._native")]
pub struct Writer(Option<PackWriter>);

#[pymethods]
impl Writer {
    #[new]
    fn new(
        path: OsString,
        columns: Vec<(String, String, Vec<usize>)>,
        ragged: Vec<String>,
        settings: Settings,
    ) -> PyResult<Self> {
        let fields = columns.into_iter().map(|(name, dtype, row_shape)| Field::new(name, dtype.parse()?, &row_shape));
        let fields = fields.collect::<bunchline::Result<Vec<_>>>().or_raise()?;
        let ragged = Vec::from_iter(ragged.iter().map(String::as_str));
        settings.packer()?.ragged_writer(path, &fields, &ragged).or_raise().map(|writer| Self(Some(writer)))
    }

    fn append(&mut self, py: Python<'_>, rows: u64, columns: Vec<HostArray>, offsets: Vec<HostArray>) -> PyResult<()> {
        let offsets = offsets.iter().map(HostArray::as_words).collect::<PyResult<Vec<_>>>()?;
        let (writer, columns) =
            (self.0.as_mut().ok_or_else(closed)?, Vec::from_iter(columns.iter().map(AsRef::as_ref)));
        // A stop would spoil the writer, and with it the rows that `finish` can still save after Ctrl-C.
        py.detach(|| writer.append_ragged(rows, &columns, &offsets)).or_raise()
    }

    fn finish(&mut self, py: Python<'_>) -> PyResult<()> {
        let writer = self.0.take().ok_or_else(closed)?;
        watched(py, || writer.finish()).map(drop)
    }

    fn discard(&mut self) {
        self.0 = None;
    }
}

fn closed() -> PyErr {
    PyValueError::new_err("the writer is closed")
}
