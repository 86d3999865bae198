//! A cache's settings.

use std::collections::VecDeque;
use std::sync::Arc;

use super::cycle::Cache;
use super::held::Held;
use crate::device::{self, Device};
use crate::dtype::{DType, Field};
use crate::error::{ColumnKind, Error, Result};
use crate::fill::{self, Gatherer, Output, Reuse, SlabSize};
use crate::order::Tail;
use crate::transform::{Action, Col};

/// The settings of a [`Cache`].
#[derive(Clone, Debug)]
#[must_use]
pub struct CacheBuilder {
    capacity: usize,
    bunch_size: usize,
    columns: Vec<(Col, DType, Vec<usize>)>,
    device: Device,
    shuffle: bool,
    seed: u64,
    keep: f64,
    tail: Option<Tail>,
    reuse: Reuse,
    slab_bunches: usize,
}

impl Cache {
    /// A cache whose fills have `capacity` rows, a multiple of `bunch_size`.
    pub fn builder(capacity: usize, bunch_size: usize) -> CacheBuilder {
        CacheBuilder::new(capacity, bunch_size)
    }
}

impl CacheBuilder {
    fn new(capacity: usize, bunch_size: usize) -> Self {
        let (columns, device, reuse) = Default::default();
        let slab_bunches = usize::MAX;
        Self {
            capacity,
            bunch_size,
            columns,
            device,
            shuffle: true,
            seed: 0,
            keep: 0.0,
            tail: None,
            reuse,
            slab_bunches,
        }
    }

    /// Adds a column: its name or a [`col`](crate::col) with transforms, and the type and row shape that are pushed.
    pub fn column(mut self, column: impl Into<Col>, dtype: DType, row_shape: &[usize]) -> Self {
        self.columns.push((column.into(), dtype, row_shape.to_vec()));
        self
    }

    /// Where the rows are kept and delivered. Default: [`Device::Auto`].
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Whether each fill is shuffled. Default: true.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// The seed of the shuffle. Default: 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The fraction of each fill that stays to mix with the next, rounded to whole bunches. Default: 0.
    ///
    /// It takes up to that much memory again.
    pub fn keep(self, keep: f64) -> Self {
        Self { keep, ..self }
    }

    /// What [`Cache::finish`] does with rows that make no whole bunch. Default: drop when shuffling, otherwise short.
    pub fn tail(self, tail: Tail) -> Self {
        Self { tail: Some(tail), ..self }
    }

    /// When a dropped bunch's GPU memory is written again. Default: [`Reuse::AfterDevice`].
    ///
    /// With [`Reuse::AfterStreams`] nothing is freed before the cache is, so pushes that grow in size can leave room
    /// for up to four times the largest one allocated.
    pub fn reuse(self, reuse: Reuse) -> Self {
        Self { reuse, ..self }
    }

    /// The most bunches in a slab, as in [`LoaderBuilder::slab_bunches`](crate::LoaderBuilder::slab_bunches).
    pub fn slab_bunches(self, slab_bunches: usize) -> Self {
        Self { slab_bunches, ..self }
    }

    fn kept_rows(&self) -> Result<usize> {
        let bunches = self.capacity / self.bunch_size;
        match self.keep {
            0.0 => Ok(0),
            0.0..1.0 if bunches > 1 => {
                Ok(((self.keep * bunches as f64).round() as usize).clamp(1, bunches - 1) * self.bunch_size)
            }
            0.0..1.0 => Err(Error::usage("keep needs a capacity of two bunches or more")),
            keep => Err(Error::usage(format!("keep is {keep}; it must be at least 0 and less than 1"))),
        }
    }

    /// Checks the settings and allocates the cache.
    pub fn build(self) -> Result<Cache> {
        let Self { capacity, bunch_size, .. } = self;
        fill::check_bunch_size(bunch_size)?;
        if capacity == 0 || capacity % bunch_size != 0 {
            return Err(Error::usage(format!(
                "the capacity, {capacity}, must be a positive multiple of the bunch size, {bunch_size}"
            )));
        }
        if self.slab_bunches == 0 {
            return Err(Error::usage("slab_bunches must be at least 1"));
        }
        let kept_rows = self.kept_rows()?;
        let mut outputs = Vec::<Output>::new();
        for (index, (column, dtype, row_shape)) in self.columns.iter().enumerate() {
            if outputs.iter().any(|output| output.transform.stored.name() == column.name()) {
                return Err(Error::column(column.name(), ColumnKind::Duplicate.because("it is declared twice")));
            }
            let transform = column.resolve(&Field::new(column.name(), *dtype, row_shape)?)?;
            if column.spliced().is_some() || matches!(transform.action, Action::OneHot { .. }) {
                return Err(Error::column(column.name(), "splice and one_hot need a loader; a cache has neither"));
            }
            if transform.steps.as_ref().is_some_and(|steps| steps.is_random()) {
                let reason = "random steps need a loader, since the rows of a cache have no numbers and no epochs";
                return Err(Error::column(column.name(), reason));
            }
            if transform.may_overflow() {
                let to = transform.delivered.dtype();
                let reason =
                    format!("a cache cannot check that {dtype} fits {to}; convert the rows before you push them");
                return Err(Error::column(column.name(), reason));
            }
            outputs.push(Output {
                cached: index,
                numbers: None,
                transform: Arc::new(transform),
                form: None,
                padding: 0,
            });
        }
        let row_bytes = fill::delivered_row_bytes(&outputs);
        if row_bytes == 0 {
            return Err(Error::usage("a cache needs a column whose rows have elements"));
        }

        let (backend, fallback) = device::open(self.device)?;
        let fields = outputs.iter().map(|output| output.transform.stored.clone()).collect();
        let held = Held::new(backend.clone(), fields, capacity, kept_rows, self.reuse)?;
        let bunch_bytes = row_bytes.saturating_mul(bunch_size as u64);
        let reserve = fill::slab_reserve(bunch_bytes, backend.total_bytes() / 4);
        let most = ((capacity - kept_rows) / bunch_size).min(self.slab_bunches);
        let size = SlabSize::new(&*backend, bunch_bytes, 0, most as u64, reserve);
        Ok(Cache {
            held,
            slabs_at_once: if backend.policy().queues_work { size.count } else { 1 },
            gatherer: Gatherer::new(backend, &outputs, bunch_size, size, self.reuse)?,
            bunch_size,
            slab_rows: size.bunches as usize * bunch_size,
            kept_rows,
            tail: self.tail.unwrap_or(Tail::default_for(self.shuffle)),
            shuffle: self.shuffle,
            seed: self.seed,
            warnings: fallback.into_iter().inspect(|warning| log::warn!("{warning}")).collect(),
            fills: 0,
            gathered: 0,
            ready: VecDeque::new(),
            finishing: false,
            discarded: 0,
            broken: false,
        })
    }
}
