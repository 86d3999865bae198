//! The values of a column, once its lists have been taken apart.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type};
use arrow_array::{AnyDictionaryArray, Array, ArrayRef, UInt32Array};
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use arrow_select::take::take;

use super::lists;
use super::tensor::Permutation;
use crate::error::{FormatKind, Result};
use crate::format::table::{Heading, Writer};
use crate::{memory, watch};

/// Values that are converted at once.
const STEP_VALUES: usize = 64 << 10;
/// A dictionary with more entries than this for each row at hand is not worth a table of its codes.
const MAX_ENTRIES_A_ROW: usize = 64;
const NO_CODE: i64 = -1;

/// Writes the values of one part of a column.
pub(super) struct Copier<'a> {
    permutation: Option<&'a Permutation>,
    /// The permutation's places, for the most tensors that a step has had.
    places: UInt32Array,
    /// The latest dictionary of text, with the code of each entry that a row has used.
    codes: Option<(ArrayRef, Vec<i64>)>,
}

impl<'a> Copier<'a> {
    pub(super) fn new(permutation: Option<&'a Permutation>) -> Self {
        Self { permutation, places: UInt32Array::new_null(0), codes: None }
    }

    pub(super) fn copy(&mut self, values: ArrayRef, out: &mut Writer) -> Result<()> {
        let tensor = self.permutation.map_or(1, Permutation::elements);
        let step = STEP_VALUES.next_multiple_of(tensor);
        for start in (0..values.len()).step_by(step) {
            watch::check()?;
            let mut some = values.slice(start, step.min(values.len() - start));
            if let Some(permutation) = self.permutation {
                if self.places.len() < some.len() {
                    self.places = permutation.places(some.len() / tensor)?.into();
                }
                some = taken(&some, &self.places.slice(0, some.len()), out)?;
            }
            match some.as_any_dictionary_opt() {
                Some(coded) if coded.values().is_empty() => out.nulls(some.len() as u64)?,
                Some(coded) if coded.values().data_type().is_string() => self.categories(coded, out)?,
                Some(coded) => plain(&taken(coded.values(), coded.keys(), out)?, out)?,
                None => plain(&some, out)?,
            }
        }
        Ok(())
    }

    /// Each entry of the dictionary is looked up once, and only if a row has it, since only those are classes.
    fn categories(&mut self, coded: &dyn AnyDictionaryArray, out: &mut Writer) -> Result<()> {
        let (entries, keys) = (coded.values(), coded.normalized_keys());
        let name = texts(entries);
        let write = |key, out: &mut Writer| if entries.is_null(key) { out.nulls(1) } else { out.text(name(key)) };
        let codes = match &mut self.codes {
            Some((known, codes)) if Arc::ptr_eq(known, entries) => codes,
            _ if entries.len() > keys.len() * MAX_ENTRIES_A_ROW => {
                return around_nulls(coded.keys(), out, |rows, out| {
                    keys[rows].iter().try_for_each(|&key| write(key, out))
                });
            }
            other => {
                let codes = memory::filled(entries.len(), NO_CODE, "the codes of a dictionary")?;
                &mut other.insert((Arc::clone(entries), codes)).1
            }
        };
        let mut known = Vec::new();
        around_nulls(coded.keys(), out, |rows, out| {
            let mut keys = &keys[rows];
            loop {
                known.clear();
                known.extend(keys.iter().map(|&key| codes[key]).take_while(|&code| code != NO_CODE));
                out.bytes(bytemuck::cast_slice(&known))?;
                let Some((&key, rest)) = keys[known.len()..].split_first() else { return Ok(()) };
                write(key, out)?;
                if entries.is_valid(key) {
                    codes[key] = out.code(name(key)).unwrap_or(NO_CODE);
                }
                keys = rest;
            }
        })
    }
}

