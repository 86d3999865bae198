//! Which integers a type holds, and the search for those that it does not.

use std::ops::RangeInclusive;

use super::cast::Delivered;
use crate::dtype::DType;

/// The values of an integer type, or of bool.
pub(crate) fn integers_of(dtype: DType) -> Option<RangeInclusive<i128>> {
    let count = 1 << (8 * dtype.size());
    match dtype {
        DType::Bool => Some(0..=1),
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => Some(0..=count - 1),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => Some(-count / 2..=count / 2 - 1),
        DType::F16 | DType::BF16 | DType::F32 | DType::F64 | DType::QFloat => None,
    }
}

/// The bits of `value` as an element of `dtype`, if that holds it.
pub(super) fn bits(value: f64, dtype: DType) -> Option<u64> {
    let (bits, held) = match dtype {
        DType::F64 => (value.to_bits(), value),
        DType::F32 => (f32::cast(value).to_bits().into(), f32::cast(value).into()),
        DType::F16 => (half::f16::cast(value).to_bits().into(), half::f16::cast(value).into()),
        DType::BF16 => (half::bf16::cast(value).to_bits().into(), half::bf16::cast(value).into()),
        _ => {
            let whole = value as i128;
            return (whole as f64 == value && integers_of(dtype)?.contains(&whole)).then_some(whole as u64);
        }
    };
    (held.is_finite() == value.is_finite()).then_some(bits)
}

/// The index and the value of the first element that is not `allowed`, among those whose index `matters`.
///
/// `allowed` must hold 0.
pub(crate) fn first_outside(
    dtype: DType,
    bytes: &[u8],
    allowed: &RangeInclusive<i128>,
    matters: impl Fn(usize) -> bool,
) -> Option<(usize, i128)> {
    macro_rules! search {
        ($integer:ty) => {
            search!($integer, <$integer>::from_le_bytes)
        };
        ($integer:ty, $read:expr) => {{
            let low = <$integer>::try_from(*allowed.start()).unwrap_or(<$integer>::MIN);
            let high = <$integer>::try_from(*allowed.end()).unwrap_or(<$integer>::MAX);
            let values = bytes.as_chunks().0.iter().copied().map($read);
            let outside = |value: $integer| (value < low) | (value > high);
            // A pass that never stops early vectorises, and nearly always it is the only one.
            values.clone().fold(false, |any, value| any | outside(value)).then_some(())?;
            let (index, value) = values.enumerate().find(|&(index, value)| outside(value) && matters(index))?;
            Some((index, value.into()))
        }};
    }
    match dtype {
        DType::Bool => search!(u8, |[byte]: [u8; 1]| byte.min(1)),
        DType::U8 => search!(u8),
        DType::I8 => search!(i8),
        DType::U16 => search!(u16),
        DType::I16 => search!(i16),
        DType::U32 => search!(u32),
        DType::I32 => search!(i32),
        DType::U64 => search!(u64),
        DType::I64 => search!(i64),
        DType::F16 | DType::BF16 | DType::F32 | DType::F64 | DType::QFloat => unreachable!("{dtype} is no integer"),
    }
}
