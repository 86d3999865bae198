//! Chooses a table's columns, leaves in place those that can stay, and converts the others side by side.

use std::ops::Range;
use std::path::Path;

use super::survey::{PROBED_ROWS, Survey};
use super::table::Table;
use super::tensor::Permutation;
use super::values::Copier;
use super::{lists, types};
use crate::error::{Error, Result};
use crate::format::guard::guard;
use crate::format::notes::{self, Note};
use crate::format::table::{COLUMN_BYTES, Chooser, Heading, Output, Writer, check_width, damaged, in_parallel};
use crate::format::{Array, OpenOptions};
use crate::{memory, watch};

/// A column with less than this in its mean batch is read much faster from a converted copy.
const MIN_RUN_BYTES: u64 = 512;
/// So few batches are quick to read, however small they are.
const FEW_BATCHES: u64 = 256;
/// Values that are decoded together, few enough to stay in the CPU's cache.
const STEP_VALUES: u64 = 64 << 10;

/// A column that is read.
struct Chosen {
    column: usize,
    heading: Heading,
    permutation: Option<Permutation>,
    /// Whether it is taken for rows of one shape, though its type lets their length vary.
    may_vary: bool,
    /// Whether its gaps are filled. An empty list among lists of one length is then a gap.
    is_filled: bool,
}

pub(super) fn convert(table: &dyn Table, options: &OpenOptions) -> Result<Vec<Array>> {
    let mut chosen = guard(table.path(), || choose(table, options))?;
    let first = write(table, &chosen, options);
    if matches!(first, Ok(_) | Err(Error::Stopped)) || options.has_refused() {
        return first;
    }
    // Looking at every length beforehand would decode a column twice. Those that begin alike mostly stay so.
    match guard(table.path(), || find_ragged(table, &mut chosen, options)) {
        Ok(true) => write(table, &chosen, options),
        _ => watch::check().and(first),
    }
}

fn write(table: &dyn Table, chosen: &[Chosen], options: &OpenOptions) -> Result<Vec<Array>> {
    let (path, parts) = (table.path(), table.parts());
    let headings = chosen.iter().map(|it| it.heading.clone()).collect();
    let output = Output::at(path, table.bytes(), rows(table), headings, options)?;
    let converted = Vec::from_iter((0..chosen.len()).filter(|&index| chosen[index].heading.in_place.is_none()));
    let gaps = in_parallel(parts.len() * converted.len(), |task| {
        let (part, index) = (task / converted.len(), converted[task % converted.len()]);
        if parts[part].is_empty() {
            return Ok(Vec::new());
        }
        let mut out = output.writer(index, parts[part].clone());
        let gaps = guard(path, || chosen[index].write(table, part, &mut out))?;
        if Some(&index) == converted.last() {
            table.release(part);
        }
        out.finish().map(|()| gaps)
    })?;
    let arrays = output.finish()?;
    for (index, Chosen { heading, .. }) in chosen.iter().enumerate().filter(|(_, it)| it.may_vary) {
        let own = converted.binary_search(&index).map(|nth| gaps.iter().skip(nth).step_by(converted.len()));
        notes::hold(|| Note::Lists(heading.name.clone(), own.into_iter().flatten().flatten().cloned().collect()));
    }
    Ok(arrays)
}

impl Chosen {
    fn step_rows(&self) -> usize {
        (STEP_VALUES / self.heading.row_shape.iter().product::<u64>()).max(1) as usize
    }

    /// Writes one part. Returns the rows that were filled, and that would be empty if the column were ragged.
    fn write(&self, table: &dyn Table, part: usize, out: &mut Writer) -> Result<Vec<Range<u64>>> {
        let (shape, mut copier) = (&self.heading.row_shape, Copier::new(self.permutation.as_ref()));
        let copy = &mut |values, out: &mut Writer| copier.copy(values, out);
        let (mut gaps, mut row) = (Vec::<Range<u64>>::new(), table.parts()[part].start);
        for array in table.arrays(part, self.column, self.step_rows())? {
            let array = array?;
            if self.heading.ragged {
                lists::walk_ragged(&array, shape, out, copy)?;
                continue;
            }
            lists::walk(&array, 0..array.len(), shape, out, copy)?;
            if self.may_vary && self.is_filled {
                for (row, _) in (row..).zip(lists::lengths(&array)).filter(|(_, length)| length.unwrap_or(0) == 0) {
                    match gaps.last_mut().filter(|last| last.end == row) {
                        Some(last) => last.end += 1,
                        None => memory::push(&mut gaps, row..row + 1, "the list of a column's gaps")?,
                    }
                }
            }
            row += array.len() as u64;
        }
        Ok(gaps)
    }

    fn make_ragged(&mut self) {
        self.heading.row_shape.remove(0);
        (self.heading.ragged, self.may_vary) = (true, false);
    }

    fn place(&mut self, table: &dyn Table, options: &OpenOptions) -> Result<()> {
        // Only a column that is written is searched for NaNs, which matter most where it has a fill of its own.
        let is_searched = self.heading.dtype.is_float() && options.table.fills.contains_key(&self.heading.name);
        if !is_searched && self.permutation.is_none() && types::is_stored_as_delivered(&table.fields()[self.column]) {
            self.heading.in_place = table.in_place(self.column, &self.heading)?;
        }
        Ok(())
    }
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
        let (is_filled, form) = (options.table.fills_gaps(field.name()), options.table.form(field.name()));
        let Survey { mut shape, mut varies } = match lists::fixed_shape(field.data_type()) {
            Some(shape) => Survey { shape: Some(shape), varies: false },
            None => Survey::of(table, column, is_filled, PROBED_ROWS as u64, PROBED_ROWS)?,
        };
        let (items, form) = (lists::varying_items(field.data_type()), form.filter(|form| form.ragged));
        if shape.is_none() && rows(table) > 0 {
            // With no value to go by, the type or the training set must tell what an entry is.
            let entry = items.and_then(|items| lists::fixed_shape(items).or_else(|| Some(form?.row_shape[1..].into())));
            let entry = entry.filter(|entry| entry.len() + 2 == types::levels(field).count());
            (shape, varies) = (entry.map(|entry| [vec![1], entry].concat()), true);
        }
        if !chooser.shape(&mut heading, shape, rows(table))? {
            continue;
        }
        let permutation = Permutation::of(path, field, &heading.row_shape)?;
        // Parquet has no lists of a fixed length, and stores a tensor as any other.
        let may_vary = items.is_some() && (permutation.is_none() || heading.row_shape.len() > 1);
        let mut one = Chosen { column, heading, permutation, may_vary, is_filled };
        if may_vary && (varies || form.is_some()) {
            one.make_ragged();
        }
        one.place(table, options)?;
        chosen.push(one);
    }
    chooser.finish(chosen.len())?;
    Ok(chosen)
}

/// Looks at all the lengths of the columns that began alike. Returns whether any turned out to be ragged.
fn find_ragged(table: &dyn Table, chosen: &mut [Chosen], options: &OpenOptions) -> Result<bool> {
    let mut found = false;
    for one in chosen.iter_mut().filter(|it| it.may_vary && it.heading.in_place.is_none()) {
        if Survey::of(table, one.column, one.is_filled, u64::MAX, one.step_rows())?.varies {
            one.make_ragged();
            one.place(table, options)?;
            found = true;
        }
    }
    Ok(found)
}

/// Whether a column of so many batches and rows, or entries if it is ragged, is better read where it lies than from a copy.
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
