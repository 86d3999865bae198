//! The reference arithmetic of casts. `kernels/shared/arithmetic.cuh` gives the same bits.
//!
//! It is free of branches and always inlined, so that loops over it vectorise.

use bytemuck::Pod;

/// A stored element type.
pub(crate) trait Stored: Pod {
    /// Whether it can be NaN or infinite. Means and scales are finite, so no other type gives a NaN.
    const IS_FLOAT: bool = true;

    /// Rounded to nearest even.
    fn to_f32(self) -> f32;

    /// Rounded to odd. That keeps a mark of the lost bits, so rounding again to 16 bits is as exact as rounding once.
    #[inline(always)]
    fn to_f32_odd(self) -> f32 {
        self.to_f32()
    }

    /// Truncated and saturated; NaN gives 0.
    #[inline(always)]
    fn to_i64(self) -> i64 {
        self.to_f32() as i64
    }
}

/// A type that a cast can give.
pub(crate) trait Delivered: Pod {
    fn from_f32(value: f32) -> Self;

    /// [`from_f32`](Self::from_f32) for a value computed from an `S`.
    #[inline(always)]
    fn from_f32_of<S: Stored>(value: f32) -> Self {
        Self::from_f32(value)
    }

    #[inline(always)]
    fn cast<S: Stored>(value: S) -> Self {
        Self::from_f32(value.to_f32_odd())
    }
}

#[inline(always)]
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let back = f64::from(nearest);
    if back == value || value.is_nan() {
        return nearest;
    }
    f32::from_bits((nearest.to_bits() - u32::from(back.abs() > value.abs())) | 1)
}

/// `size` as an f64, with the bits that do not fit folded into the lowest that does.
#[inline(always)]
fn sticky(size: u64) -> f64 {
    (if size >> 53 == 0 { size } else { (size | ((size & 0x7FF) + 0x7FF)) & !0x7FF }) as f64
}

macro_rules! stored {
    ($($number:ty: |$x:ident| $odd:expr, $integer:expr;)*) => {$(
        impl Stored for $number {
            const IS_FLOAT: bool = 0.5 as $number != 0 as $number;

            #[inline(always)]
            fn to_f32(self) -> f32 {
                self as f32
            }

            #[inline(always)]
            fn to_f32_odd(self) -> f32 {
                let $x = self;
                $odd
            }

            #[inline(always)]
            fn to_i64(self) -> i64 {
                let $x = self;
                $integer
            }
        }
    )*};
}

stored! {
    u8: |x| x.into(), x.into();
    i8: |x| x.into(), x.into();
    u16: |x| x.into(), x.into();
    i16: |x| x.into(), x.into();
    u32: |x| round_to_odd(x.into()), x.into();
    i32: |x| round_to_odd(x.into()), x.into();
    u64: |x| round_to_odd(sticky(x)), x.min(i64::MAX as u64) as i64;
    i64: |x| round_to_odd(sticky(x.unsigned_abs()).copysign(x as f64)), x;
    f32: |x| x, x as i64;
    f64: |x| round_to_odd(x), x as i64;
}

/// A stored bool: any byte but zero is true.
#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Flag(u8);

impl Stored for Flag {
    const IS_FLOAT: bool = false;

    #[inline(always)]
    fn to_f32(self) -> f32 {
        self.0.min(1).into()
    }
}

impl Stored for half::f16 {
    #[inline(always)]
    fn to_f32(self) -> f32 {
        let bits = u32::from(self.to_bits());
        let size = bits & 0x7FFF;
        let magnitude = match size {
            ..0x0400 => (size as i32 as f32 / 16_777_216.0).to_bits(),
            0x0400..0x7C00 => (size << 13) + 0x3800_0000,
            _ => size << 13 | 0x7F80_0000,
        };
        f32::from_bits((bits & 0x8000) << 16 | magnitude)
    }
}

impl Stored for half::bf16 {
    #[inline(always)]
    fn to_f32(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }
}

