//! A column's type, and a reader of one of its chunks.
//!
//! Each column is given to the `parquet` crate as a schema of its own. A type that it does not know then costs only that
//! column, and a reader takes no longer to make in a wide table.

use std::cell::Cell;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, Repetition, Type as Physical};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type, TypePtr};

use crate::format::batches::{leaf_of, opaque};

/// The field for a column with one leaf: its values, in a list for each level of repetition.
pub(super) fn field(root: &Type, leaf: &ColumnDescriptor) -> Field {
    let (name, lists) = (root.name(), leaf.max_rep_level());
    if lists == 0 && root.is_group() {
        return opaque(name, "records");
    }
    let Ok(values) = alone(leaf.self_type_ptr()).and_then(|schema| parquet_to_arrow_schema(&schema, None)) else {
        return opaque(name, "values of an unknown type");
    };
    let values = match leaf_of(values.field(0)).data_type() {
        &DataType::Decimal256(digits @ ..=38, scale) => DataType::Decimal128(digits, scale),
        DataType::Binary if leaf.converted_type() == ConvertedType::ENUM => DataType::Utf8,
        other => other.clone(),
    };
    Field::new(name, (0..lists).fold(values, |items, _| DataType::new_list(items, true)), true)
}

/// For a record of a file's bytes and its path, as Hugging Face stores an image: a field with only the bytes, and which
/// of the record's leaves has them.
pub(super) fn stored_file(root: &Type) -> Option<(Field, usize)> {
    let is_single =
        |it: &Type| it.get_basic_info().has_repetition() && it.get_basic_info().repetition() != Repetition::REPEATED;
    let parts = (root.is_group() && is_single(root)).then(|| root.get_fields())?;
    let is_bytes = |it: &TypePtr| it.is_primitive() && is_single(it) && it.get_physical_type() == Physical::BYTE_ARRAY;
    let place = match Vec::from_iter(parts.iter().map(|part| part.name()))[..] {
        ["bytes"] | ["bytes", "path"] => 0,
        ["path", "bytes"] if parts[0].is_primitive() => 1,
        _ => return None,
    };
    let field = Field::new_struct(root.name(), vec![Field::new("bytes", DataType::Binary, true)], true);
    is_bytes(&parts[place]).then_some((field, place))
}

/// Reads `pages` in arrays of `step_rows`. A column without lists may be asked for `as_type`.
pub(super) fn reader(
    metadata: &ParquetMetaData,
    root: TypePtr,
    pages: Box<dyn PageReader>,
    as_type: Option<DataType>,
    step_rows: usize,
) -> Result<ParquetRecordBatchReader> {
    let hint = as_type.map(|data_type| Fields::from(vec![Field::new(root.name(), data_type, true)]));
    let root = match stored_file(&root) {
        Some((_, place)) => {
            let record = Type::group_type_builder(root.name()).with_repetition(root.get_basic_info().repetition());
            Arc::new(record.with_fields(vec![Arc::clone(&root.get_fields()[place])]).build()?)
        }
        None => root,
    };
    let levels = parquet_to_arrow_field_levels(&alone(root)?, ProjectionMask::all(), hint.as_ref())?;
    let chunk = Chunk { metadata, pages: Cell::new(Some(pages)) };
    ParquetRecordBatchReader::try_new_with_row_groups(&levels, &chunk, step_rows, None)
}

fn alone(column: TypePtr) -> Result<SchemaDescriptor> {
    Ok(SchemaDescriptor::new(Arc::new(Type::group_type_builder("schema").with_fields(vec![column]).build()?)))
}

/// One chunk as a table. Only its pages are asked for, since the rest serves row numbers and selections.
struct Chunk<'a> {
    metadata: &'a ParquetMetaData,
    pages: Cell<Option<Box<dyn PageReader>>>,
}

impl RowGroups for Chunk<'_> {
    fn num_rows(&self) -> usize {
        0
    }

    fn column_chunks(&self, _leaf: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(Only(self.pages.take())))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::empty())
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct Only(Option<Box<dyn PageReader>>);

impl Iterator for Only {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for Only {}
