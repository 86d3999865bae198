//! Runs of pages that are in memory or on their way there. All readers in a process share them, so none is asked for
//! twice.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};

use bytes::Bytes;
use tokio::task::AbortHandle;

use crate::error::{Error, Result};
use crate::fork::{PerProcess, lock};
use crate::store::held::Charge;
use crate::watch;

/// The most that is fetched in one request.
pub(super) const PIECE_BYTES: u64 = 2 << 20;
/// The most that stays in memory only because the disk could not be trusted with it.
const LINGERING_BYTES: u64 = 32 << 20;

/// A version of an object, as one cache folder has it.
pub(super) type Owner = [u64; 2];
/// By owner and start, each with its end. An owner's pieces do not overlap.
type Pieces = BTreeMap<(Owner, u64), (u64, Weak<Piece>)>;

/// No piece may be dropped under this lock.
static PIECES: PerProcess<Mutex<Pieces>> = PerProcess::new();
/// Oldest first, with their bytes in all.
static LINGERING: PerProcess<Mutex<(VecDeque<Arc<Piece>>, u64)>> = PerProcess::new();

/// Dropping it ends its request.
pub(super) struct Piece {
    owner: Owner,
    pub bytes: Range<u64>,
    pub arrival: Arc<Arrival>,
}

/// Where a piece's task leaves its outcome, without keeping the piece alive.
#[derive(Default)]
pub(super) struct Arrival {
    state: Mutex<State>,
    arrived: Condvar,
}

impl Arrival {
    pub fn settle(&self, outcome: Result<Bytes>) {
        lock(&self.state).outcome = Some(outcome);
        self.arrived.notify_all();
    }
}

#[derive(Default)]
struct State {
    outcome: Option<Result<Bytes>>,
    task: Option<AbortHandle>,
    charge: Option<Charge>,
}

/// A stretch of a range: the piece that has it, or where there is none, its bytes.
pub(super) type Stretch = Result<Arc<Piece>, Range<u64>>;

fn stretches(pieces: &Pieces, owner: Owner, pages: Range<u64>) -> Vec<Stretch> {
    let (mut found, mut end) = (Vec::new(), pages.end);
    let before = pieces.range((owner, 0)..(owner, pages.end)).rev().take_while(|(_, (end, _))| *end > pages.start);
    for piece in before.filter_map(|(_, (_, piece))| piece.upgrade()) {
        found.extend((piece.bytes.end < end).then_some(Err(piece.bytes.end..end)));
        end = piece.bytes.start;
        found.push(Ok(piece));
    }
    found.extend((pages.start < end).then_some(Err(pages.start..end)));
    found.reverse();
    found
}

impl Piece {
    /// All of `pages`, in order.
    pub fn find(owner: Owner, pages: Range<u64>) -> Vec<Stretch> {
        stretches(&lock(PIECES.get()), owner, pages)
    }

    /// Pieces that cover `pages`, in order, each with whether it is new. The caller must see that those are settled.
    pub fn cover(owner: Owner, pages: Range<u64>) -> Vec<(Arc<Self>, bool)> {
        let mut pieces = lock(PIECES.get());
        let found = stretches(&pieces, owner, pages);
        let make = |stretch: Stretch| match stretch {
            Ok(piece) => (piece, false),
            Err(bytes) => {
                // Those that are being dropped just now would hide it from a search.
                while let Some((&key, _)) =
                    pieces.range((owner, 0)..(owner, bytes.end)).next_back().filter(|(_, (end, _))| *end > bytes.start)
                {
                    pieces.remove(&key);
                }
                let piece = Arc::new(Self { owner, bytes, arrival: Arc::default() });
                pieces.insert((owner, piece.bytes.start), (piece.bytes.end, Arc::downgrade(&piece)));
                (piece, true)
            }
        };
        found.into_iter().map(make).collect()
    }

    /// What a piece of these `pages` counts for in a bound on memory. Its task takes some too.
    pub fn weight(pages: &Range<u64>) -> u64 {
        pages.end - pages.start + (8 << 10)
    }

    pub fn started(&self, task: AbortHandle, charge: Option<Charge>) {
        let mut state = lock(&self.arrival.state);
        (state.task, state.charge) = (Some(task), charge);
    }

    /// Its bytes. A failure goes to those who are waiting, and the next reader tries anew.
    pub fn wait(&self, url: &Path) -> Result<Bytes> {
        loop {
            let waiting = |state: &mut State| state.outcome.is_none();
            let waited = self.arrival.arrived.wait_timeout_while(lock(&self.arrival.state), watch::POLL, waiting);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
            match &mut state.outcome {
                Some(Ok(bytes)) => return Ok(bytes.clone()),
                Some(Err(error)) => {
                    self.unlist();
                    let copy = copy_of(error, url);
                    return Err(std::mem::replace(error, copy));
                }
                None => drop(state),
            }
            watch::check()?;
        }
    }

    /// Keeps it for a while, for a reader who has yet to come.
    pub fn linger(self: Arc<Self>) {
        lock(&self.arrival.state).charge = None;
        let (pieces, bytes) = &mut *lock(LINGERING.get());
        *bytes += Self::weight(&self.bytes);
        pieces.push_back(self);
        while *bytes > LINGERING_BYTES {
            *bytes -= pieces.pop_front().map_or(0, |oldest| Self::weight(&oldest.bytes));
        }
    }

    fn unlist(&self) {
        let (mut pieces, key) = (lock(PIECES.get()), (self.owner, self.bytes.start));
        if pieces.get(&key).is_some_and(|(_, piece)| std::ptr::eq(piece.as_ptr(), self)) {
            pieces.remove(&key);
        }
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.unlist();
        let mut state = lock(&self.arrival.state);
        state.charge = None;
        state.task.take().inspect(|task| task.abort());
    }
}

/// The same message, for one more reader.
fn copy_of(error: &Error, url: &Path) -> Error {
    match error {
        Error::Changed { path, change } => Error::Changed { path: path.clone(), change: change.clone() },
        Error::Format { path, kind, reason } => Error::format(path, kind.because(reason.clone())),
        Error::Io { path, cause } => Error::io(path, io::Error::new(cause.kind(), cause.to_string())),
        other => Error::io(url, io::Error::other(other.to_string())),
    }
}
