//! Datasets over files, and over memory that Python owns.

#![allow(unsafe_code)]

use std::ffi::OsString;

use bunchline::{Boundary, DType, Input, OpenOptions, Tile, TimeUnit, Windowing};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};

use crate::anndata::AnnData;
use crate::error::OrRaise;
use crate::frames::Frame;
use crate::lazy::Reader;
use crate::settings::Column;
use crate::shutdown::Kept;
use crate::watch::watched;

/// Python's `HostArray`: contiguous bytes, and the NumPy array that keeps them.
#[derive(FromPyObject)]
pub struct HostArray {
    #[pyo3(attribute("owner"))]
    _owner: Kept,
    address: usize,
    nbytes: usize,
    pub dtype: String,
    shape: Vec<usize>,
}

impl HostArray {
    fn into_tile(self) -> PyResult<Tile> {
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

/// The shape, then the bytes of the mean, deviation, minimum and maximum, then those of the count and the NaNs.
type Figures<'py> = (Vec<usize>, Vec<Bound<'py, PyBytes>>, Vec<Bound<'py, PyBytes>>);

/// A column's name, dtype, shape and bytes, and the bytes of its offsets if it is ragged.
type Read<'a, 'py> = (&'a str, &'a str, &'a [u64], Bound<'py, PyByteArray>, Option<Bound<'py, PyBytes>>);

/// Unlike `PyBytes::new`, this raises `MemoryError`. Each list is freed once it is copied.
fn to_bytes<'py, T: Copy>(
    py: Python<'py>,
    lists: impl IntoIterator<Item = Vec<T>>,
    bytes: fn(T) -> [u8; 8],
) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    let copy = |list: Vec<T>| {
        PyBytes::new_with(py, 8 * list.len(), |out| {
            out.as_chunks_mut().0.iter_mut().zip(list).for_each(|(out, value)| *out = bytes(value));
            Ok(())
        })
    };
    lists.into_iter().map(copy).collect()
}

#[derive(FromPyObject)]
enum Part {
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

/// Python's `OpenSettings`.
#[derive(FromPyObject)]
struct OpenSettings {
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
    skip_damaged: Option<bool>,
    file_names: Option<bool>,
    temp_dir: Option<OsString>,
    cache_dir: Option<OsString>,
    storage_options: Vec<(String, String)>,
    disk_cache: Option<u64>,
}

impl OpenSettings {
    fn options(self) -> OpenOptions {
        let mut options = bunchline::Dataset::options().codes(self.codes).times(self.times).skip(self.skip);
        options = self.label.into_iter().fold(options, OpenOptions::label);
        options = self.classes.into_iter().fold(options, OpenOptions::classes);
        options = self.fill.into_iter().fold(options, OpenOptions::fill);
        options = self.fills.into_iter().fold(options, |options, (column, value)| options.fill_column(column, value));
        options = self.unknown.into_iter().fold(options, OpenOptions::unknown);
        options = self.header.into_iter().fold(options, OpenOptions::header);
        options =
            self.image_size.into_iter().fold(options, |options, (height, width)| options.image_size(height, width));
        options = self.image_channels.into_iter().fold(options, OpenOptions::image_channels);
        options = self.skip_damaged.into_iter().fold(options, OpenOptions::skip_damaged);
        options = self.file_names.into_iter().fold(options, OpenOptions::file_names);
        options = self.cache_dir.into_iter().fold(options, OpenOptions::cache_dir);
        options = self.disk_cache.into_iter().fold(options, OpenOptions::disk_cache);
        options = options.storage_options(self.storage_options);
        self.temp_dir.into_iter().fold(options, OpenOptions::temp_dir)
    }
}

#[pyclass(frozen, module = "bunchline._native")]
pub struct Dataset(pub bunchline::Dataset);

#[pymethods]
impl Dataset {
    #[staticmethod]
    fn open(py: Python<'_>, parts: Vec<Part>, mut settings: OpenSettings) -> PyResult<Self> {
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
        watched(py, open).map(Self)
    }

    #[staticmethod]
    fn raw(
        py: Python<'_>,
        name: String,
        path: OsString,
        dtype: &str,
        shape: Vec<usize>,
        offset: u64,
    ) -> PyResult<Self> {
        watched(py, || bunchline::Dataset::open_raw(name, path, dtype.parse()?, &shape, offset)).map(Self)
    }

