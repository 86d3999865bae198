//! The loader and its epochs.

use bunchline::{Bunch, Field, Launch, LoaderBuilder, State, Step};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::dataset::Dataset;
use crate::delivery::{self, Delivery, Handover, by_column};
use crate::error::OrRaise;
use crate::process::{Process, drop_detached};
use crate::shutdown::check_signals;
use crate::steps::Column;
use crate::watch::{PATIENCE, watched};

/// XLA asks for 64 bytes on the CPU, and 16 on a GPU.
const ALIGNMENT: usize = 128;

/// An axis that varies is `None`.
type RowShape = Vec<Option<usize>>;

/// Python's `LoaderSettings`.
#[derive(FromPyObject)]
struct Settings {
    columns: Option<Vec<Column>>,
    batch_size: usize,
    shuffle: bool,
    seed: u64,
    weights: Option<String>,
    balance: Option<String>,
    draws: Option<u64>,
    bucket: Option<String>,
    tail: Option<String>,
    cache: Option<u64>,
    cache_rows: Option<u64>,
    block_rows: u64,
    threads: Option<usize>,
    direct: Option<bool>,
    rank: usize,
    world_size: usize,
    reuse: String,
    aligned: bool,
    narrowing: Option<String>,
}

impl Settings {
    fn apply(self, builder: LoaderBuilder) -> PyResult<LoaderBuilder> {
        let mut builder = builder
            .bunch_size(self.batch_size)
            .shuffle(self.shuffle)
            .seed(self.seed)
            .block_rows(self.block_rows)
            .rank(self.rank, self.world_size)
            .reuse(delivery::reuse(&self.reuse)?);
        if let Some(columns) = self.columns {
            builder = builder.columns(columns.into_iter().map(Column::into_col).collect::<PyResult<Vec<_>>>()?);
        }
        if let Some(remedy) = self.narrowing {
            builder = builder.narrow(remedy);
        }
        if let Some(column) = self.weights {
            builder = builder.weights(column);
        }
        if let Some(column) = self.balance {
            builder = builder.balance(column);
        }
        if let Some(draws) = self.draws {
            builder = builder.draws(draws);
        }
        if let Some(column) = self.bucket {
            builder = builder.bucket(column);
        }
        if let Some(tail) = self.tail {
            builder = builder.tail(tail.parse().or_raise()?);
        }
        if let Some(bytes) = self.cache {
            builder = builder.cache(bytes);
        }
        if let Some(rows) = self.cache_rows {
            builder = builder.cache_rows(rows);
        }
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        if let Some(direct) = self.direct {
            builder = builder.direct(direct);
        }
        Ok(builder)
    }
}

/// With `aligned`, every bunch starts at a multiple of [`ALIGNMENT`].
fn build(builder: LoaderBuilder, aligned: bool) -> bunchline::Result<bunchline::Loader> {
    let loader = builder.clone().build()?;
    let is_aligned =
        |field: &Field| !field.varies() && (field.row_bytes() * loader.bunch_size()).is_multiple_of(ALIGNMENT);
    if !aligned || loader.fields().all(is_aligned) {
        return Ok(loader);
    }
    drop(loader);
    builder.slab_bunches(1).build()
}

/// The launcher's rank, world size and local rank.
#[pyfunction]
pub fn launch() -> PyResult<Option<(usize, usize, Option<usize>)>> {
    Ok(Launch::detect().or_raise()?.map(|launch| (launch.rank, launch.world_size, launch.local_rank)))
}

#[pyfunction]
pub fn launcher_of_several() -> Option<&'static str> {
    Launch::of_several()
}

#[pyclass(module = "bunchline._native")]
pub struct Loader {
    /// `None` only while it is dropped.
    inner: Option<bunchline::Loader>,
    process: Process,
}

impl Loader {
    fn get(&self) -> PyResult<&bunchline::Loader> {
        self.process.check().map(|()| self.inner.as_ref().expect("the loader is alive"))
    }

    fn get_mut(&mut self) -> PyResult<&mut bunchline::Loader> {
        self.process.check().map(|()| self.inner.as_mut().expect("the loader is alive"))
    }
}

#[pymethods]
impl Loader {
    #[new]
    fn new(py: Python<'_>, data: &Dataset, settings: Settings, device: &str) -> PyResult<Self> {
        let aligned = settings.aligned;
        let builder = settings.apply(bunchline::Loader::builder(&data.0))?.device(device.parse().or_raise()?);
        Ok(Self { inner: Some(watched(py, || build(builder, aligned))?), process: Process::current() })
    }

