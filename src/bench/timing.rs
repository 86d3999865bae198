//! The clock around a stage, and the threads that share its work.

use std::sync::Mutex;
use std::thread::{Builder, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use crate::error::{Error, Result};

/// What three runs after a warm-up came to, in units a second.
#[derive(Clone, Copy)]
pub(super) struct Timed {
    pub median: f64,
    /// For a ceiling, since whatever disturbs a run only slows it.
    pub best: f64,
    /// The process's processor time over the wall time.
    pub cores: f64,
}

fn processor_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// Times what `pass` returns. A run repeats it for `duration` or more, and ends with `finish`.
pub(super) fn time(
    duration: Duration,
    mut pass: impl FnMut() -> Result<usize>,
    finish: impl Fn() -> Result<()>,
) -> Result<Timed> {
    let mut run = || {
        let (start, mut done) = (Instant::now(), 0);
        while done == 0 || start.elapsed() < duration {
            done += pass()?;
        }
        finish().map(|()| done as f64 / start.elapsed().as_secs_f64())
    };
    run()?;
    let (start, busy) = (Instant::now(), processor_seconds());
    let mut rates = [run()?, run()?, run()?];
    let cores = (processor_seconds() - busy) / start.elapsed().as_secs_f64();
    rates.sort_by(f64::total_cmp);
    Ok(Timed { median: rates[1], best: rates[2], cores })
}

pub(super) fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    let started = Builder::new().spawn_scoped(scope, work);
    started.map_err(|cause| Error::Worker(format!("it could not start: {cause}")))
}

/// Runs `work` on each of `items`, which are taken in order by one thread for each of `states`.
pub(super) fn share<T: Send, S: Send>(
    items: Vec<T>,
    states: &mut [S],
    work: impl Fn(T, &mut S) -> Result<()> + Sync,
) -> Result<()> {
    let items = Mutex::new(items.into_iter());
    let next = || items.lock().expect("taking an item cannot panic").next();
    std::thread::scope(|scope| {
        let (next, work) = (&next, &work);
        let threads: Vec<_> = states
            .iter_mut()
            .map(|state| spawn(scope, move || std::iter::from_fn(next).try_for_each(|item| work(item, state))))
            .collect::<Result<_>>()?;
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