    #[staticmethod]
    fn from_array(name: String, array: HostArray) -> PyResult<Self> {
        let row_shape = array.shape[1..].to_vec();
        bunchline::Dataset::from_tile(name, array.into_tile()?, &row_shape).or_raise().map(Self)
    }

    #[staticmethod]
    fn from_reader(reader: Reader) -> PyResult<Self> {
        let chunk_rows = reader.chunk_rows;
        bunchline::Dataset::from_chunked_source(reader, chunk_rows).or_raise().map(Self)
    }

    #[staticmethod]
    fn from_csr(py: Python<'_>, name: String, arrays: [HostArray; 3], row_elements: usize) -> PyResult<Self> {
        let [values, indices, indptr] = arrays.map(HostArray::into_tile);
        let (values, indices, indptr) = (values?, indices?, indptr?);
        watched(py, || bunchline::Dataset::from_csr(name, values, indices, indptr, &[row_elements])).map(Self)
    }

    #[staticmethod]
    fn from_ragged(py: Python<'_>, name: String, values: HostArray, offsets: HostArray) -> PyResult<Self> {
        let entry_shape = values.shape[1..].to_vec();
        let (values, offsets) = (values.into_tile()?, offsets.as_words()?);
        watched(py, || bunchline::Dataset::from_ragged(name, values, offsets, &entry_shape)).map(Self)
    }

    fn documents(&self, py: Python<'_>, column: &str, token: i64, is_start: bool) -> PyResult<Self> {
        let boundary = if is_start { Boundary::Start(token) } else { Boundary::End(token) };
        watched(py, || self.0.documents(column, boundary)).map(Self)
    }

    fn concat(&self, py: Python<'_>, column: &str, separator: Option<i64>) -> PyResult<Self> {
        watched(py, || self.0.concat(column, separator)).map(Self)
    }

    fn ragged(&self) -> Vec<bool> {
        self.0.columns().iter().map(bunchline::Column::is_ragged).collect()
    }

    fn stack(&self, py: Python<'_>, name: String, columns: Vec<String>) -> PyResult<Self> {
        watched(py, || self.0.stack(name, columns)).map(Self)
    }

    fn with_classes(&self, py: Python<'_>, column: &str, classes: Vec<String>) -> PyResult<Self> {
        watched(py, || self.0.with_classes(column, classes)).map(Self)
    }

    fn classes(&self) -> Vec<Option<&[String]>> {
        self.0.columns().iter().map(bunchline::Column::classes).collect()
    }

    fn names(&self) -> Vec<Option<&[String]>> {
        self.0.columns().iter().map(bunchline::Column::names).collect()
    }

    fn units(&self) -> Vec<Option<&str>> {
        self.0.columns().iter().map(|column| column.unit().map(TimeUnit::name)).collect()
    }

    /// The count of a column's classes and the first of them, since there can be millions.
    fn first_classes(&self, column: &str, most: usize) -> PyResult<Option<(usize, &[String])>> {
        let classes = self.0.column(column).or_raise()?.classes();
        Ok(classes.map(|classes| (classes.len(), &classes[..most.min(classes.len())])))
    }

    fn sparse(&self) -> Vec<bool> {
        self.0.columns().iter().map(bunchline::Column::is_sparse).collect()
    }

    fn select(&self, names: Vec<String>) -> PyResult<Self> {
        self.0.select(names).or_raise().map(Self)
    }

    fn take_range(&self, start: u64, end: u64) -> PyResult<Self> {
        self.0.take(start..end).or_raise().map(Self)
    }

    fn take_stepped(&self, first: u64, step: i64, count: u64) -> PyResult<Self> {
        self.0.take(bunchline::Selection::stepped(first, step, count)).or_raise().map(Self)
    }

    fn take_list(&self, py: Python<'_>, rows: HostArray) -> PyResult<Self> {
        let rows = rows.as_words()?;
        watched(py, || self.0.take(rows)).map(Self)
    }

