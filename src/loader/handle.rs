//! The loader, as its user holds it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::builder::LoaderBuilder;
use super::engine::Engine;
use super::epoch::{Epoch, SharedStanding};
use super::identity::Identity;
use super::route::Route;
use super::setup::Setup;
use super::state::State;
use crate::dataset::Dataset;
use crate::device::Device;
use crate::dtype::Field;
use crate::error::{Error, Result};
use crate::fill::{Bunch, Output};
use crate::order::{Geometry, MIXED_BLOCKS, Picking, Plan, Point, Step, Tail};
use crate::transform::Truncated;
use crate::watch;

/// Feeds a [`Dataset`] to a device in shuffled bunches, like PyTorch's `DataLoader`.
///
/// Data that fits the cache is uploaded once; larger data streams through it. In each epoch every row is delivered
/// once, or counted as discarded.
///
/// ```
/// use bunchline::{DType, Dataset, Loader, col};
///
/// let data = Dataset::from_vec("x", vec![7u8; 1000 * 4], &[1000, 4])?;
/// let loader = Loader::builder(&data).columns([col("x").cast(DType::F32)]).bunch_size(100).build()?;
/// for bunch in loader.epoch() {
///     assert_eq!(bunch?["x"].to_vec::<f32>()?, [7.0; 400]);
/// }
/// # Ok::<(), bunchline::Error>(())
/// ```
pub struct Loader {
    pub(super) setup: Setup,
    engine: Arc<Engine>,
    standing: SharedStanding,
    identity: Identity,
    warnings: Vec<String>,
}

impl LoaderBuilder {
    /// Checks the settings against the data, and allocates the cache. Rows are read from the first epoch on.
    pub fn build(mut self) -> Result<Loader> {
        let resume = self.resume.take();
        let unjoined = self.columns.is_none().then(|| self.data.unjoined_shards()).flatten();
        let unheeded = self.unheeded_launcher();
        let (setup, fallback) = self.set_up()?;
        let mut loader = Loader::new(setup, fallback, resume.as_ref())?;
        loader.warn(unjoined);
        loader.warn(unheeded);
        Ok(loader)
    }
}

impl Loader {
    /// A loader over `data`, with default settings to change.
    pub fn builder(data: &Dataset) -> LoaderBuilder {
        LoaderBuilder::new(data.clone())
    }

    fn new(mut setup: Setup, fallback: Option<String>, state: Option<&State>) -> Result<Self> {
        let geometry = setup.geometry(state)?;
        let identity = crate::source::with_chunks_up_to(0, || Identity::of(&setup.columns))?;
        let standing = SharedStanding::new();
        if let Some(state) = state {
            standing.lock().next = state.check(geometry, setup.tail, &identity)?;
        }
        let (engine, reduced) = setup.engine(geometry, state)?;
        engine.pipeline().prepare(standing.lock().next.picking)?;
        let mut loader = Self { setup, engine: Arc::new(engine), standing, identity, warnings: Vec::new() };
        loader.warn(fallback);
        loader.warn(reduced);
        loader.warn_of_blocks();
        Ok(loader)
    }

    fn warn(&mut self, warning: Option<String>) {
        if let Some(warning) = warning.filter(|warning| !self.warnings.contains(warning)) {
            log::warn!("{warning}");
            self.warnings.push(warning);
        }
    }

    fn warn_of_blocks(&mut self) {
        self.warn(self.engine.pipeline().remote.warning.clone());
        let Geometry { rows, min_block_rows: block_rows, .. } = self.geometry();
        self.warn(self.fresh_plan().poor_mixing().map(|blocks| {
            format!(
                "each fill mixes only {blocks} blocks of {block_rows} rows, so sorted data will be poorly shuffled; \
                 use a cache of {} rows or more, or shuffle the data once with `bunchline pack --shuffle SEED`",
                block_rows.saturating_mul(2 * MIXED_BLOCKS).min(rows)
            )
        }));
    }

    pub(super) fn geometry(&self) -> Geometry {
        self.engine.pipeline().geometry
    }

    fn fresh_plan(&self) -> Arc<Plan> {
        self.engine.pipeline().plan(&Point::default())
    }

    /// The next epoch, or the rest of the one that a loaded state is in.
    ///
    /// An epoch is spent once its first bunch is taken. Two that are read in turns are both right, but slow.
    pub fn epoch(&self) -> Epoch {
        Epoch::new(self.engine.clone(), self.standing.clone())
    }

    /// A copy of the next bunch. It leaves the state alone, and what it reads is not read again.
    ///
    /// That is the next bunch of the epoch that is being read, and otherwise the first of the next epoch that has one.
    pub fn peek(&self) -> Result<Bunch> {
        self.engine.check_files()?;
        let (plan, step, mut found) = self.standing.upcoming(self.engine.pipeline());
        loop {
            if let Some(bunch) = found {
                return self.engine.pipeline().gatherer.copy(&bunch);
            }
            watch::check()?;
            found = self.engine.look(&plan, step, Instant::now() + watch::POLL)?;
        }
    }

    /// The step of the bunch that [`peek`](Self::peek) gives.
    pub fn next_step(&self) -> Step {
        let (plan, step, _) = self.standing.upcoming(self.engine.pipeline());
        plan.step(step)
    }

