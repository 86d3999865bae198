//! Remote bytes that are fetched for a read that is sure to come, and wait for it in memory.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

static HAS_OPENED_REMOTE: AtomicBool = AtomicBool::new(false);

/// Whether this process has opened a remote file. If not, nobody need search a source for one.
pub(crate) fn has_opened_remote() -> bool {
    HAS_OPENED_REMOTE.load(Relaxed)
}

#[cfg(feature = "remote")]
pub(super) fn note_remote() {
    HAS_OPENED_REMOTE.store(true, Relaxed);
}

/// What [`File::hold`](super::File::hold) has fetched or is fetching. Dropping it ends the requests and frees the
/// bytes, unless others hold them too.
pub(crate) struct Held {
    pieces: Vec<Arc<dyn Any + Send + Sync>>,
    /// The memory that this and its owner's other holds take.
    used_bytes: Arc<AtomicU64>,
    /// Once they take this much, it grows no more.
    pub most_bytes: u64,
    /// Whether it lacks anything for that reason.
    pub is_short: bool,
}

#[cfg_attr(not(feature = "remote"), allow(dead_code))]
impl Held {
    pub fn new(used_bytes: Arc<AtomicU64>, most_bytes: u64) -> Self {
        Self { pieces: Vec::new(), used_bytes, most_bytes, is_short: false }
    }

    /// None if there is no room.
    pub(super) fn charge(&mut self, bytes: u64) -> Option<Charge> {
        let charge = Charge::within(&self.used_bytes, bytes, self.most_bytes);
        self.is_short |= charge.is_none();
        charge
    }

    pub(super) fn keep(&mut self, piece: Arc<dyn Any + Send + Sync>) {
        self.pieces.push(piece);
    }
}

/// Bytes that count towards a total until this is dropped.
pub(super) struct Charge(Arc<AtomicU64>, u64);

impl Charge {
    /// None if `total` would pass `most_bytes`.
    pub fn within(total: &Arc<AtomicU64>, bytes: u64, most_bytes: u64) -> Option<Self> {
        let fits = total.fetch_add(bytes, Relaxed) + bytes <= most_bytes;
        Some(Self(total.clone(), bytes)).filter(|_| fits)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}
