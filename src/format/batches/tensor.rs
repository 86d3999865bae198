//! Arrow's fixed-shape tensors, whose axes may be stored in another order than they are meant.

use std::path::Path;

use arrow_schema::Field;
use serde::Deserialize;

use super::types::levels;
use crate::error::{Result, quoted};
use crate::format::table::damaged;
use crate::format::{MAX_AXES, notes};
use crate::memory;

const EXTENSION: &str = "arrow.fixed_shape_tensor";

#[derive(Deserialize)]
struct Described {
    /// As it is stored.
    shape: Vec<u64>,
    /// The stored axis of each axis that is meant. Older releases of arrow-rs wrote the plural.
    #[serde(alias = "permutations")]
    permutation: Option<Vec<usize>>,
}

/// The length of each axis that is meant, with its stride among the stored values.
pub(super) struct Permutation(Vec<(u64, u64)>);

impl Permutation {
    /// None unless the innermost lists of `field`, whose rows have `row_shape`, are tensors with their axes exchanged.
    pub(super) fn of(path: &Path, field: &Field, row_shape: &[u64]) -> Result<Option<Self>> {
        let Some(tensor) = levels(field).find(|it| it.extension_type_name() == Some(EXTENSION)) else {
            return Ok(None);
        };
        let fault = |what: &str| damaged(path, format!("the tensors of column {} {what}", field.name()));
        let Described { shape, permutation } = serde_json::from_str(tensor.extension_type_metadata().unwrap_or(""))
            .map_err(|_| fault("have no readable shape"))?;
        let Some(axes) = permutation.filter(|axes| !axes.iter().copied().eq(0..axes.len())) else { return Ok(None) };
        if shape.len() > MAX_AXES || axes.len() != shape.len() || !(0..axes.len()).all(|axis| axes.contains(&axis)) {
            return Err(fault("have an impossible permutation"));
        }
        if shape.iter().try_fold(1u64, |all, &axis| all.checked_mul(axis)) != Some(*row_shape.last().unwrap_or(&1)) {
            return Err(fault("do not fit their shape"));
        }
        if (0..axes.len()).any(|axis| axes[axes[axis]] != axis) {
            let name = quoted(field.name());
            notes::warn(
                path,
                format!(
                    "column {name}: its tensors' permutation {axes:?} is read as Arrow's format defines it, but \
                     pyarrow's from_numpy_ndarray writes the inverse; if that made it, save a contiguous array instead"
                ),
            );
        }
        Ok(Some(Self(axes.iter().map(|&axis| (shape[axis], shape[axis + 1..].iter().product())).collect())))
    }

    pub(super) fn elements(&self) -> usize {
        self.0.iter().map(|&(length, _)| length as usize).product()
    }

    /// The stored place of each value of so many tensors, in the order that is meant.
    pub(super) fn places(&self, tensors: usize) -> Result<Vec<u32>> {
        let mut places = Vec::new();
        memory::reserve(&mut places, tensors * self.elements(), "the order of a tensor's values")?;
        places.push(0);
        for &(length, stride) in self.0.iter().rev().chain([&(tensors as u64, self.elements() as u64)]) {
            let inner = places.len();
            for index in 1..length {
                places.extend_from_within(..inner);
                places[index as usize * inner..].iter_mut().for_each(|place| *place += (index * stride) as u32);
            }
        }
        Ok(places)
    }
}
