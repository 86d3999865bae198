//! Numbered tasks on several threads, with a result that does not depend on their timing.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::{panic, thread};

use crate::error::Result;
use crate::watch;

/// The tasks that wait for a far store at once.
const REQUESTS: usize = 64;

thread_local! {
    /// This thread's share of those, so that nested calls have no more in all.
    static SHARE: Cell<usize> = const { Cell::new(REQUESTS) };
}

/// One for each core, up to `most`.
pub(crate) fn threads(most: usize) -> usize {
    thread::available_parallelism().map_or(1, usize::from).min(most)
}

/// The results of the tasks `0..count` in order, or the error of the first to fail. The caller is one of the `threads`.
///
/// When the caller's watcher asks for a stop, no more tasks start, and those under way fail at their next check.
pub(crate) fn map<T: Send>(count: usize, threads: usize, task: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    spread(count, threads, None, task)
}

/// As [`map`], for tasks that spend their time waiting, if their store `is_far`. Otherwise they run in turn, here.
///
/// The caller only reports their progress as `name`, so it hears of a stop even while they wait for each other.
pub(crate) fn requests<T: Send>(
    name: &'static str,
    is_far: bool,
    count: usize,
    task: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let threads = if is_far { SHARE.get().min(count) } else { 1 };
    if threads <= 1 {
        return (0..count).map(|index| watch::part(name, index, count, || task(index))).collect();
    }
    let (caller, share) = (thread::current().id(), SHARE.get() / threads);
    spread(count, threads + 1, Some(name), |index| {
        if thread::current().id() != caller {
            SHARE.set(share);
        }
        task(index)
    })
}

/// With a name for its progress, the caller takes tasks only if no other thread starts.
fn spread<T: Send>(
    count: usize,
    threads: usize,
    reported: Option<&'static str>,
    task: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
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
        let threads = crate::memory::threads(threads.min(count + usize::from(reported.is_some())));
        let others = Vec::from_iter((1..threads).flat_map(start));
        let mut done = if reported.is_none() || others.is_empty() { work() } else { Vec::new() };
        let waited = watch::together(&stopped, || {
            while all_idle.recv_timeout(watch::POLL) == Err(mpsc::RecvTimeoutError::Timeout) {
                let ended = next.load(Relaxed).min(count).saturating_sub(others.len());
                reported.map_or_else(watch::check, |name| watch::tick(name, ended as u64, count as u64))?;
            }
            Ok(())
        });
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| panic::resume_unwind(panic)));
        }
        waited.map(|()| done)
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
    fn nested_requests_wait_together_and_share_their_threads() {
        let all_began = Barrier::new(REQUESTS);
        let inner = |_| {
            all_began.wait();
            Ok(SHARE.get())
        };
        let shares = requests("", true, 4, |_| requests("", true, REQUESTS / 4, inner)).unwrap();
        assert_eq!((shares.concat(), SHARE.get()), (vec![1; REQUESTS], REQUESTS));
    }

    #[test]
    fn results_come_in_the_order_of_their_tasks() {
        for threads in [0, 1, 3, 99] {
            assert_eq!(map(50, threads, Ok).unwrap(), Vec::from_iter(0..50));
        }
    }
}
