//! `bunchline._native`: the crate's public API, as the Python package needs it. `_native.pyi` describes it.

mod anndata;
mod array;
mod cache;
mod dataset;
mod delivery;
mod dlpack;
mod error;
mod frames;
mod lazy;
mod loader;
mod open;
mod pack;
mod process;
mod readers;
mod shutdown;
mod steps;
mod tensor;
mod warnings;
mod watch;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    warnings::start_keeping();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<anndata::AnnData>()?;
    module.add_class::<cache::Cache>()?;
    module.add_class::<dataset::Dataset>()?;
    module.add_class::<frames::Frame>()?;
    module.add_class::<lazy::Rows>()?;
    module.add_class::<loader::Epoch>()?;
    module.add_class::<loader::Loader>()?;
    module.add_class::<pack::Writer>()?;
    module.add_class::<tensor::Tensor>()?;
    module.add_function(wrap_pyfunction!(loader::launch, module)?)?;
    module.add_function(wrap_pyfunction!(loader::launcher_of_several, module)?)?;
    module.add_function(wrap_pyfunction!(open::is_url, module)?)?;
    module.add_function(wrap_pyfunction!(open::open, module)?)?;
    module.add_function(wrap_pyfunction!(open::open_raw, module)?)?;
    module.add_function(wrap_pyfunction!(open::parse_size, module)?)?;
    module.add_function(wrap_pyfunction!(pack::pack, module)?)?;
    module.add_function(wrap_pyfunction!(pack::verify, module)?)?;
    module.add_function(wrap_pyfunction!(readers::close_readers, module)?)?;
    module.add_function(wrap_pyfunction!(steps::check_steps, module)?)?;
    module.add_function(wrap_pyfunction!(steps::same_steps, module)?)?;
    module.add_function(wrap_pyfunction!(warnings::take_warnings, module)?)?;
    module.add_function(wrap_pyfunction!(watch::show_progress_with, module)?)?;
    module.add_function(wrap_pyfunction!(process::note_fork, module)?)
}
