//! A dataset's columns and views.

#![allow(unsafe_code)]

use bunchline::{Boundary, TimeUnit, Windowing};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};

use crate::array::HostArray;
use crate::error::OrRaise;
use crate::lazy::Reader;
use crate::steps::Column;
use crate::watch::watched;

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

#[pyclass(frozen, module = "bunchline._native")]
pub struct Dataset(pub bunchline::Dataset);

#[pymethods]
impl Dataset {
    fn __reduce__(&self) -> PyResult<()> {
        Err(PyTypeError::new_err("a Dataset cannot be pickled; open its sources in each process, or save it with pack"))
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
            Some(groups) => self.0.split_groups(&groups, shares, seed),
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
