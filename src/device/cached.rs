//! A column as a device holds it, and what a gather is told.

use super::in_place::InPlace;
use super::memory::{Memory, Origin, Target};
use crate::order::Bijection;
use crate::transform::Transform;

/// One column of a fill, on the device. A table has a u64 for each cache row.
pub(crate) enum Cached {
    /// Rows end to end.
    Dense(Bytes),
    /// The table `ends` holds the number of entries up to the end of each row.
    Sparse { entries: Memory, ends: Memory },
    /// As for sparse rows, but an entry is a step along the row's first axis.
    Ragged { entries: Bytes, ends: Memory },
    /// The table `places` holds each row's [`Place`](super::Place) among the frames.
    Windows { frames: Bytes, frame_bytes: usize, places: Memory },
    /// Each row is its own number in the cache.
    Numbers,
    /// Each row is `true`.
    Present,
    /// The table of [`Order::Drawn`]. It is not delivered.
    Weights(Memory),
    /// Stands for a column that is only checked.
    Nothing,
}

/// Where a column's rows or frames are.
pub(crate) enum Bytes {
    Copied(Memory),
    /// Only for a device whose policy gathers in place.
    InPlace(InPlace),
}

impl Bytes {
    fn copy_mut(&mut self) -> Option<&mut Memory> {
        match self {
            Self::Copied(memory) => Some(memory),
            Self::InPlace(_) => None,
        }
    }
}

impl Cached {
    /// What a load writes: the copy of its bytes, and its table.
    pub fn memory_mut(&mut self) -> (Option<&mut Memory>, Option<&mut Memory>) {
        match self {
            Self::Dense(rows) => (rows.copy_mut(), None),
            Self::Sparse { entries, ends } => (Some(entries), Some(ends)),
            Self::Ragged { entries, ends } => (entries.copy_mut(), Some(ends)),
            Self::Windows { frames, places, .. } => (frames.copy_mut(), Some(places)),
            Self::Weights(table) => (None, Some(table)),
            Self::Numbers | Self::Present | Self::Nothing => (None, None),
        }
    }

    pub fn is_in_place(&self) -> bool {
        match self {
            Self::Dense(bytes) | Self::Ragged { entries: bytes, .. } | Self::Windows { frames: bytes, .. } => {
                matches!(bytes, Bytes::InPlace(_))
            }
            Self::Sparse { .. } | Self::Numbers | Self::Present | Self::Weights(_) | Self::Nothing => false,
        }
    }
}

/// How a position becomes a cache row.
#[derive(Clone, Copy)]
pub(crate) enum Order<'a> {
    Permuted(&'a Bijection),
    /// By weight, from a table with a u64 for each of `rows`.
    Drawn {
        key: u64,
        rows: u64,
        table: &'a Memory,
    },
    /// By a table that has one of `rows` for each position.
    Listed {
        rows: u64,
        table: &'a Memory,
    },
}

impl Order<'_> {
    /// The rows of the cache.
    pub fn rows(self) -> u64 {
        match self {
            Self::Permuted(order) => order.rows(),
            Self::Drawn { rows, .. } | Self::Listed { rows, .. } => rows,
        }
    }
}

/// Where [`Backend::scatter`](super::Backend::scatter) writes rows.
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) struct Spaced<'a> {
    pub target: Target<'a>,
    /// From one of the target's rows to the next.
    pub stride: usize,
    /// Each row's [`Place`](super::Place) in the target. Without them, rows keep their order.
    pub places: Option<Origin<'a>>,
}

/// One column of a gather.
pub(crate) struct GatherColumn<'a> {
    /// Dense, sparse, windows or numbers. The others need no gather.
    pub cached: &'a Cached,
    pub transform: &'a Transform,
    /// The transform's means and then its scales, where it has one for each element.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub tables: Option<&'a Memory>,
    pub target: Target<'a>,
}
