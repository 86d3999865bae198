//! A loader's settings, and the sizes that follow from them.

use std::sync::Arc;

use super::budget::Needs;
use super::columns::{Columns, Loaded};
use super::layout::{Extent, Weighing};
use super::pipeline::Pipeline;
use super::{Loader, State};
use crate::dataset::{Dataset, WEIGHT};
use crate::device::{self, Backend, Device};
use crate::error::{Error, Result};
use crate::fill::{self, Gatherer, Reuse, SlabSize};
use crate::order::{Geometry, MAX_WORLD_SIZE, Picking, Tail, most_blocks, most_drawn_blocks};
use crate::transform::Col;

/// The default budget for rows in order, where a larger cache would mix nothing.
const UNSHUFFLED_BUDGET: u64 = 256 << 20;
const MAX_THREADS: usize = 1024;
const MAX_DRAWS: u64 = 1 << 60;

#[derive(Clone, Copy, Debug)]
enum CacheSize {
    Bytes(u64),
    Rows(u64),
}

/// The settings of a [`Loader`].
#[derive(Clone, Debug)]
#[must_use]
pub struct LoaderBuilder {
    data: Dataset,
    columns: Option<Vec<Col>>,
    bunch_size: usize,
    shuffle: bool,
    seed: u64,
    weights: Option<(String, Weighing)>,
    draws: Option<u64>,
    tail: Option<Tail>,
    cache: Option<CacheSize>,
    block_rows: u64,
    device: Device,
    threads: Option<usize>,
    rank: usize,
    world_size: usize,
    reuse: Reuse,
    slab_bunches: usize,
    resume: Option<State>,
}

impl LoaderBuilder {
    pub(super) fn new(data: Dataset) -> Self {
        Self {
            data,
            columns: None,
            bunch_size: 256,
            shuffle: true,
            seed: 0,
            weights: None,
            draws: None,
            tail: None,
            cache: None,
            block_rows: 1,
            device: Device::Auto,
            threads: None,
            rank: 0,
            world_size: 1,
            reuse: Reuse::default(),
            slab_bunches: usize::MAX,
            resume: None,
        }
    }