/// The bytes of an array's rows, if it holds them just as they are delivered. Its type allows that.
/// The ends of ragged rows go on `starts`.
pub(in crate::format) fn stored_rows(
    array: &ArrayRef,
    heading: &Heading,
    starts: &mut Vec<u64>,
) -> Result<Option<Buffer>> {
    let values = match heading.ragged {
        true => lists::flat_ragged(array, &heading.row_shape, starts)?,
        false => lists::flat(array, 0..array.len(), &heading.row_shape)?,
    };
    Ok(values.filter(|values| values.null_count() == 0).and_then(|values| cells(&values)))
}

/// The bytes of an array whose values have one width.
fn cells(array: &dyn Array) -> Option<Buffer> {
    let (width, data) = (array.data_type().primitive_width()?, array.to_data());
    Some(data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width))
}

fn taken(values: &dyn Array, places: &dyn Array, out: &Writer) -> Result<ArrayRef> {
    memory::require(places.len() * values.data_type().primitive_width().unwrap_or(8), "a column's values")?;
    take(values, places, None).map_err(|cause| out.fault(FormatKind::Damaged.because(cause.to_string())))
}

/// The text at each place of an array of strings.
fn texts<'a>(array: &'a dyn Array) -> impl Fn(usize) -> &'a str {
    let kinds = (array.as_string_opt::<i32>(), array.as_string_opt::<i64>());
    move |index| match kinds {
        (Some(narrow), _) => narrow.value(index),
        (_, Some(wide)) => wide.value(index),
        _ => array.as_string_view().value(index),
    }
}

fn plain(array: &dyn Array, out: &mut Writer) -> Result<()> {
    let mut decimals = |scale: i8, digits: &dyn Fn(usize) -> i128| {
        around_nulls(array, out, |mut rows, out| rows.try_for_each(|row| out.decimal(digits(row), scale.into())))
    };
    let bytes = match *array.data_type() {
        DataType::Null => return out.nulls(array.len() as u64),
        DataType::Decimal32(_, scale) => {
            return decimals(scale, &|row| array.as_primitive::<Decimal32Type>().value(row).into());
        }
        DataType::Decimal64(_, scale) => {
            return decimals(scale, &|row| array.as_primitive::<Decimal64Type>().value(row).into());
        }
        DataType::Decimal128(_, scale) => {
            return decimals(scale, &|row| array.as_primitive::<Decimal128Type>().value(row));
        }
        // Parquet may store 38 digits in more bytes than they need.
        DataType::Decimal256(_, scale) => {
            return decimals(scale, &|row| array.as_primitive::<Decimal256Type>().value(row).as_i128());
        }
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            let name = texts(array);
            return around_nulls(array, out, |mut rows, out| rows.try_for_each(|row| out.text(name(row))));
        }
        DataType::Boolean => Buffer::from_vec(Vec::from_iter(array.as_boolean().values().iter().map(u8::from))),
        ref other => {
            let cells = cells(array).ok_or_else(|| {
                out.fault(FormatKind::Damaged.because("the file is damaged: its values are not of the column's type"))
            })?;
            match other {
                DataType::Date32 | DataType::Time32(_) => {
                    Buffer::from_vec(Vec::from_iter(cells.typed_data::<i32>().iter().map(|&time| i64::from(time))))
                }
                _ => cells,
            }
        }
    };
    let width = bytes.len() / array.len();
    around_nulls(array, out, |rows, out| out.bytes(&bytes[rows.start * width..rows.end * width]))
}

/// Calls `write` for each run of an array that has no nulls, and writes the nulls between them.
fn around_nulls(
    array: &dyn Array,
    out: &mut Writer,
    mut write: impl FnMut(Range<usize>, &mut Writer) -> Result<()>,
) -> Result<()> {
    let Some(nulls) = array.nulls() else { return write(0..array.len(), out) };
    let mut done = 0;
    for (start, end) in nulls.valid_slices().chain([(array.len(), array.len())]) {
        if done < start {
            out.nulls((start - done) as u64)?;
        }
        write(start..end, out)?;
        done = end;
    }
    Ok(())
}
