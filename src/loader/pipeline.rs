//! What a loader's threads share and never change.

use std::sync::Arc;

use super::columns::Loaded;
use super::layout::{Extent, InPlace, Piece, Weights};
use super::load::Job;
use crate::device::{Backend, Memory, Segment};
use crate::error::Result;
use crate::fill::{Gatherer, Reuse, Stored};
use crate::fork::Lazy;
use crate::order::{Blocks, Contents, Fill, Geometry, Picking, Plan, Progress, Tail};
use crate::tile::Tile;

/// Memory for one fill: an entry for each loaded column.
pub(super) type Buffer = Vec<Stored>;

pub(super) struct Pipeline {
    pub backend: Arc<dyn Backend>,
    pub gatherer: Gatherer,
    pub loaded: Vec<Loaded>,
    /// For each of those, its tiles if it is gathered straight from them, with no copy in the cache.
    pub in_place: Vec<Option<InPlace>>,
    /// The weights, and their index in `loaded`.
    pub weights: Option<(usize, Arc<Weights>)>,
    /// The blocks that fills pick by them, for each way of picking.
    pub blocks: [Lazy<Arc<Blocks>>; 2],
    pub reuse: Reuse,
    pub geometry: Geometry,
    pub extent: Extent,
    pub tail: Tail,
    pub rank: u64,
    pub world_size: u64,
    pub slab_bunches: u64,
    /// Slabs gathered ahead of the consumer.
    pub depth: usize,
    pub threads: usize,
    /// Whether a read may run the user's code. The consumer then takes no task, so that its waits keep their deadlines.
    pub calls_user: bool,
}

impl Pipeline {
    pub fn plan(&self, progress: &Progress) -> Arc<Plan> {
        Arc::new(Plan::new(self.geometry, self.tail, progress, self.rank, self.world_size))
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
    pub fn contents(&self, plan: &Arc<Plan>, fill: &Fill) -> Contents {
        Contents::new(plan, fill, self.blocks[plan.picking() as usize].get())
    }

    /// What each column asks of a fill. One with no bytes asks nothing.
    pub fn jobs(&self) -> Vec<Job> {
        let job = |(index, column): (usize, &Loaded)| {
            let (layout, in_place) = (column.layout.clone(), self.in_place[index].clone());
            let copied = in_place.is_none() && layout.capacity(self.extent).is_some();
            (layout.source().1 > 0 || layout.has_table()).then_some(Job { index, layout, copied, in_place })
        };
        self.loaded.iter().enumerate().filter_map(job).collect()
    }

    /// One buffer for resident data; two for streaming, so that one loads while the other is gathered from.
    pub fn buffers(&self) -> Result<Vec<Buffer>> {
        let count = if self.geometry.is_resident() { 1 } else { 2 };
        (0..count)
            .map(|_| {
                self.loaded
                    .iter()
                    .zip(&self.in_place)
                    .map(|(column, in_place)| self.allocate(column, in_place.as_ref()))
                    .collect()
            })
            .collect()
    }

    /// Grows the columns of `buffer` that are too small for `contents`. Memory that must not be freed yet goes to
    /// `outgrown`. After an error, a column may be left without any.
    pub fn make_room(&self, buffer: &mut Buffer, contents: &Arc<Contents>, outgrown: &mut Vec<Memory>) -> Result<()> {
        let all = Piece { contents: contents.clone(), rows: 0..contents.rows() };
        for (column, stored) in self.loaded.iter().zip(buffer) {
            let Some(capacity) = column.layout.likely_bytes(self.extent).and(column.layout.capacity(self.extent))
            else {
                continue;
            };
            let needed: u64 = column.layout.byte_runs(&all).map(|bytes| bytes.end - bytes.start).sum();
            if stored.segments.first().is_none_or(|held| (held.memory.len() as u64) < needed) {
                // Freeing waits for the whole device, which must not happen during a graph capture.
                let keep = self.reuse == Reuse::AfterStreams && !self.backend.is_host();
                outgrown.extend(stored.segments.pop().filter(|_| keep).map(|held| held.memory));
                let memory = self.cache_memory(column, needed.saturating_mul(2).min(capacity))?;
                stored.segments.push(Segment { first_row: 0, memory });
            }
        }
        Ok(())
    }

    fn cache_memory(&self, column: &Loaded, bytes: u64) -> Result<Memory> {
        let rows = self.extent.rows;
        let purpose = format!("the cache of column {:?} ({rows} rows of {} bytes)", column.name, bytes / rows);
        self.backend.allocate(usize::try_from(bytes).unwrap_or(usize::MAX), &purpose)
    }

    fn allocate(&self, column: &Loaded, in_place: Option<&InPlace>) -> Result<Stored> {
        let (rows, allocate) = (self.extent.rows, |bytes| self.cache_memory(column, bytes));
        let bytes = column.layout.likely_bytes(self.extent).or(column.layout.capacity(self.extent));
        let segments = match (in_place, bytes) {
            (Some(InPlace { unit_bytes, tiles }), _) => {
                let segment = |next_row: &mut u64, (extent, tile): &(crate::source::Extent, Tile)| {
                    let first_row = std::mem::replace(next_row, *next_row + extent.len() / unit_bytes);
                    Some(Segment { first_row, memory: Memory::lent(tile.clone(), Tile::bytes) })
                };
                tiles.iter().scan(0, segment).collect()
            }
            (None, Some(bytes)) => vec![Segment { first_row: 0, memory: allocate(bytes)? }],
            (None, None) => Vec::new(),
        };
        Ok(Stored { segments, table: column.layout.has_table().then(|| allocate(8 * rows)).transpose()? })
    }
}
