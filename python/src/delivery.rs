//! From bunches to a framework's arrays. Importing an array is slow, so a slab is imported once and cut up.

use std::collections::VecDeque;

use bunchline::{Bunch, Device, Field, Reuse};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::error::OrRaise;
use crate::shutdown::call;
use crate::tensor::{Tensor, stream};

/// Python's `Handover`, which documents the fields.
#[derive(FromPyObject)]
pub struct Handover {
    cut: Py<PyAny>,
    cut_varying: Py<PyAny>,
    unpadded: Py<PyAny>,
    whole_slabs: bool,
    current_stream: Option<Py<PyAny>>,
    keys: Option<Vec<Py<PyAny>>>,
    bare: bool,
}

/// The parts of each column that was asked for: one, or for unpadded values two, of which the second is their offsets.
pub fn by_column<T>(mut parts: &[T], field: fn(&T) -> &Field) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let first = field(parts.first()?);
        parts.split_off(..if first.varies() && first.row_shape().first() != Some(&0) { 2 } else { 1 })
    })
}

type Arrays = VecDeque<Py<PyAny>>;

pub struct Delivery {
    handover: Handover,
    /// For each column, the arrays of the present slab that are still to come.
    arrays: Vec<Arrays>,
    /// The last stream that was noted as a reader of the present slab.
    reader: Option<usize>,
    /// A bunch whose import was interrupted, to be tried again.
    pending: Option<Bunch>,
}

impl Delivery {
    pub fn new(handover: Handover) -> Self {
        Self { handover, arrays: Vec::new(), reader: None, pending: None }
    }

    /// Whether the next bunch is in the present slab, so that taking it cannot block.
    pub fn is_within_slab(&self) -> bool {
        !self.arrays.is_empty() && self.arrays.iter().all(|arrays| !arrays.is_empty())
    }

    pub fn take_pending(&mut self) -> Option<Bunch> {
        self.pending.take()
    }

    /// The bunch as the user gets it. Bunches must come in order, with none left out.
    pub fn deliver<'py>(&mut self, py: Python<'py>, bunch: Bunch) -> PyResult<Bound<'py, PyAny>> {
        if let Err(error) = self.prepare(py, &bunch) {
            self.pending = Some(bunch);
            return Err(error);
        }
        let mut arrays = self.arrays.iter_mut().map(|arrays| arrays.pop_front().expect("columns are cut alike"));
        match &self.handover.keys {
            Some(keys) => {
                let dict = PyDict::new(py);
                keys.iter().zip(arrays).try_for_each(|(key, array)| dict.set_item(key, array))?;
                Ok(dict.into_any())
            }
            None if self.handover.bare => Ok(arrays.next().expect("a bunch has a column").into_bound(py)),
            None => Ok(PyTuple::new(py, arrays)?.into_any()),
        }
    }

    fn prepare(&mut self, py: Python<'_>, bunch: &Bunch) -> PyResult<()> {
        let fresh = !self.is_within_slab();
        if bunch.rows() == 0 {
            // The epoch has logged a warning about this bunch.
            call(py, &py.import("bunchline._warnings")?.getattr("pass_on")?.unbind(), ())?;
        }
        if let Some(current_stream) = &self.handover.current_stream {
            let handle = call(py, current_stream, ())?.extract()?;
            if fresh || self.reader != Some(handle) {
                bunch.tensors().iter().try_for_each(|tensor| tensor.ready_on(stream(handle))).or_raise()?;
                self.reader = Some(handle);
            }
        } else if fresh && bunch[0].device() != Device::Cpu {
            // Any stream may read the slab's bunches. It was gathered ahead, so this seldom waits.
            py.detach(|| bunch.tensors().iter().try_for_each(bunchline::Tensor::synchronize)).or_raise()?;
        }
        if fresh {
            let column = |tensors: &[bunchline::Tensor]| {
                let values = self.cut(py, &tensors[0], bunch.rows())?;
                let Some(offsets) = tensors.get(1) else { return Ok(values) };
                let pairs = values.into_iter().zip(self.cut(py, offsets, bunch.rows())?);
                pairs.map(|pair| call(py, &self.handover.unpadded, pair).map(Bound::unbind)).collect()
            };
            self.arrays = by_column(bunch.tensors(), bunchline::Tensor::field).map(column).collect::<PyResult<_>>()?;
        }
        Ok(())
    }

    /// The arrays of `tensor`, which is of a bunch of `rows`, and of those that follow it in its slab.
    fn cut(&self, py: Python<'_>, tensor: &bunchline::Tensor, rows: usize) -> PyResult<Arrays> {
        // An empty last bunch has no rows in the slab, so cutting the slab has not made it.
        let whole = self.handover.whole_slabs && rows > 0;
        let arrays = if whole && tensor.slab_bunches().len() > 1 {
            let shapes = Vec::from_iter(tensor.slab_bunches().map(|bunch| bunch.shape()));
            call(py, &self.handover.cut_varying, (Tensor(tensor.slab().0), shapes))?
        } else {
            let exported = Tensor(if whole && !tensor.field().varies() { tensor.slab().0 } else { tensor.clone() });
            call(py, &self.handover.cut, (exported, tensor.rows()))?
        };
        arrays.try_iter()?.map(|array| array.map(Bound::unbind)).collect()
    }
}

/// When the memory of a batch that was handed over is written again.
pub fn reuse(name: &str) -> PyResult<Reuse> {
    match name {
        "device" => Ok(Reuse::AfterDevice),
        "streams" => Ok(Reuse::AfterStreams),
        _ => Err(PyValueError::new_err(format!("unknown reuse {name:?}; use device or streams"))),
    }
}
