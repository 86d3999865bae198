//! Getting the bytes of one piece: in its turn, once on this machine, and onto the disk.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustix::process::{Resource, getrlimit};
use tokio::sync::Semaphore;

use super::cell::Cell;
use super::folder::{Folder, Taken};
use super::locks::RangeLock;
use super::piece::PIECE_BYTES;
use crate::error::{Error, FormatKind, Result};
use crate::fork::PerProcess;
use crate::memory;
use crate::store::ranges::Request;
use crate::store::remote::object::Object;

/// A request takes a place for each so many bytes, which bounds the bytes in flight along with the requests.
const PLACE_BYTES: u64 = 256 << 10;
const MAX_PLACES: u64 = 256;
/// Another process that is this slow over a piece may have been stopped, so the piece is fetched here too.
const CLAIM_WAIT: Duration = Duration::from_secs(30);

static TURNS: PerProcess<Turns> = PerProcess::new();

struct Turns {
    ahead: Semaphore,
    /// A reader who waits does not queue behind all that is fetched ahead.
    awaited: Semaphore,
    /// Threads at the disk.
    disk: Semaphore,
}

impl Default for Turns {
    fn default() -> Self {
        // Each request has a socket, and most descriptors belong to the program around us.
        let places = getrlimit(Resource::Nofile).current.map_or(MAX_PLACES, |limit| limit / 4).min(MAX_PLACES);
        let semaphore = |places: u64| Semaphore::new(places.max(PIECE_BYTES / PLACE_BYTES) as usize);
        Self { ahead: semaphore(places), awaited: semaphore(places / 4), disk: Semaphore::new(4) }
    }
}

/// Where an object's bytes are kept.
#[derive(Clone)]
pub(super) struct Disk {
    pub folder: Arc<Folder>,
    /// The user's `disk_cache`.
    pub limit: Option<u64>,
}

pub(super) struct Transfer {
    pub object: Arc<dyn Object>,
    pub disk: Option<(Disk, Cell)>,
    pub pages: Range<u64>,
    pub is_awaited: bool,
}

impl Transfer {
    /// Gives the bytes, and whether the disk can be trusted to have them for a while.
    pub async fn run(self) -> Result<(Bytes, bool)> {
        let Self { object, disk, pages, is_awaited } = self;
        let turns = if is_awaited { &TURNS.get().awaited } else { &TURNS.get().ahead };
        let _turn = turns.acquire_many((pages.end - pages.start).div_ceil(PLACE_BYTES) as u32).await;
        let Some((disk, cell)) = disk else { return Ok((get(&*object, pages).await?, false)) };
        let claim = claim(&disk.folder, &cell, &pages).await;
        // Another process may have fetched some of them meanwhile.
        let (cell, length) = (Arc::new(cell), (pages.end - pages.start) as usize);
        let (mut found, lacking) = match &cell.missing(cell.open().as_ref(), pages.clone())[..] {
            [all] if *all == pages => (Vec::new(), pages.clone()),
            _ => {
                let (cell, mut out) = (cell.clone(), memory::filled(length, 0, "a piece of a remote file")?);
                let read = move || {
                    let missing = cell.read(cell.open().as_ref(), Request { offset: pages.start, out: &mut out });
                    (out, missing.first().zip(missing.last()).map_or(0..0, |(first, last)| first.start..last.end))
                };
                at_disk(read).await?
            }
        };
        if lacking.is_empty() {
            return Ok((found.into(), true));
        }
        let fetched = get(&*object, lacking.clone()).await?;
        at_disk(move || {
            let is_kept = disk.folder.keep(&cell, lacking.start, &fetched, disk.limit);
            drop(claim);
            if found.is_empty() {
                return (fetched, is_kept);
            }
            found[(lacking.start - pages.start) as usize..][..fetched.len()].copy_from_slice(&fetched);
            (found.into(), is_kept)
        })
        .await
    }
}

async fn claim(folder: &Folder, cell: &Cell, pages: &Range<u64>) -> Option<RangeLock> {
    let (start, mut pause) = (Instant::now(), Duration::from_millis(2));
    loop {
        match folder.claim(cell, pages) {
            Err(Taken) if start.elapsed() < CLAIM_WAIT => tokio::time::sleep(pause).await,
            claimed => return claimed.ok().flatten(),
        }
        pause = Duration::from_millis(16).min(2 * pause);
    }
}

async fn get(object: &dyn Object, bytes: Range<u64>) -> Result<Bytes> {
    let fetched = object.get(bytes.clone()).await?;
    if fetched.len() as u64 != bytes.end - bytes.start {
        let reason = format!("the server sent {} bytes for the range {bytes:?}", fetched.len());
        return Err(Error::format(object.url(), FormatKind::CutOff.because(reason)));
    }
    Ok(fetched)
}

/// A disk that is busy must not hold up the threads that serve the sockets.
async fn at_disk<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let turn = TURNS.get().disk.acquire().await;
    let done = tokio::task::spawn_blocking(move || (work(), turn).0).await;
    done.map_err(|error| Error::Worker(error.to_string()))
}
