//! A column's steps, from Python's list of them to the crate's `Col`, which holds all their rules.

use bunchline::{Col, Crop, Flip, Pad, ResizedCrop, Values, col};
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::error::OrRaise;

/// Python's `Col`.
#[derive(FromPyObject)]
pub struct Column {
    name: String,
    #[pyo3(attribute("_steps"))]
    steps: Vec<Step>,
}

impl Column {
    pub fn into_col(self) -> PyResult<Col> {
        self.steps.iter().try_fold(col(self.name), |column, step| step.add_to(column))
    }
}

#[pyfunction]
pub fn check_steps(column: Column) -> PyResult<()> {
    column.into_col()?.check().or_raise()
}

#[pyfunction]
pub fn same_steps(one: Column, other: Column) -> PyResult<bool> {
    Ok(one.into_col()? == other.into_col()?)
}

/// The bytes of f32 values, still in Python's memory, and their shape.
type Shaped = (PyBackedBytes, Vec<usize>);

fn values((bytes, shape): &Shaped) -> PyResult<Values> {
    let mut values = Vec::new();
    values.try_reserve_exact(bytes.len() / 4).map_err(|_| {
        PyMemoryError::new_err(format!("out of memory: a copy of the means or deviations needs {} bytes", bytes.len()))
    })?;
    values.extend(bytes.as_chunks().0.iter().map(|&value| f32::from_ne_bytes(value)));
    Ok(Values::shaped(values, shape))
}

/// Python's `Step`.
#[derive(FromPyObject)]
struct Step {
    name: String,
    wholes: Vec<i64>,
    numbers: Vec<f64>,
    word: String,
    names: Vec<String>,
    arrays: Vec<Shaped>,
}

impl Step {
    fn add_to(&self, column: Col) -> PyResult<Col> {
        let numbers = Vec::from_iter(self.numbers.iter().map(|&number| number as f32));
        let sides = |height: i64, width: i64| [height as usize, width as usize];
        Ok(match (self.name.as_str(), &self.wholes[..], &numbers[..]) {
            ("slice", &[start, stop], []) => column.slice(start..stop),
            ("splice", &[before, after], []) => {
                column.splice(before as usize, after as usize, self.names.first().map(String::as_str))
            }
            ("one_hot", &[classes], []) => column.one_hot(classes as usize),
            ("pad", &[truncate, multiple, ref length @ ..], [_]) => {
                let pad = length.first().map_or(Pad::longest(), |&length| Pad::to(length as usize));
                // An f32 would not hold every token.
                let pad = pad.value(self.numbers[0]).multiple(multiple as usize);
                let pad = if self.word == "left" { pad.left() } else { pad };
                column.pad(if truncate == 1 { pad.truncate() } else { pad })
            }
            ("mask", [], []) => column.mask(),
            ("lengths", [], []) => column.lengths(),
            ("lm_labels", [], []) => column.lm_labels(),
            ("multi_hot", &[classes], []) => column.multi_hot(classes as usize),
            ("unpadded", [], []) => column.unpadded(),
            ("normalize", [], []) => column.normalize(values(&self.arrays[0])?, values(&self.arrays[1])?),
            ("cast", [], []) => column.cast(self.word.parse().or_raise()?),
            ("random_crop", &[height, width, above, beside], &[fill]) => {
                let crop = Crop::to(sides(height, width)).pad(sides(above, beside)).fill(fill);
                column.random_crop(if self.word == "reflect" { crop.reflect() } else { crop })
            }
            ("center_crop", &[height, width], []) => column.center_crop(sides(height, width)),
            ("random_resized_crop", &[height, width], &[least, most, narrowest, widest]) => {
                let crop = ResizedCrop::to(sides(height, width)).scale(least, most).ratio(narrowest, widest);
                column.random_resized_crop(if self.word == "nearest" { crop.nearest() } else { crop })
            }
            ("random_flip", &[vertical, alternate], &[chance]) => {
                let flip = if vertical == 1 { Flip::vertical() } else { Flip::horizontal() }.chance(chance);
                column.random_flip(if alternate == 1 { flip.alternate() } else { flip })
            }
            ("cutout", &[height, width], []) => column.cutout(sides(height, width)),
            ("permute", axes, []) => column.permute(axes.iter().map(|&axis| axis as usize)),
            ("channels_first", [], []) => column.channels_first(),
            ("channels_last", [], []) => column.channels_last(),
            ("view", &[view], []) => column.view(view as u32),
            ("normalize_total", [], &[target]) => column.normalize_total(target),
            ("log1p", [], []) => column.log1p(),
            ("clip", [], &[low, high]) => column.clip(low, high),
            ("select", places, []) => column.select(places.iter().copied()),
            ("select_names", [], []) => column.select(&self.names),
            ("select_where", mask, []) => column.select_where(&Vec::from_iter(mask.iter().map(|&kept| kept == 1))),
            (name, ..) => return Err(PyValueError::new_err(format!("unknown step {name:?}"))),
        })
    }
}
