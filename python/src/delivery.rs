//! From bunches to a framework's arrays. Importing an array is slow, so a slab is imported once and cut up.

use std::collections::VecDeque;

use bunchline::{Bunch, Device};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::error::OrRaise;
use crate::shutdown::call;
use crate::tensor::{Tensor, stream};

/// Python's `Handover`, which documents the fields.
#[derive(FromPyObject)]
pub struct Handover {
    cut: Py<PyAny>,
    whole_slabs: bool,
    current_stream: Option<Py<PyAny>>,
    keys: Option<Vec<Py<PyAny>>>,
    bare: bool,
}

pub struct Delivery {
    handover: Handover,
    /// For each column, the arrays of the present slab that are still to come.
    arrays: Vec<VecDeque<Py<PyAny>>>,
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
        self.arrays.first().is_some_and(|arrays| !arrays.is_empty())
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
        if fresh && bunch.rows() == 0 {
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
            self.arrays = bunch.tensors().iter().map(|tensor| self.cut(py, tensor)).collect::<PyResult<_>>()?;
        }
        Ok(())
    }

    /// The arrays of `tensor` and of those that follow it in its slab.
    fn cut(&self, py: Python<'_>, tensor: &bunchline::Tensor) -> PyResult<VecDeque<Py<PyAny>>> {
        // An empty last bunch has no rows in the slab, so cutting the slab has not made it.
        let whole = self.handover.whole_slabs && tensor.rows() > 0;
        let exported = Tensor(if whole { tensor.slab().0 } else { tensor.clone() });
        let arrays = call(py, &self.handover.cut, (exported, tensor.rows()))?;
        arrays.try_iter()?.map(|array| array.map(Bound::unbind)).collect()
    }
}
