//! Steps that apply in the order written: those on images, and arithmetic on rows.
//!
//! Whatever the order, they resolve to one pass. A [`Route`] finds the stored element behind each delivered one, and a
//! list of [`Op`]s then works on its value.

mod arithmetic;
mod image;
mod methods;
mod moves;
mod options;
mod picked;
mod place;
mod reindex;
mod resolve;
mod written;

pub(crate) use arithmetic::Op;
#[cfg(feature = "cpu")]
pub(crate) use image::Axis;
pub(crate) use image::Image;
pub(crate) use moves::Move;
#[cfg(feature = "cuda")]
pub(crate) use moves::{MAX_MOVES, Resize};
pub use options::{Crop, Flip, ResizedCrop, Size};
pub(crate) use picked::Picked;
pub use place::Place;
pub(super) use resolve::resolve;
pub(super) use written::{Step, Written};
#[cfg(feature = "cpu")]
pub(crate) use {image::Drawn, moves::taps};

use crate::error::Result;
use crate::memory;
use reindex::PURPOSE;

/// The most steps of arithmetic on one column.
pub(crate) const MAX_OPS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Route {
    Picked(Picked),
    Image(Image),
}

/// A column's steps, checked against it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Steps {
    pub route: Route,
    /// Their tables go by the elements of a delivered row.
    pub ops: Vec<Op>,
    /// Whether values pass through f32. Otherwise they are copied or cast as they are stored.
    pub computes: bool,
}

impl Steps {
    pub fn is_random(&self) -> bool {
        matches!(&self.route, Route::Image(image) if image.is_random())
    }

    /// The tables that a device needs, some of them empty: means, scales, and then those of a [`Picked`].
    pub fn tables(&self) -> [&[u32]; 6] {
        let mut tables = [&[][..]; 6];
        if let Some((means, scales)) = self.ops.iter().find_map(Op::tables) {
            (tables[0], tables[1]) = (bytemuck::cast_slice(means), bytemuck::cast_slice(scales));
        }
        if let Route::Picked(Picked { sources, places, repeats, counts, .. }) = &self.route {
            tables[2..].copy_from_slice(&[sources, places, repeats, counts].map(Vec::as_slice));
        }
        tables
    }

    /// The first op that has tables, or their count, and what the ops before it make of a zero.
    pub fn zero(&self) -> (usize, f32) {
        let (stage, mut zero) = (self.ops.iter().take_while(|op| op.tables().is_none()).count(), [0.0]);
        self.ops[..stage].iter().for_each(|op| op.apply(&mut zero));
        (stage, zero[0])
    }

    /// The stored element behind each of the `elements` that are delivered. No step may be random.
    pub fn sources(&self, elements: usize) -> Result<Vec<u32>> {
        match &self.route {
            Route::Picked(picked) => memory::collect((0..elements).map(|at| picked.source(at) as u32), PURPOSE),
            Route::Image(image) => memory::collect(image.sources(), PURPOSE),
        }
    }
}
