//! Steps that only rearrange a row, as the old place of each new element.

use crate::error::Result;
use crate::memory;

pub(super) const PURPOSE: &str = "the tables of a column's steps";

/// A step along each axis of `shape`, in elements.
pub(super) fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// For each element of a row of `shape`, the sum over its axes of `offset(axis, place)`.
pub(super) fn places(shape: &[usize], offset: impl Fn(usize, usize) -> usize) -> Result<Vec<u32>> {
    let place = |mut element: usize| {
        let mut sum = 0;
        for (axis, length) in shape.iter().enumerate().rev() {
            (sum, element) = (sum + offset(axis, element % length), element / length);
        }
        sum as u32
    };
    memory::collect((0..shape.iter().product()).map(place), PURPOSE)
}

pub(super) fn taken<T: Copy>(values: &[T], places: &[u32]) -> Result<Vec<T>> {
    memory::collect(places.iter().map(|&place| values[place as usize]), PURPOSE)
}
