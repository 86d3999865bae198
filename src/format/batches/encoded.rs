//! A table whose columns of encoded images are decoded, and which lacks the rows of those that could not be.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::{Array as _, ArrayRef, BooleanArray};
use arrow_schema::{DataType, Field, FieldRef};
use arrow_select::filter::filter;

use super::convert::convert;
use super::names::{Names, give_names, hub_names};
use super::survey::PROBED_ROWS;
use super::table::{Arrays, Table};
use super::types::{is_bytes, is_stored_file};
use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::format::guard::guard;
use crate::format::images::{Canvas, Codec, Fault, file_names};
use crate::format::table::{Heading, InPlace, damaged};
use crate::format::{Array, OpenOptions};
use crate::watch;

/// Images are gathered until they are this many or this large, and are then decoded side by side.
const WINDOW_ROWS: u64 = 2048;
const WINDOW_BYTES: usize = 64 << 20;

/// All that a table gives. `names` are those of its columns' codes, and `hub` is Hugging Face's description of it,
/// from which a table with images takes more of them.
pub(in crate::format) fn read_table(
    table: &dyn Table,
    mut names: Names,
    hub: Option<&str>,
    options: &OpenOptions,
) -> Result<Vec<Array>> {
    let decoded = guard(table.path(), || Decoded::of(table, options))?;
    if let (Some(_), Some(hub)) = (&decoded, hub) {
        names.extend(hub_names(hub, table.fields()));
    }
    let mut options = options.clone();
    options.table.named_later = names.keys().cloned().collect();
    let mut arrays = convert(decoded.as_ref().map_or(table, |it| it), &options)?;
    give_names(table.path(), &mut arrays, &names)?;
    if let Some(Decoded { left_out, .. }) = decoded.filter(|_| options.images.file_names) {
        let rows = (0..rows_in(table)).filter(|row| left_out.binary_search(row).is_err());
        arrays.push(file_names(rows.map(|row| format!("{}#{row}", table.path().display())))?);
    }
    Ok(arrays)
}

fn rows_in(table: &dyn Table) -> u64 {
    table.parts().last().map_or(0, |rows| rows.end)
}

struct Decoded<'a> {
    table: &'a dyn Table,
    fields: Vec<FieldRef>,
    parts: Vec<Range<u64>>,
    images: HashMap<usize, InPlace>,
    /// Rows of `table`, in order.
    left_out: Vec<u64>,
}

impl<'a> Decoded<'a> {
    /// None if the table has no images, or nothing gives them a size.
    fn of(table: &'a dyn Table, options: &OpenOptions) -> Result<Option<Self>> {
        let (path, mut shapes) = (table.path(), BTreeMap::new());
        let only = options.picked().filter(|name| table.fields().iter().any(|field| field.name() == name));
        for (column, field) in table.fields().iter().enumerate() {
            let is_encoded = is_bytes(field.data_type()) || is_stored_file(field.data_type());
            if let Some(shape) = options.image_shape(field.name())
                && is_encoded
                && only.is_none_or(|only| only == field.name())
                && !options.table.skips(field.name())
                && holds_images(table, column)?
            {
                shapes.insert(column, shape);
            }
        }
        if shapes.is_empty() {
            return Ok(None);
        }
        let mut canvases = Vec::new();
        for (index, (&column, &shape)) in shapes.iter().enumerate() {
            let mut canvas = Canvas::new(path, rows_in(table), shape, options)?;
            watch::part("decoding images", index, shapes.len(), || paint(table, column, &mut canvas))?;
            canvases.push(canvas);
        }
        let mut left_out = Vec::from_iter(canvases.iter().flat_map(Canvas::skipped));
        left_out.sort_unstable();
        left_out.dedup();

        let (mut fields, mut images) = (table.fields().to_vec(), HashMap::new());
        for ((column, shape), canvas) in shapes.into_iter().zip(canvases) {
            let list = |items, &length: &usize| DataType::new_fixed_size_list(items, length as i32, false);
            fields[column] = Field::new(fields[column].name(), shape.iter().rfold(DataType::UInt8, list), false).into();
            images.insert(column, InPlace { source: canvas.finish(path, &left_out)?.view.source(), starts: None });
        }
        let kept_before = |row: u64| row - left_out.partition_point(|&it| it < row) as u64;
        let parts = table.parts().iter().map(|rows| kept_before(rows.start)..kept_before(rows.end)).collect();
        Ok(Some(Self { table, fields, parts, images, left_out }))
    }
}

/// A column's arrays, of a few rows each where the decoder has the choice.
fn arrays_of(table: &dyn Table, column: usize) -> impl Iterator<Item = (usize, Result<Arrays<'_>>)> {
    let filled = table.parts().iter().enumerate().filter(|(_, rows)| !rows.is_empty());
    filled.map(move |(part, _)| (part, table.arrays(part, column, PROBED_ROWS)))
}

