//! One rank's epoch: which positions it takes, which fills hold them, and which rows those fills load.
//!
//! An epoch lays all rows out at the *positions* `0..rows`. Ranks take contiguous shares of the positions. Resident
//! data is one fill that spans them all. Streamed data is cut into blocks, the permuted blocks form a *stream*, and
//! each share is cut into fills. A fill loads the part of the stream that has its own positions, and permutes it.
//!
//! A weighted epoch has a position for each draw instead, and its fills pick their blocks by weight.

use std::ops::Range;

use super::bijection::{Bijection, Purpose, key};
use super::bucket::{POOL_BUNCHES, Pool};
use super::chance::Chance;
use super::geometry::{Geometry, MIXED_BLOCKS};
use super::pick::Picking;
use super::shares::{Positions, Shares};
use super::step::Step;
use super::tail::Tail;

/// A point in an epoch, the same on every rank.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Point {
    pub epoch: u64,
    /// Each world size that the epoch has run at, in turn, with the steps taken at it.
    pub steps: Vec<(u64, u64)>,
    /// How the weighted fills of this epoch pick their blocks.
    pub picking: Picking,
}

impl Point {
    pub fn start(epoch: u64) -> Self {
        Self { epoch, ..Self::default() }
    }

    /// The first count of steps that goes past the epoch's end, with the steps that there were to take.
    pub fn overrun(&self, geometry: Geometry, tail: Tail) -> Option<(u64, u64)> {
        let mut rows = geometry.positions();
        for &(world, steps) in &self.steps {
            let most = Shares { rows, world }.steps(geometry.bunch_size, tail);
            if steps > most {
                return Some((steps, most));
            }
            rows = rows.saturating_sub(steps * geometry.bunch_size * world);
        }
        None
    }
}

/// One load of the cache.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fill {
    /// The positions that it serves. Without weights they are also the part of the stream that it loads.
    pub positions: Range<u64>,
    /// From a position, counted from the fill's first, to a row of the cache.
    pub order: Bijection,
    /// The key of a weighted fill's draws. They replace `order`, which then only counts the cache's rows.
    pub draws: Option<u64>,
}

/// One rank's part in one epoch.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    geometry: Geometry,
    tail: Tail,
    epoch: u64,
    rank: u64,
    picking: Picking,
    /// The steps taken at earlier world sizes.
    earlier: Vec<(u64, u64)>,
    /// The shares at the epoch's first world size. They fix the fills, and with them one order for all ranks.
    first_shares: Shares,
    fills_per_share: u64,
    block_rows: u64,
    blocks: Bijection,
    /// Where in the stream the data's last block ends, and the rows that it lacks.
    short_block: (u64, u64),
    /// The shares, at the present world size, of what the earlier steps left.
    shares: Shares,
    mine: Positions,
    /// Whether the last of `mine` is a repeat, which wraps around to the epoch's start.
    wraps: bool,
    first_step: u64,
}

