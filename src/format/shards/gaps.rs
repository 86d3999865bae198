//! Columns that some shards of a table do not give.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::shard::Shard;
use crate::dtype::DType;
use crate::error::{Error, FormatKind, Result, quoted};
use crate::format::table::{NULLS, SKIP, TableOptions, encode};
use crate::format::{Array, array_bytes, notes};
use crate::source::{Backing, Extent, Request, Source};
use crate::view::{Form, Layout, RaggedRows, View};
use crate::{memory, watch};

const MAX_WARNINGS: usize = 10;

/// A column of a table.
struct Column {
    name: String,
    /// What its gaps are made like: the training set's column, or else its array in the first shard that has one.
    model: Array,
    /// The first shard that has it, if any.
    file: Option<Arc<Path>>,
    /// The rows of the shards that have it.
    rows: u64,
}

/// A gap that nothing fills. As a source, it fails whenever it is used.
#[derive(Debug)]
struct Gap {
    file: Arc<Path>,
    reason: String,
}

/// Gives each shard of each table all its columns, in one order.
pub(super) fn close(tables: &[Vec<usize>], shards: &mut [Shard], options: &TableOptions) -> Result<()> {
    let mut totals = HashMap::<String, u64>::new();
    for (name, array) in shards.iter().flat_map(|shard| &shard.arrays) {
        let total = totals.entry(name.clone()).or_default();
        *total = total.saturating_add(array.view.rows);
    }
    // A file without rows is in no table, and has no gap to fill.
    for Shard { arrays, left_out, .. } in shards.iter_mut().filter(|shard| shard.rows == Some(0)) {
        left_out.retain(|(name, holds)| {
            let model = options.form(name).filter(|_| holds == NULLS).and_then(without_rows);
            model.map(|model| arrays.push((name.clone(), model))).is_none()
        });
    }
    tables.iter().try_for_each(|files| close_table(files, shards, &totals, options))
}

fn close_table(
    files: &[usize],
    shards: &mut [Shard],
    totals: &HashMap<String, u64>,
    options: &TableOptions,
) -> Result<()> {
    let rows = files.iter().filter_map(|&file| shards[file].rows).fold(0, u64::saturating_add);
    let columns = columns(files, shards, options)?;
    // Another source may have just the rows that these files lack.
    let has_gap = |column: &Column| column.rows < rows && totals.get(&column.name) != Some(&rows);
    if !columns.iter().any(has_gap) {
        return Ok(());
    }
    memory::require(
        files.len().saturating_mul(columns.len()).saturating_mul(2 * size_of::<Array>()),
        "a table's shards",
    )?;
    // Without a label or a training set, a program may select the whole columns and never read the others.
    let can_wait = options.label.is_none() && options.like.is_none() && !columns.iter().all(has_gap);
    let (mut gaps, mut replaced) = (HashMap::new(), HashSet::new());
    for &file in files {
        watch::check()?;
        let shard = &mut shards[file];
        let mut arrays = HashMap::<_, _>::from_iter(std::mem::take(&mut shard.arrays));
        let mut left_out = HashMap::<_, _>::from_iter(shard.left_out.iter().cloned());
        for column in &columns {
            let (name, rows) = (&column.name, shard.rows.unwrap_or_default());
            if let Some(entry) = arrays.remove_entry(name) {
                shard.arrays.push(entry);
                continue;
            }
            if !has_gap(column) {
                continue;
            }
            let holds = left_out.remove(name);
            let array = match column.filled(rows, options) {
                Ok(array) => {
                    if let Some(holds) = holds.filter(|holds| holds != NULLS && replaced.insert(name)) {
                        let text = format!("column {} holds {holds} here, and was filled", quoted(name));
                        notes::warn(&shard.path, text);
                    }
                    array
                }
                Err(remedy) => {
                    let count = gaps.len();
                    if !gaps.contains_key(name) {
                        let gap = Gap { file: shard.path.clone(), reason: column.describe(holds, &remedy) };
                        if !can_wait {
                            return Err(gap.error());
                        }
                        if count < MAX_WARNINGS {
                            notes::warn(&gap.file, format_args!("{}. Until then it cannot be read", gap.reason));
                        }
                        gaps.insert(name, Arc::new(gap));
                    }
                    column.shaped(rows, column.model.view.clone())
                }
            };
            array_bytes(array.dtype, &array.shape).map_err(|reason| Error::format(&shard.path, reason))?;
            shard.arrays.push((name.clone(), array));
        }
        shard.left_out.retain(|(name, _)| left_out.contains_key(name));
    }
    // Every row of such a column fails, so that a loader finds out at its start and not when it comes to the file.
    for &file in files {
        for (name, array) in &mut shards[file].arrays {
            if let Some(gap) = gaps.get(name).cloned() {
                array.view.layout = match array.view.ragged() {
                    Some(_) => Layout::Ragged(RaggedRows::new(move || Err(gap.error()))),
                    None => Layout::Dense(gap),
                };
            }
        }
    }
    Ok(())
}