/// Sound and other files are stored in the same way, so the first rows decide. Rows that have only paths count, so that
/// they are reported.
fn holds_images(table: &dyn Table, column: usize) -> Result<bool> {
    let mut seen = 0;
    for (_, arrays) in arrays_of(table, column) {
        for array in arrays? {
            let array = watch::check().and(array)?;
            for bytes in (0..array.len()).filter_map(|row| cell(&array, row)) {
                seen += 1;
                if Codec::of(bytes).is_some() || seen > PROBED_ROWS {
                    return Ok(seen <= PROBED_ROWS);
                }
            }
        }
    }
    Ok(seen == 0 && is_stored_file(table.fields()[column].data_type()))
}

fn cell(array: &ArrayRef, row: usize) -> Option<&[u8]> {
    match array.data_type() {
        _ if array.is_null(row) => None,
        DataType::Binary => Some(array.as_binary::<i32>().value(row)),
        DataType::LargeBinary => Some(array.as_binary::<i64>().value(row)),
        DataType::BinaryView => Some(array.as_binary_view().value(row)),
        _ => cell(array.as_struct_opt()?.column_by_name("bytes")?, row),
    }
}

fn paint(table: &dyn Table, column: usize, canvas: &mut Canvas) -> Result<()> {
    let (path, name) = (table.path(), quoted(table.fields()[column].name()));
    let blame =
        |row, reason: Reason| Error::format(path, reason.within(format!("row {row} (counted from 0), column {name}")));
    // Each array with its first row.
    let (mut window, mut end, mut bytes) = (Vec::<(u64, ArrayRef)>::new(), 0, 0);
    let mut flush = |window: Vec<(u64, ArrayRef)>, end| {
        let read = |row| {
            let (first, array) = &window[window.partition_point(|(first, _)| *first <= row) - 1];
            let text = "it is null or has only a path, and paths in a table are not followed";
            let missing = || Fault::Image(FormatKind::BadCell.because(text));
            cell(array, (row - first) as usize).map(Cow::Borrowed).ok_or_else(missing)
        };
        canvas.paint(window.first().map_or(end, |(first, _)| *first)..end, read, blame)
    };
    for (part, arrays) in arrays_of(table, column) {
        for array in arrays? {
            let array = array?;
            bytes += (0..array.len()).filter_map(|row| cell(&array, row)).map(<[u8]>::len).sum::<usize>();
            let next = end + array.len() as u64;
            window.push((std::mem::replace(&mut end, next), array));
            if end > table.parts()[part].end {
                break;
            }
            if bytes >= WINDOW_BYTES || end - window[0].0 >= WINDOW_ROWS {
                flush(std::mem::take(&mut window), end)?;
                bytes = 0;
            }
        }
        if end != table.parts()[part].end {
            return Err(damaged(path, "a column of images has other rows than its table"));
        }
    }
    flush(window, end)
}

impl Table for Decoded<'_> {
    fn path(&self) -> &Path {
        self.table.path()
    }

    /// The user chose the size of the images, so it is not held against the file.
    fn bytes(&self) -> u64 {
        let pixels = |column: &usize| super::lists::fixed_shape(self.fields[*column].data_type()).unwrap_or_default();
        let images = self.images.keys().map(|column| rows_in(self) * pixels(column).iter().product::<u64>());
        images.fold(self.table.bytes(), u64::saturating_add)
    }

    fn fields(&self) -> &[FieldRef] {
        &self.fields
    }

    fn parts(&self) -> &[Range<u64>] {
        &self.parts
    }

    fn arrays(&self, part: usize, column: usize, step_rows: usize) -> Result<Arrays<'_>> {
        let (arrays, mut next) = (self.table.arrays(part, column, step_rows)?, self.table.parts()[part].start);
        if self.left_out.is_empty() {
            return Ok(arrays);
        }
        Ok(Box::new(arrays.map(move |array| {
            let array = array?;
            let rows = next..next + array.len() as u64;
            next = rows.end;
            let kept = BooleanArray::from(Vec::from_iter(rows.map(|row| self.left_out.binary_search(&row).is_err())));
            filter(&array, &kept).map_err(|cause| damaged(self.path(), cause))
        })))
    }

    fn in_place(&self, column: usize, heading: &Heading) -> Result<Option<InPlace>> {
        match self.images.get(&column) {
            None if self.left_out.is_empty() => self.table.in_place(column, heading),
            images => Ok(images.cloned()),
        }
    }

    fn release(&self, part: usize) {
        self.table.release(part);
    }
}
