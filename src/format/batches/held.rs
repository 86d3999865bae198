//! Record batches that are in memory already.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{NullArray, RecordBatch, RecordBatchReader};
use arrow_buffer::Buffer;
use arrow_schema::FieldRef;

use super::convert::is_worth_placing;
use super::encoded::read_table;
use super::names::Names;
use super::table::{Arrays, Table};
use super::types::opaque;
use super::values::stored_rows;
use crate::error::{Error, Result};
use crate::format::table::{Heading, InPlace};
use crate::format::{Array, OpenOptions};
use crate::source::{Borders, Extent, Joined, Plain, Source};
use crate::store::File;
use crate::view::{Layout, Picks, View};
use crate::{memory, watch};

/// The rows that one thread converts at a time.
const PART_ROWS: u64 = 256 << 10;

type Owner = Arc<dyn Send + Sync>;

/// A table of Arrow record batches in memory, for [`OpenOptions::batches`] or an [`Input`](crate::Input). Clones share
/// the data.
#[derive(Clone)]
#[must_use]
pub struct RecordBatches {
    /// Those of the batches, and then any that are left out.
    fields: Vec<FieldRef>,
    batches: Arc<Vec<RecordBatch>>,
    taken: Option<Arc<Vec<u64>>>,
    classes: Names,
    /// Last, so that it outlives the batches.
    owner: Option<Owner>,
}

impl RecordBatches {
    /// Takes all of a reader's batches, without a copy.
    pub fn read(reader: impl RecordBatchReader) -> Result<Self> {
        let (schema, mut batches) = (reader.schema(), Vec::new());
        for (index, batch) in reader.enumerate() {
            watch::check()?;
            let fault = |what: &str| Error::Data(format!("record batch {index} (counted from 0) {what}"));
            let batch = batch.map_err(|cause| {
                fault(&format!("cannot be read: {}", cause.to_string().replace(char::is_control, " ")))
            })?;
            let alike = |(one, other): (&FieldRef, &FieldRef)| {
                one.name() == other.name() && one.data_type().equals_datatype(other.data_type())
            };
            let (expected, found) = (schema.fields(), batch.schema_ref().fields());
            if expected.len() != found.len() || !expected.iter().zip(found).all(alike) {
                return Err(fault("has other columns than the schema; cast all batches to one schema"));
            }
            memory::push(&mut batches, batch, "the list of a table's batches")?;
        }
        let fields = schema.fields().to_vec();
        Ok(Self { fields, batches: Arc::new(batches), taken: None, classes: Names::new(), owner: None })
    }

    /// Only these of the batches' rows, in this order. Unlike [`Dataset::take`](crate::Dataset::take) it acts before
    /// the table is read, so the other rows may hold nulls, add no classes, and have no `@row`.
    pub fn only_rows(self, rows: Vec<u64>) -> Self {
        Self { taken: Some(Arc::new(rows)), ..self }
    }

    /// Says that a column of i64 holds codes, and names the class of each. If a row has another value, such as -1 for
    /// no label, the column stays plain numbers, with a warning.
    pub fn with_names(mut self, column: impl Into<String>, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.classes.insert(column.into(), names.into_iter().map(Into::into).collect());
        self
    }

    /// Says that the table has a column which the batches lack, since Arrow has no type for what it `holds`. It is left
    /// out like any other that cannot be read: with a warning, or with an error if it is asked for.
    pub fn with_left_out(mut self, column: &str, holds: &str) -> Self {
        self.fields.push(opaque(column, holds).into());
        self
    }

    /// Keeps `owner` until the last use of the batches' memory has ended. That may be on a loader's thread, so memory
    /// that must be released elsewhere can be held by an owner that knows where.
    pub fn with_owner(self, owner: impl Send + Sync + 'static) -> Self {
        Self { owner: Some(Arc::new(owner)), ..self }
    }

