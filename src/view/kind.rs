//! What a column is, as data.

use std::sync::Arc;

use super::lists::Lists;
use super::picked::picked;
use super::picks::Picks;
use super::ragged::RaggedRows;
use super::recipe::Recipe;
use super::sparse::{Sparse, SparseRows};
use super::unit::TimeUnit;
use super::windows::Windows;
use crate::error::Result;
use crate::source::Source;

/// A column's rows, and all that is known of how they are stored. Clones share the data.
///
/// Whatever makes one view from another names every field and matches every layout, so that a new one cannot be forgotten.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub rows: u64,
    /// Of a dense row.
    pub row_bytes: u64,
    /// The fewest rows that storage can read without waste. The order of streamed rows depends on it, so it is frozen.
    pub block_rows: u64,
    pub checksums: Checksums,
    /// The names that its i64 codes stand for.
    pub classes: Option<Arc<[String]>>,
    /// What its i64 values count, if they are times.
    pub unit: Option<TimeUnit>,
    pub recipe: Arc<Recipe>,
    /// Whether reading it may run the user's code, which can take any time.
    pub calls_user: bool,
    pub layout: Layout,
}

#[derive(Clone, Debug)]
pub(crate) enum Layout {
    /// Row-major bytes, end to end.
    Dense(Arc<dyn Source>),
    /// Lists of entries.
    Sparse(Arc<SparseRows>),
    /// Rows whose first axis varies. In their shape that axis is 0, and so are their `row_bytes`.
    Ragged(Arc<RaggedRows>),
    /// These of some overlapping runs of frames.
    Windows(Windows, Picks),
}

/// How much of a view has checksums. Every read checks those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub(crate) enum Checksums {
    None,
    Partial,
    All,
}

impl Checksums {
    /// Those of something that is made of `parts`.
    pub fn of(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().reduce(|all, next| if all == next { all } else { Self::Partial }).unwrap_or(Self::None)
    }
}

impl View {
    /// Rows that can be read one by one, and have neither checksums nor classes.
    pub fn plain(rows: u64, row_bytes: u64, layout: Layout) -> Self {
        Self {
            rows,
            row_bytes,
            block_rows: 1,
            checksums: Checksums::None,
            classes: None,
            unit: None,
            recipe: Arc::default(),
            calls_user: false,
            layout,
        }
    }

    /// The length of its [`source`](Self::source).
    pub fn bytes(&self) -> u64 {
        self.rows * self.row_bytes
    }

    /// Its rows as row-major bytes, whatever the layout.
    pub fn source(&self) -> Arc<dyn Source> {
        match &self.layout {
            Layout::Dense(source) => source.clone(),
            Layout::Sparse(rows) => rows.clone(),
            Layout::Ragged(rows) => rows.clone(),
            Layout::Windows(windows, picks) => {
                picked(Arc::new(windows.clone()), windows.count(), self.row_bytes, picks)
            }
        }
    }

    /// Its rows, if they are ragged.
    pub fn ragged(&self) -> Option<&Arc<RaggedRows>> {
        match &self.layout {
            Layout::Ragged(rows) => Some(rows),
            Layout::Dense(_) | Layout::Sparse(_) | Layout::Windows(..) => None,
        }
    }

    /// Its rows, if they are sparse or ragged. The first call may have to read much.
    pub fn lists_of_entries(&self) -> Result<Option<&Lists>> {
        self.ragged().map_or_else(|| self.sparse(), |rows| rows.opened().map(Some))
    }

    /// Its rows as lists of entries, where they are stored so. The first call may have to read much.
    pub fn sparse(&self) -> Result<Option<&Sparse>> {
        match &self.layout {
            Layout::Sparse(rows) => rows.opened().map(Some),
            Layout::Dense(_) | Layout::Ragged(_) | Layout::Windows(..) => Ok(None),
        }
    }
}
