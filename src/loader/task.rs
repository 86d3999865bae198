//! The work that a schedule hands out. Any thread runs it, outside the engine's lock.

use std::ops::Range;
use std::sync::Arc;

use super::load::{Read, Seal, Verify};
use super::pipeline::{Buffer, Pipeline};
use crate::device::{Cached, FillRows, Order};
use crate::error::Result;
use crate::fill::{Bunches, Draft};
use crate::order::{Fill, Plan, Tail};

/// Work for any thread.
pub(super) enum Task {
    Read(Read),
    Verify(Verify),
    Seal(Seal),
    Gather(Box<Gather>),
}

/// Gathers a slab, or the part of one bunch that lies in one fill.
pub(super) struct Gather {
    pub draft: Option<Draft>,
    /// The plan, and the step of the slab's first bunch.
    pub start: (Arc<Plan>, u64),
    pub rows: Option<(Arc<Buffer>, Fill, Range<u64>)>,
    /// Whether the rows are the repeat that ends an epoch.
    pub repeat: bool,
    /// The bunches that the slab then has, or 0 if a part is still to come.
    pub bunches: u64,
}

/// What a task leaves behind.
pub(super) enum Outcome {
    Read,
    Sealed(Option<Arc<FillRows>>),
    Part(Draft),
    Slab(Bunches),
}

impl Task {
    pub fn run(self, pipeline: &Pipeline) -> Result<Outcome> {
        match self {
            Self::Read(read) => read.run(pipeline).map(|()| Outcome::Read),
            Self::Verify(verify) => verify.run(pipeline).map(|()| Outcome::Read),
            Self::Seal(seal) => seal.run(pipeline).map(Outcome::Sealed),
            Self::Gather(gather) => gather.run(pipeline),
        }
    }
}

impl Gather {
    fn run(self, pipeline: &Pipeline) -> Result<Outcome> {
        let Pipeline { gatherer, tail, weights, .. } = pipeline;
        if pipeline.streams_in_place() {
            pipeline.mapped.check_now_and_then()?;
        }
        let mut draft = match (self.draft, &pipeline.lister, &self.start) {
            (Some(draft), ..) => draft,
            (None, None, _) => gatherer.begin()?,
            (None, Some(lister), (plan, step)) => {
                let bunches = self.bunches.max(1);
                let listing = lister.list(plan, *step..step + bunches, |fill| pipeline.contents(plan, fill))?;
                gatherer.begin_listed(listing, bunches, *tail == Tail::Pad)?
            }
        };
        if let Some((buffer, fill, positions)) = self.rows {
            let order = match fill.draws.zip(weights.as_ref()) {
                Some((key, &(index, _))) => {
                    let Cached::Weights(table) = &buffer[index] else { unreachable!("the weights lie there") };
                    Order::Drawn { key, rows: fill.order.rows(), table }
                }
                None => Order::Permuted(&fill.order),
            };
            draft.chance = self.start.0.chance(&fill, positions.start);
            gatherer.gather(&mut draft, &buffer, order, positions)?;
            if self.repeat {
                gatherer.mark_repeat(&mut draft, &buffer)?;
            }
        }
        match self.bunches {
            0 => Ok(Outcome::Part(draft)),
            bunches => gatherer.finish(draft, bunches, *tail == Tail::Pad).map(Outcome::Slab),
        }
    }
}
