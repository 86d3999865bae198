//! The kinds of supply, and all that a fill asks of one. Every match names every kind, so none can be forgotten.

use std::ops::Range;
use std::sync::Arc;

use super::dense::Dense;
use super::entry_check::EntryCheck;
use super::labels::Labels;
use super::portion::{FillBounds, Portion};
use super::sparse::Entries;
use super::weights::Weights;
use super::windows::Frames;
use crate::dataset::Column;
use crate::device::{Bytes, Cached, InPlace, Memory};
use crate::error::Result;
use crate::source::Source;
use crate::view::{Checksums, Layout};

/// How every fill gets one of its columns. On the device, each becomes the [`Cached`] of its kind.
#[derive(Debug)]
pub(in crate::loader) enum Supply {
    Dense(Dense),
    Sparse(Entries),
    Ragged(Entries),
    /// Windows and splices.
    Windows(Box<Frames>),
    /// Each row's place in the cache, which needs no reading.
    Numbers,
    /// True for every row.
    Present,
    Weights(Arc<Weights>),
    /// A check that holds nothing.
    Labels(Box<Labels>),
    /// The same for rows of any length.
    EntryCheck(Box<EntryCheck>),
}

impl Supply {
    /// For the rows of `column`, without their neighbours. Sparse rows stay so if the gather `takes_entries`.
    pub fn of(column: &Column, takes_entries: bool) -> Result<Self> {
        let view = column.view();
        Ok(match &view.layout {
            Layout::Sparse(rows) if takes_entries => {
                Self::Sparse(Entries::new(rows.opened()?.clone(), view.block_rows)?)
            }
            Layout::Windows(windows, picks) => Self::Windows(Frames::of_windows(column, windows, picks)?.into()),
            Layout::Dense(_) | Layout::Sparse(_) | Layout::Ragged(_) => Self::Dense(Dense::of(view)),
        })
    }

    /// The source that a load reads, unless it would find nothing there and write no table.
    pub fn source(&self) -> Option<&dyn Source> {
        match self {
            Self::Dense(rows) => (rows.row_bytes > 0).then_some(&*rows.source),
            Self::Sparse(entries) | Self::Ragged(entries) => Some(entries.source()),
            Self::EntryCheck(check) => Some(&*check.entries),
            Self::Windows(frames) => Some(frames.source()),
            Self::Weights(weights) => Some(&*weights.values.source),
            Self::Labels(labels) => Some(&*labels.rows.source),
            Self::Numbers | Self::Present => None,
        }
    }

    /// The source, if a gather can take resident rows from where its bytes lie.
    pub fn source_in_place(&self) -> Option<&dyn Source> {
        match self {
            Self::Dense(_) | Self::Ragged(_) | Self::Windows(_) => self.source(),
            Self::Sparse(_)
            | Self::Numbers
            | Self::Present
            | Self::Weights(_)
            | Self::Labels(_)
            | Self::EntryCheck(_) => None,
        }
    }

    /// The length of the source, if its rows all have one length.
    pub fn dense_bytes(&self) -> Option<u64> {
        match self {
            Self::Dense(rows) => Some(rows.rows * rows.row_bytes),
            Self::Labels(labels) => Some(labels.rows.rows * labels.rows.row_bytes),
            Self::Weights(weights) => Some(weights.values.rows * weights.values.row_bytes),
            Self::Sparse(_)
            | Self::Ragged(_)
            | Self::Windows(_)
            | Self::Numbers
            | Self::Present
            | Self::EntryCheck(_) => None,
        }
    }

    /// Whether it is known that a read checks all that it takes, and so widens a block to the borders of checksums.
    pub fn has_checksums(&self) -> bool {
        match self {
            Self::Dense(rows) => rows.checksums == Checksums::All,
            Self::Windows(frames) => frames.checksums() == Checksums::All,
            Self::Sparse(_)
            | Self::Numbers
            | Self::Present
            | Self::Weights(_)
            | Self::Ragged(_)
            | Self::Labels(_)
            | Self::EntryCheck(_) => false,
        }
    }

    /// Where the bytes of `portion` lie in the source, in the cache's order.
    pub fn byte_runs<'a>(&'a self, portion: &'a Portion) -> Box<dyn Iterator<Item = Range<u64>> + 'a> {
        match self {
            Self::Dense(rows) => Box::new(rows.byte_runs(portion)),
            Self::Sparse(entries) | Self::Ragged(entries) => Box::new(entries.byte_runs(portion)),
            Self::EntryCheck(check) => Box::new(check.byte_runs(portion)),
            Self::Windows(frames) => Box::new(frames.byte_runs(portion)),
            Self::Weights(weights) => Box::new(weights.values.byte_runs(portion)),
            Self::Labels(labels) => Box::new(labels.rows.byte_runs(portion)),
            Self::Numbers | Self::Present => Box::new(std::iter::empty()),
        }
    }