    /// Its columns, with their names. Messages call it `path`.
    pub(in crate::format) fn open(&self, path: &Path, options: &OpenOptions) -> Result<Vec<(String, Array)>> {
        let borders = Borders::of(self.batches.iter().map(|batch| batch.num_rows() as u64));
        let (stored, taken) = (borders.total(), self.taken.as_deref());
        if let Some(row) = taken.and_then(|rows| rows.iter().find(|&&row| row >= stored)) {
            return Err(Error::usage(format!("cannot take row {row}: the record batches have {stored} rows")));
        }
        let picks = taken.map(|rows| Picks::list(rows.iter().map(|&row| row..row + 1))).transpose()?;
        let rows = picks.as_ref().map_or(stored, Picks::rows);
        let parts = (0..rows).step_by(PART_ROWS as usize).map(|start| start..rows.min(start + PART_ROWS)).collect();
        let table = Held { table: self, path, borders, picks, parts };
        let arrays = read_table(&table, self.classes.clone(), None, &options.clone().pack_hint(false))?;
        Ok(arrays.into_iter().map(|mut array| (array.name.take().unwrap_or_default(), array)).collect())
    }
}

impl fmt::Debug for RecordBatches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fields, batches) = (&self.fields, &self.batches.len());
        f.debug_struct("RecordBatches").field("fields", fields).field("batches", batches).finish_non_exhaustive()
    }
}

struct Held<'a> {
    table: &'a RecordBatches,
    path: &'a Path,
    /// The rows at which the batches start.
    borders: Borders,
    picks: Option<Picks>,
    parts: Vec<Range<u64>>,
}

/// A batch's buffer, and then what must outlive it.
struct Lent {
    buffer: Buffer,
    _owner: Option<Owner>,
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Table for Held<'_> {
    fn path(&self) -> &Path {
        self.path
    }

    fn bytes(&self) -> u64 {
        self.table.batches.iter().fold(0, |all, batch| all.saturating_add(batch.get_array_memory_size() as u64))
    }

    fn fields(&self) -> &[FieldRef] {
        &self.table.fields
    }

    fn parts(&self) -> &[Range<u64>] {
        &self.parts
    }

    fn arrays(&self, part: usize, column: usize, _step_rows: usize) -> Result<Arrays<'_>> {
        let rows = self.parts[part].clone();
        let runs: Box<dyn Iterator<Item = Range<u64>>> = match &self.table.taken {
            None => Box::new(std::iter::once(rows)),
            Some(taken) => {
                let runs = taken[rows.start as usize..rows.end as usize].chunk_by(|&row, &next| row + 1 == next);
                Box::new(runs.map(|run| run[0]..run[0] + run.len() as u64))
            }
        };
        Ok(Box::new(runs.flat_map(|run| self.borders.split(run)).map(move |(batch, rows)| {
            let length = (rows.end - rows.start) as usize;
            Ok(match self.table.batches[batch].columns().get(column) {
                Some(array) => array.slice(rows.start as usize, length),
                // Of the columns that the batches lack, only one of nulls can be chosen.
                None => Arc::new(NullArray::new(length)),
            })
        })))
    }

    fn in_place(&self, column: usize, heading: &Heading) -> Result<Option<InPlace>> {
        let (batches, rows) = (&self.table.batches, self.borders.total());
        if rows == 0 || !(heading.ragged || is_worth_placing(heading, rows, batches.len())) {
            return Ok(None);
        }
        let (mut runs, mut starts) = (Vec::<(Arc<dyn Source>, u64)>::new(), vec![0]);
        for batch in batches.iter().filter(|batch| batch.num_rows() > 0) {
            watch::check()?;
            let Some(buffer) = stored_rows(batch.column(column), heading, &mut starts)? else { return Ok(None) };
            let file = File::lent(Lent { buffer, _owner: self.table.owner.clone() });
            let run = Arc::new(Plain(Extent::new(&file, 0, file.len())?));
            memory::push(&mut runs, (run, file.len()), "an index of a column's runs")?;
        }
        let units = if heading.ragged { starts[starts.len() - 1] } else { rows };
        if !is_worth_placing(heading, units, batches.len()) {
            return Ok(None);
        }
        let unit_bytes = heading.row_shape.iter().product::<u64>() * heading.dtype.size() as u64;
        let whole = View::plain(units, unit_bytes, Layout::Dense(Arc::new(Joined::new(runs))));
        let whole = if heading.ragged { whole.into_lists(starts.into()) } else { whole };
        let view = self.picks.as_ref().map_or_else(|| whole.clone(), |picks| whole.pick(picks));
        Ok(Some(match view.lists_of_entries()? {
            Some(lists) => InPlace { source: lists.entries.clone(), starts: Some(lists.starts.clone()) },
            None => InPlace { source: view.source(), starts: None },
        }))
    }

    fn release(&self, _part: usize) {}
}