    fn take_mask(&self, py: Python<'_>, mask: HostArray) -> PyResult<Self> {
        let bytes = mask.as_ref();
        // SAFETY: `_selection` made this array for the call, and wrote 0 or 1 to each byte.
        let mask = unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast::<bool>(), bytes.len()) };
        watched(py, || self.0.take(mask)).map(Self)
    }

    fn split(&self, py: Python<'_>, shares: Vec<f64>, seed: u64, groups: Option<String>) -> PyResult<Vec<Self>> {
        let parts = watched(py, || match groups {
            Some(groups) => self.0.split_by(&groups, shares, seed),
            None => self.0.split(shares, seed),
        });
        Ok(parts?.into_iter().map(Self).collect())
    }

    fn split_stratified(&self, py: Python<'_>, shares: Vec<f64>, seed: u64, classes: &str) -> PyResult<Vec<Self>> {
        Ok(watched(py, || self.0.split_stratified(classes, shares, seed))?.into_iter().map(Self).collect())
    }

    fn flatten(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Self> {
        watched(py, || if names.is_empty() { self.0.flatten() } else { self.0.flatten_only(names) }).map(Self)
    }

    fn windows(
        &self,
        py: Python<'_>,
        columns: Vec<String>,
        length: usize,
        stride: usize,
        groups: Option<String>,
        keep: Vec<String>,
    ) -> PyResult<Self> {
        let how = groups.into_iter().fold(Windowing::new(length, stride).keep(keep), Windowing::groups);
        watched(py, || self.0.windows_with(columns, &how)).map(Self)
    }

    fn pack_sequences(
        &self,
        py: Python<'_>,
        column: &str,
        length: usize,
        padding: Vec<(String, f64)>,
    ) -> PyResult<(Self, [u64; 6])> {
        let (packed, it) = watched(py, || self.0.pack_sequences_with(column, length, padding))?;
        Ok((Self(packed), [it.documents, it.empty, it.split, it.tokens, it.rows, it.padding]))
    }

    #[staticmethod]
    fn mix(py: Python<'_>, parts: Vec<(Py<Self>, f64)>) -> PyResult<Self> {
        let parts = parts.iter().map(|(part, weight)| (part.get().0.clone(), *weight));
        watched(py, || bunchline::Dataset::mix(parts)).map(Self)
    }

    fn stats<'py>(&self, py: Python<'py>, column: Column, pool: Vec<usize>) -> PyResult<Figures<'py>> {
        let pooled = |stats: bunchline::Stats| if pool.is_empty() { Ok(stats) } else { stats.pool(pool) };
        let column = column.into_col()?;
        let stats = watched(py, || self.0.stats_of(&column).and_then(pooled))?;
        let figures = to_bytes(py, [stats.mean, stats.std, stats.min, stats.max], f64::to_le_bytes)?;
        Ok((stats.shape, figures, to_bytes(py, [stats.count, stats.nans], u64::to_le_bytes)?))
    }

    /// A copy of each column that makes up a row.
    fn read<'py>(&self, py: Python<'py>) -> PyResult<Vec<Read<'_, 'py>>> {
        let columns = self.0.row_columns();
        let read = |column: &&bunchline::Column| match column.is_ragged() {
            true => column.values()?.read_bytes(),
            false => column.read_bytes(),
        };
        let read: Vec<_> = watched(py, || columns.iter().map(read).collect())?;
        let copy = |bytes: Vec<u8>| {
            PyByteArray::new_with(py, bytes.len(), |out| {
                out.copy_from_slice(&bytes);
                Ok(())
            })
        };
        let each = columns.into_iter().zip(read);
        each.map(|(column, bytes)| {
            let offsets = column.is_ragged().then(|| column.offsets()).transpose().or_raise()?;
            let offsets = to_bytes(py, offsets.map(Vec::from), u64::to_le_bytes)?.pop();
            Ok((column.name(), column.dtype().name(), column.shape(), copy(bytes)?, offsets))
        })
        .collect()
    }

    fn columns(&self) -> Vec<(&str, &str, Vec<u64>)> {
        self.0.columns().iter().map(|column| (column.name(), column.dtype().name(), column.shape().to_vec())).collect()
    }

    fn rows(&self) -> PyResult<u64> {
        self.0.rows().or_raise()
    }
}
