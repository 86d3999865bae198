//! A Parquet file's columns as Arrow's fields.

use std::collections::HashMap;
use std::path::Path;

use arrow_schema::{DataType, Field, FieldRef, Schema};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::file::metadata::FileMetaData;

use super::column;
use crate::error::Result;
use crate::format::OpenOptions;
use crate::format::arrow::embedded_schema;
use crate::format::batches::{item_of, leaf_of, opaque};

/// Each column's field, and the first of its leaves. Durations are added to the `times` of `options`: to Parquet they are
/// integers, so they are read without being named. Only a training set that has them as plain numbers drops their unit.
pub(super) fn columns(
    path: &Path,
    file: &FileMetaData,
    options: &mut OpenOptions,
) -> Result<(Vec<FieldRef>, Vec<usize>)> {
    let (schema, written) = (file.schema_descr(), written_schema(path, file)?);
    let written = HashMap::<_, _>::from_iter(written.fields().iter().map(|field| (field.name().as_str(), field)));
    let all = Vec::from_iter(0..schema.num_columns());
    let column = |leaves: &[usize]| {
        let root = schema.get_column_root(leaves[0]);
        if let Some((field, place)) = column::stored_file(root) {
            return (FieldRef::new(field), leaves[place]);
        }
        let name = root.name();
        let field = match (leaves, written.get(name)) {
            (&[leaf], Some(written)) => {
                let as_times = options.table.form(name).is_none_or(|form| form.unit.is_some());
                let stored = column::field(root, &schema.column(leaf));
                let field = as_written(stored.clone(), written, as_times);
                if leaf_of(&field).data_type() != leaf_of(&stored).data_type() {
                    options.table.times.push(name.into());
                }
                field
            }
            (&[leaf], None) => column::field(root, &schema.column(leaf)),
            _ => opaque(name, "records"),
        };
        (FieldRef::new(field), leaves[0])
    };
    Ok(all.chunk_by(|&a, &b| schema.get_column_root_idx(a) == schema.get_column_root_idx(b)).map(column).unzip())
}

/// The schema that an Arrow library leaves in the footer. Only a permutation in it changes any values, so one that has
/// none need not be readable.
fn written_schema(path: &Path, file: &FileMetaData) -> Result<Schema> {
    const PERMUTATION: &[u8] = b"permutation";

    let pair = file.key_value_metadata().into_iter().flatten().find(|pair| pair.key == ARROW_SCHEMA_META_KEY);
    let bytes = pair.and_then(|pair| BASE64_STANDARD.decode(pair.value.as_ref()?).ok()).unwrap_or_default();
    match embedded_schema(path, &bytes) {
        Err(_) if !bytes.windows(PERMUTATION.len()).any(|it| it == PERMUTATION) => Ok(Schema::empty()),
        read => read,
    }
}

/// Adds what Parquet has no type for: that lists are tensors, and that integers are durations, if they are
/// to be read `as_times`.
fn as_written(field: Field, written: &Field, as_times: bool) -> Field {
    match (field.data_type(), item_of(written.data_type())) {
        (DataType::List(item), Some(written_item)) => {
            let item = as_written(Field::clone(item), written_item, as_times);
            field.with_data_type(DataType::List(item.into())).with_metadata(written.metadata().clone())
        }
        (DataType::Int64, _) if as_times && written.data_type().is_temporal() => match written.data_type() {
            DataType::Interval(_) => field,
            times => field.with_data_type(times.clone()),
        },
        _ => field,
    }
}
