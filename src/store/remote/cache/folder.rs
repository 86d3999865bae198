//! A folder of cells, as all the objects of one process share it. Nothing that goes wrong with it fails a read.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::cell::{CELL_BYTES, Cell, options};
use super::ledger::Ledger;
use super::locks::RangeLock;
use crate::fork::{OnceBox, PerProcess, lock};
use crate::store::fetched::{FETCHED_SUBFOLDER, LEDGER};

const MAX_DEFAULT_BYTES: u64 = 100 << 30;
/// A process that keeps the ledger for longer is stopped, or has a great deal to remove.
const LEDGER_WAIT: Duration = Duration::from_secs(2);
/// With less room than this, what is there now may be gone when a loader comes to read it.
const TIGHT_BYTES: u64 = 1 << 30;
/// That holds for so long after a write.
const TIGHT_TIME: Duration = Duration::from_secs(2);

/// One for each path, since closing any descriptor of the ledger ends all of this process's locks on it.
static FOLDERS: PerProcess<Mutex<HashMap<PathBuf, Weak<Folder>>>> = PerProcess::new();

pub(in crate::store::remote) struct Folder {
    cache: PathBuf,
    pub fetched: PathBuf,
    /// Whether `cache` lies among other users' files, and must be ours alone.
    is_private: bool,
    default_bytes: OnceBox<u64>,
    has_warned: AtomicBool,
    shared: PerProcess<Shared>,
}

#[derive(Default)]
struct Shared {
    /// The ledger's file, which also has the locks.
    file: Mutex<Option<Arc<File>>>,
    /// Lets one thread at a time lock the ledger, and has the time since when that has failed.
    turn: Mutex<Option<Instant>>,
    tight_at: Mutex<Option<Instant>>,
}

/// Another process is fetching the bytes.
pub(super) struct Taken;

impl Folder {
    /// None if it must be private, and cannot be.
    pub fn open(cache: &Path, is_private: bool) -> Option<Arc<Self>> {
        let cache = std::path::absolute(cache).unwrap_or_else(|_| cache.into());
        let mut folders = lock(FOLDERS.get());
        let folder = folders.get(&cache).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (fetched, default_bytes) = (cache.join(FETCHED_SUBFOLDER), OnceBox::new());
            let (has_warned, shared) = (false.into(), PerProcess::new());
            Arc::new(Self { cache: cache.clone(), fetched, is_private, default_bytes, has_warned, shared })
        });
        folders.retain(|_, folder| folder.strong_count() > 0);
        folders.insert(cache, Arc::downgrade(&folder));
        match folder.check_privacy() {
            Ok(()) => Some(folder),
            Err(cause) => {
                folder.warn(&cause);
                // Its place keeps the next object from warning again.
                std::mem::forget(folder);
                None
            }
        }
    }

    fn check_privacy(&self) -> io::Result<()> {
        if !self.is_private {
            return Ok(());
        }
        let found = fs::symlink_metadata(&self.cache).or_else(|_| {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.cache)?;
            fs::symlink_metadata(&self.cache)
        })?;
        match found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o077 == 0 {
            true => Ok(()),
            false => Err(io::Error::other("it is not a folder of this user's alone")),
        }
    }

    fn warn(&self, cause: &io::Error) {
        if !self.has_warned.swap(true, Relaxed) {
            let cache = &self.cache;
            log::warn!(
                "fetched bytes cannot be kept in {cache:?} ({cause}), so they will be fetched again; make room there, \
                 or name another cache_dir"
            );
        }
    }

    /// Opens the ledger again if it was deleted, so that all processes come to use the same one.
    fn file(&self) -> io::Result<Arc<File>> {
        let mut kept = lock(&self.shared.get().file);
        if let Some(file) = kept.as_ref().filter(|file| file.metadata().is_ok_and(|file| file.nlink() > 0)) {
            return Ok(file.clone());
        }
        self.check_privacy()?;
        fs::create_dir_all(&self.fetched)?;
        let file = options().write(true).create(true).open(self.fetched.join(LEDGER))?;
        Ok(kept.insert(file.into()).clone())
    }

    /// The right to fetch `pages`. Where the folder cannot be written there is nothing to share, and so no lock.
    pub(super) fn claim(&self, cell: &Cell, pages: &Range<u64>) -> Result<Option<RangeLock>, Taken> {
        let Ok(file) = self.file() else { return Ok(None) };
        // Each cell has a stretch of its own, behind the ledger's byte.
        let start = ((cell.key[0] >> 26) + 1) * CELL_BYTES + (pages.start - cell.bytes.start);
        RangeLock::attempt(&file, start..start + (pages.end - pages.start)).map(Some).ok_or(Taken)
    }

    /// Writes whole pages, and keeps the folder within `limit` bytes, or the default. Gives whether they are likely to
    /// stay until they are read.
    pub(super) fn keep(&self, cell: &Cell, offset: u64, pages: &[u8], limit: Option<u64>) -> bool {
        let kept = self.make_room(cell, offset..offset + pages.len() as u64, limit).and_then(|limit| match limit {
            Some(limit) => cell.write(offset, pages).map(|()| limit >= TIGHT_BYTES),
            None => Ok(false),
        });
        kept.inspect_err(|cause| self.warn(cause)).unwrap_or(false)
    }

    /// Gives the limit, or None if `pages` are not to be written.
    fn make_room(&self, cell: &Cell, pages: Range<u64>, limit: Option<u64>) -> io::Result<Option<u64>> {
        let (file, bytes, shared) = (self.file()?, cell.room_for(&pages), self.shared.get());
        let mut turn = lock(&shared.turn);
        let _lock = loop {
            match RangeLock::attempt(&file, 0..1) {
                Some(lock) => break lock,
                None if turn.get_or_insert_with(Instant::now).elapsed() > LEDGER_WAIT => return Ok(None),
                None => std::thread::sleep(Duration::from_micros(200)),
            }
        };
        *turn = None;
        let mut ledger = Ledger::read(&file, &self.fetched)?;
        let limit = match limit {
            Some(limit) => limit,
            None => *self.default_bytes.get_or_try_init(|| default_bytes(&file, ledger.total_bytes()).map(Box::new))?,
        };
        let Some(rest) = limit.checked_sub(bytes) else { return Ok(None) };
        ledger.shrink_to(rest, &self.fetched)?;
        ledger.enter(cell.shelf(), bytes);
        if limit - ledger.total_bytes() < TIGHT_BYTES.min(limit / 4) {
            *lock(&shared.tight_at) = Some(Instant::now());
        }
        ledger.write(&file).map(|()| Some(limit))
    }

    /// Whether cells are making way for new ones, or soon will.
    pub(super) fn is_tight(&self) -> bool {
        lock(&self.shared.get().tight_at).is_some_and(|at| at.elapsed() < TIGHT_TIME)
    }
}

/// Half of what its disk would have free without the `cached` bytes.
fn default_bytes(ledger: &File, cached: u64) -> io::Result<u64> {
    let disk = rustix::fs::fstatvfs(ledger)?;
    Ok((disk.f_bavail.saturating_mul(disk.f_frsize).saturating_add(cached) / 2).min(MAX_DEFAULT_BYTES))
}
