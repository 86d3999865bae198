//! Writing and checking packed files.

use std::ffi::OsString;

use bunchline::{Field, PackWriter, Packer};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::array::HostArray;
use crate::dataset::Dataset;
use crate::error::OrRaise;
use crate::watch::{reported, watched};

/// Python's `PackSettings`.
#[derive(FromPyObject)]
pub struct Settings {
    compress: String,
    seed: Option<u64>,
    tile_rows: Option<u64>,
    shard_size: Option<u64>,
    storage_options: Vec<(String, String)>,
    temp_dir: Option<OsString>,
}

impl Settings {
    fn packer(self) -> PyResult<Packer> {
        let packer = Packer::new().compress(self.compress.parse().or_raise()?);
        let packer = self.seed.into_iter().fold(packer, Packer::shuffle);
        let packer = self.tile_rows.into_iter().fold(packer, Packer::tile_rows);
        let packer = self.temp_dir.into_iter().fold(packer.storage_options(self.storage_options), Packer::temp_dir);
        Ok(self.shard_size.into_iter().fold(packer, Packer::shard_size))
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
pub struct Writer {
    open: Option<PackWriter>,
    is_url: bool,
}

#[pymethods]
impl Writer {
    #[new]
    fn new(
        py: Python<'_>,
        path: OsString,
        columns: Vec<(String, String, Vec<usize>)>,
        ragged: Vec<String>,
        settings: Settings,
    ) -> PyResult<Self> {
        let fields = columns.into_iter().map(|(name, dtype, row_shape)| Field::new(name, dtype.parse()?, &row_shape));
        let fields = fields.collect::<bunchline::Result<Vec<_>>>().or_raise()?;
        let ragged = Vec::from_iter(ragged.iter().map(String::as_str));
        let (packer, is_url) = (settings.packer()?, bunchline::is_url(path.as_ref()));
        watched(py, || packer.ragged_writer(path, &fields, &ragged)).map(|writer| Self { open: Some(writer), is_url })
    }

    fn append(&mut self, py: Python<'_>, rows: u64, columns: Vec<HostArray>, offsets: Vec<HostArray>) -> PyResult<()> {
        let offsets = offsets.iter().map(HostArray::as_words).collect::<PyResult<Vec<_>>>()?;
        let (writer, columns) =
            (self.open.as_mut().ok_or_else(closed)?, Vec::from_iter(columns.iter().map(AsRef::as_ref)));
        let append = || writer.append_ragged(rows, &columns, &offsets);
        // A stop spoils the writer, and with it the rows that `finish` can still save after Ctrl-C. Only a wait for a
        // server is long enough to be worth that.
        if self.is_url { watched(py, append) } else { py.detach(append).or_raise() }
    }

    fn finish(&mut self, py: Python<'_>) -> PyResult<()> {
        let writer = self.open.take().ok_or_else(closed)?;
        watched(py, || writer.finish()).map(drop)
    }

    fn discard(&mut self, py: Python<'_>) {
        let writer = self.open.take();
        py.detach(|| drop(writer));
    }
}

fn closed() -> PyErr {
    PyValueError::new_err("the writer is closed")
}
