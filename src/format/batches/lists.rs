//! All that is done with lists: their shape, and the values within them.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use crate::error::{FormatKind, Result};
use crate::format::table::Writer;
use crate::{memory, watch};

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

    /// Whether a list's offsets rise and lie among the items. Those of a frame were never checked.
    fn is_sound(&self, list: usize) -> bool {
        let Range { start, end } = self.span(list..list + 1);
        start <= end && end <= self.items.len()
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

/// The type of the items, if this is one of lists that may differ in length.
pub(super) fn varying_items(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) => Some(item.data_type()),
        _ => None,
    }
}

/// Those of an array's outermost lists, with none for a null.
pub(super) fn lengths(array: &ArrayRef) -> impl Iterator<Item = Option<u64>> {
    let rows = array.len();
    Lists::of(array).into_iter().flat_map(move |lists| (0..rows).map(move |row| lists.length(row)))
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

/// The values of an array of lists, if no list is null and each entry is of `shape`. Their ends go on `starts`.
pub(super) fn flat_ragged(array: &ArrayRef, shape: &[u64], starts: &mut Vec<u64>) -> Result<Option<ArrayRef>> {
    let Some(lists) = Lists::of(array) else { return Ok(None) };
    memory::reserve(starts, array.len(), "the index of a column's rows")?;
    for row in 0..array.len() {
        watch::check_turn(row as u64)?;
        let Some(length) = lists.length(row).filter(|_| lists.is_sound(row)) else { return Ok(None) };
        starts.push(starts[starts.len() - 1] + length);
    }
    flat(lists.items, lists.span(0..array.len()), shape)
}

/// Writes an array of lists of any length, whose entries are of `shape`. `copy` is as for [`walk`].
pub(super) fn walk_ragged(
    array: &ArrayRef,
    shape: &[u64],
    out: &mut Writer,
    copy: &mut dyn FnMut(ArrayRef, &mut Writer) -> Result<()>,
) -> Result<()> {
    let damaged = |out: &Writer, what: &str| Err(out.fault(FormatKind::Damaged.because(what)));
    let Some(lists) = Lists::of(array) else { return damaged(out, "the file is damaged: its values are no lists") };
    let mut first = 0;
    for row in 0..array.len() {
        watch::check_turn(row as u64)?;
        if let Some(length) = lists.length(row).filter(|_| lists.is_sound(row)) {
            out.list(length)?;
            continue;
        }
        // A null may have items, which are passed over.
        walk(lists.items, lists.span(first..row), shape, out, copy)?;
        if lists.length(row).is_some() {
            return damaged(out, "the offsets of its list fall, or lie past the values; make the column again");
        }
        out.null_list()?;
        first = row + 1;
    }
    walk(lists.items, lists.span(first..array.len()), shape, out, copy)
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
            Some(length) => return Err(out.uneven(length, shape[0])),
        }
        rows.start = odd + 1;
    }
    walk(lists.items, lists.span(rows), &shape[1..], out, copy)
}
