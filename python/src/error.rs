//! The crate's errors as Python's built-in exceptions.

use std::io;

use bunchline::{ColumnKind, Error};
use pyo3::exceptions::{PyMemoryError, PyOSError, PyOverflowError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::lazy::Raised;
use crate::readers::Refusal;

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for bunchline::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| {
            let message = error.to_string();
            match error {
                // PyO3 picks the subclass, such as `FileNotFoundError`, by the kind.
                Error::Io { cause, .. } => io::Error::new(cause.kind(), message).into(),
                Error::RowSource { source, .. } => match source.downcast::<Raised>() {
                    Ok(raised) => raised.into_error(),
                    Err(other) => match other.downcast_ref::<Refusal>() {
                        Some(refusal) => refusal.to_error(message),
                        None => PyRuntimeError::new_err(message),
                    },
                },
                Error::Column { kind: ColumnKind::Overflow, .. } => PyOverflowError::new_err(message),
                Error::Changed { .. } => PyOSError::new_err(message),
                Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
                Error::Device(_) | Error::Worker(_) => PyRuntimeError::new_err(message),
                _ => PyValueError::new_err(message),
            }
        })
    }
}
