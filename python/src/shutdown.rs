//! Running Python code from a thread that the interpreter may end in its midst.
//!
//! Before 3.14, a daemon thread that wants the GIL during shutdown is ended with `pthread_exit`, whose unwinding aborts
//! the process when it reaches a Rust frame. PyO3 parks the thread instead where it takes the GIL itself. Any Python code
//! may give the GIL up too, so what can run such code goes through here, and is parked alike.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::hint::black_box;
use std::mem::{forget, transmute};

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// Calls one of Python's functions, and parks the thread for good if that unwinds. Use it in an `unsafe` block.
///
/// PyO3 declares them as never unwinding, and only a pointer that the compiler cannot see through loses that promise.
macro_rules! parking {
    ($function:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        let function: unsafe extern "C" fn($($type),*) -> $result = black_box(ffi::$function);
        let function =
            transmute::<unsafe extern "C" fn($($type),*) -> $result, unsafe extern "C-unwind" fn($($type),*) -> $result>(function);
        let park = Park;
        let result = function($($argument),*);
        forget(park);
        result
    }};
}

struct Park;

impl Drop for Park {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

/// As `PyAnyMethods::call1`.
pub fn call<'py>(
    py: Python<'py>,
    function: &Py<PyAny>,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error: Into<PyErr>>,
) -> PyResult<Bound<'py, PyAny>> {
    let tuple = arguments.into_pyobject(py).map_err(Into::into)?;
    let (callable, arguments) = (function.as_ptr(), tuple.as_ptr());
    // SAFETY: the thread is attached, both objects are alive, and the result is a new reference or null.
    unsafe {
        let result =
            parking!(PyObject_CallObject(callable => *mut PyObject, arguments => *mut PyObject) -> *mut PyObject);
        Bound::from_owned_ptr_or_err(py, result)
    }
}

/// As `Python::check_signals`, which from 3.12 on also collects garbage.
pub fn check_signals(py: Python<'_>) -> PyResult<()> {
    // SAFETY: the thread is attached.
    if unsafe { parking!(PyErr_CheckSignals() -> c_int) } == 0 { Ok(()) } else { Err(PyErr::fetch(py)) }
}

/// Keeps an object of the user's, whose end may run Python code or, as that of a memory map does, give the GIL up.
#[derive(FromPyObject)]
pub struct Kept(Option<Py<PyAny>>);

impl Kept {
    /// It must have been made from something other than `None`.
    pub fn get(&self) -> &Py<PyAny> {
        self.0.as_ref().expect("an object is kept")
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        // SAFETY: this needs no GIL, and gives null once the interpreter is gone.
        if unsafe { ffi::PyGILState_GetThisThreadState() }.is_null() {
            // PyO3 queues the release, so no loader thread waits for the GIL.
            return;
        }
        Python::try_attach(|_| {
            let object = self.0.take().map_or(std::ptr::null_mut(), Py::into_ptr);
            // SAFETY: the thread is attached, and the pointer is an owned reference or null.
            unsafe { parking!(Py_DecRef(object => *mut PyObject) -> ()) }
        });
    }
}
