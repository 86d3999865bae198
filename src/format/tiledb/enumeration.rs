//! The names that the codes of a categorical attribute stand for.

use std::sync::Arc;

use super::array::Folder;
use super::cursor::{Cursor, Parsed, damaged};
use super::datatype::Datatype;
use super::generic;
use super::schema::{Attribute, VARIABLE};
use crate::codec::{integer, signed};
use crate::dtype::DType;
use crate::error::{FormatKind, Result, quoted};

const MAX_CLASSES: usize = 1 << 22;

/// None for an attribute that is not categorical.
pub(super) fn classes(array: &Folder, attribute: &Attribute) -> Result<Option<Arc<[String]>>> {
    if attribute.enumeration.is_empty() {
        return Ok(None);
    }
    let listed = array.schema.enumerations.iter().find(|(name, _)| *name == attribute.enumeration);
    let Some((_, file)) = listed.filter(|(_, file)| !file.contains('/') && attribute.datatype.is_integer()) else {
        return Err(array.fault(damaged(format!("the categories of {} are missing", quoted(&attribute.name)))));
    };
    generic::read(&array.folder.join("__schema/__enumerations").join(file), parse).map(Some)
}

fn parse(mut cursor: Cursor) -> Parsed<Arc<[String]>> {
    let (_version, _name, _file) = (cursor.u32()?, cursor.counted(4)?, cursor.counted(4)?);
    let (datatype, values, _ordered) = (Datatype::parse(cursor.u8()?)?, cursor.u32()?, cursor.flag()?);
    let data = cursor.counted(8)?;
    let starts: Vec<u64> = match values {
        VARIABLE => cursor.counted(8)?.chunks_exact(8).map(integer).take(MAX_CLASSES + 1).collect(),
        _ => (0..data.len() as u64).step_by(datatype.width() * values.max(1) as usize).take(MAX_CLASSES + 1).collect(),
    };
    if starts.len() > MAX_CLASSES {
        return Err(FormatKind::Limit.because(format!("its categories are past the limit of {MAX_CLASSES}")));
    }
    let ends = starts.iter().copied().skip(1).chain([data.len() as u64]);
    let named = |(&start, end)| data.get(start as usize..end as usize).map(|bytes| name(datatype, bytes));
    starts.iter().zip(ends).map(named).collect::<Option<_>>().ok_or_else(|| damaged("its categories overlap"))
}

fn name(datatype: Datatype, bytes: &[u8]) -> String {
    let number = |bytes: &[u8]| match (datatype, integer(bytes)) {
        (Datatype::Number(DType::Bool), bits) => (bits != 0).to_string(),
        (Datatype::Number(DType::F32), bits) => f32::from_bits(bits as u32).to_string(),
        (Datatype::Number(DType::F64), bits) => f64::from_bits(bits).to_string(),
        (_, bits) if datatype.is_signed() => signed(bits, bytes.len()).to_string(),
        (_, bits) => bits.to_string(),
    };
    match datatype {
        Datatype::Text(_) => String::from_utf8_lossy(bytes).into_owned(),
        _ => Vec::from_iter(bytes.chunks(datatype.width()).map(number)).join(","),
    }
}
