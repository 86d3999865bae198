//! Data types and their fill values.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use half::{bf16, f16};
use serde_json::Value;

use super::documents::Version;
use super::json::{Named, Object, damaged};
use crate::dtype::DType;
use crate::error::{FormatKind, Reason};
use crate::format::npy;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Element {
    Number(DType),
    /// UTF-32 of so many bytes, padded with zeros.
    Wide(u64),
    /// So many bytes of text, padded with zeros.
    Narrow(u64),
    /// UTF-8 of any length.
    Varying,
}

impl Element {
    /// From NumPy's name for it, as format 2 has it.
    pub fn second(dtype: &Value) -> Result<Self, Reason> {
        let name = match dtype {
            Value::String(name) => name,
            Value::Array(_) => return Err(records()),
            _ => return Err(damaged("its \"dtype\" is no name")),
        };
        let code = name.trim_start_matches(['<', '>', '|']);
        let length = |letter| code.strip_prefix(letter)?.parse::<u32>().ok().map(u64::from);
        match (length('U'), length('S')) {
            (Some(characters), _) => Ok(Self::Wide(4 * characters)),
            (_, Some(bytes)) => Ok(Self::Narrow(bytes)),
            _ if code == "O" => Ok(Self::Varying),
            _ => number(name),
        }
    }

    pub fn third(Named { name, configuration }: &Named) -> Result<Self, Reason> {
        let length = || {
            let bytes = configuration.get("length_bytes").and_then(Value::as_u64);
            bytes.ok_or_else(|| damaged("its data type has no \"length_bytes\""))
        };
        match &**name {
            "string" | "variable_length_utf8" | "bytes" | "variable_length_bytes" => Ok(Self::Varying),
            "fixed_length_utf32" => length().map(Self::Wide),
            "null_terminated_bytes" => length().map(Self::Narrow),
            "struct" | "structured" => Err(records()),
            "numpy.datetime64" | "numpy.timedelta64" => {
                Err(FormatKind::Unsupported.because("it holds dates or durations; save them as int64"))
            }
            _ => number(name),
        }
    }

    /// What a chunk that was never written is full of: a little-endian number, or UTF-8.
    pub fn fill(self, value: &Value) -> Result<Vec<u8>, Reason> {
        let bytes = match (self, value) {
            (Self::Number(dtype), Value::Null) => Some(vec![0; dtype.size()]),
            (Self::Number(dtype @ (DType::F16 | DType::BF16 | DType::F32 | DType::F64)), _) => float(dtype, value),
            (Self::Number(dtype), _) => integer(dtype, value),
            (Self::Narrow(_), Value::String(text)) => BASE64_STANDARD.decode(text).ok(),
            (_, Value::String(text)) => Some(text.clone().into()),
            (_, Value::Null) => Some(Vec::new()),
            // zarr-python 2 gives text the fill value 0.
            (_, other) => Some(other.to_string().into()),
        };
        bytes.ok_or_else(|| damaged(format!("the fill value {value} does not suit its data type")))
    }
}

fn number(name: &str) -> Result<Element, Reason> {
    npy::dtype(name).map(Element::Number).map_err(|text| FormatKind::Unsupported.because(text))
}

fn records() -> Reason {
    FormatKind::Unsupported.because("it holds records; save each field as an array of its own")
}

fn integer(dtype: DType, value: &Value) -> Option<Vec<u8>> {
    let whole = |float: f64| (float.fract() == 0.0).then_some(float as i128);
    let number = match value {
        Value::Bool(flag) => i128::from(*flag),
        Value::Number(number) => number.as_i128().or_else(|| whole(number.as_f64()?))?,
        Value::String(digits) => digits.parse().ok()?,
        _ => return None,
    };
    let count = if dtype == DType::Bool { 2 } else { 1 << (8 * dtype.size()) };
    let least = if matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64) { -count / 2 } else { 0 };
    (least..least + count).contains(&number).then(|| number.to_le_bytes()[..dtype.size()].into())
}

fn float(dtype: DType, value: &Value) -> Option<Vec<u8>> {
    let number = match value.as_str().map(|text| (text, text.strip_prefix("0x"))) {
        None => value.as_f64()?,
        // This takes "NaN", "Infinity" and "-Infinity".
        Some((text, None)) => text.parse().ok()?,
        Some((_, Some(digits))) => {
            let bits = u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 2 * dtype.size())?;
            return Some(bits.to_le_bytes()[..dtype.size()].into());
        }
    };
    Some(match dtype {
        DType::F16 => f16::from_f64(number).to_le_bytes().into(),
        DType::BF16 => bf16::from_f64(number).to_le_bytes().into(),
        DType::F32 => (number as f32).to_le_bytes().into(),
        _ => number.to_le_bytes().into(),
    })
}

/// The `_FillValue` that xarray masks. In format 2 it is the array's fill value, and in format 3 a float is in base64.
/// None unless it is finite.
pub(super) fn masked_value(attributes: &Object, document: &Object, version: Version) -> Option<Value> {
    let is_xarrays = version == Version::Two && attributes.contains_key("_ARRAY_DIMENSIONS");
    match attributes.get("_FillValue").or(document.get("fill_value").filter(|_| is_xarrays))? {
        Value::Null => None,
        Value::String(text) => {
            let packed = || Some(f64::from_le_bytes(BASE64_STANDARD.decode(text).ok()?.try_into().ok()?));
            text.parse().ok().or_else(packed).filter(|number| number.is_finite()).map(Value::from)
        }
        other => Some(other.clone()),
    }
}
