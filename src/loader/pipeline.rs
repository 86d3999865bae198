//! What a loader's threads share and never change.

use std::sync::Arc;

use super::mapped::MappedFiles;
use super::route::Route;
use super::supply::{FillBounds, Portion, Supply, Weights};
use super::upload::Uploads;
use crate::device::{Backend, Cached, Memory};
use crate::error::Result;
use crate::fill::{Gatherer, Reuse};
use crate::fork::Lazy;
use crate::order::{Blocks, Fill, FillContents, Geometry, Picking, Plan, Point, Tail};

/// Memory for one fill: a column for each supply.
pub(super) type Buffer = Vec<Cached>;

pub(super) struct Pipeline {
    pub backend: Arc<dyn Backend>,
    pub gatherer: Gatherer,
    /// The columns of a fill, each with its name.
    pub supplies: Vec<(String, Arc<Supply>)>,
    pub mapped: MappedFiles,
    pub uploads: Uploads,
    /// The weights, and their index in `supplies`.
    pub weights: Option<(usize, Arc<Weights>)>,
    /// The blocks that fills pick by them, for each way of picking.
    pub blocks: [Lazy<Arc<Blocks>>; 2],
    pub reuse: Reuse,
    pub geometry: Geometry,
    pub bounds: FillBounds,
    pub tail: Tail,
    pub rank: u64,
    pub world_size: u64,
    pub slab_bunches: u64,
    /// Slabs gathered ahead of the consumer.
    pub depth: usize,
    pub threads: usize,
    /// The user's choice of [`Route`], if any.
    pub direct: Option<bool>,
    /// Whether a read may run the user's code. The consumer then takes no task, so that its waits keep their deadlines.
    pub calls_user: bool,
}

impl Pipeline {
    pub fn plan(&self, point: &Point) -> Arc<Plan> {
        Arc::new(Plan::new(self.geometry, self.tail, point, self.rank, self.world_size))
    }

    pub fn route(&self) -> Route {
        let route = match self.direct {
            _ if !self.backend.is_host() => self.uploads.route(),
            Some(false) => Route::copied("direct is off"),
            _ if self.mapped.is_empty() => Route::copied("no column is used where it lies"),
            _ => Route::direct("the rows are gathered where they lie"),
        };
        if self.uploads.has_uncached() { route.and("cold blocks are read past the page cache") } else { route }
    }

    /// Chooses the way of each column that is copied into `buffer`, by the blocks of the first fill.
    pub fn choose_uploads(&mut self, buffer: &mut Buffer) -> Result<()> {
        let plan = self.plan(&Point::default());
        if plan.rows() == 0 || (self.backend.is_host() && self.geometry.is_resident()) {
            return Ok(());
        }
        let contents = Arc::new(self.contents(&plan, &plan.locate(0).0)?);
        let fill = Portion { rows: 0..contents.rows(), contents };
        let supplies = self.supplies.iter().map(|(_, supply)| &**supply).enumerate();
        let copied = supplies.filter(|&(index, _)| buffer[index].memory_mut().0.is_some());
        self.uploads.choose(copied, &fill, self.geometry.rows, self.direct)
    }

    /// The longest chunk that user code may be asked for whole. That is never more than a fill.
    pub fn whole_chunk_rows(&self) -> u64 {
        let Geometry { min_block_rows, cache_rows, .. } = self.geometry;
        if min_block_rows <= cache_rows { cache_rows } else { 1 }
    }

    /// Readies it for epochs that pick their blocks in this way.
    pub fn prepare(&self, picking: Picking) -> Result<()> {
        let Some((_, weights)) = &self.weights else { return Ok(()) };
        self.blocks[picking as usize].get_or_make(|| weights.blocks(self.geometry, picking).map(Arc::new)).map(drop)
    }

    /// The rows that a fill of `plan` loads. Its way of picking has been prepared.
    pub fn contents(&self, plan: &Arc<Plan>, fill: &Fill) -> Result<FillContents> {
        FillContents::new(plan, fill, self.blocks[plan.picking() as usize].get())
    }

    /// One buffer for resident data, whose columns stay in place where they can. Two for streaming, so that one loads
    /// while the other is gathered from.
    pub fn allocate_buffers(&mut self) -> Result<Vec<Buffer>> {
        let resident = self.geometry.is_resident();
        let mut mapped = MappedFiles::default();
        let mut column = |(name, supply): &(String, Arc<Supply>)| {
            let in_place = match supply.source_in_place().filter(|_| resident && self.direct != Some(false)) {
                Some(source) => mapped.add(source, &*self.backend)?,
                None => None,
            };
            supply.allocate(self.bounds, in_place, |bytes| self.cache_memory(name, bytes))
        };
        let count = if resident { 1 } else { 2 };
        let buffers = (0..count).map(|_| self.supplies.iter().map(&mut column).collect()).collect();
        self.mapped = mapped;
        buffers
    }

    /// Grows the columns of `buffer` that are too small for `contents`. Memory that must not be freed yet goes to
    /// `outgrown`. After an error, a column may be left without any.
    pub fn make_room(
        &self,
        buffer: &mut Buffer,
        contents: &Arc<FillContents>,
        outgrown: &mut Vec<Memory>,
    ) -> Result<()> {
        let all = Portion { contents: contents.clone(), rows: 0..contents.rows() };
        for ((name, supply), cached) in self.supplies.iter().zip(buffer) {
            let Some((capacity, memory)) = supply.grows_to(self.bounds).zip(cached.memory_mut().0) else { continue };
            let needed: u64 = supply.byte_runs(&all).map(|bytes| bytes.end - bytes.start).sum();
            if (memory.len() as u64) < needed {
                outgrown.extend(Some(std::mem::take(memory)).filter(|_| self.reuse.forbids_freeing(&*self.backend)));
                *memory = self.cache_memory(name, needed.saturating_mul(2).min(capacity))?;
            }
        }
        Ok(())
    }

    fn cache_memory(&self, name: &str, bytes: u64) -> Result<Memory> {
        let rows = self.bounds.rows;
        let purpose = format!("the cache of column {name:?} ({rows} rows of {} bytes)", bytes / rows);
        self.backend.allocate(usize::try_from(bytes).unwrap_or(usize::MAX), &purpose)
    }
}
