//! An AnnData object that Python lays out element by element.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::dataset::Dataset;

#[pyclass(module = "bunchline._native")]
pub struct AnnData(pub bunchline::AnnData);

#[pymethods]
impl AnnData {
    #[new]
    fn new() -> Self {
        Self(bunchline::AnnData::default())
    }

    /// `attributes` is JSON.
    fn add_group(&mut self, path: String, attributes: &str) -> PyResult<()> {
        let attributes = serde_json::from_str(attributes).map_err(|cause| PyValueError::new_err(cause.to_string()))?;
        self.0.add_group(path, attributes);
        Ok(())
    }

    /// `column` has just one.
    fn add_column(&mut self, path: String, column: &Dataset) {
        self.0.add_column(path, &column.0.columns()[0]);
    }

    fn add_strings(&mut self, path: String, strings: Vec<String>) {
        self.0.add_strings(path, strings);
    }

    fn add_other(&mut self, path: String, holds: String) {
        self.0.add_other(path, holds);
    }
}
