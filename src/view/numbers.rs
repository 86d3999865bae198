//! A column's elements as numbers, whatever their type.

use std::ops::Range;

use crate::dtype::DType;
use crate::error::Result;
use crate::source::Source;

/// Calls `visit` with the index and the value of each of `elements`. Integers past 2^53 are rounded.
pub(crate) fn for_each_number(
    source: &dyn Source,
    dtype: DType,
    elements: Range<u64>,
    mut visit: impl FnMut(u64, f64) -> Result<()>,
) -> Result<()> {
    const STEP: u64 = 1 << 15;

    let (size, mut values) = (dtype.size() as u64, Vec::new());
    source.scan("reading", elements.start * size..elements.end * size, STEP * size, |offset, bytes| {
        values.resize(bytes.len() / dtype.size(), 0.0);
        widen(dtype, bytes, &mut values);
        (offset / size..).zip(&values).try_for_each(|(index, &value)| visit(index, value))
    })
}

/// Fills `out` from the first elements of `bytes`.
#[inline]
pub(crate) fn widen(dtype: DType, bytes: &[u8], out: &mut [f64]) {
    use crate::transform::cast::Stored;

    macro_rules! widen {
        ($element:ty, $widen:expr) => {
            out.iter_mut().zip(bytes.as_chunks().0).for_each(|(out, &it)| *out = $widen(<$element>::from_le_bytes(it)))
        };
    }
    match dtype {
        DType::Bool => widen!(u8, |value| f64::from(value != 0)),
        DType::U8 | DType::QFloat => widen!(u8, f64::from),
        DType::I8 => widen!(i8, f64::from),
        DType::U16 => widen!(u16, f64::from),
        DType::I16 => widen!(i16, f64::from),
        DType::U32 => widen!(u32, f64::from),
        DType::I32 => widen!(i32, f64::from),
        DType::U64 => widen!(u64, |value| value as f64),
        DType::I64 => widen!(i64, |value| value as f64),
        DType::F16 => widen!(half::f16, |value| f64::from(Stored::to_f32(value))),
        DType::BF16 => widen!(half::bf16, |value| f64::from(Stored::to_f32(value))),
        DType::F32 => widen!(f32, f64::from),
        DType::F64 => widen!(f64, f64::from),
    }
}
