//! All that is done with lists: their shape, and the values within them.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use crate::error::Result;
use crate::format::table::Writer;
use crate::watch;

/// An array of lists, of any of Arrow's three kinds.
struct Lists<'a> {
    starts: Starts<'a>,
    nulls: Option<&'a NullBuffer>,
    items: &'a ArrayRef,
}

/// Where each list starts among the items.
enum Starts<'a> {
    Every(usize),
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

impl<'a> Lists<'a> {
    fn of(array: &'a ArrayRef) -> Option<Self> {
        let array = unwrapped(array);
        let (starts, items) = match array.data_type() {
            DataType::List(_) => array.as_list_opt().map(|it| (Starts::Narrow(it.value_offsets()), it.values())),
            DataType::LargeList(_) => array.as_list_opt().map(|it| (Starts::Wide(it.value_offsets()), it.values())),
            _ => array.as_fixed_size_list_opt().map(|it| (Starts::Every(it.value_length() as usize), it.values())),
        }?;
        Some(Self { starts, nulls: array.nulls(), items })
    }

    /// The items of some lists.
    fn span(&self, lists: Range<usize>) -> Range<usize> {
        match self.starts {
            Starts::Every(length) => lists.start * length..lists.end * length,
            Starts::Narrow(starts) => starts[lists.start] as usize..starts[lists.end] as usize,
            Starts::Wide(starts) => starts[lists.start] as usize..starts[lists.end] as usize,
        }
    }

    /// None for a null.
    fn length(&self, list: usize) -> Option<u64> {
        self.nulls.is_none_or(|nulls| nulls.is_valid(list)).then(|| self.span(list..list + 1).len() as u64)
    }

    /// The first of `lists` that is null or has another length.
    fn first_odd(&self, lists: Range<usize>, length: u64) -> Result<Option<usize>> {
        if matches!(self.starts, Starts::Every(every) if every as u64 == length) && self.nulls.is_none() {
            return Ok(None);
        }
        for list in lists {
            watch::check_turn(list as u64)?;
            if self.length(list) != Some(length) {
                return Ok(Some(list));
            }
        }
        Ok(None)
    }
}

/// Some Parquet writers put a record of one field around a list or its items. The field is null where the record is.
fn unwrapped(array: &ArrayRef) -> &ArrayRef {
    match array.as_struct_opt().map(|record| record.columns()) {
        Some([only]) => unwrapped(only),
        _ => array,
    }
}

/// The shape of a type's rows, where the type alone fixes it.
pub(super) fn fixed_shape(data_type: &DataType) -> Option<Vec<u64>> {
    match data_type {
        DataType::List(_) | DataType::LargeList(_) => None,
        DataType::FixedSizeList(item, length) => Some([vec![*length as u64], fixed_shape(item.data_type())?].concat()),
        _ => Some(Vec::new()),
    }
}

/// The shape of the first of `rows` that has any value in it.
pub(super) fn first_shape(array: &ArrayRef, rows: Range<usize>) -> Result<Option<Vec<u64>>> {
    let Some(lists) = Lists::of(array) else { return Ok((!rows.is_empty()).then(Vec::new)) };
    for row in rows {
        watch::check_turn(row as u64)?;
        if let Some(length) = lists.length(row)
            && let Some(shape) = first_shape(lists.items, lists.span(row..row + 1))?
        {
            return Ok(Some([vec![length], shape].concat()));
        }
    }
    Ok(None)
}

/// The values of `rows`, if each is a list of `shape`.
pub(super) fn flat(array: &ArrayRef, rows: Range<usize>, shape: &[u64]) -> Result<Option<ArrayRef>> {
    match Lists::of(array) {
        None => Ok(Some(array.slice(rows.start, rows.len()))),
        Some(lists) if lists.first_odd(rows.clone(), shape[0])?.is_some() => Ok(None),
        Some(lists) => flat(lists.items, lists.span(rows), &shape[1..]),
    }
}

/// Writes `rows`, each of which must be of `shape`, or missing. `copy` is given the values of whole innermost lists.
pub(super) fn walk(
    array: &ArrayRef,
    mut rows: Range<usize>,
    shape: &[u64],
    out: &mut Writer,
    copy: &mut dyn FnMut(ArrayRef, &mut Writer) -> Result<()>,
) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let Some(lists) = Lists::of(array) else { return copy(unwrapped(array).slice(rows.start, rows.len()), out) };
    while let Some(odd) = lists.first_odd(rows.clone(), shape[0])? {
        walk(lists.items, lists.span(rows.start..odd), &shape[1..], out, copy)?;
        match lists.length(odd) {
            None => out.nulls(shape.iter().product())?,
            Some(0) => out.missing(shape.iter().product(), || "empty".into())?,
            Some(length) => return Err(out.ragged(length, shape[0])),
        }
        rows.start = odd + 1;
    }
    walk(lists.items, lists.span(rows), &shape[1..], out, copy)
}
