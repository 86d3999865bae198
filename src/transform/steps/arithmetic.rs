//! The reference arithmetic on values and rows. `kernels/shared/stepped.cuh` gives the same bits.
//!
//! Only + - * and / are used, since libraries differ in the last bit of anything else.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

use crate::transform::Action;

/// A row's total is summed in this many lanes, one for each thread of a GPU's block.
const LANES: usize = 256;

/// A step on each value, in f32.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Op {
    Log1p,
    Clip { low: f32, high: f32 },
    Normalize(Action),
}

impl Op {
    /// Its means and its scales, if it has one for each element.
    pub fn tables(&self) -> Option<(&[f32], &[f32])> {
        if let Self::Normalize(Action::NormalizeEach { means, scales }) = self { Some((means, scales)) } else { None }
    }

    /// With tables, `values` must be a whole row.
    #[inline(always)]
    pub fn apply(&self, values: &mut [f32]) {
        match *self {
            Self::Log1p => {
                for x in values {
                    *x = log1p(*x);
                }
            }
            Self::Clip { low, high } => {
                for x in values {
                    let raised = if *x < low { low } else { *x };
                    *x = if raised > high { high } else { raised };
                }
            }
            Self::Normalize(Action::NormalizeAll { mean, scale }) => {
                for x in values {
                    *x = (*x - mean) * scale;
                }
            }
            Self::Normalize(_) => {
                let (means, scales) = self.tables().expect("it normalises each element");
                for ((x, mean), scale) in values.iter_mut().zip(means).zip(scales) {
                    *x = (*x - mean) * scale;
                }
            }
        }
    }
}

/// `ln(1 + x)`, within 3e-7 of its size.
#[inline(always)]
pub(super) fn log1p(x: f32) -> f32 {
    // 1 + x is 2^k (1 + f), with 1 + f between the roots of 1/2 and 2. Taking f from x itself keeps a small x's bits.
    let sum = 1.0 + x;
    let k = (sum.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32) >> 23;
    // This is 4 / 2^k, which is a normal number for the largest k too.
    let scale = f32::from_bits(((129 - k) as u32) << 23);
    let f = (x * scale + (scale - 4.0)) * 0.25;
    // ln(1 + f) is 2 atanh(r / 2).
    let r = f / (1.0 + 0.5 * f);
    let z = r * r;
    let series = r + r * z * (1.0 / 12.0 + z * (1.0 / 80.0 + z * (1.0 / 448.0 + z * (1.0 / 2304.0))));
    let finite = k as f32 * LN_2 + series;
    let beyond = if sum == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    let above = if sum == f32::INFINITY { sum } else { finite };
    if sum > 0.0 { above } else { beyond }
}

/// `e^x` for an `x` from -7 to 7, within 1e-5 of its size.
pub(super) fn exp(x: f32) -> f32 {
    let y = x / 32.0;
    let root = 1.0 + y * (1.0 + y * (0.5 + y * (1.0 / 6.0 + y * (1.0 / 24.0 + y * (1.0 / 120.0 + y * (1.0 / 720.0))))));
    (0..5).fold(root, |power, _| power * power)
}

/// The integer nearest to the root of `x`, which is cut off at 2^29.
pub(super) fn rounded_root(x: f32) -> u32 {
    ((4.0 * x.min(536_870_912.0)) as u32).isqrt().div_ceil(2)
}

/// The sum of `term(index, value)` over `values`. Each lane takes every 256th, and then the lanes are folded in halves.
#[inline(always)]
pub(super) fn total(values: &[f32], term: impl Fn(usize, f32) -> f64) -> f64 {
    let mut lanes = [0.0; LANES];
    for (turn, values) in values.chunks(LANES).enumerate() {
        for (at, (lane, &value)) in lanes.iter_mut().zip(values).enumerate() {
            *lane += term(turn * LANES + at, value);
        }
    }
    // The lanes beyond a short row hold zeros, which change nothing.
    let mut half = values.len().min(LANES).next_power_of_two() / 2;
    while half > 0 {
        let (low, high) = lanes.split_at_mut(half);
        for (low, high) in low.iter_mut().zip(&*high) {
            *low += high;
        }
        half /= 2;
    }
    lanes[0]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log1p_is_close_over_all_floats() {
        for x in (1..0x7F80_0000).step_by(9973).chain((0x8000_0001..0xBF80_0000).step_by(9973)).map(f32::from_bits) {
            let exact = f64::from(x).ln_1p();
            assert!((f64::from(log1p(x)) - exact).abs() <= 3e-7 * exact.abs(), "{x:e} gives {:e}", log1p(x));
        }
        assert_eq!([0.0, -1.0, f32::INFINITY].map(log1p), [0.0, f32::NEG_INFINITY, f32::INFINITY]);
        assert!((log1p(f32::MAX) - 88.722_84).abs() < 1e-4 && log1p(-1.5).is_nan() && log1p(f32::NAN).is_nan());
    }

    #[test]
    fn exp_and_roots_are_close() {
        for x in (-700..=700).map(|x| x as f32 / 100.0) {
            assert!((exp(x) / x.exp() - 1.0).abs() < 1e-5, "{x}");
        }
        for x in (0..20_000).map(|x| x as f32 * 0.37 + 0.001) {
            assert_eq!(rounded_root(x), f64::from(x).sqrt().round() as u32, "{x}");
        }
    }
}
