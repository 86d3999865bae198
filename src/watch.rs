//! Progress from long calls, and the way to stop them.
//!
//! A long loop calls [`tick`] or [`check`] every few milliseconds, and passes the error on. Both do nothing on a thread
//! that nobody watches. A loader's own threads are stopped when it is dropped.

use std::cell::Cell;
use std::fs::File;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use crate::error::{Error, Result};

/// How often a thread that only waits asks its watcher.
pub(crate) const POLL: Duration = Duration::from_millis(20);
const TURNS: u64 = 1 << 14;

/// How far a long call has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing, in words for a person, such as "converting". One call may go through several tasks.
    pub task: &'static str,
    /// The share of that task that is done, from 0 to 1.
    pub share: f64,
}

/// Runs `work`, and tells `watcher` how far the long calls in it have come. Once `watcher` breaks, they fail with
/// [`Error::Stopped`], and a file that was being written does not appear.
///
/// This covers opening, views, making a loader, loading a state, statistics, packing, verifying and reading a column,
/// where they are called on this thread. It does not cover the wait for a bunch; for that see
/// [`Epoch::wait`](crate::Epoch::wait).
///
/// `watcher` runs on this thread, up to many times a millisecond and often with no news, so it should be quick. It
/// runs in the midst of a call, and must not read the data that the call is reading. Watches may nest, and each is told.
///
/// ```
/// use std::ops::ControlFlow;
/// use std::sync::atomic::{AtomicBool, Ordering};
/// use bunchline::{Dataset, Error, Progress};
///
/// let data = Dataset::from_vec("x", vec![0f32; 1000], &[1000])?;
/// let cancelled = AtomicBool::new(true);
/// let watcher = |progress: Progress| {
///     eprint!("\r{} {:.0}%", progress.task, 100.0 * progress.share);
///     if cancelled.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
/// };
/// assert!(matches!(bunchline::watch(watcher, || data.stats("x")), Err(Error::Stopped)));
/// # Ok::<(), Error>(())
/// ```
pub fn watch<T>(mut watcher: impl FnMut(Progress) -> ControlFlow<()>, work: impl FnOnce() -> T) -> T {
    let (mut last, mut stopped) = (Progress { task: "working", share: 0.0 }, false);
    let layer = |news: News, outer: Listener| {
        last = news.unwrap_or(last);
        // A stop holds, so code that drops one error and goes on meets the next.
        stopped = stopped || watcher(last).is_break();
        if stopped { Err(Error::Stopped) } else { outer(news) }
    };
    with_layer(layer, work)
}

/// Whether the work on this thread is to stop, because a [watcher](watch()) said so or its loader was dropped.
///
/// A [`RowSource`](crate::RowSource) that waits for long should ask every few milliseconds, and if so return any error.
pub fn stop_requested() -> bool {
    check().is_err()
}

/// As [`watch`], for a caller who wants only each new share of one task.
pub(crate) fn shares<T>(task: &str, mut watcher: impl FnMut(f64) -> ControlFlow<()>, work: impl FnOnce() -> T) -> T {
    let mut told = None;
    let watcher = |now: Progress| match now.task == task && told.replace(now.share) != Some(now.share) {
        true => watcher(now.share),
        false => ControlFlow::Continue(()),
    };
    watch(watcher, work)
}

/// Fails if the call is to stop.
pub(crate) fn check() -> Result<()> {
    tell(None)
}

/// As [`check`], for a loop whose turns take nanoseconds: it asks only once in many.
#[inline]
pub(crate) fn check_turn(turn: u64) -> Result<()> {
    if turn.is_multiple_of(TURNS) { check() } else { Ok(()) }
}

/// As [`check`], with the news that `task` has done so much of `total`.
pub(crate) fn tick(task: &'static str, done: u64, total: u64) -> Result<()> {
    tick_share(task, done as f64 / total.max(1) as f64)
}

/// As [`tick`], for a loop whose turns take nanoseconds.
#[inline]
pub(crate) fn tick_turn(task: &'static str, turn: u64, total: u64) -> Result<()> {
    if turn.is_multiple_of(TURNS) { tick(task, turn, total) } else { Ok(()) }
}

/// As [`tick`], with a share from 0 to 1.
pub(crate) fn tick_share(task: &'static str, share: f64) -> Result<()> {
    tell(Some(Progress { task, share: share.min(1.0) }))
}

/// Runs `work` as one of the `count` equal parts of `task`. Its own ticks count as progress within that part.
pub(crate) fn part<T>(task: &'static str, index: usize, count: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let whole = |share| Progress { task, share: (index as f64 + share) / count as f64 };
    tell(Some(whole(0.0)))?;
    let outcome = with_layer(|news, outer| outer(news.map(|inner| whole(inner.share))), work);
    // A reader that tries one way and then another may have taken a stop for a fault.
    check().and(outcome)
}

/// Runs `work` so that it can be stopped, but reports no progress.
pub(crate) fn quietly<T>(work: impl FnOnce() -> T) -> T {
    with_layer(|_, outer| outer(None), work)
}

