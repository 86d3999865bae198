//! Attributes as JSON, and what NetCDF means by some of them.

use half::f16;
use hdf5_reader::{Attribute, Dataset, Datatype, VarLenKind};
use serde_json::Value;

use super::element::Element;
use super::fault::{Parsed, damaged};
use crate::dtype::DType;
use crate::error::quoted;

/// A scalar gives its value, and any other shape a flat list. A float that is not finite gives null.
pub(super) fn value(attribute: &Attribute) -> Parsed<Option<Value>> {
    let mut values: Vec<Value> = match &attribute.datatype {
        _ if attribute.shape.contains(&0) => Vec::new(),
        Datatype::String { .. } | Datatype::VarLen { kind: VarLenKind::String, .. } => {
            let fault = |_| damaged(format!("its attribute {} cannot be read as UTF-8", quoted(&attribute.name)));
            attribute.read_strings().map_err(fault)?.into_iter().map(Value::from).collect()
        }
        other => match Element::of(other) {
            Ok(element) => {
                attribute.raw_data.chunks_exact(element.dtype.size()).map(|it| number(&element, it)).collect()
            }
            Err(_) => return Ok(None),
        },
    };
    Ok(if attribute.shape.is_empty() && values.len() == 1 { values.pop() } else { Some(values.into()) })
}

fn number(element: &Element, bytes: &[u8]) -> Value {
    let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
    let bits = if element.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) };
    let spare = 64 - 8 * bytes.len();
    match element.dtype {
        DType::Bool => (bits != 0).into(),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => ((bits << spare) as i64 >> spare).into(),
        DType::F16 => f16::from_bits(bits as u16).to_f32().into(),
        DType::F32 => f32::from_bits(bits as u32).into(),
        DType::F64 => f64::from_bits(bits).into(),
        _ => bits.into(),
    }
}

/// NetCDF gives a dimension with no coordinates a dataset that is never written.
pub(super) fn is_bare_dimension(dataset: &Dataset) -> bool {
    let name = dataset.attribute("NAME").and_then(|it| it.read_string());
    name.is_ok_and(|name| name.starts_with("This is a netCDF dimension but not a netCDF variable"))
}
