//! What each of Arrow's types becomes.

use std::collections::HashMap;

use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, FieldRef, TimeUnit as Unit};

use crate::dtype::DType;
use crate::format::table::{Heading, MAX_NESTING, NULLS};
use crate::view::TimeUnit;

/// Arrow's extension type for a column whose writer could not convert it. Its metadata says what that holds.
const OPAQUE: &str = "arrow.opaque";

/// The field of a list's items.
pub(in crate::format) fn item_of(data_type: &DataType) -> Option<&FieldRef> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

/// A field, and then those of the items of its lists.
pub(super) fn levels(field: &Field) -> impl Iterator<Item = &Field> {
    std::iter::successors(Some(field), |field| item_of(field.data_type()).map(|item| &**item))
}

/// The field within all of a field's lists.
pub(in crate::format) fn leaf_of(field: &Field) -> &Field {
    levels(field).last().unwrap_or(field)
}

/// A column that cannot be read, since it `holds` something else.
pub(in crate::format) fn opaque(name: &str, holds: &str) -> Field {
    let described = serde_json::json!({ "type_name": holds, "vendor_name": "bunchline" }).to_string();
    let metadata = [(EXTENSION_TYPE_NAME_KEY.into(), OPAQUE.into()), (EXTENSION_TYPE_METADATA_KEY.into(), described)];
    Field::new(name, DataType::Null, true).with_metadata(HashMap::<String, String>::from(metadata))
}

pub(super) fn is_bytes(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
}

/// Whether it is how Hugging Face stores an image or a sound: the bytes of its file, and perhaps that file's path.
pub(super) fn is_stored_file(data_type: &DataType) -> bool {
    let DataType::Struct(fields) = data_type else { return false };
    let mut rest = fields.iter().filter(|field| field.name() != "path");
    rest.next().is_some_and(|field| field.name() == "bytes" && is_bytes(field.data_type())) && rest.next().is_none()
}

/// The heading for a field's values, or else what they are.
pub(super) fn heading(field: &Field) -> Result<Heading, String> {
    if field.data_type().is_null() && field.extension_type_name() == Some(OPAQUE) {
        let described = serde_json::from_str::<serde_json::Value>(field.extension_type_metadata().unwrap_or_default());
        let holds = described.unwrap_or_default()["type_name"].as_str().map(|name| name.replace(char::is_control, " "));
        return Err(holds.unwrap_or_else(|| NULLS.into()));
    }
    let lists = levels(field).count() - 1;
    let found = match of_values(field.name(), leaf_of(field).data_type()) {
        _ if lists > MAX_NESTING => Err("lists nested more than 32 deep"),
        _ if levels(field).any(|it| matches!(it.data_type(), DataType::FixedSizeList(_, ..1))) => Err("empty lists"),
        Ok(heading) if heading.text && lists > 0 => Err("lists of text"),
        found => found,
    };
    found.map_err(String::from)
}

fn of_values(name: &str, data_type: &DataType) -> Result<Heading, &'static str> {
    use DataType::*;

    let numbers = |dtype| Ok(Heading::numbers(name, dtype));
    let times = |unit| Ok(Heading::times(name, unit));
    match data_type {
        Boolean => numbers(DType::Bool),
        Int8 => numbers(DType::I8),
        Int16 => numbers(DType::I16),
        Int32 => numbers(DType::I32),
        Int64 => numbers(DType::I64),
        UInt8 => numbers(DType::U8),
        UInt16 => numbers(DType::U16),
        UInt32 => numbers(DType::U32),
        UInt64 => numbers(DType::U64),
        Float16 => numbers(DType::F16),
        Float32 => numbers(DType::F32),
        Float64 => numbers(DType::F64),
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => {
            Ok(Heading::decimals(name, (*scale).into()))
        }
        Utf8 | LargeUtf8 | Utf8View => Ok(Heading::text(name)),
        Date32 => times(TimeUnit::Days),
        Date64 => times(TimeUnit::Milliseconds),
        Timestamp(unit, _) | Duration(unit) | Time32(unit) | Time64(unit) => times(match unit {
            Unit::Second => TimeUnit::Seconds,
            Unit::Millisecond => TimeUnit::Milliseconds,
            Unit::Microsecond => TimeUnit::Microseconds,
            Unit::Nanosecond => TimeUnit::Nanoseconds,
        }),
        Dictionary(_, values) => of_values(name, values),
        Null => Err(NULLS),
        Decimal256(..) => Err("decimals of over 38 digits"),
        Interval(_) => Err("calendar intervals"),
        Binary | LargeBinary | FixedSizeBinary(_) | BinaryView => Err("bytes"),
        Struct(_) if is_stored_file(data_type) => {
            Err("files, which --image-size or image_size= decodes if they are images")
        }
        // A list gets here only as the values of a dictionary.
        Struct(_) | Map(..) | Union(..) | List(_) | LargeList(_) | FixedSizeList(..) => Err("records"),
        RunEndEncoded(..) => Err("run-end encoded values"),
        ListView(_) | LargeListView(_) => Err("list views"),
    }
}

/// Whether the bytes of a field's values are those of its heading's dtype. It has a heading.
pub(super) fn is_stored_as_delivered(field: &Field) -> bool {
    let values = leaf_of(field).data_type();
    values.is_integer() || values.is_floating() || (values.is_temporal() && values.primitive_width() == Some(8))
}
