//! From sources and their options to a dataset.

use std::ffi::OsString;

use bunchline::{Input, OpenOptions};
use pyo3::prelude::*;

use crate::anndata::AnnData;
use crate::dataset::Dataset;
use crate::error::OrRaise;
use crate::frames::Frame;
use crate::watch::watched;

#[derive(FromPyObject)]
pub enum Part {
    Data(Py<Dataset>),
    Frame(Py<Frame>),
    AnnData(Py<AnnData>),
    Source(OsString),
}

#[derive(FromPyObject)]
enum Train {
    Data(Py<Dataset>),
    Source(OsString),
}

/// Python's `Storage`.
#[derive(FromPyObject)]
pub struct Storage {
    temp_dir: Option<OsString>,
    cache_dir: Option<OsString>,
    storage_options: Vec<(String, String)>,
    disk_cache: Option<u64>,
    pack_hint: bool,
}

impl Storage {
    fn options(self) -> OpenOptions {
        let mut options = bunchline::Dataset::options().storage_options(self.storage_options).pack_hint(self.pack_hint);
        options = self.cache_dir.into_iter().fold(options, OpenOptions::cache_dir);
        options = self.disk_cache.into_iter().fold(options, OpenOptions::disk_cache);
        self.temp_dir.into_iter().fold(options, OpenOptions::temp_dir)
    }
}

/// Python's `OpenSettings`.
#[derive(FromPyObject)]
pub struct OpenSettings {
    label: Option<String>,
    classes: Option<Vec<String>>,
    fill: Option<f64>,
    fills: Vec<(String, f64)>,
    codes: Vec<String>,
    unknown: Option<String>,
    times: Vec<String>,
    header: Option<bool>,
    skip: Vec<String>,
    like: Option<Train>,
    image_size: Option<(usize, usize)>,
    image_channels: Option<usize>,
    skip_damaged: bool,
    file_names: bool,
    storage: Storage,
}

impl OpenSettings {
    fn options(self) -> OpenOptions {
        let mut options = self.storage.options().codes(self.codes).times(self.times).skip(self.skip);
        options = self.label.into_iter().fold(options, OpenOptions::label);
        options = self.classes.into_iter().fold(options, OpenOptions::classes);
        options = self.fill.into_iter().fold(options, OpenOptions::fill);
        options = self.fills.into_iter().fold(options, |options, (column, value)| options.fill_column(column, value));
        options = self.unknown.into_iter().fold(options, OpenOptions::unknown);
        options = self.header.into_iter().fold(options, OpenOptions::header);
        options =
            self.image_size.into_iter().fold(options, |options, (height, width)| options.image_size(height, width));
        options = self.image_channels.into_iter().fold(options, OpenOptions::image_channels);
        options.skip_damaged(self.skip_damaged).file_names(self.file_names)
    }
}

#[pyfunction]
pub fn open(py: Python<'_>, parts: Vec<Part>, mut settings: OpenSettings) -> PyResult<Dataset> {
    let input = |part| match part {
        Part::Data(data) => Ok(Input::Data(data.get().0.clone())),
        Part::Frame(frame) => Frame::lend(frame.bind(py)).map(Input::Batches),
        Part::AnnData(data) => Ok(Input::AnnData(data.try_borrow(py)?.0.clone())),
        Part::Source(source) => Ok(Input::Source(source)),
    };
    let like = settings.like.take();
    let (inputs, options) = (parts.into_iter().map(input).collect::<PyResult<Vec<_>>>()?, settings.options());
    let open = || match &like {
        Some(Train::Data(train)) => options.like(&train.get().0).join(inputs),
        Some(Train::Source(train)) => options.like_source(train)?.join(inputs),
        None => options.join(inputs),
    };
    watched(py, open).map(Dataset)
}

#[pyfunction]
pub fn open_raw(
    py: Python<'_>,
    name: String,
    path: OsString,
    dtype: &str,
    shape: Vec<usize>,
    offset: u64,
    storage: Storage,
) -> PyResult<Dataset> {
    watched(py, || storage.options().open_raw(name, path, dtype.parse()?, &shape, offset)).map(Dataset)
}

#[pyfunction]
pub fn is_url(path: OsString) -> bool {
    bunchline::is_url(path.as_ref())
}

#[pyfunction]
pub fn parse_size(text: &str) -> PyResult<u64> {
    bunchline::parse_size(text).or_raise()
}
