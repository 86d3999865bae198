//! A Parquet file as a table, whose parts are its row groups.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampNanosecondType, TimestampSecondType};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, FieldRef, TimeUnit};
use parquet::basic::Type as Physical;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::SerializedPageReader;

use super::limits::{check_footer, check_pages};
use super::pages::Pages;
use super::{column, schema};
use crate::error::{Error, FormatKind, Result, quoted};
use crate::format::batches::{Arrays, HUB_KEY, Names, Table, read_table, rows_of};
use crate::format::guard::guard;
use crate::format::table::{Heading, InPlace, damaged};
use crate::format::{OpenOptions, Opened, spill};
use crate::store::{Location, Mapped};
use crate::{memory, watch};

const MAX_FOOTER_BYTES: usize = 100 << 20;

struct Reader<'a> {
    file: &'a Mapped,
    pages: Arc<Pages>,
    metadata: ParquetMetaData,
    fields: Vec<FieldRef>,
    /// The leaf of the schema that has each field's values.
    leaves: Vec<usize>,
    /// The rows of each row group.
    groups: Vec<Range<u64>>,
}

pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Opened> {
    let (file, mut options) = (&spill::mapped(location, options)?, options.clone());
    let reader = guard(file.path(), || Reader::new(file, &mut options))?;
    let mut pairs = reader.metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let hub = pairs.find(|pair| pair.key == HUB_KEY).and_then(|pair| pair.value.as_deref());
    let arrays = read_table(&reader, Names::new(), hub, &options)?;
    file.check()?;
    Ok(Opened::Arrays(arrays))
}

impl<'a> Reader<'a> {
    fn new(file: &'a Mapped, options: &mut OpenOptions) -> Result<Self> {
        let path = file.path();
        let Some((front, [a, b, c, d, b'P', b'A', b'R', b'1'])) = file.bytes().split_last_chunk() else {
            let bytes = file.bytes().len();
            let reason = FormatKind::CutOff.because(format!(
                "this Parquet file is cut off: its {bytes} bytes end in no footer; copy or download it again"
            ));
            return Err(Error::format(path, reason));
        };
        let length = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
        if length > MAX_FOOTER_BYTES {
            return Err(Error::format(
                path,
                FormatKind::Limit.because(format!("its footer claims {length} bytes, past the limit of 100 MiB")),
            ));
        }
        let start = front.len().checked_sub(length).ok_or_else(|| damaged(path, "its footer is longer than it"))?;
        check_footer(path, &front[start..])?;
        memory::require_for_header(length)?;
        let metadata = ParquetMetaDataReader::decode_metadata(&front[start..]).map_err(|cause| damaged(path, cause))?;

        let groups = rows_of(path, metadata.row_groups().iter().map(|group| group.num_rows()))?;
        // Some early writers left the total at 0.
        if ![0, groups.last().map_or(0, |rows| rows.end as i64)].contains(&metadata.file_metadata().num_rows()) {
            return Err(damaged(path, "its row groups do not add up to its rows"));
        }
        let (fields, leaves) = schema::columns(path, metadata.file_metadata(), options)?;
        Ok(Self { file, pages: Arc::new(Pages::new(file)), metadata, fields, leaves, groups })
    }

    /// As [`Table::arrays`], and `as_type` if that is given.
    fn read(&self, group: usize, column: usize, step_rows: usize, as_type: Option<DataType>) -> Result<Arrays<'_>> {
        let (path, leaf) = (self.path(), self.leaves[column]);
        let (chunk, rows) = (self.metadata.row_group(group).column(leaf), self.metadata.row_group(group).num_rows());
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as usize;
        let range = start..start.saturating_add(chunk.compressed_size() as usize);
        let survey = check_pages(self.file, range.clone(), chunk, rows)?;
        let as_type = as_type.or_else(|| match self.fields[column].data_type() {
            DataType::Utf8 if survey.is_coded => {
                Some(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()))
            }
            DataType::Utf8 => Some(DataType::Utf8),
            _ => None,
        });
        let root = self.metadata.file_metadata().schema_descr().get_column_root_ptr(leaf);
        let batches =
            SerializedPageReader::new(Arc::clone(&self.pages), chunk, rows as usize, None).and_then(|pages| {
                column::reader(&self.metadata, root, Box::new(pages), as_type, step_rows.min(survey.step_rows))
            });
        let mut batches = batches.map_err(|cause| damaged(path, cause))?;
        Ok(Box::new(std::iter::from_fn(move || {
            let Some(batch) = batches.next() else {
                self.file.release(range.clone());
                return None;
            };
            Some(watch::check().and_then(|()| Ok(Arc::clone(batch.map_err(|cause| damaged(path, cause))?.column(0)))))
        })))
    }

    /// Spark's and Impala's timestamps reach further than i64 nanoseconds, and the decoder would wrap them around. So
    /// they are compared with their seconds.
    fn read_int96(&self, group: usize, column: usize, step_rows: usize) -> Result<Arrays<'_>> {
        let seconds = self.read(group, column, step_rows, Some(DataType::Timestamp(TimeUnit::Second, None)))?;
        let mut first_row = self.groups[group].start;
        let mut check = move |fine: ArrayRef, coarse: ArrayRef| {
            let nanoseconds = fine.as_primitive::<TimestampNanosecondType>().iter();
            let mut pairs = nanoseconds.zip(coarse.as_primitive::<TimestampSecondType>().values());
            let wrapped =
                pairs.position(|(fine, &coarse)| fine.is_some_and(|it| (it / 1_000_000_000).abs_diff(coarse) > 1));
            if let Some(row) = wrapped {
                let (row, name) = (first_row + row as u64, quoted(self.fields[column].name()));
                let reason = format!(
                    "row {row} (counted from 0), column {name}: its time is outside the years 1677 to 2262, which i64 \
                     nanoseconds hold; save the column in microseconds"
                );
                return Err(Error::format(self.path(), FormatKind::BadCell.because(reason)));
            }
            first_row += fine.len() as u64;
            Ok(fine)
        };
        let both = self.read(group, column, step_rows, None)?.zip(seconds);
        Ok(Box::new(both.map(move |(fine, coarse)| check(fine?, coarse?))))
    }
}

impl Table for Reader<'_> {
    fn path(&self) -> &Path {
        self.file.path()
    }

    fn bytes(&self) -> u64 {
        self.file.len()
    }

    fn fields(&self) -> &[FieldRef] {
        &self.fields
    }

    fn parts(&self) -> &[Range<u64>] {
        &self.groups
    }

    fn arrays(&self, group: usize, column: usize, step_rows: usize) -> Result<Arrays<'_>> {
        let leaf = self.metadata.file_metadata().schema_descr().column(self.leaves[column]);
        match (leaf.physical_type(), leaf.max_rep_level()) {
            (Physical::INT96, 0) => self.read_int96(group, column, step_rows),
            _ => self.read(group, column, step_rows, None),
        }
    }

    fn in_place(&self, _column: usize, _heading: &Heading) -> Result<Option<InPlace>> {
        Ok(None)
    }

    /// Each chunk has gone as soon as it was read.
    fn release(&self, _group: usize) {}
}
