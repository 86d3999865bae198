//! For tests: a store that is far away. It has no mappings, and every request that was not fetched ahead waits.

use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::file::{Contents, File, Mapping, Version};
use super::local::Local;
use super::location::{Kind, Store};
use super::ranges::Request;
use crate::error::Result;
use crate::fork::lock;

/// Serves the local files, after a delay.
#[derive(Clone, Debug)]
pub(crate) struct Slow {
    latency: Duration,
    round_trips: Arc<AtomicU64>,
}

impl Slow {
    pub fn new(latency: Duration) -> Self {
        Self { latency, round_trips: Arc::default() }
    }

    /// The calls since the last time that have waited out the whole latency, with nothing asked ahead.
    pub fn take_round_trips(&self) -> u64 {
        self.round_trips.swap(0, Relaxed)
    }

    fn round_trip(&self) -> Local {
        self.round_trips.fetch_add(1, Relaxed);
        std::thread::sleep(self.latency);
        Local
    }
}

impl Store for Slow {
    fn kind(&self, path: &Path) -> io::Result<Kind> {
        self.round_trip().kind(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        self.round_trip().list(folder)
    }

    fn matching(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        self.round_trip().matching(pattern)
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }

    fn open(&self, path: &Path) -> Result<Arc<File>> {
        let far = self.round_trip().open(path)?;
        Ok(File::new(far.path().into(), far.len(), SlowFile { store: self.clone(), far, fetched: Mutex::default() }))
    }
}

struct SlowFile {
    store: Slow,
    far: Arc<File>,
    /// What has been asked for, and when it arrives.
    fetched: Mutex<Vec<(Range<u64>, Instant)>>,
}

impl SlowFile {
    fn arrival(&self, bytes: Range<u64>) -> Option<Instant> {
        let covers = |(fetched, _): &&(Range<u64>, Instant)| fetched.start <= bytes.start && bytes.end <= fetched.end;
        lock(&self.fetched).iter().find(covers).map(|(_, arrival)| *arrival)
    }
}

impl Contents for SlowFile {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        let arrivals = requests.iter().filter(|request| !request.out.is_empty()).map(|it| self.arrival(it.bytes()));
        match arrivals.collect::<Option<Vec<_>>>() {
            Some(all) => all.iter().for_each(|at| std::thread::sleep(at.saturating_duration_since(Instant::now()))),
            None => drop(self.store.round_trip()),
        }
        self.far.read(requests)
    }

    fn call_bytes(&self) -> u64 {
        8 << 10
    }

    fn is_at_hand(&self, _offset: u64) -> bool {
        false
    }

    fn fetch(&self, ranges: &[Range<u64>]) {
        let arrival = Instant::now() + self.store.latency;
        let new = Vec::from_iter(ranges.iter().filter(|&range| self.arrival(range.clone()).is_none()));
        lock(&self.fetched).extend(new.into_iter().map(|range| (range.clone(), arrival)));
    }

    fn check(&self) -> Result<()> {
        self.far.check()
    }

    fn version(&self) -> Option<Version> {
        self.far.version()
    }

    fn mapping(&self) -> Option<&dyn Mapping> {
        None
    }
}
