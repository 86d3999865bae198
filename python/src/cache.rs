//! The shuffle buffer.

#![allow(unsafe_code)]

use bunchline::Rows;
use pyo3::prelude::*;

use crate::array::HostArray;
use crate::delivery::{self, Delivery, Handover};
use crate::error::OrRaise;
use crate::process::drop_detached;
use crate::steps::Column;
use crate::tensor::stream;

/// Python's `CacheSettings`.
#[derive(FromPyObject)]
struct Settings {
    capacity: usize,
    batch_size: usize,
    shuffle: bool,
    seed: u64,
    keep: f64,
    tail: Option<String>,
    reuse: String,
    aligned: bool,
}

#[derive(FromPyObject)]
enum Pushed {
    /// Python's `DeviceArray`. With no stream, its bytes are written, but nothing orders their next use.
    Device {
        stream: Option<usize>,
        address: u64,
        nbytes: usize,
        dtype: String,
    },
    Host(HostArray),
}

impl Pushed {
    fn rows(&self) -> bunchline::Result<Rows<'_>> {
        Ok(match self {
            Self::Host(array) => Rows::host_bytes(array.dtype.parse()?, array.as_ref()),
            // SAFETY: Python checked that the array is on the cache's GPU, and holds it during the push. After that,
            // its framework frees it in order with the stream, or else `push` has waited for the copy.
            Self::Device { stream: handle, address, nbytes, dtype } => unsafe {
                Rows::device(dtype.parse()?, *address, *nbytes, stream(handle.unwrap_or(1)))
            },
        })
    }
}

#[pyclass(module = "bunchline._native")]
pub struct Cache {
    /// `None` only while it is dropped.
    inner: Option<bunchline::Cache>,
    delivery: Delivery,
}

impl Cache {
    fn get(&mut self) -> &mut bunchline::Cache {
        self.inner.as_mut().expect("the cache is alive")
    }
}

#[pymethods]
impl Cache {
    #[new]
    fn new(
        py: Python<'_>,
        columns: Vec<(Column, String, Vec<usize>)>,
        settings: Settings,
        device: &str,
        handover: Handover,
    ) -> PyResult<Self> {
        let mut builder = bunchline::Cache::builder(settings.capacity, settings.batch_size)
            .shuffle(settings.shuffle)
            .seed(settings.seed)
            .keep(settings.keep)
            .reuse(delivery::reuse(&settings.reuse)?)
            .device(device.parse().or_raise()?);
        for (column, dtype, row_shape) in columns {
            builder = builder.column(column.into_col()?, dtype.parse().or_raise()?, &row_shape);
        }
        if let Some(tail) = settings.tail {
            builder = builder.tail(tail.parse().or_raise()?);
        }
        if settings.aligned {
            builder = builder.slab_bunches(1);
        }
        Ok(Self { inner: Some(py.detach(|| builder.build()).or_raise()?), delivery: Delivery::new(handover) })
    }

    fn push(&mut self, py: Python<'_>, columns: Vec<Pushed>) -> PyResult<()> {
        let cache = self.get();
        py.detach(|| {
            cache.push(&columns.iter().map(Pushed::rows).collect::<bunchline::Result<Vec<_>>>()?)?;
            let unordered = columns.iter().any(|column| matches!(column, Pushed::Device { stream: None, .. }));
            if unordered { cache.synchronize() } else { Ok(()) }
        })
        .or_raise()
    }

    fn take<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let bunch = match self.delivery.take_pending() {
            None if self.delivery.is_within_slab() => self.get().take().or_raise()?,
            None => {
                let cache = self.get();
                py.detach(|| cache.take()).or_raise()?
            }
            pending => pending,
        };
        bunch.map(|bunch| self.delivery.deliver(py, bunch)).transpose()
    }

    fn finish(&mut self) -> PyResult<()> {
        self.get().finish().or_raise()
    }

    fn is_full(&mut self) -> bool {
        self.get().is_full()
    }

    fn discarded(&mut self) -> u64 {
        self.get().discarded()
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        drop_detached(self.inner.take());
    }
}
