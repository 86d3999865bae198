//! A loader's settings once they are checked, and the sizes that follow from them.

use std::sync::Arc;

use super::budget::Needs;
use super::builder::{CacheSize, LoaderBuilder, Ranking};
use super::columns::Columns;
use super::listing::Lister;
use super::mapped::MappedFiles;
use super::pipeline::Pipeline;
use super::state::State;
use super::supply::{FillBounds, Weighing};
use super::upload::Uploads;
use crate::dataset::{Column, WEIGHT};
use crate::device::{self, Backend};
use crate::error::{Error, Result};
use crate::fill::{self, Gatherer, Output, SlabSize};
use crate::launcher::Launch;
use crate::order::{Geometry, MAX_WORLD_SIZE, Picking, Tail, most_blocks, most_drawn_blocks};

/// The default budget for rows in order, where a larger cache would mix nothing.
const UNSHUFFLED_BUDGET: u64 = 256 << 20;
const MAX_THREADS: usize = 1024;
const MAX_DRAWS: u64 = 1 << 60;

impl LoaderBuilder {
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
            Some((name, weighing)) => Some((self.data.column_or_label(name).map_or(&**name, Column::name), *weighing)),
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

    /// A warning, if the other processes of a launcher will get the same rows without anyone having asked for that.
    pub(super) fn unheeded_launcher(&self) -> Option<String> {
        let launcher = Launch::of_several().filter(|_| self.ranking == Ranking::Default)?;
        Some(format!(
            "{launcher} has started several processes, and without a rank each gets all rows; share them out with \
             `--rank launcher` or `rank_from_launcher()`, or keep them all with `--world-size 1` or `rank(0, 1)`"
        ))
    }

    /// Checks the settings against the data, and opens the device. Where that fell back to the CPU, the text says why.
    pub(super) fn set_up(mut self) -> Result<(Setup, Option<String>)> {
        fill::check_bunch_size(self.bunch_size)?;
        let launch = if self.ranking == Ranking::Launcher { Launch::detect()? } else { None };
        if let Some(launch) = launch {
            (self.rank, self.world_size) = (launch.rank, launch.world_size);
        }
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
        if self.bucket.is_some() && !self.shuffle {
            return Err(Error::usage(
                "bucket reorders the rows, so it needs shuffle; to see every row, add the tail short, pad or wrap",
            ));
        }
        let (wanted, narrowing, bucket) = (self.columns.as_deref(), self.narrowing.as_deref(), self.bucket.as_deref());
        let columns = Columns::resolve(&self.data, wanted, self.weighing()?, narrowing, bucket, self.bunch_size)?;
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
        let (backend, fallback) = device::open_for(self.device, launch.and_then(|it| it.local_rank).unwrap_or(0))?;
        Ok((Setup { settings: self, columns, tail, backend, reduced_budget: None }, fallback))
    }
}

/// Checked settings with their device: all that is needed to make a pipeline of any cache size.
pub(super) struct Setup {
    settings: LoaderBuilder,
    pub columns: Columns,
    pub tail: Tail,
    pub backend: Arc<dyn Backend>,
    /// What stands in for a default budget that did not fit.
    pub reduced_budget: Option<u64>,
}

impl Setup {
    pub fn rank(&self) -> (usize, usize) {
        (self.settings.rank, self.settings.world_size)
    }

    /// What a fill of `rows` can hold.
    fn bounds(&self, rows: u64) -> FillBounds {
        match rows < self.columns.rows {
            true => {
                let repeats = self.columns.weights.is_some();
                let blocks =
                    if repeats { most_drawn_blocks(rows) } else { most_blocks(rows, self.settings.bunch_size as u64) };
                FillBounds { rows, blocks, repeats }
            }
            false => FillBounds { rows, blocks: 1, repeats: false },
        }
    }

