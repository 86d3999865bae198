//! Chooses a table's columns, leaves in place those that can stay, and converts the others side by side.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Field;

use super::guard::guard;
use super::tensor::Permutation;
use super::values::Copier;
use super::{lists, types};
use crate::error::Result;
use crate::format::table::{COLUMN_BYTES, Chooser, Heading, Output, check_width, damaged, in_parallel};
use crate::format::{Array, OpenOptions};
use crate::source::Source;
use crate::{memory, watch};

/// A column with less than this in its mean batch is read much faster from a converted copy.
const MIN_RUN_BYTES: u64 = 512;
/// So few batches are quick to read, however small they are.
const FEW_BATCHES: u64 = 256;
/// Rows that are decoded together in the search for a column's first list, whose length is not yet known.
const PROBED_ROWS: usize = 64;
/// Values that are decoded together, few enough to stay in the CPU's cache.
const STEP_VALUES: u64 = 64 << 10;

pub(in crate::format) type Arrays<'a> = Box<dyn Iterator<Item = Result<ArrayRef>> + 'a>;

/// Columns of Arrow arrays, in parts that can be decoded independently.
pub(in crate::format) trait Table: Sync {
    /// What messages call it.
    fn path(&self) -> &Path;

    /// Its stored size, which limits what it may be converted to.
    fn bytes(&self) -> u64;

    fn fields(&self) -> &[Arc<Field>];

    /// The rows of each part, end to end from 0.
    fn parts(&self) -> &[Range<u64>];

    /// One column of one part. A decoder that has the choice gives at most `step_rows` at a time.
    fn arrays(&self, part: usize, column: usize, step_rows: usize) -> Result<Arrays<'_>>;

    /// The rows of a column where they lie, if they are stored just as `heading` has them.
    fn in_place(&self, column: usize, heading: &Heading) -> Result<Option<Arc<dyn Source>>>;

    /// Says that a part has been converted, so that its memory can go.
    fn release(&self, part: usize);
}

/// A column that is read.
struct Chosen {
    column: usize,
    heading: Heading,
    permutation: Option<Permutation>,
}

pub(in crate::format) fn convert(table: &dyn Table, options: &OpenOptions) -> Result<Vec<Array>> {
    let (path, parts) = (table.path(), table.parts());
    let chosen = guard(path, || choose(table, options))?;
    let headings = chosen.iter().map(|it| it.heading.clone()).collect();
    let output = Output::at(path, table.bytes(), rows(table), headings, options)?;
    let converted = Vec::from_iter((0..chosen.len()).filter(|&index| chosen[index].heading.in_place.is_none()));
    in_parallel(parts.len() * converted.len(), |task| {
        let (part, index) = (task / converted.len(), converted[task % converted.len()]);
        if parts[part].is_empty() {
            return Ok(());
        }
        let Chosen { column, heading, permutation } = &chosen[index];
        let step_rows = (STEP_VALUES / heading.row_shape.iter().product::<u64>()).max(1) as usize;
        let (mut out, mut copier) = (output.writer(index, parts[part].clone()), Copier::new(permutation.as_ref()));
        guard(path, || {
            table.arrays(part, *column, step_rows)?.try_for_each(|array| {
                let array = array?;
                lists::walk(&array, 0..array.len(), &heading.row_shape, &mut out, &mut |values, out| {
                    copier.copy(values, out)
                })
            })
        })?;
        if Some(&index) == converted.last() {
            table.release(part);
        }
        out.finish()
    })?;
    output.finish()
}

fn rows(table: &dyn Table) -> u64 {
    table.parts().last().map_or(0, |rows| rows.end)
}

fn choose(table: &dyn Table, options: &OpenOptions) -> Result<Vec<Chosen>> {
    let (path, fields) = (table.path(), table.fields());
    check_width(path, fields.len())?;
    memory::require(fields.len() * COLUMN_BYTES, "the description of a table's columns")?;
    let mut chooser = Chooser::new(path, options, |name| fields.iter().any(|field| field.name() == name));
    let mut chosen = Vec::new();
    for (column, field) in fields.iter().enumerate() {
        watch::tick("opening", column as u64, fields.len() as u64)?;
        let Some(mut heading) = chooser.choose(field.name(), types::heading(field))? else { continue };
        if !chooser.shape(&mut heading, row_shape(table, column)?, rows(table))? {
            continue;
        }
        let permutation = Permutation::of(path, field, &heading.row_shape)?;
        if permutation.is_none() && types::is_stored_as_delivered(field) {
            heading.in_place = table.in_place(column, &heading)?;
        }
        chosen.push(Chosen { column, heading, permutation });
    }
    chooser.finish(chosen.len())?;
    Ok(chosen)
}

/// The shape that a column's type gives its rows, or else that of the first row that has one.
fn row_shape(table: &dyn Table, column: usize) -> Result<Option<Vec<u64>>> {
    if let Some(shape) = lists::fixed_shape(table.fields()[column].data_type()) {
        return Ok(Some(shape));
    }
    for (part, _) in table.parts().iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
        for array in table.arrays(part, column, PROBED_ROWS)? {
            let array = array?;
            if let Some(shape) = lists::first_shape(&array, 0..array.len())? {
                return Ok(Some(shape));
            }
        }
    }
    Ok(None)
}

/// Whether a column of so many rows and batches is better read where it lies than from a copy.
pub(in crate::format) fn is_worth_placing(heading: &Heading, rows: u64, batches: usize) -> bool {
    let row_bytes = heading.row_shape.iter().product::<u64>() * heading.dtype.size() as u64;
    let batches = batches as u64;
    rows.checked_mul(row_bytes).is_some_and(|bytes| batches <= FEW_BATCHES || bytes / batches >= MIN_RUN_BYTES)
}

/// The rows of parts whose lengths a file gives.
pub(in crate::format) fn rows_of(path: &Path, lengths: impl Iterator<Item = i64>) -> Result<Vec<Range<u64>>> {
    let (mut parts, mut start) = (Vec::new(), 0i64);
    for length in lengths {
        let end = start.checked_add(length).filter(|_| length >= 0);
        let end = end.ok_or_else(|| damaged(path, "its rows cannot be counted"))?;
        memory::push(&mut parts, start as u64..end as u64, "the list of a table's batches")?;
        start = end;
    }
    Ok(parts)
}
