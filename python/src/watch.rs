//! Long calls: without the GIL, open to Ctrl-C, and with a line of progress.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use bunchline::Progress;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::error::OrRaise;
use crate::shutdown::{call, check_signals};

/// How long Ctrl-C may go unnoticed.
pub const PATIENCE: Duration = Duration::from_millis(50);

/// Python's `_progress.begin`.
static BEGIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

#[pyfunction]
pub fn show_progress_with(py: Python<'_>, begin: Py<PyAny>) {
    BEGIN.get_or_init(py, || begin);
}

/// Runs `work` without the GIL. On the main thread, an exception from a signal handler stops it, and is raised.
pub fn watched<T: Send>(py: Python<'_>, work: impl Send + FnOnce() -> bunchline::Result<T>) -> PyResult<T> {
    let line = BEGIN.get(py).map(|begin| call(py, begin, ())?.extract()).transpose()?.flatten();
    let Some((show, clear)): Option<(Py<PyAny>, Py<PyAny>)> = line else { return py.detach(work).or_raise() };
    let (mut asked, mut raised) = (Instant::now(), None);
    let watcher = |Progress { task, share, .. }| {
        if asked.elapsed() < PATIENCE {
            return ControlFlow::Continue(());
        }
        let answer = ask(&mut raised, |py| check_signals(py).and_then(|()| call(py, &show, (task, share)).map(drop)));
        asked = Instant::now();
        answer
    };
    let outcome = py.detach(|| bunchline::watch(watcher, work));
    call(py, &clear, ())?;
    raised.map_or_else(|| outcome.or_raise(), Err)
}

/// As [`watched`], for work that also tells the user's `progress` its share done. An exception from that stops it too.
pub fn reported<T: Send>(
    py: Python<'_>,
    progress: Option<Py<PyAny>>,
    work: impl Send + FnOnce(&mut dyn FnMut(f64) -> ControlFlow<()>) -> bunchline::Result<T>,
) -> PyResult<T> {
    let mut raised = None;
    let mut report = |share| match &progress {
        Some(progress) => ask(&mut raised, |py| call(py, progress, (share,)).map(drop)),
        None => ControlFlow::Continue(()),
    };
    let outcome = watched(py, || work(&mut report));
    raised.map_or(outcome, Err)
}

/// Breaks if `question` raises. Once the interpreter is shutting down it is not asked, and the work goes on.
fn ask(raised: &mut Option<PyErr>, question: impl FnOnce(Python<'_>) -> PyResult<()>) -> ControlFlow<()> {
    *raised = Python::try_attach(question).and_then(Result::err);
    if raised.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