    fn epoch(this: Bound<'_, Self>, handover: Handover) -> PyResult<Epoch> {
        let process = this.try_borrow()?.process;
        process.check()?;
        Ok(Epoch { loader: Some(this.unbind()), inner: None, step: None, delivery: Delivery::new(handover), process })
    }

    fn peek<'py>(&self, py: Python<'py>, handover: Handover) -> PyResult<Bound<'py, PyAny>> {
        let loader = self.get()?;
        Delivery::new(handover).deliver(py, watched(py, || loader.peek())?)
    }

    fn next_seed(&self, nth: u32) -> PyResult<u32> {
        Ok(self.get()?.next_step().seed(nth))
    }

    fn set_epoch(&mut self, epoch: u64) -> PyResult<()> {
        self.get_mut().map(|loader| loader.set_epoch(epoch))
    }

    fn state(&self) -> PyResult<String> {
        Ok(serde_json::to_string(&self.get()?.state()).expect("a state is plain data"))
    }

    fn load_state(&mut self, py: Python<'_>, json: &str) -> PyResult<()> {
        let state: State = serde_json::from_str(json)
            .map_err(|error| PyValueError::new_err(format!("this is not a bunchline loader's state: {error}")))?;
        let loader = self.get_mut()?;
        watched(py, || loader.load_state(&state))
    }

    /// The name, the type and the row shape of each column that was asked for.
    fn fields(&self) -> PyResult<Vec<(&str, &str, RowShape)>> {
        let fields = Vec::from_iter(self.get()?.fields());
        let columns = by_column(&fields, |field| field).map(|fields| {
            let (field, shape) = (fields[0], fields[0].row_shape());
            let fixed = &shape[usize::from(field.varies() && fields.len() == 1)..];
            let shape = field.varies().then_some(None).into_iter().chain(fixed.iter().copied().map(Some));
            (field.name(), field.dtype().name(), shape.collect())
        });
        Ok(columns.collect())
    }

    fn truncated(&self) -> PyResult<Vec<(String, u64, u64, u64)>> {
        Ok(self.get()?.truncated().into_iter().map(|cut| (cut.column, cut.length, cut.rows, cut.entries)).collect())
    }

    fn steps(&self) -> PyResult<u64> {
        Ok(self.get()?.steps())
    }

    fn rows(&self) -> PyResult<u64> {
        Ok(self.get()?.rows())
    }

    fn cache_rows(&self) -> PyResult<u64> {
        Ok(self.get()?.cache_rows())
    }

    fn is_resident(&self) -> PyResult<bool> {
        Ok(self.get()?.is_resident())
    }

    fn route(&self) -> PyResult<String> {
        Ok(self.get()?.route().to_string())
    }

    fn waited(&self) -> PyResult<f64> {
        Ok(self.get()?.waited().as_secs_f64())
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        drop_detached(self.inner.take());
    }
}

/// One pass over the data.
#[pyclass(module = "bunchline._native")]
pub struct Epoch {
    /// Until the first bunch. The epoch is chosen only then, because Lightning calls `set_epoch` after `iter`.
    loader: Option<Py<Loader>>,
    /// From the first bunch to the end.
    inner: Option<bunchline::Epoch>,
    /// That of the latest bunch.
    step: Option<Step>,
    delivery: Delivery,
    process: Process,
}

impl Epoch {
    fn next_bunch(&mut self, py: Python<'_>) -> PyResult<Option<Bunch>> {
        if let Some(loader) = &self.loader {
            self.inner = Some(loader.try_borrow(py)?.get()?.epoch());
            self.loader = None;
        }
        let Some(epoch) = &mut self.inner else { return Ok(None) };
        if !self.delivery.is_within_slab() {
            while !py.detach(|| epoch.wait(PATIENCE)) {
                check_signals(py)?;
            }
        }
        self.step = Some(epoch.step());
        let bunch = epoch.next().transpose().or_raise();
        if !matches!(bunch, Ok(Some(_))) {
            drop_detached(self.inner.take());
        }
        bunch
    }
}

#[pymethods]
impl Epoch {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn last_seed(&self, nth: u32) -> PyResult<u32> {
        self.step.map(|step| step.seed(nth)).ok_or_else(|| PyValueError::new_err("no batch has been taken yet"))
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.process.check()?;
        let bunch = match self.delivery.take_pending() {
            None => self.next_bunch(py)?,
            pending => pending,
        };
        bunch.map(|bunch| self.delivery.deliver(py, bunch)).transpose()
    }
}

impl Drop for Epoch {
    fn drop(&mut self) {
        drop_detached(self.inner.take());
    }
}