/// In the order of the first shard that has the most, which a shard that lacks some could not tell.
fn columns(files: &[usize], shards: &[Shard], options: &TableOptions) -> Result<Vec<Column>> {
    let widest = files.iter().rev().max_by_key(|&&file| shards[file].arrays.len());
    let (mut columns, mut places) = (Vec::<Column>::new(), HashMap::new());
    for &file in widest.into_iter().chain(files.iter().filter(|&file| Some(file) != widest)) {
        watch::check()?;
        for (name, Array { dtype, shape, view, .. }) in &shards[file].arrays {
            let place = *places.entry(name).or_insert_with(|| {
                let own = || Array { name: None, dtype: *dtype, shape: shape.clone(), view: view.clone() };
                let model = options.form(name).and_then(without_rows).unwrap_or_else(own);
                columns.push(Column { name: name.clone(), model, file: Some(shards[file].path.clone()), rows: 0 });
                columns.len() - 1
            });
            columns[place].rows = columns[place].rows.saturating_add(view.rows);
        }
    }
    // The training set gives a type to a column that has none in any shard.
    for (name, _) in files.iter().flat_map(|&file| &shards[file].left_out).filter(|(_, holds)| holds == NULLS) {
        if let (Entry::Vacant(place), Some(model)) = (places.entry(name), options.form(name).and_then(without_rows)) {
            place.insert(columns.len());
            columns.push(Column { name: name.clone(), model, file: None, rows: 0 });
        }
    }
    Ok(columns)
}

/// None if its rows are too large to address.
fn without_rows(form: &Form) -> Option<Array> {
    let empty = View::filled(0, array_bytes(form.dtype, &form.row_shape).ok()?, &[0]);
    let empty = if form.ragged { empty.as_ragged(0, entry_bytes(form.dtype, &form.row_shape)) } else { empty };
    let view = View { classes: form.classes.clone(), unit: form.unit, ..empty }.with_names(form.recipe.names.clone());
    Some(Array { name: None, dtype: form.dtype, shape: [&[0], &form.row_shape[..]].concat(), view })
}

/// Those of an entry of ragged rows.
fn entry_bytes(dtype: DType, row_shape: &[u64]) -> u64 {
    row_shape[1..].iter().product::<u64>() * dtype.size() as u64
}

impl Column {
    /// So many rows of the fill, or else what to do. Ragged ones are empty.
    fn filled(&self, rows: u64, options: &TableOptions) -> Result<Array, String> {
        let Array { dtype, shape, view, .. } = &self.model;
        let (element, classes) = if view.classes.is_some() {
            let class = options.unknown.clone().ok_or("name a class for those rows with --unknown (unknown=)")?;
            ([0; 8], Some([class].into()))
        } else {
            let fill = options.fill_for(&self.name).ok_or("give a value for those rows with --fill (fill=)")?;
            let unfit = || format!("the fill value {fill} does not fit {dtype}, so give one that does");
            (encode(fill, *dtype).ok_or_else(unfit)?, None)
        };
        let filled = View::filled(rows, view.row_bytes, &element[..dtype.size()]);
        let filled =
            if view.ragged().is_some() { filled.as_ragged(0, entry_bytes(*dtype, &shape[1..])) } else { filled };
        Ok(self.shaped(rows, View { classes, unit: view.unit, ..filled }.with_names(view.names().cloned())))
    }

    fn shaped(&self, rows: u64, view: View) -> Array {
        let shape = [&[rows], &self.model.shape[1..]].concat();
        Array { name: None, dtype: self.model.dtype, shape, view: View { rows, ..view } }
    }

    /// The fault of a shard that `holds` something else in this column, or lacks it.
    fn describe(&self, holds: Option<String>, remedy: &str) -> String {
        let name = quoted(&self.name);
        let other = self.file.as_ref().map_or_else(|| "the training set".into(), |file| format!("{file:?}"));
        let kind = if self.model.view.classes.is_some() { "text" } else { "numbers" };
        match holds {
            Some(holds) => format!("column {name} holds {holds} here, but {kind} in {other}; {remedy}, or {SKIP}"),
            None => format!(
                "it lacks the column {name}, which {other} has, so the columns differ in rows; {remedy}, or {SKIP}"
            ),
        }
    }
}

impl Gap {
    fn error(&self) -> Error {
        Error::format(&self.file, FormatKind::Missing.because(&self.reason))
    }
}

impl Source for Gap {
    fn read(&self, _requests: &mut [Request]) -> Result<()> {
        Err(self.error())
    }

    fn backing(&self, _ranges: &[Range<u64>], _found: &mut Backing) -> Result<()> {
        Err(self.error())
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Err(self.error())
    }
}