// Each float type gets one fixed NaN, because GPUs drop payloads that x86 keeps.

impl Delivered for f32 {
    #[inline(always)]
    fn from_f32(value: f32) -> Self {
        // On the bits, since a compiler may treat one NaN as good as another.
        let bits = value.to_bits();
        f32::from_bits(if (bits & 0x7FFF_FFFF) as i32 > 0x7F80_0000 { 0x7FC0_0000 } else { bits })
    }

    #[inline(always)]
    fn from_f32_of<S: Stored>(value: f32) -> Self {
        if S::IS_FLOAT { Self::from_f32(value) } else { value }
    }

    #[inline(always)]
    fn cast<S: Stored>(value: S) -> Self {
        Self::from_f32_of::<S>(value.to_f32())
    }
}

impl Delivered for half::f16 {
    #[inline(always)]
    fn from_f32(value: f32) -> Self {
        let bits = value.to_bits();
        let size = bits & 0x7FFF_FFFF;
        // Adding 0.5 rounds a small value to a multiple of 2^-24, the step of the subnormals.
        let subnormal = (f32::from_bits(size) + 0.5).to_bits().wrapping_sub(0x3F00_0000);
        let normal = (size + 0xFFF + (size >> 13 & 1)).wrapping_sub(0x3800_0000) >> 13;
        let rounded = if size < 0x3880_0000 { subnormal } else { normal.min(0x7C00) };
        Self::from_bits(if value.is_nan() { 0x7E00 } else { (bits >> 16 & 0x8000) | rounded } as u16)
    }
}

impl Delivered for half::bf16 {
    #[inline(always)]
    fn from_f32(value: f32) -> Self {
        let bits = value.to_bits();
        Self::from_bits(if value.is_nan() { 0x7FC0 } else { bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) >> 16 } as u16)
    }
}

impl Delivered for i64 {
    #[inline(always)]
    fn from_f32(value: f32) -> Self {
        value as i64
    }

    #[inline(always)]
    fn cast<S: Stored>(value: S) -> Self {
        value.to_i64()
    }
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use super::{Delivered, Stored};

    #[test]
    fn every_f16_widens_exactly() {
        for value in (0..=u16::MAX).map(f16::from_bits) {
            let (ours, theirs) = (Stored::to_f32(value), f32::from(value));
            assert!(ours.to_bits() == theirs.to_bits() || (ours.is_nan() && theirs.is_nan()), "{value}");
        }
    }

    #[test]
    fn narrowing_agrees_with_the_half_crate_around_every_tie() {
        for top in 0..1u32 << 20 {
            for value in [top << 12, top << 12 | 1, top << 12 | 0xFFF].map(f32::from_bits) {
                let expected = match value.is_nan() {
                    true => (0x7E00, 0x7FC0),
                    false => (f16::from_f32(value).to_bits(), bf16::from_f32(value).to_bits()),
                };
                assert_eq!((f16::cast(value).to_bits(), bf16::cast(value).to_bits()), expected, "{value:e}");
            }
        }
    }

    #[test]
    fn wide_types_round_once() {
        // Each lies just above a tie, by less than an f32 can hold.
        assert_eq!(f16::cast(1.0 + 2f64.powi(-11) + 2f64.powi(-40)).to_bits(), 0x3C01);
        assert_eq!(bf16::cast((1i32 << 30) + (1 << 22) + 1).to_bits(), 0x4E81);
        assert_eq!(bf16::cast(-((1i64 << 62) + (1 << 54) + 1)).to_bits(), 0xDE81);
        assert_eq!(bf16::cast(1e300f64), bf16::INFINITY);
    }

    #[test]
    fn integers_truncate_and_saturate() {
        assert_eq!([-2.9f32, 2.9, f32::NAN, f32::INFINITY, -1e30].map(i64::cast), [-2, 2, 0, i64::MAX, i64::MIN]);
        assert_eq!([u64::MAX, (1 << 53) + 1].map(i64::cast), [i64::MAX, (1 << 53) + 1]);
    }
}