    /// The columns to deliver, as names or as [`col`](crate::col)s. Default: all that can be fed, as they are stored.
    pub fn columns(self, columns: impl IntoIterator<Item = impl Into<Col>>) -> Self {
        Self { columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Rows in a bunch, on each rank. Default: 256.
    pub fn bunch_size(self, bunch_size: usize) -> Self {
        Self { bunch_size, ..self }
    }

    /// Whether each epoch has a new random order. Default: true.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// The seed of the order, the same on every rank. Default: 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Draws rows at random, with replacement, in proportion to the numbers in `column`.
    ///
    /// A negative or NaN weight is an error, as are all zeros. Replaces [`balance`](Self::balance).
    pub fn weights(self, column: impl Into<String>) -> Self {
        Self { weights: Some((column.into(), Weighing::AsTheyAre)), ..self }
    }

    /// Draws rows at random, with replacement, so that every label in `column` comes equally often.
    ///
    /// Replaces [`weights`](Self::weights).
    pub fn balance(self, column: impl Into<String>) -> Self {
        Self { weights: Some((column.into(), Weighing::Balanced)), ..self }
    }

    /// The rows in an epoch, over all ranks, with [`weights`](Self::weights), [`balance`](Self::balance) or a
    /// [`mix`](Dataset::mix). Default: as many as the data has.
    pub fn draws(self, draws: u64) -> Self {
        Self { draws: Some(draws), ..self }
    }

    /// What happens to an epoch's last rows. Default: drop when shuffling, otherwise short.
    pub fn tail(self, tail: Tail) -> Self {
        Self { tail: Some(tail), ..self }
    }

    /// A budget for all that the loader allocates on the device, apart from bunches that you hold. Data that does not
    /// fit is streamed.
    ///
    /// Default: a quarter of the device's memory, or 256 MiB without shuffling. Replaces [`cache_rows`](Self::cache_rows).
    pub fn cache_bytes(self, bytes: u64) -> Self {
        Self { cache: Some(CacheSize::Bytes(bytes)), ..self }
    }

    /// The rows in one fill, rounded down to whole bunches. Data with more rows is streamed, through two such fills.
    ///
    /// Replaces [`cache_bytes`](Self::cache_bytes).
    pub fn cache_rows(self, rows: u64) -> Self {
        Self { cache: Some(CacheSize::Rows(rows)), ..self }
    }

    /// Streams in blocks that are a multiple of this many rows. Larger blocks read faster from a slow disk, and mix
    /// less. Default: what the storage needs, which for plain data is 1.
    pub fn block_rows(self, block_rows: u64) -> Self {
        Self { block_rows, ..self }
    }

    /// Where bunches are delivered. Default: [`Device::Auto`].
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// How many threads read and gather. On the CPU yours is one of them while it waits, and one more always works
    /// ahead. Default: this rank's share of the cores, up to 8 on the CPU and 16 with a GPU.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Delivers the share of `rank` among `world_size` ranks. Default: 0 of 1.
    pub fn rank(self, rank: usize, world_size: usize) -> Self {
        Self { rank, world_size, ..self }
    }

    /// When a dropped bunch's GPU memory is written again. Default: [`Reuse::AfterDevice`].
    pub fn reuse(self, reuse: Reuse) -> Self {
        Self { reuse, ..self }
    }

    /// The most bunches in a slab. With 1, every tensor starts at a multiple of 256 bytes and keeps no other alive.
    /// Default: what is fastest. The order does not depend on it.
    pub fn slab_bunches(self, slab_bunches: usize) -> Self {
        Self { slab_bunches, ..self }
    }

    /// Starts from `state`, as [`Loader::load_state`] would, without first allocating a cache of the default size.
    pub fn resume(self, state: State) -> Self {
        Self { resume: Some(state), ..self }
    }

    /// The column to draw by, if any. A mix that is not shuffled is read once through, like any data.
    fn weighing(&self) -> Result<Option<(&str, Weighing)>> {
        let mixed = self.data.mix_weights().is_some();
        let weights = match &self.weights {
            Some(_) if !self.shuffle => {
                return Err(Error::usage("weighted rows are drawn at random, so they need shuffle"));
            }
            Some((name, _)) if mixed && name != WEIGHT => {
                return Err(Error::usage("a mix has weights of its own; to use others, join the sources instead"));
            }
            Some((name, weighing)) => Some((name.as_str(), *weighing)),
            None => (mixed && self.shuffle).then_some((WEIGHT, Weighing::AsTheyAre)),
        };
        match self.draws {
            Some(_) if weights.is_none() => Err(Error::usage("draws needs weights, balance or a shuffled mix")),
            Some(draws) if !(1..=MAX_DRAWS).contains(&draws) => {
                Err(Error::usage(format!("draws is {draws}; it must be from 1 to 2^60")))
            }
            _ => Ok(weights),
        }
    }

    /// Checks the settings against the data, and allocates the cache. Rows are read from the first epoch on.
    pub fn build(mut self) -> Result<Loader> {
        fill::check_bunch_size(self.bunch_size)?;
        let Self { rank, world_size, .. } = self;
        if rank >= world_size || world_size as u64 > MAX_WORLD_SIZE {
            let limits = format!("ranks count from 0, and the world size is from 1 to {MAX_WORLD_SIZE}");
            return Err(Error::usage(format!("there is no rank {rank} in a world of size {world_size}: {limits}")));
        }
        if let Some(threads) = self.threads.filter(|threads| !(1..=MAX_THREADS).contains(threads)) {
            return Err(Error::usage(format!("threads is {threads}; it must be from 1 to {MAX_THREADS}")));
        }
        if self.block_rows == 0 || self.slab_bunches == 0 {
            return Err(Error::usage("block_rows and slab_bunches must be at least 1"));
        }
        let columns = Columns::resolve(&self.data, self.columns.as_deref(), self.weighing()?)?;
        let tail = self.tail.unwrap_or(Tail::default_for(self.shuffle));
        let (rows, step_rows) = (self.draws.unwrap_or(columns.rows), self.bunch_size as u64 * world_size as u64);
        if tail == Tail::Drop && rows < step_rows {
            let owner = if self.draws.is_some() { "it" } else { "the data" };
            return Err(Error::Data(format!(
                "an epoch would have no bunch: {owner} has {rows} rows, and a step takes {step_rows} \
                 ({world_size} rank(s) with bunches of {}); use smaller bunches, or the tail short or pad",
                self.bunch_size
            )));
        }
        let (backend, fallback) = device::open(self.device)?;
        let resume = self.resume.take();
        let unjoined = self.columns.is_none().then(|| self.data.unjoined_shards()).flatten();
        let mut loader = Loader::new(Setup { settings: self, columns, tail, backend }, fallback, resume.as_ref())?;
        loader.warn(unjoined);
        Ok(loader)
    }
}

/// Checked settings with their device: all that is needed to make a pipeline of any cache size.
pub(super) struct Setup {
    settings: LoaderBuilder,
    pub columns: Columns,
    pub tail: Tail,
    pub backend: Arc<dyn Backend>,
}

impl Setup {
    pub fn rank(&self) -> (usize, usize) {
        (self.settings.rank, self.settings.world_size)
    }

    /// What a fill of `rows` can hold.
    fn extent(&self, rows: u64) -> Extent {
        match rows < self.columns.rows {
            true => {
                let repeats = self.columns.weights.is_some();
                let blocks =
                    if repeats { most_drawn_blocks(rows) } else { most_blocks(rows, self.settings.bunch_size as u64) };
                Extent { rows, blocks, repeats }
            }
            false => Extent { rows, blocks: 1, repeats: false },
        }
    }

    fn needs(&self) -> Needs<impl Fn(u64) -> u64> {
        let columns = self.columns.for_streaming();
        let bunch_size = self.settings.bunch_size as u64;
        Needs {
            rows: self.columns.rows,
            bunch_size,
            fill_bytes: move |rows| columns.fill_bytes(self.extent(rows)),
            bunch_bytes: fill::delivered_row_bytes(&self.columns.outputs).saturating_mul(bunch_size),
            table_bytes: self.columns.outputs.iter().map(|output| output.transform.table_bytes()).sum(),
        }
    }

    fn budget(&self) -> u64 {
        let quarter = self.backend.total_bytes() / 4;
        match self.settings.cache {
            Some(CacheSize::Bytes(bytes)) => bytes,
            None if !self.settings.shuffle => quarter.min(UNSHUFFLED_BUDGET.max(self.needs().minimum())),
            _ => quarter,
        }
    }

    /// The geometry, with the cache rows of `state` unless the settings have a size of their own.
    pub fn geometry(&self, state: Option<&State>) -> Result<Geometry> {
        let LoaderBuilder { shuffle, seed, cache, world_size, block_rows, .. } = self.settings;
        let needs @ Needs { rows, bunch_size, .. } = self.needs();
        let cache_rows = match (cache, state.and_then(State::cache_rows).filter(|_| shuffle)) {
            (Some(CacheSize::Rows(given)), _) if given < bunch_size.min(rows) => {
                return Err(Error::usage(format!(
                    "cache_rows is {given}; the minimum is one bunch, {bunch_size} rows"
                )));
            }
            (Some(CacheSize::Rows(given)), _) => given,
            (None, Some(adopted)) => adopted.max(bunch_size),
            (None, None) if shuffle && world_size > 1 && needs.cache_rows(self.budget())? < rows => {
                return Err(Error::usage(
                    "the data does not fit the default cache, and ranks that chose different sizes would lose rows: \
                     give every rank the same cache size, in bytes or in rows",
                ));
            }
            _ => needs.cache_rows(self.budget())?,
        };
        let cache_rows = if rows <= cache_rows { rows } else { cache_rows - cache_rows % bunch_size };
        let stored = self.columns.fed.iter().map(|column| column.view().block_rows);
        let min_block_rows = stored.fold(block_rows, u64::max);
        let draws = self.columns.weights.is_some().then(|| self.settings.draws.unwrap_or(rows));
        Ok(Geometry { rows, bunch_size, cache_rows, min_block_rows, shuffle, seed, draws })
    }

    pub fn pipeline(&self, geometry: Geometry) -> Result<Pipeline> {
        let LoaderBuilder { bunch_size, threads, rank, world_size, reuse, slab_bunches, .. } = self.settings;
        let backend = self.backend.clone();
        let columns = if geometry.is_resident() { self.columns.for_residence() } else { self.columns.for_streaming() };
        let threads = threads.unwrap_or_else(|| device::default_threads(&*backend));
        let in_a_fill = if geometry.is_resident() { u64::MAX } else { geometry.cache_rows };
        let in_a_row = in_a_fill.min(geometry.positions().div_ceil(world_size as u64)).div_ceil(geometry.bunch_size);
        let bunch_bytes = self.needs().bunch_bytes;
        let reserve = fill::slab_reserve(bunch_bytes, self.budget());
        let slabs = SlabSize::new(&*backend, bunch_bytes, in_a_row.min(slab_bunches as u64), reserve);
        let in_place = |column: &Loaded| match backend.is_host() && geometry.is_resident() {
            true => column.layout.in_place(),
            false => Ok(None),
        };
        let pipeline = Pipeline {
            in_place: columns.loaded.iter().map(in_place).collect::<Result<_>>()?,
            gatherer: Gatherer::new(backend.clone(), &columns.outputs, bunch_size, slabs, reuse)?,
            slab_bunches: slabs.bunches,
            // A GPU's other half holds the slabs that wait to be written again.
            depth: if backend.is_host() { (slabs.count - 2).min(2 * threads + 2) } else { slabs.count / 2 },
            backend,
            loaded: columns.loaded,
            weights: columns.weights,
            blocks: Default::default(),
            reuse,
            geometry,
            extent: self.extent(geometry.cache_rows),
            tail: self.tail,
            rank: rank as u64,
            world_size: world_size as u64,
            threads,
            calls_user: self.settings.data.columns().iter().any(|column| column.calls_user()),
        };
        pipeline.prepare(Picking::default())?;
        Ok(pipeline)
    }
}
