//! Numbered tasks on several threads, with a result that does not depend on their timing.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::{panic, thread};

use crate::error::Result;
use crate::watch;

/// One for each core, up to `most`.
pub(crate) fn threads(most: usize) -> usize {
    thread::available_parallelism().map_or(1, usize::from).min(most)
}

/// The results of the tasks `0..count` in order, or the error of the first to fail. The caller is one of the `threads`.
///
/// When the caller's watcher asks for a stop, no more tasks start, and those under way fail at their next check.
pub(crate) fn map<T: Send>(count: usize, threads: usize, task: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let (next, stopped) = (AtomicUsize::new(0), AtomicBool::new(false));
    let run = |index| watch::check().and_then(|()| task(index)).inspect_err(|_| next.store(count, Relaxed));
    let work = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&index| index < count);
        watch::together(&stopped, || Vec::from_iter(claimed.map(|index| (index, run(index)))))
    };
    let mut done = thread::scope(|scope| {
        let (busy, all_idle) = mpsc::channel::<()>();
        let start = move |_| {
            let busy = busy.clone();
            thread::Builder::new().spawn_scoped(scope, move || {
                let _busy = busy;
                work()
            })
        };
        // Where a thread cannot start, the others take its share.
        let others = Vec::from_iter((1..crate::memory::threads(threads.min(count))).flat_map(start));
        let mut done = work();
        let waited = watch::together(&stopped, || watch::receive(&all_idle));
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| panic::resume_unwind(panic)));
        }
        waited.map(|_| done)
    })?;
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::ops::ControlFlow;
    use std::sync::Barrier;

    use super::*;
    use crate::error::Error;

    #[test]
    fn the_first_task_to_fail_gives_the_error() {
        let task = |index| if index < 3 { Ok(()) } else { Err(Error::Data(format!("page {index}"))) };
        assert_eq!(map(9, 4, task).unwrap_err().to_string(), "page 3");
    }

    #[test]
    fn a_stop_reaches_the_other_threads_while_the_caller_only_waits() {
        let (caller, both_began, idle) = (thread::current().id(), Barrier::new(2), AtomicBool::new(false));
        let task = |_| {
            both_began.wait();
            while thread::current().id() != caller {
                watch::check()?;
                thread::yield_now();
            }
            idle.store(true, Relaxed);
            Ok(())
        };
        let watcher = |_| if idle.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        assert!(matches!(watch(watcher, || map(2, 2, task)), Err(Error::Stopped)));
    }

    #[test]
    fn results_come_in_the_order_of_their_tasks() {
        for threads in [0, 1, 3, 99] {
            assert_eq!(map(50, threads, Ok).unwrap(), Vec::from_iter(0..50));
        }
    }
}