/// Runs `work` to its end, as undoing a stopped change must.
pub(crate) fn unstoppable<T>(work: impl FnOnce() -> T) -> T {
    with_layer(|_, _| Ok(()), work)
}

/// Runs `work` on one of several threads, which all stop once the watcher of any has said so.
pub(crate) fn together<T>(stopped: &AtomicBool, work: impl FnOnce() -> T) -> T {
    let layer = |news, outer: Listener| match stopped.load(Relaxed) {
        true => Err(Error::Stopped),
        false => outer(news).inspect_err(|_| stopped.store(true, Relaxed)),
    };
    with_layer(layer, work)
}

/// Waits for a message, or with `None` for the last sender to go, unless the call is stopped first.
pub(crate) fn receive<T>(receiver: &Receiver<T>) -> Result<Option<T>> {
    loop {
        match receiver.recv_timeout(POLL) {
            Err(RecvTimeoutError::Timeout) => check()?,
            received => return Ok(received.ok()),
        }
    }
}

/// As `File::sync_all`, which can take a minute and cannot be interrupted. A stop leaves it to a thread of its own,
/// and gives an error that [`Error::io`] turns into [`Error::Stopped`].
pub(crate) fn sync(file: &File) -> io::Result<()> {
    let (sender, receiver) = mpsc::channel();
    let start = |file: File| thread::Builder::new().spawn(move || drop(sender.send(file.sync_all())));
    let watched = Taken(LISTENER.take()).0.is_some();
    if !watched || file.try_clone().and_then(start).is_err() {
        return file.sync_all();
    }
    check().and_then(|()| receive(&receiver)).map_err(io::Error::other)?.unwrap_or_else(|| file.sync_all())
}

/// With `None`, the question is only whether to go on.
type News = Option<Progress>;
type Listener<'a> = &'a mut dyn FnMut(News) -> Result<()>;

thread_local! {
    /// The innermost layer. It is taken out while it runs, so what a watcher calls is not watched by it.
    static LISTENER: Cell<Option<Listener<'static>>> = const { Cell::new(None) };
}

/// The thread's listener, which goes back when this is dropped.
struct Taken(Option<Listener<'static>>);

impl Taken {
    fn tell(&mut self, news: News) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), |listener| listener(news))
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        LISTENER.set(self.0.take());
    }
}

fn tell(news: News) -> Result<()> {
    Taken(LISTENER.take()).tell(news)
}

/// While `work` runs, news goes to `layer`, along with the listener that would have had it.
#[allow(unsafe_code)]
fn with_layer<T>(mut layer: impl FnMut(News, Listener) -> Result<()>, work: impl FnOnce() -> T) -> T {
    let mut outer = Taken(LISTENER.take());
    let mut listener = |news| layer(news, &mut |news| outer.tell(news));
    // Dropped first, even in a panic, so it takes `listener` out while that is alive.
    let _uninstall = Taken(None);
    // SAFETY: only the lifetime changes. The reference is kept by this thread's slot or by a `Taken` within `work`,
    // each of which is a local that has put it back by the time `_uninstall` clears the slot.
    LISTENER.set(Some(unsafe { std::mem::transmute::<Listener<'_>, Listener<'static>>(&mut listener) }));
    work()
}

#[cfg(test)]
mod tests {
    use std::ops::ControlFlow::{Break, Continue};
    use std::panic::catch_unwind;

    use super::*;

    #[test]
    fn a_stop_holds_until_its_watch_ends() {
        let mut answers = [Continue(()), Break(())].into_iter();
        let went_on = watch(|_| answers.next().unwrap(), || [(); 3].map(|()| check().is_ok()));
        assert_eq!((went_on, check().is_ok()), ([true, false, false], true));
        watch(|_| Break(()), || assert!(check().is_err() && unstoppable(check).is_ok() && check().is_err()));
    }

    #[test]
    fn nested_watchers_are_both_told_and_parts_are_scaled() {
        let (mut all, mut some) = (Vec::new(), Vec::new());
        let outer = |now: Progress| {
            all.push((now.task, now.share));
            Continue(())
        };
        let inner = |share| {
            some.push(share);
            Continue(())
        };
        let work = || part("a", 1, 4, || tick("b", 1, 2)).and(tick("c", 1, 1));
        watch(outer, || shares("a", inner, work)).unwrap();
        assert_eq!(all, [("a", 0.25), ("a", 0.375), ("a", 0.375), ("c", 1.0)]);
        assert_eq!(some, [0.25, 0.375]);
    }

    #[test]
    fn a_watcher_may_make_long_calls_or_panic() {
        let watcher = |_| if check().is_ok() { Break(()) } else { Continue(()) };
        watch(watcher, || {
            assert!(catch_unwind(|| watch(|_| panic!("in the watcher"), check)).is_err());
            assert!(matches!(check(), Err(Error::Stopped)));
        });
        assert!(check().is_ok());
    }
}