impl Plan {
    /// The plan of `rank` from `point` on. The data must have rows.
    pub fn new(geometry: Geometry, tail: Tail, point: &Point, rank: u64, world: u64) -> Self {
        let Geometry { bunch_size, cache_rows, min_block_rows, shuffle, seed, .. } = geometry;
        let rows = geometry.positions();
        let mut earlier: Vec<_> = point.steps.iter().copied().filter(|&(_, steps)| steps > 0).collect();
        let first_step = earlier.pop_if(|(size, _)| *size == world).map_or(0, |(_, steps)| steps);

        let mut left: Positions = std::iter::once(0..rows).collect();
        for &(world, steps) in &earlier {
            let shares = Shares { rows: left.len(), world };
            let untaken = |share: Range<u64>| share.start.saturating_add(steps.saturating_mul(bunch_size))..share.end;
            let untaken = (0..world).map(|rank| untaken(shares.of(rank))).filter(|rest| !rest.is_empty());
            left = untaken.flat_map(|rest| left.slice(rest)).collect();
        }
        let shares = Shares { rows: left.len(), world };
        let repeat = shares.short_before(rank).filter(|_| tail == Tail::Wrap).map(|nth| nth % rows..nth % rows + 1);

        let first_shares = Shares { rows, world: earlier.first().map_or(world, |&(world, _)| world) };
        let steps = first_shares.all_steps(bunch_size);
        let fills_per_share = if geometry.is_resident() { 1 } else { steps.div_ceil(cache_rows / bunch_size) };
        // The smallest fill is the last of the smallest share, or one of those that got no spare bunch.
        let last_start = (steps - steps.div_ceil(fills_per_share)) * bunch_size;
        let smallest_fill = (steps / fills_per_share * bunch_size).min((rows / first_shares.world) - last_start);
        let block_rows = if shuffle && !geometry.is_resident() {
            (smallest_fill / MIXED_BLOCKS / min_block_rows).max(1).saturating_mul(min_block_rows).min(rows)
        } else {
            rows
        };
        let blocks = Bijection::new(rows.div_ceil(block_rows), key(Purpose::Blocks, seed, point.epoch, 0));
        let lacking = blocks.rows() * block_rows - rows;
        let short_block = ((blocks.invert(blocks.rows() - 1) + 1) * block_rows - lacking, lacking);

        let mut plan = Self {
            geometry,
            tail,
            epoch: point.epoch,
            rank,
            picking: point.picking,
            earlier,
            first_shares,
            fills_per_share,
            block_rows,
            blocks,
            short_block,
            shares,
            wraps: repeat.is_some(),
            mine: left.slice(shares.of(rank)).chain(repeat).collect(),
            first_step,
        };
        plan.first_step = first_step.min(plan.steps());
        plan
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn picking(&self) -> Picking {
        self.picking
    }

    /// The step at which the plan was taken up.
    pub fn first_step(&self) -> u64 {
        self.first_step
    }

    /// The step at which the epoch ends, on every rank.
    pub fn steps(&self) -> u64 {
        self.shares.steps(self.geometry.bunch_size, self.tail)
    }

    /// The rows that this rank delivers in its first `steps` steps, with a repeat but without padding.
    pub fn rows_until(&self, steps: u64) -> u64 {
        (steps.min(self.steps()) * self.geometry.bunch_size).min(self.mine.len())
    }

    /// The rows that this rank delivers in all, with a repeat but without padding.
    pub fn rows(&self) -> u64 {
        self.rows_until(self.steps())
    }

    /// How many of those rows are repeats: the last one, or none.
    pub fn repeats(&self) -> u64 {
        self.wraps.into()
    }

    /// Whether this rank's `row`th row is a repeat.
    pub fn is_repeat(&self, row: u64) -> bool {
        self.wraps && row + 1 == self.mine.len()
    }

    /// The rows of this rank's share that the tail drops.
    pub fn discarded(&self) -> u64 {
        self.mine.len() - self.rows()
    }

    /// Where the epoch stands after `step` steps of this plan.
    pub fn point(&self, step: u64) -> Point {
        let latest = (step > 0).then_some((self.shares.world, step));
        Point { epoch: self.epoch, steps: self.earlier.iter().copied().chain(latest).collect(), picking: self.picking }
    }

    /// The step that follows `step` steps of this plan.
    pub fn step(&self, step: u64) -> Step {
        let number = self.earlier.iter().fold(step, |sum, (_, steps)| sum + steps);
        Step { loader_seed: self.geometry.seed, epoch: self.epoch, rank: self.rank, number }
    }

    /// For the rows of `fill` from its `position` on.
    pub fn chance(&self, fill: &Fill, position: u64) -> Chance {
        Chance::new(self.geometry.seed, self.epoch, fill.draws.map(|_| fill.positions.start + position))
    }

    /// The fill with this rank's `row`th row, and the positions within it of that row and of those that follow
    /// without a break.
    pub fn locate(&self, row: u64) -> (Fill, Range<u64>) {
        let run = self.mine.slice(row..self.rows()).next().expect("the rank delivers this row");
        let fill = self.fill_at(run.start);
        let within = run.start - fill.positions.start..run.end.min(fill.positions.end) - fill.positions.start;
        if self.is_repeat(row) && !self.geometry.is_resident() && fill.draws.is_none() {
            // Its fill is long gone, or another rank's, so the row is loaded on its own.
            let at = fill.positions.start + fill.order.apply(within.start);
            return (Fill { positions: at..at + 1, order: Bijection::identity(1), draws: None }, 0..1);
        }
        (fill, within)
    }

    fn fill_at(&self, position: u64) -> Fill {
        let Geometry { bunch_size, cache_rows, shuffle, seed, draws, .. } = self.geometry;
        let (number, positions) = if self.geometry.is_resident() {
            (0, 0..self.geometry.positions())
        } else {
            let rank = self.first_shares.rank_at(position);
            let share = self.first_shares.of(rank);
            let (steps, fills) =
                (u128::from(self.first_shares.all_steps(bunch_size)), u128::from(self.fills_per_share));
            // Fill i starts at step floor(i * steps / fills), so sizes differ by one bunch at most.
            let fill = ((u128::from((position - share.start) / bunch_size) + 1) * fills - 1) / steps;
            let start = |fill: u128| (share.start + (fill * steps / fills) as u64 * bunch_size).min(share.end);
            (rank * self.fills_per_share + fill as u64, start(fill)..start(fill + 1))
        };
        if draws.is_some() {
            let order = Bijection::identity(cache_rows - cache_rows % self.geometry.drawn_block_rows(self.picking));
            return Fill { positions, order, draws: Some(key(Purpose::Draws, seed, self.epoch, number)) };
        }
        let rows = positions.end - positions.start;
        let order = match shuffle {
            true => Bijection::new(rows, key(Purpose::Rows, seed, self.epoch, number)),
            false => Bijection::identity(rows),
        };
        Fill { positions, order, draws: None }
    }

    /// The pool that has `position`. The rows after the last step that is whole on every rank are in none, so that those
    /// which a tail drops are random ones; for those it gives the positions that are left in their share.
    pub fn pool_at(&self, position: u64) -> Result<Pool, u64> {
        let Geometry { bunch_size, seed, .. } = self.geometry;
        let share = self.first_shares.of(self.first_shares.rank_at(position));
        let step_at = |position: u64| (position.clamp(share.start, share.end) - share.start) / bunch_size;
        let (fill, whole_steps) = (self.fill_at(position).positions, self.first_shares.steps(bunch_size, Tail::Drop));
        let (first, end, step) = (step_at(fill.start), step_at(fill.end).min(whole_steps), step_at(position));
        if step >= end {
            return Err(share.end - position);
        }
        // As with fills, sizes differ by one bunch at most.
        let (steps, pools) = (u128::from(end - first), u128::from((end - first).div_ceil(POOL_BUNCHES)));
        let pool = ((u128::from(step - first) + 1) * pools - 1) / steps;
        let [start, end] = [pool, pool + 1].map(|pool| first + (pool * steps / pools) as u64);
        let positions = share.start + start * bunch_size..share.start + end * bunch_size;
        Ok(Pool { positions, bunch_size, key: key(Purpose::Buckets, seed, self.epoch, start) })
    }

    /// The rows of the data that lie at `part` of the stream, one range for each block.
    pub fn stream(&self, part: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let (short_end, lacking) = self.short_block;
        let mut at = part.start;
        std::iter::from_fn(move || {
            (at < part.end).then(|| {
                let padded = if at < short_end { at } else { at + lacking };
                let block_start = self.blocks.apply(padded / self.block_rows) * self.block_rows;
                let start = block_start + padded % self.block_rows;
                let end = (block_start + self.block_rows).min(self.geometry.rows).min(start + (part.end - at));
                at += end - start;
                start..end
            })
        })
    }

    /// How many blocks a fill mixes, where the storage's blocks keep it from mixing enough.
    pub fn poor_mixing(&self) -> Option<u64> {
        let Geometry { shuffle, min_block_rows, .. } = self.geometry;
        let Fill { order, draws, .. } = self.fill_at(0);
        let blocks =
            order.rows().div_ceil(draws.map_or(self.block_rows, |_| self.geometry.drawn_block_rows(self.picking)));
        (shuffle && order.rows() < self.geometry.rows && min_block_rows > 1 && blocks < MIXED_BLOCKS).then_some(blocks)
    }
}