    /// Chooses the epoch that [`epoch`](Self::epoch) gives next. A loaded state's own epoch keeps its position.
    pub fn set_epoch(&mut self, epoch: u64) {
        let next = self.standing.lock().next.clone();
        self.move_to(if next.epoch == epoch { next } else { Point::start(epoch) });
    }

    fn move_to(&mut self, next: Point) {
        let mut standing = self.standing.lock();
        (standing.next, standing.received) = (next, None);
        standing.generation += 1;
    }

    /// The point after the last bunch received. Once an epoch has returned `None`, that is the start of the next.
    pub fn state(&self) -> State {
        let standing = self.standing.lock();
        let point = standing.received.as_ref().map_or_else(|| standing.next.clone(), |(plan, step)| plan.point(*step));
        State::new(self.geometry(), self.setup.tail, &self.identity, point)
    }

    /// Makes the next epoch go on from `state`, at the cost of one fill.
    ///
    /// The loader adopts the state's cache rows unless it was given a cache size. A state from other data or other
    /// settings is refused, and changes nothing.
    pub fn load_state(&mut self, state: &State) -> Result<()> {
        let geometry = self.setup.geometry(Some(state))?;
        let point = state.check(geometry, self.setup.tail, &self.identity)?;
        if geometry == self.geometry() {
            self.engine.pipeline().prepare(point.picking)?;
        } else {
            self.resize(geometry, point.picking)?;
        }
        self.move_to(point);
        Ok(())
    }

    pub(super) fn resize(&mut self, geometry: Geometry, picking: Picking) -> Result<()> {
        // After an error the loader stays in its epoch, and picks as it did.
        let (old, pickings) = (self.geometry(), [picking, self.standing.lock().next.picking]);
        let engine = |geometry| {
            let pipeline = self.setup.pipeline(geometry)?;
            pickings.into_iter().try_for_each(|picking| pipeline.prepare(picking))?;
            Engine::new(pipeline).map(Arc::new)
        };
        match engine(geometry) {
            // The two caches may not fit side by side, so let the smallest one stand in while the old one is freed.
            Err(Error::OutOfMemory { .. }) => {
                self.engine = engine(Geometry { cache_rows: old.bunch_size.min(old.rows), ..old })?;
                match engine(geometry) {
                    Ok(resized) => self.engine = resized,
                    Err(error) => {
                        self.engine = watch::unstoppable(|| engine(old))?;
                        return Err(error);
                    }
                }
            }
            resized => self.engine = resized?,
        }
        self.warn_of_blocks();
        Ok(())
    }

    /// Bunches in a whole epoch, the same on every rank.
    pub fn steps(&self) -> u64 {
        self.fresh_plan().steps()
    }

    /// Rows that this rank delivers in a whole epoch, without padding or repeats.
    pub fn rows(&self) -> u64 {
        let plan = self.fresh_plan();
        plan.rows() - plan.repeats()
    }

    /// Rows that [`Tail::Wrap`] adds to this rank's whole epoch: 0 or 1.
    pub fn repeats(&self) -> u64 {
        self.fresh_plan().repeats()
    }

    /// This loader's rank, and the world size.
    pub fn rank(&self) -> (usize, usize) {
        self.setup.rank()
    }

    /// Rows in a bunch.
    pub fn bunch_size(&self) -> usize {
        self.geometry().bunch_size as usize
    }

    /// What happens to an epoch's last rows.
    pub fn tail(&self) -> Tail {
        self.setup.tail
    }

    /// The columns of a bunch, as they are delivered.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = &Field> {
        self.setup.columns.outputs.iter().map(Output::field)
    }

    /// What is cut from each column that is padded with [`truncate`](crate::Pad::truncate), in one pass over all rows.
    pub fn truncated(&self) -> Vec<Truncated> {
        let mut all = Vec::new();
        for cut in self.setup.columns.outputs.iter().filter_map(|output| output.form.as_ref()?.truncated.as_ref()) {
            if !all.contains(cut) {
                all.push(cut.clone());
            }
        }
        all
    }

    /// The most rows in a fill; for resident data, all rows.
    pub fn cache_rows(&self) -> u64 {
        self.geometry().cache_rows
    }

    /// Whether all rows stay in the cache, rather than stream through it.
    pub fn is_resident(&self) -> bool {
        self.geometry().is_resident()
    }

    /// The device in use; never [`Device::Auto`].
    pub fn device(&self) -> Device {
        self.setup.backend.device()
    }

    /// Whether its rows come straight from the files' pages, and why. That can change on the way, if a GPU's
    /// driver refuses the pages.
    pub fn route(&self) -> Route {
        self.engine.pipeline().route()
    }

    /// How long its epochs have kept their callers waiting for data, in all.
    pub fn waited(&self) -> Duration {
        self.standing.lock().waited
    }

    /// What the user should know, such as why the CPU was chosen. Each also goes to the `log` crate, once.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("columns", &self.fields().map(Field::name).collect::<Vec<_>>())
            .field("bunch_size", &self.bunch_size())
            .field("steps", &self.steps())
            .field("cache_rows", &self.cache_rows())
            .field("rank_of", &self.setup.rank())
            .field("device", &self.device())
            .field("route", &format_args!("{}", self.route()))
            .finish_non_exhaustive()
    }
}
