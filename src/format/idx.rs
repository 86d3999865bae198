//! IDX, the format of MNIST: a type code, the length of each axis, then big-endian elements.

use super::swapped::from_big_endian;
use super::{Array, Format, OpenOptions, Opened, Told, array_bytes, header, require_length};
use crate::dtype::DType;
use crate::error::{Error, FormatKind, Reason, Result};
use crate::store::Location;

pub(super) const FORMAT: Format = Format {
    name: "IDX",
    extensions: &["idx", "idx1-ubyte", "idx2-ubyte", "idx3-ubyte"],
    told: Told::Content(|bytes| prefix(bytes).is_some()),
    open,
};

/// The element type and the number of axes.
fn prefix(bytes: &[u8]) -> Option<(DType, usize)> {
    let &[0, 0, code, axes @ 1..=64, ..] = bytes else { return None };
    let dtype = match code {
        0x08 => DType::U8,
        0x09 => DType::I8,
        0x0B => DType::I16,
        0x0C => DType::I32,
        0x0D => DType::F32,
        0x0E => DType::F64,
        _ => return None,
    };
    Some((dtype, axes.into()))
}

fn shape(header: &[u8]) -> Vec<u64> {
    header[4..].as_chunks().0.iter().map(|&axis| u32::from_be_bytes(axis).into()).collect()
}

/// How long the IDX file that starts with `head` says that it is.
#[cfg(feature = "deflate")]
pub(super) fn stated_length(head: &[u8]) -> Option<u64> {
    let (dtype, axes) = prefix(head)?;
    let header = head.get(..4 + 4 * axes)?;
    Some(array_bytes(dtype, &shape(header)).map_or(u64::MAX, |bytes| header.len() as u64 + bytes))
}

fn open(location: &Location, _: &OpenOptions) -> Result<Opened> {
    let file = &location.open()?;
    let fault = |reason: Reason| Error::format(file.path(), reason);
    let (dtype, axes) =
        prefix(&file.bytes(0..4)?).ok_or_else(|| fault(FormatKind::Unsupported.because("it has no IDX header")))?;
    let start = 4 + 4 * axes;
    let shape = shape(&header(file, start)?);
    let bytes = array_bytes(dtype, &shape).map_err(fault)?;
    require_length(file, &format!("its IDX array of {dtype} {shape:?}"), start as u64 + bytes)?;
    Ok(from_big_endian(Array::in_file(file, start as u64, dtype, shape)?).into())
}