    fn needs(&self) -> Needs<impl Fn(u64) -> u64> {
        let columns = self.columns.for_streaming();
        let bunch_size = self.settings.bunch_size as u64;
        Needs {
            rows: self.columns.rows,
            bunch_size,
            fill_bytes: move |rows| columns.fill_bytes(self.bounds(rows)),
            bunch_bytes: self.columns.asked_row_bytes.saturating_mul(bunch_size),
            table_bytes: self.columns.outputs.iter().map(|output| output.transform.table_bytes()).sum(),
        }
    }

    pub fn minimum_budget(&self) -> u64 {
        self.needs().minimum()
    }

    pub fn budget(&self) -> u64 {
        let quarter = self.backend.total_bytes() / 4;
        match (self.settings.cache, self.reduced_budget) {
            (Some(CacheSize::Bytes(bytes)), _) | (_, Some(bytes)) => bytes,
            (None, None) if !self.settings.shuffle => quarter.min(UNSHUFFLED_BUDGET.max(self.minimum_budget())),
            _ => quarter,
        }
    }

    /// Whether neither the settings nor `state` say how large the cache is.
    pub fn has_default_size(&self, state: Option<&State>) -> bool {
        self.settings.cache.is_none() && state.and_then(State::cache_rows).is_none()
    }

    /// The bytes for slabs: the budget's share, or on a crowded device half of what the fills leave free.
    fn slab_reserve(&self, geometry: Geometry) -> u64 {
        let needs = self.needs();
        let fills = (needs.fill_bytes)(geometry.cache_rows).saturating_mul(if geometry.is_resident() { 1 } else { 2 });
        let spare = self.backend.free_bytes().map_or(u64::MAX, |free| free.saturating_sub(fills) / 2);
        fill::slab_reserve(needs.bunch_bytes, self.budget()).min(spare)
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
        let threads = threads.unwrap_or_else(|| backend.policy().default_threads());
        let in_a_fill = if geometry.is_resident() { u64::MAX } else { geometry.cache_rows };
        let in_a_row = in_a_fill.min(geometry.positions().div_ceil(world_size as u64)).div_ceil(geometry.bunch_size);
        let bunch_bytes = self.needs().bunch_bytes;
        let reserve = self.slab_reserve(geometry);
        let slack_bytes =
            columns.outputs.iter().map(Output::slack_bytes).sum::<u64>().saturating_mul(geometry.bunch_size);
        let slabs = SlabSize::new(&*backend, bunch_bytes, slack_bytes, in_a_row.min(slab_bunches as u64), reserve);
        let mut gatherer = Gatherer::new(backend.clone(), &columns.outputs, bunch_size, slabs, reuse)?;
        if geometry.is_resident() {
            gatherer = gatherer.for_one_fill(self.needs().spare_bytes(self.budget()));
        }
        let lister = columns.needs_listing().then(|| {
            let weights = columns.weights.as_ref().map(|(_, weights)| weights.clone());
            Lister::new(columns.bucket.clone(), weights, geometry.is_resident())
        });
        if lister.is_some() {
            gatherer = gatherer.for_listings(slabs.bunches)?;
        }
        let pipeline = Pipeline {
            lister,
            mapped: MappedFiles::default(),
            copied: Vec::new(),
            uploads: Uploads::new(backend.clone(), columns.supplies.len(), geometry.is_resident()),
            remote: Default::default(),
            gatherer,
            slab_bunches: slabs.bunches,
            depth: (backend.policy().depth)(slabs.count, threads),
            backend,
            supplies: columns.supplies,
            weights: columns.weights,
            blocks: Default::default(),
            reuse,
            geometry,
            bounds: self.bounds(geometry.cache_rows),
            tail: self.tail,
            rank: rank as u64,
            world_size: world_size as u64,
            threads,
            direct: self.settings.direct,
            calls_user: self.settings.data.columns().iter().any(|column| column.calls_user()),
        };
        pipeline.prepare(Picking::default())?;
        Ok(pipeline)
    }
}
