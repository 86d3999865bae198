//! Sums that keep their precision, and how to merge them.

use crate::error::Result;
use crate::memory;

pub(super) const PURPOSE: &str = "the table of a column's statistics";

/// Of some values that are not NaN, and the count of those that are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Moments {
    pub count: u64,
    pub nans: u64,
    pub mean: f64,
    /// The sum of squared distances from the mean.
    pub squares: f64,
    pub min: f64,
    pub max: f64,
}

impl Moments {
    pub const NONE: Self = Self { count: 0, nans: 0, mean: 0.0, squares: 0.0, min: f64::INFINITY, max: -f64::INFINITY };

    pub fn zeros(count: u64) -> Self {
        Self { count, min: 0.0, max: 0.0, ..Self::NONE }
    }

    /// The pairwise update of Chan, Golub and LeVeque.
    pub fn merge(&mut self, other: Self) {
        let nans = self.nans + other.nans;
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            let (step, share) = (other.mean - self.mean, other.count as f64 / (self.count + other.count) as f64);
            self.mean += step * share;
            self.squares += other.squares + step * step * (self.count as f64 * share);
            (self.count, self.min, self.max) =
                (self.count + other.count, self.min.min(other.min), self.max.max(other.max));
        }
        self.nans = nans;
    }

    /// The mean, deviation, minimum and maximum.
    pub fn figures(&self) -> [f64; 4] {
        let Self { count, mean, squares, min, max, .. } = *self;
        match count {
            0 => [f64::NAN; 4],
            _ if min.is_infinite() || max.is_infinite() => [min + max, f64::NAN, min, max],
            _ if min == max => [min, 0.0, min, max],
            _ => [mean, (squares / count as f64).sqrt(), min, max],
        }
    }
}

/// Running sums for many lanes, laid out so that the loop over them vectorises.
///
/// Each lane sums distances from its first value, so a large offset costs no precision.
pub(super) struct Lanes {
    firsts: Vec<f64>,
    sums: Vec<f64>,
    squares: Vec<f64>,
    mins: Vec<f64>,
    maxes: Vec<f64>,
    counts: Vec<f64>,
}

impl Lanes {
    pub fn new(lanes: usize) -> Result<Self> {
        let [firsts, sums, squares, mins, maxes, counts] =
            [f64::NAN, 0.0, 0.0, f64::INFINITY, -f64::INFINITY, 0.0].map(|value| memory::filled(lanes, value, PURPOSE));
        Ok(Self { firsts: firsts?, sums: sums?, squares: squares?, mins: mins?, maxes: maxes?, counts: counts? })
    }

    /// Adds one value to each lane from `lane` on. NaNs are passed over.
    #[inline]
    pub fn add(&mut self, lane: usize, values: &[f64]) {
        let Self { firsts, sums, squares, mins, maxes, counts } = self;
        let lanes = lane..lane + values.len();
        let (firsts, sums, squares) =
            (&mut firsts[lanes.clone()], &mut sums[lanes.clone()], &mut squares[lanes.clone()]);
        let (mins, maxes, counts) = (&mut mins[lanes.clone()], &mut maxes[lanes.clone()], &mut counts[lanes]);
        for (at, &value) in values.iter().enumerate() {
            let first = if firsts[at].is_nan() { value } else { firsts[at] };
            let (distance, count) = if value.is_nan() { (0.0, 0.0) } else { (value - first, 1.0) };
            firsts[at] = first;
            sums[at] += distance;
            squares[at] += distance * distance;
            counts[at] += count;
            mins[at] = if value < mins[at] { value } else { mins[at] };
            maxes[at] = if value > maxes[at] { value } else { maxes[at] };
        }
    }

    /// Each lane's moments, without its NaNs.
    pub fn moments(&self) -> impl Iterator<Item = Moments> {
        (0..self.counts.len()).map(|at| {
            let shift = self.sums[at] / self.counts[at];
            let squares = self.squares[at] - self.sums[at] * shift;
            Moments {
                count: self.counts[at] as u64,
                nans: 0,
                mean: self.firsts[at] + shift,
                squares: if squares < 0.0 { 0.0 } else { squares },
                min: self.mins[at],
                max: self.maxes[at],
            }
        })
    }
}