    /// The room that any such fill fits in, with its table. Frozen, because a budget's cache rows follow from it.
    pub fn fill_bytes(&self, fill: FillBounds) -> u64 {
        match self {
            Self::Dense(rows) => fill.rows.saturating_mul(rows.row_bytes),
            Self::Sparse(entries) | Self::Ragged(entries) => entries.capacity(fill).saturating_add(8 * fill.rows),
            Self::Windows(frames) => frames.capacity(fill).saturating_add(8 * fill.rows),
            Self::Weights(_) => 8 * fill.rows,
            Self::Numbers | Self::Present | Self::Labels(_) | Self::EntryCheck(_) => 0,
        }
    }

    /// Its column of a buffer, with memory from `allocate`. `in_place` holds its [source](Self::source_in_place).
    pub fn allocate(
        &self,
        fill: FillBounds,
        in_place: Option<InPlace>,
        allocate: impl Fn(u64) -> Result<Memory>,
    ) -> Result<Cached> {
        let bytes = |capacity| in_place.map(Bytes::InPlace).map_or_else(|| allocate(capacity).map(Bytes::Copied), Ok);
        let table = || allocate(8 * fill.rows);
        let room = |entries: &Entries| entries.likely_bytes(fill).unwrap_or_else(|| entries.capacity(fill));
        Ok(match self {
            Self::Dense(_) => Cached::Dense(bytes(self.fill_bytes(fill))?),
            Self::Sparse(entries) => Cached::Sparse { entries: allocate(room(entries))?, ends: table()? },
            Self::Ragged(entries) => Cached::Ragged { entries: bytes(room(entries))?, ends: table()? },
            Self::Windows(frames) => Cached::Windows {
                frames: bytes(frames.capacity(fill))?,
                frame_bytes: frames.frame_bytes(),
                places: table()?,
            },
            Self::Numbers => Cached::Numbers,
            Self::Present => Cached::Present,
            Self::Weights(_) => Cached::Weights(table()?),
            Self::Labels(_) | Self::EntryCheck(_) => Cached::Nothing,
        })
    }

    /// The most that its bytes can grow to, if it is allocated with less room than a fill may need.
    pub fn grows_to(&self, fill: FillBounds) -> Option<u64> {
        match self {
            Self::Sparse(entries) | Self::Ragged(entries) => entries.likely_bytes(fill).map(|_| entries.capacity(fill)),
            Self::Dense(_)
            | Self::Windows(_)
            | Self::Numbers
            | Self::Present
            | Self::Weights(_)
            | Self::Labels(_)
            | Self::EntryCheck(_) => None,
        }
    }

    /// The start of `rest` that one task should read, at least one row, and the bytes that a copy of it takes.
    pub fn cut(&self, rest: &Portion) -> (Portion, u64) {
        match self {
            Self::Dense(rows) => rows.cut(rest),
            Self::Sparse(entries) | Self::Ragged(entries) => entries.cut(rest),
            Self::EntryCheck(check) => (check.cut(rest), 0),
            Self::Windows(frames) => frames.cut(rest),
            Self::Weights(_) => (Weights::cut(rest), 0),
            Self::Labels(labels) => (labels.cut(rest), 0),
            Self::Numbers | Self::Present => (rest.clone(), 0),
        }
    }

    /// Writes the table for `portion`. Its bytes start at `offset` in the cache, or with `None` stay in place.
    pub fn table(&self, portion: &Portion, offset: Option<u64>, out: &mut [u64]) -> Result<()> {
        match self {
            Self::Sparse(entries) | Self::Ragged(entries) => entries.table(portion, offset, out),
            Self::Windows(frames) => frames.table(portion, offset, out)?,
            Self::Weights(weights) => weights.table(portion, out)?,
            Self::Dense(_) | Self::Numbers | Self::Present | Self::Labels(_) | Self::EntryCheck(_) => {
                unreachable!("it has no table")
            }
        }
        Ok(())
    }

    /// Fails for rows that must not be delivered.
    pub fn inspect(&self, portion: &Portion) -> Result<()> {
        match self {
            Self::Labels(labels) => labels.inspect(portion),
            Self::EntryCheck(check) => check.inspect(portion),
            Self::Dense(_)
            | Self::Sparse(_)
            | Self::Ragged(_)
            | Self::Windows(_)
            | Self::Numbers
            | Self::Present
            | Self::Weights(_) => Ok(()),
        }
    }
}
