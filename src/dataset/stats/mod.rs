//! The mean, deviation, range and NaNs of each feature.

mod moments;
mod scan;
mod stepped;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;

use super::Dataset;
use crate::error::{ColumnKind, Error, Result, quoted};
use crate::transform::{Col, Values, col};
use crate::{memory, parallel, watch};
use moments::{Moments, PURPOSE};
use scan::Scan;
use stepped::Stepped;

const MAX_FEATURES: usize = 1 << 26;
const MAX_THREADS: usize = 32;
const TASK_ITEMS: u64 = 1 << 22;

/// Figures for each feature of a column, from [`Dataset::stats`]. Each list is row-major over `shape`.
///
/// NaNs are counted and otherwise left out. A feature that has nothing else gets NaN for its four figures.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The shape of a row, with 1 for each axis that was pooled.
    pub shape: Vec<usize>,
    /// The mean.
    pub mean: Vec<f64>,
    /// The standard deviation, dividing by the count. It is exactly 0 for a constant.
    pub std: Vec<f64>,
    /// The least value.
    pub min: Vec<f64>,
    /// The greatest value.
    pub max: Vec<f64>,
    /// The values that are not NaN.
    pub count: Vec<u64>,
    /// The values that are NaN.
    pub nans: Vec<u64>,
}

impl Stats {
    fn new(shape: Vec<usize>, features: &[Moments]) -> Result<Self> {
        fn each<T>(features: &[Moments], figure: impl Fn(&Moments) -> T) -> Result<Vec<T>> {
            watch::check().and_then(|()| memory::collect(features.iter().map(figure), PURPOSE))
        }
        let [mean, std, min, max] = [0, 1, 2, 3].map(|nth| each(features, |it| it.figures()[nth]));
        let (count, nans) = (each(features, |it| it.count)?, each(features, |it| it.nans)?);
        Ok(Self { shape, mean: mean?, std: std?, min: min?, max: max?, count, nans })
    }

    /// The figures over these axes of a row too. For rows of `[3, 32, 32]`, `pool([1, 2])` gives those of each channel.
    pub fn pool(&self, axes: impl IntoIterator<Item = usize>) -> Result<Self> {
        let mut shape = self.shape.clone();
        for axis in axes {
            let fault = || Error::usage(format!("rows of shape {:?} have no axis {axis} to pool", self.shape));
            *shape.get_mut(axis).ok_or_else(fault)? = 1;
        }
        let mut pooled = memory::filled(shape.iter().product(), Moments::NONE, PURPOSE)?;
        for (at, &count) in self.count.iter().enumerate() {
            watch::check_turn(at as u64)?;
            let (mut rest, mut index, mut stride) = (at, 0, 1);
            for (&old, &new) in self.shape.iter().zip(&shape).rev() {
                (rest, index, stride) = (rest / old, index + rest % old % new * stride, stride * new);
            }
            let (mean, squares) = (self.mean[at], self.std[at] * self.std[at] * count as f64);
            pooled[index].merge(Moments {
                count,
                nans: self.nans[at],
                mean,
                squares,
                min: self.min[at],
                max: self.max[at],
            });
        }
        Self::new(shape, &pooled)
    }
}

impl Dataset {
    /// Reads a column once, on all cores, for the figures of each element of its rows. The result does not depend on
    /// the number of cores. Those of a ragged column are over its entries, and have the shape of one.
    ///
    /// ```
    /// use bunchline::{Dataset, col};
    /// let data = Dataset::from_vec("x", vec![1f32, 5.0, 3.0, 5.0], &[2, 2])?;
    /// let stats = data.stats("x")?;
    /// assert_eq!((&stats.mean[..], &stats.std[..]), (&[2.0, 5.0][..], &[1.0, 0.0][..]));
    /// let x = col("x").normalize_with(&stats);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn stats(&self, column: &str) -> Result<Stats> {
        self.stats_of(&col(column))
    }

    /// As [`stats`](Self::stats), for the rows that a column's steps deliver. None of those may be random.
    ///
    /// ```
    /// use bunchline::{Dataset, col};
    /// let data = Dataset::from_vec("x", vec![1f32, 3.0, 4.0, 4.0], &[2, 2])?;
    /// let shares = col("x").normalize_total(1.0).select([1]);
    /// let stats = data.stats_of(&shares)?;
    /// assert_eq!(stats.mean, [0.625]);
    /// let x = shares.normalize_with(&stats);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn stats_of(&self, wanted: &Col) -> Result<Stats> {
        let (column, is_plain) = (self.column(wanted.name())?, *wanted == col(wanted.name()));
        if !is_plain && (column.is_ragged() || wanted.takes_form()) {
            return Err(Error::column(
                column.name(),
                "stats takes steps only on rows of one shape, and without pad and the like",
            ));
        }
        if column.is_packed() {
            let name = quoted(column.name());
            log::warn!(
                "column {name}: its statistics count the padding of packed rows; take them before pack_sequences"
            );
        }
        let column = &if column.is_ragged() { column.values()? } else { column.clone() };
        let stored = column.field()?;
        let steps = (!is_plain).then(|| Stepped::new(wanted, &stored, column.names())).transpose()?;
        let field = steps.as_ref().map_or(stored, |steps| steps.transform.delivered.clone());
        let features = match field.row_elements() {
            0 => Vec::new(),
            features @ ..=MAX_FEATURES => {
                let scan = match steps {
                    Some(steps) => Scan::with_steps(column, steps, TASK_ITEMS),
                    None => Scan::new(column, features, TASK_ITEMS)?,
                };
                scan.run(parallel::threads(MAX_THREADS))?
            }
            features => {
                let reason = ColumnKind::Limit
                    .because(format!("a row has {features} elements, and statistics are limited to {MAX_FEATURES}"));
                return Err(Error::column(column.name(), reason));
            }
        };
        Stats::new(field.row_shape().into(), &features)
    }

    /// As [`stats`](Self::stats), telling `progress` the share that is done, from 0 to 1. If that breaks, the result
    /// is an error.
    pub fn stats_with_progress(&self, column: &str, progress: impl FnMut(f64) -> ControlFlow<()>) -> Result<Stats> {
        watch::shares(scan::TASK, progress, || self.stats(column))
    }
}

impl Col {
    /// As [`normalize`](Self::normalize), with the mean and deviation of `stats`. A feature that was constant there, or
    /// always NaN, turns every number into 0.
    pub fn normalize_with(self, stats: &Stats) -> Self {
        let values = |figures: &[f64]| {
            let each =
                figures.iter().zip(&stats.count).map(|(&figure, &count)| if count == 0 { 0.0 } else { figure as f32 });
            Values::shaped(each.collect::<Vec<_>>(), &stats.shape)
        };
        self.normalize(values(&stats.mean), values(&stats.std))
    }
}
