//! The rows of a slab, listed on the host. Buckets need that, and so do shapes that follow from the rows' lengths.
//!
//! It takes nothing from the device or from a load, so a bunch's shape is known before all its fills are there.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::supply::{Portion, Weights};
use crate::device::FillRows;
use crate::error::Result;
use crate::fill::Listing;
use crate::fork::lock;
use crate::memory;
use crate::order::{Fill, FillContents, Plan, Pool, draw};
use crate::transform::Spans;

const PURPOSE: &str = "the list of a slab's rows";

/// The last few things that were made for some positions of a plan. With no plan, it is for all.
struct Recent<T>(Mutex<VecDeque<(Key, Arc<T>)>>);

type Key = Option<(Arc<Plan>, Range<u64>)>;

impl<T> Recent<T> {
    /// Slabs that are gathered at once may lie on both sides of a border.
    const KEPT: usize = 2;

    fn get(&self, key: Key, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let address = |key: &Key| key.as_ref().map(|(plan, positions)| (Arc::as_ptr(plan), positions.clone()));
        let mut recent = lock(&self.0);
        if let Some((_, found)) = recent.iter().find(|(known, _)| address(known) == address(&key)) {
            return Ok(found.clone());
        }
        recent.truncate(Self::KEPT - 1);
        recent.push_front((key, Arc::new(make()?)));
        Ok(recent[0].1.clone())
    }
}

/// What a fill holds.
struct Index {
    rows: FillRows,
    /// The table to draw from, if there are weights.
    draws: Vec<u64>,
}

impl Index {
    fn new(contents: Arc<FillContents>, weights: Option<&Weights>) -> Result<Self> {
        let (all, mut draws) = (Portion { rows: 0..contents.rows(), contents }, Vec::new());
        if let Some(weights) = weights {
            draws = memory::filled(all.len() as usize, 0, "the host's table of a fill's weights")?;
            weights.table(&all, &mut draws)?;
        }
        Ok(Self { rows: FillRows::new(all.runs())?, draws })
    }

    /// Appends the rows that the shuffle or the draws put at `positions` of `fill`.
    fn list(&self, fill: &Fill, positions: Range<u64>, listing: &mut Listing) -> Result<()> {
        let before = listing.cache_rows.len();
        memory::resize(&mut listing.cache_rows, before + (positions.end - positions.start) as usize, 0, PURPOSE)?;
        let cache_rows = &mut listing.cache_rows[before..];
        match fill.draws {
            Some(key) => cache_rows.iter_mut().zip(positions).for_each(|(row, position)| {
                *row = draw::settle(&self.draws, draw::toss(key, position, fill.order.rows()));
            }),
            None => fill.order.apply_run(positions.start, cache_rows, |_, _| {}),
        }
        memory::reserve(&mut listing.data_rows, cache_rows.len(), PURPOSE)?;
        listing.data_rows.extend(cache_rows.iter().map(|&row| self.rows.rest_of_block(row).start));
        Ok(())
    }

    /// The rows of a pool of `fill`, in bunches of like length.
    fn arrange(&self, fill: &Fill, pool: &Pool, lengths: &Spans) -> Result<Listing> {
        let (first, mut shuffled) = (fill.positions.start, Listing::default());
        self.list(fill, pool.positions.start - first..pool.positions.end - first, &mut shuffled)?;
        let order = pool.arrange(|nth| lengths.length(shuffled.data_rows[nth]))?;
        let arranged = |rows: &[u64]| memory::collect(order.iter().map(|&nth| rows[nth]), PURPOSE);
        Ok(Listing { cache_rows: arranged(&shuffled.cache_rows)?, data_rows: arranged(&shuffled.data_rows)? })
    }
}

pub(super) struct Lister {
    /// The lengths that bunches are bucketed by.
    bucket: Option<Spans>,
    weights: Option<Arc<Weights>>,
    resident: bool,
    fills: Recent<Index>,
    pools: Recent<Listing>,
}

impl Lister {
    pub fn new(bucket: Option<Spans>, weights: Option<Arc<Weights>>, resident: bool) -> Self {
        Self { bucket, weights, resident, fills: Recent(Mutex::default()), pools: Recent(Mutex::default()) }
    }

    /// The rows that this rank delivers in `steps` of `plan`. `contents` gives those that one of its fills loads.
    pub fn list(
        &self,
        plan: &Arc<Plan>,
        steps: Range<u64>,
        contents: impl Fn(&Fill) -> Result<FillContents>,
    ) -> Result<Listing> {
        let (first, end, mut listing) = (plan.rows_until(steps.start), plan.rows_until(steps.end), Listing::default());
        while let Some(row) = Some(first + listing.cache_rows.len() as u64).filter(|&row| row < end) {
            let (fill, run) = plan.locate(row);
            let key = (!self.resident).then(|| (plan.clone(), fill.positions.clone()));
            let index = self.fills.get(key, || Index::new(contents(&fill)?.into(), self.weights.as_deref()))?;
            let (position, count) = (fill.positions.start + run.start, (run.end - run.start).min(end - row));
            let bucket = self.bucket.as_ref().filter(|_| !plan.is_repeat(row));
            match bucket.map(|lengths| (lengths, plan.pool_at(position))) {
                Some((lengths, Ok(pool))) => {
                    let key = Some((plan.clone(), pool.positions.clone()));
                    let arranged = self.pools.get(key, || index.arrange(&fill, &pool, lengths))?;
                    let start = (position - pool.positions.start) as usize;
                    let part = start..arranged.cache_rows.len().min(start + count as usize);
                    memory::extend(&mut listing.cache_rows, &arranged.cache_rows[part.clone()], PURPOSE)?;
                    memory::extend(&mut listing.data_rows, &arranged.data_rows[part], PURPOSE)?;
                }
                Some((_, Err(unsorted))) => {
                    index.list(&fill, run.start..run.start + count.min(unsorted), &mut listing)?;
                }
                None => index.list(&fill, run.start..run.start + count, &mut listing)?,
            }
        }
        Ok(listing)
    }
}
