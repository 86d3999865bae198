//! What a loader's threads share and never change.

use std::collections::HashMap;
use std::sync::Arc;

use super::listing::Lister;
use super::mapped::{MappedFiles, Placed};
use super::remote::RemoteColumns;
use super::route::Route;
use super::streamed::Footprint;
use super::supply::{FillBounds, Portion, Supply, Weights};
use super::upload::Uploads;
use crate::device::{Backend, Cached, InPlace, Memory};
use crate::error::{Result, quoted};
use crate::fill::{Gatherer, Reuse};
use crate::fork::Lazy;
use crate::order::{Blocks, Fill, FillContents, Geometry, Picking, Plan, Point, Tail};

/// Memory for one fill: a column for each supply.
pub(super) type Buffer = Vec<Cached>;

pub(super) struct Pipeline {
    pub backend: Arc<dyn Backend>,
    pub gatherer: Gatherer,
    /// Only if the host must know each slab's rows.
    pub lister: Option<Lister>,
    /// The columns of a fill, each with its name.
    pub supplies: Vec<(String, Arc<Supply>)>,
    pub mapped: MappedFiles,
    /// The columns that were meant to stay in those, but are copied, each with why.
    pub copied: Vec<(String, &'static str)>,
    pub uploads: Uploads,
    pub remote: RemoteColumns,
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
    /// Whether a read may run the user's code.
    pub calls_user: bool,
}

impl Pipeline {
    pub fn plan(&self, point: &Point) -> Arc<Plan> {
        Arc::new(Plan::new(self.geometry, self.tail, point, self.rank, self.world_size))
    }

    pub fn next_epoch(&self, plan: &Plan) -> Arc<Plan> {
        self.plan(&Point::start(plan.epoch().wrapping_add(1)))
    }

    /// Moves a cursor over this rank's rows past the next fill, on into the following epoch. Gives that fill with its
    /// plan, and how many rows are delivered from it.
    pub fn next_fill(&self, (plan, row): &mut (Arc<Plan>, u64)) -> Option<(Arc<Plan>, Fill, u64)> {
        if *row == plan.rows() {
            (*plan, *row) = (self.next_epoch(plan), 0);
        }
        let (first_row, end) = (*row, plan.rows());
        // A rank beyond the number of rows has none in any epoch.
        let first = (first_row < end).then(|| plan.locate(first_row).0)?;
        while let Some((_, run)) =
            (*row < end).then(|| plan.locate(*row)).filter(|(fill, _)| fill.positions == first.positions)
        {
            *row += run.end - run.start;
        }
        Some((plan.clone(), first, *row - first_row))
    }

    /// Whether a read may take any length of time. The consumer then takes no task, so that its waits keep their deadlines.
    pub fn reads_may_stall(&self) -> bool {
        self.calls_user || !self.remote.is_empty()
    }

    /// Finds the columns that come from a server.
    pub fn find_remote(&mut self) -> Result<()> {
        if crate::store::has_opened_remote() {
            let fill = self.first_fill(&self.first_rank_plan())?;
            self.remote = RemoteColumns::of(&self.supplies, &fill, self.geometry);
        }
        Ok(())
    }

    /// The first rank always has rows.
    fn first_rank_plan(&self) -> Arc<Plan> {
        Arc::new(Plan::new(self.geometry, self.tail, &Point::start(0), 0, self.world_size))
    }

    pub fn route(&self) -> Route {
        let route = match self.direct {
            _ if !self.backend.is_host() => self.uploads.route(),
            Some(false) => Route::copied("direct is off"),
            _ => self.route_in_place(),
        };
        if self.uploads.has_uncached() { route.and("cold blocks are read past the page cache") } else { route }
    }

    /// Chooses the way of each column that is copied into `buffer`, by the blocks of the first fill.
    pub fn choose_uploads(&mut self, buffer: &mut Buffer) -> Result<()> {
        let plan = self.plan(&Point::default());
        if plan.rows() == 0 || (self.backend.is_host() && self.geometry.is_resident()) {
            return Ok(());
        }
        let fill = self.first_fill(&plan)?;
        let supplies = self.supplies.iter().map(|(_, supply)| &**supply).enumerate();
        let copied = supplies.filter(|&(index, _)| buffer[index].memory_mut().0.is_some());
        self.uploads.choose(copied, &fill, self.geometry.rows, self.direct)
    }

    /// The route on a device that gathers from the host's memory.
    fn route_in_place(&self) -> Route {
        let copied = self.copied.first().map(|(name, why)| match self.copied.len() - 1 {
            0 => format!("{} is copied: {why}", quoted(name)),
            more => format!("{} and {more} more are copied: {why}", quoted(name)),
        });
        match (self.mapped.is_empty(), copied) {
            (false, None) => Route::direct("the rows are gathered where they lie"),
            (false, Some(copied)) => Route::direct(format!("the rows are gathered where they lie, but {copied}")),
            (true, Some(copied)) => Route::copied(copied),
            (true, None) if self.leaves_in_place() => Route::copied("no column is used where it lies"),
            (true, None) => Route::copied("streamed rows are gathered where they lie only with direct"),
        }
    }

    /// Whether columns stay in their files where they can.
    fn leaves_in_place(&self) -> bool {
        self.backend.policy().gathers_in_place.is_some() && self.direct.unwrap_or(self.geometry.is_resident())
    }

    /// Whether gathers of streamed rows touch files.
    pub fn streams_in_place(&self) -> bool {
        !self.geometry.is_resident() && !self.mapped.is_empty()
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

    /// One buffer for resident data. Two for streaming, so that one loads while the other is gathered from.
    pub fn allocate_buffers(&mut self) -> Result<Vec<Buffer>> {
        let in_place = self.place_columns()?;
        let column = |(index, (name, supply)): (usize, &(String, Arc<Supply>))| {
            supply.allocate(self.bounds, in_place.get(&index).cloned(), |bytes| self.cache_memory(name, bytes))
        };
        let count = if self.geometry.is_resident() { 1 } else { 2 };
        (0..count).map(|_| self.supplies.iter().enumerate().map(column).collect()).collect()
    }

    /// The supplies that stay where they lie, by their index.
    fn place_columns(&mut self) -> Result<HashMap<usize, InPlace>> {
        let mut in_place = HashMap::new();
        if !self.leaves_in_place() {
            return Ok(in_place);
        }
        let plan = self.first_rank_plan();
        let first_fill = if self.geometry.is_resident() { None } else { Some(self.first_fill(&plan)?) };
        for (index, (name, supply)) in self.supplies.iter().enumerate() {
            let placed: Placed = match (supply.source_in_place(), &first_fill) {
                (Some(source), None) => self.mapped.add(source, &*self.backend)?,
                (_, Some(_)) if matches!(**supply, Supply::Ragged(_)) => Err("its rows are ragged"),
                (Some(source), Some(fill)) => {
                    self.mapped.add_streamed(index, source, Footprint::of(supply, fill), &*self.backend)?
                }
                (None, _) if matches!(**supply, Supply::Sparse(_)) => Err("its rows are sparse"),
                (None, _) => continue,
            };
            match placed {
                Ok(column) => drop(in_place.insert(index, column)),
                Err(why) => self.copied.push((name.clone(), why)),
            }
        }
        Ok(in_place)
    }

    /// For a plan that has rows. The other fills are much like it.
    fn first_fill(&self, plan: &Arc<Plan>) -> Result<Portion> {
        let contents = Arc::new(self.contents(plan, &plan.locate(0).0)?);
        Ok(Portion { rows: 0..contents.rows(), contents })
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
