//! Settings that a loader and a cache share.

use bunchline::{Col, Pad, Reuse, Tail, Values, col};
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::error::OrRaise;
use crate::steps::Step;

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

/// Python's `Col`.
#[derive(FromPyObject)]
pub struct Column {
    name: String,
    #[pyo3(attribute("_normalize"))]
    normalize: Option<(Shaped, Shaped)>,
    #[pyo3(attribute("_cast"))]
    cast: Option<String>,
    #[pyo3(attribute("_slices"))]
    slices: Vec<(Option<i64>, Option<i64>)>,
    #[pyo3(attribute("_splice"))]
    splice: Option<(usize, usize, Option<String>)>,
    #[pyo3(attribute("_one_hot"))]
    one_hot: Option<usize>,
    #[pyo3(attribute("_pad"))]
    pad: Option<Padding>,
    /// A method's name, and its classes if it takes any.
    #[pyo3(attribute("_derived"))]
    derived: Option<(String, usize)>,
    /// Where there are any, they stand for the slices and the cast too, and give `normalize` its place.
    #[pyo3(attribute("_steps"))]
    steps: Vec<Step>,
}

/// Python's `_Pad`.
#[derive(FromPyObject)]
struct Padding {
    length: Option<usize>,
    value: f64,
    side: String,
    truncate: bool,
    multiple: usize,
}

impl Padding {
    fn into_pad(self) -> Pad {
        let pad = self.length.map_or(Pad::longest(), Pad::to).value(self.value).multiple(self.multiple);
        let pad = if self.side == "left" { pad.left() } else { pad };
        if self.truncate { pad.truncate() } else { pad }
    }
}

impl Column {
    pub fn into_col(self) -> PyResult<Col> {
        let mut column = col(self.name);
        let (mut slices, mut normalize, mut cast) = (self.slices, self.normalize, self.cast);
        for step in &self.steps {
            (slices, cast) = (Vec::new(), None);
            column = match normalize.take_if(|_| step.name == "normalize") {
                Some((mean, std)) => column.normalize(values(&mean)?, values(&std)?),
                // A step such as `mask` has taken the values away.
                None if step.name == "normalize" => column,
                None => step.add_to(column)?,
            };
        }
        for (start, stop) in slices {
            column = column.slice(start.unwrap_or(0)..stop.unwrap_or(i64::MAX));
        }
        if let Some((before, after, groups)) = self.splice {
            column = column.splice(before, after, groups.as_deref());
        }
        if let Some(pad) = self.pad {
            column = column.pad(pad.into_pad());
        }
        if let Some((step, classes)) = self.derived {
            column = match step.as_str() {
                "mask" => column.mask(),
                "lengths" => column.lengths(),
                "lm_labels" => column.lm_labels(),
                "multi_hot" => column.multi_hot(classes),
                "unpadded" => column.unpadded(),
                _ => return Err(PyValueError::new_err(format!("unknown step {step:?}"))),
            };
        }
        if let Some(classes) = self.one_hot {
            column = column.one_hot(classes);
        }
        if let Some((mean, std)) = normalize {
            column = column.normalize(values(&mean)?, values(&std)?);
        }
        if let Some(dtype) = cast {
            column = column.cast(dtype.parse().or_raise()?);
        }
        Ok(column)
    }
}

pub fn tail(name: &str) -> PyResult<Tail> {
    match name {
        "drop" => Ok(Tail::Drop),
        "short" => Ok(Tail::Short),
        "pad" => Ok(Tail::Pad),
        "wrap" => Ok(Tail::Wrap),
        _ => Err(PyValueError::new_err(format!("unknown tail {name:?}; use drop, short, pad or wrap"))),
    }
}

pub fn reuse(name: &str) -> PyResult<Reuse> {
    match name {
        "device" => Ok(Reuse::AfterDevice),
        "streams" => Ok(Reuse::AfterStreams),
        _ => Err(PyValueError::new_err(format!("unknown reuse {name:?}; use device or streams"))),
    }
}
