//! Means and deviations, broadcast over a row.

use std::sync::Arc;

use super::Action;
use crate::error::Failure;
use crate::memory;

/// A mean or a deviation: a number, a list along the row's last axis, or an array with a shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Values {
    /// Shared, so that cloning a column or a builder allocates nothing that is sized by the data.
    values: Arc<Vec<f32>>,
    shape: Vec<usize>,
}

impl Values {
    /// Row-major values with a shape, such as `[3, 1, 1]` for one value per channel of an image.
    pub fn shaped(values: impl Into<Vec<f32>>, shape: &[usize]) -> Self {
        Self { values: Arc::new(values.into()), shape: shape.to_vec() }
    }

    /// The shape without leading axes of length one, after checking that it broadcasts to `row_shape`.
    fn axes(&self, what: &str, row_shape: &[usize]) -> Result<&[usize], String> {
        let shape = &self.shape;
        if shape.iter().try_fold(1usize, |count, &axis| count.checked_mul(axis)) != Some(self.values.len()) {
            return Err(format!("the {what} has {} values, which is not its shape {shape:?}", self.values.len()));
        }
        let axes = &shape[shape.iter().take_while(|&&axis| axis == 1).count()..];
        let fits = axes.iter().rev().zip(row_shape.iter().rev()).all(|(&ours, &row)| ours == 1 || ours == row);
        if !fits || axes.len() > row_shape.len() {
            return Err(format!("a {what} of shape {shape:?} does not broadcast over rows of shape {row_shape:?}"));
        }
        Ok(axes)
    }

    /// One value for each element of a row.
    fn broadcast(&self, axes: &[usize], row_shape: &[usize]) -> impl Iterator<Item = f32> {
        (0..row_shape.iter().product()).map(move |mut element: usize| {
            let (mut index, mut stride) = (0, 1);
            for (&ours, &row) in axes.iter().rev().zip(row_shape.iter().rev()) {
                index += element % row % ours * stride;
                (element, stride) = (element / row, stride * ours);
            }
            self.values[index]
        })
    }
}

impl From<f32> for Values {
    fn from(value: f32) -> Self {
        Self::shaped([value], &[])
    }
}

impl From<Vec<f32>> for Values {
    fn from(values: Vec<f32>) -> Self {
        Self { shape: vec![values.len()], values: Arc::new(values) }
    }
}

impl From<&[f32]> for Values {
    fn from(values: &[f32]) -> Self {
        values.to_vec().into()
    }
}

impl<const N: usize> From<[f32; N]> for Values {
    fn from(values: [f32; N]) -> Self {
        values.to_vec().into()
    }
}

pub(super) fn normalization(mean: &Values, std: &Values, row_shape: &[usize]) -> Result<Action, Failure> {
    let (mean_axes, std_axes) = (mean.axes("mean", row_shape)?, std.axes("deviation", row_shape)?);
    if let Some(bad) = mean.values.iter().find(|mean| !mean.is_finite()) {
        return Err(format!("the mean holds {bad}; it must be finite").into());
    }
    if let Some(bad) = std.values.iter().find(|std| !std.is_finite() || **std < 0.0) {
        return Err(format!("the deviation holds {bad}; it must be finite and not negative").into());
    }
    let scale = |std: f32| if std == 0.0 { 0.0 } else { 1.0 / std };
    if let Some(bad) = std.values.iter().find(|&&std| scale(std).is_infinite()) {
        return Err(
            format!("the deviation holds {bad:e}, whose inverse is too large for f32; use 0 for a constant").into()
        );
    }
    Ok(match (&mean.values[..], &std.values[..]) {
        (&[mean], &[std]) => Action::NormalizeAll { mean, scale: scale(std) },
        _ => Action::NormalizeEach {
            means: memory::collect(mean.broadcast(mean_axes, row_shape), "a row of means")?,
            scales: memory::collect(std.broadcast(std_axes, row_shape).map(scale), "a row of deviations")?,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Col, DType, Field, Result, col};

    fn means(mean: Values, row_shape: &[usize]) -> Result<Vec<f32>> {
        let field = Field::new("x", DType::U8, row_shape)?;
        Ok(match col("x").normalize(mean, 1.0).resolve(&field)?.action {
            Action::NormalizeEach { means, .. } => means,
            Action::NormalizeAll { mean, .. } => vec![mean],
            other => panic!("{other:?}"),
        })
    }

    #[test]
    fn values_broadcast_as_in_numpy() {
        assert_eq!(means([1.0, 2.0, 3.0].into(), &[2, 3]).unwrap(), [1.0, 2.0, 3.0, 1.0, 2.0, 3.0]);
        assert_eq!(means(Values::shaped([1.0, 2.0], &[2, 1]), &[2, 3]).unwrap(), [1.0, 1.0, 1.0, 2.0, 2.0, 2.0]);
        assert_eq!(means(Values::shaped([1.0, 2.0], &[1, 2]), &[2]).unwrap(), [1.0, 2.0]);
        assert_eq!(means([4.0].into(), &[]).unwrap(), [4.0]);
    }

    #[test]
    fn bad_transforms_name_their_fault() {
        let message = |col: Col| col.resolve(&Field::new("x", DType::U8, &[2, 3]).unwrap()).unwrap_err().to_string();
        assert!(
            message(col("x").normalize([1.0, 2.0], 1.0)).contains("[2] does not broadcast over rows of shape [2, 3]")
        );
        assert!(message(col("x").normalize(Values::shaped([1.0], &[3]), 1.0)).contains("has 1 values"));
        assert!(message(col("x").normalize(f32::NAN, 1.0)).contains("mean holds NaN"));
        assert!(message(col("x").normalize(0.0, -1.0)).contains("deviation holds -1"));
        assert!(message(col("x").normalize(0.0, 1e-40)).contains("inverse is too large"));
        assert!(message(col("x").cast(DType::F64)).contains("cannot cast u8 to f64"));
    }
}
