//! Reading a packed column whose rows vary: each row's count of entries, and the streams that follow from those.

use std::sync::Arc;

use super::column::{Stored, Tensors};
use super::grid::{CHUNK_BYTES, Grid};
use super::index::Index;
use crate::dtype::Field;
use crate::error::{Error, FormatKind, Result};
use crate::memory;
use crate::source::Source;
use crate::view::{Blame, Layout, Lists, RaggedRows, Starts};

/// Those of one file's part of a column.
pub(super) struct Lengths {
    pub name: String,
    pub source: Arc<dyn Source>,
    pub rows: u64,
    pub tile_rows: u64,
    pub first_row: u64,
    pub blame: Blame,
}

impl Lengths {
    /// Ragged rows, whose entries of `entry_bytes`, which is not 0, are in `values`.
    pub fn into_ragged(self, values: Tensors, entry_bytes: u64) -> Layout {
        Layout::Ragged(RaggedRows::at(values.data.file.is_far(), move || {
            let starts = self.starts(Field::MAX_ROW_BYTES as u64 / entry_bytes, &values, entry_bytes)?;
            Ok(Lists { entries: self.stream(&values, &starts, entry_bytes)?, starts, entry_bytes })
        }))
    }

    /// No row has more than `longest` entries, and each takes `unit_bytes` of `stream`.
    pub fn starts(&self, longest: u64, stream: &Tensors, unit_bytes: u64) -> Result<Starts> {
        const STEP_ROWS: u64 = 1 << 18;
        const PURPOSE: &str = "the index of a column's rows";

        // What the file has room for bounds what is allocated later.
        let most = (stream.index.len() / stream.pipeline.index_bytes()).saturating_mul(CHUNK_BYTES) / unit_bytes;
        let (mut starts, mut lengths, mut end) = (vec![0], Vec::new(), 0);
        if stream.data.file.is_far() {
            self.source.prefetch(0..4 * self.rows);
        }
        for first in (0..self.rows).step_by(STEP_ROWS as usize) {
            crate::watch::tick("indexing", first, self.rows)?;
            memory::resize(&mut lengths, STEP_ROWS.min(self.rows - first) as usize, 0u32, PURPOSE)?;
            self.source.read_at(4 * first, bytemuck::cast_slice_mut(&mut lengths)).map_err(|error| match error {
                // Without all the lengths, no row of this file can be found.
                Error::Damaged { path, column, .. } => {
                    Error::Damaged { path, column, rows: self.first_row..self.first_row + self.rows }
                }
                other => other,
            })?;
            for (row, &length) in (self.first_row + first..).zip(&lengths) {
                end += u64::from(length);
                if u64::from(length) > longest || end > most {
                    return Err((self.blame)(
                        FormatKind::Damaged
                            .because(format!("row {row} claims {length} entries, more than it has room for")),
                    ));
                }
                memory::push(&mut starts, end, PURPOSE)?;
            }
        }
        Ok(starts.into())
    }

    /// A stream with `unit_bytes` for each entry. Only the rows' lengths tell whether its tensors have the right sizes.
    pub fn stream(&self, tensors: &Tensors, starts: &Starts, unit_bytes: u64) -> Result<Arc<dyn Source>> {
        let Tensors { data, index, pipeline } = tensors;
        let (grid, entries) = (Grid::ragged(starts.clone(), unit_bytes, self.tile_rows)?, starts[starts.len() - 1]);
        if index.len() / pipeline.index_bytes() != grid.chunks() || (pipeline.is_empty() && data.len() != grid.bytes())
        {
            return Err((self.blame)(
                FormatKind::Damaged
                    .because(format!("its tensors do not hold the {entries} entries that its rows have")),
            ));
        }
        let (name, data, index) = (self.name.clone(), data.clone(), Index::new(index.clone()));
        Ok(Stored { name, data, index, grid, first_row: self.first_row }.into_source(pipeline.clone()))
    }
}
