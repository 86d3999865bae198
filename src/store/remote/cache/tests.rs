//! The cache, on an object of the tests' own.

use std::fs;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::cell::CELL_BYTES;
use crate::error::{Error, Result};
use crate::store::fetched::{LEDGER, SHELVES, cells};
use crate::store::remote::cached::DiskCache;
use crate::store::remote::object::{Object, Pending};
use crate::store::{FETCHED_SUBFOLDER, Fetched, File, Held, Request, private_folder};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
/// With a limit this high, nothing lingers in memory.
const AMPLE: Option<u64> = Some(1 << 40);

/// Bytes that follow from their place and a version.
#[derive(Default)]
struct Made {
    length: u64,
    version: u8,
    identity: Option<String>,
    asked: Mutex<Vec<Range<u64>>>,
    /// Each request that has not ended has a clone.
    running: Arc<()>,
    is_stalled: Arc<AtomicBool>,
    is_replaced: AtomicBool,
}

impl Made {
    fn new(length: u64, version: u8) -> Arc<Self> {
        Self { length, version, identity: Some(format!("made-up-secret {version}")), ..Self::default() }.into()
    }

    fn bytes(&self, bytes: Range<u64>) -> Vec<u8> {
        const PERIOD: u64 = 251;

        let period = Vec::from_iter((0..PERIOD).map(|at| ((bytes.start + at) % PERIOD) as u8 ^ self.version));
        let mut all = period.repeat((bytes.end - bytes.start).div_ceil(PERIOD) as usize);
        all.truncate((bytes.end - bytes.start) as usize);
        all
    }

    fn take_bytes(&self) -> u64 {
        self.asked.lock().unwrap().drain(..).map(|bytes| bytes.end - bytes.start).sum()
    }

    fn running(&self) -> usize {
        Arc::strong_count(&self.running) - 1
    }

    fn open(self: &Arc<Self>, cache: impl AsRef<Path>, max_bytes: Option<u64>) -> Arc<File> {
        let cache = DiskCache { cache_dir: Some(cache.as_ref().into()), temp_dir: PathBuf::new(), max_bytes };
        cache.open(self.clone(), Vec::new()).unwrap()
    }

    #[track_caller]
    fn assert_reads(&self, file: &File, bytes: Range<u64>) {
        assert!(*file.bytes(bytes.clone()).unwrap() == self.bytes(bytes));
    }
}

impl Object for Made {
    fn url(&self) -> &Path {
        Path::new("made://up")
    }

    fn len(&self) -> u64 {
        self.length
    }

    fn identity(&self) -> Option<&str> {
        self.identity.as_deref()
    }

    fn get(&self, bytes: Range<u64>) -> Pending<Bytes> {
        self.asked.lock().unwrap().push(bytes.clone());
        let answer = match self.is_replaced.load(SeqCst) {
            true => Err(Error::Changed { path: self.url().into(), change: "its tag differs".into() }),
            false => Ok(self.bytes(bytes).into()),
        };
        let (running, is_stalled) = (self.running.clone(), self.is_stalled.clone());
        Box::pin(async move {
            let _running = running;
            while is_stalled.load(SeqCst) {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            answer
        })
    }

    fn runtime(&self) -> Result<&'static tokio::runtime::Handle> {
        crate::store::remote::runtime::handle()
    }
}

#[track_caller]
fn await_that(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came about");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn cell_paths(cache: impl AsRef<Path>) -> Vec<PathBuf> {
    let fetched = cache.as_ref().join(FETCHED_SUBFOLDER);
    (0..SHELVES).flat_map(|shelf| cells(&fetched, shelf).unwrap()).map(|(path, _)| path).collect()
}

fn cached_bytes(cache: &TempDir) -> u64 {
    Fetched::find(cache.path()).unwrap().map_or(0, |fetched| fetched.bytes)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_ranges_read_right_and_no_byte_is_fetched_twice(
        beyond in 1..30_000u64,
        calls in prop::collection::vec((0..3u8, prop::collection::vec((0..60_000u64, 0..14_000u64), 1..4)), 1..8),
    ) {
        // They lie around the border of two cells, and at the object's end.
        let (cache, object) = (TempDir::new().unwrap(), Made::new(CELL_BYTES + beyond, 0));
        let (file, mut held) = (object.open(&cache, AMPLE), Held::new(Arc::default(), u64::MAX));
        let place = |at: u64| (CELL_BYTES - 30_000 + at).min(object.length);
        for (way, ranges) in calls {
            let ranges = Vec::from_iter(ranges.into_iter().map(|(at, bytes)| place(at)..place(at + bytes)));
            match way {
                0 => file.fetch(ranges.clone()),
                1 => file.hold(ranges.clone(), &mut held),
                _ => {}
            }
            let mut outs = Vec::from_iter(ranges.iter().map(|it| vec![0xEE; (it.end - it.start) as usize]));
            let requests = ranges.iter().zip(&mut outs).map(|(range, out)| Request { offset: range.start, out });
            file.read(&mut Vec::from_iter(requests)).unwrap();
            prop_assert!(ranges.into_iter().zip(outs).all(|(range, out)| out == object.bytes(range)));
        }
        let mut asked = object.asked.lock().unwrap().clone();
        asked.sort_by_key(|bytes| bytes.start);
        prop_assert!(asked.is_sorted_by(|a, b| a.end <= b.start), "{asked:?}");
    }
}

#[test]
fn a_later_opening_fetches_nothing_unless_it_is_of_another_or_an_unknown_version() {
    let cache = TempDir::new().unwrap();
    let unknown = || Arc::new(Made { length: 600_001, ..Made::default() });
    let objects = [Made::new(600_001, 1), Made::new(600_001, 1), Made::new(600_001, 2), unknown(), unknown()];
    let fetched = objects.map(|object| {
        let file = object.open(&cache, AMPLE);
        [7..600_001, 0..600_000].into_iter().for_each(|bytes| object.assert_reads(&file, bytes));
        object.take_bytes()
    });
    assert_eq!(fetched, [600_001, 0, 600_001, 600_001, 600_001]);
    for path in cell_paths(&cache).into_iter().chain([cache.path().join(FETCHED_SUBFOLDER).join(LEDGER)]) {
        assert!(!format!("{path:?} {}", String::from_utf8_lossy(&fs::read(&path).unwrap())).contains("made"));
    }
}

#[test]
fn bytes_that_came_with_the_description_are_not_fetched() {
    for max_bytes in [AMPLE, Some(0)] {
        let (folder, object) = (TempDir::new().unwrap(), Made::new(50_000, 3));
        let cache = DiskCache { cache_dir: Some(folder.path().into()), temp_dir: PathBuf::new(), max_bytes };
        let ends = [0..9000, 40_000..50_000].map(|bytes| (bytes.start, object.bytes(bytes).into()));
        let file = cache.open(object.clone(), ends.into()).unwrap();
        [0..8192, 41_000..50_000].into_iter().for_each(|bytes| object.assert_reads(&file, bytes));
        assert_eq!(object.take_bytes(), 0);
        object.assert_reads(&file, 0..50_000);
        assert_eq!(object.take_bytes(), 32 * KIB);
    }
}

#[test]
fn damage_costs_a_fetch_of_the_damaged_pages_and_is_mended() {
    let (cache, object) = (TempDir::new().unwrap(), Made::new(64 * KIB, 4));
    let (file, other) = (object.open(&cache, AMPLE), Made::new(64 * KIB, 5));
    other.assert_reads(&other.open(&cache, AMPLE), 0..64 * KIB);
    let foreign = cell_paths(&cache).remove(0);
    let cost = || {
        (0..2).for_each(|_| object.assert_reads(&file, 1..64 * KIB - 1));
        object.take_bytes()
    };
    assert_eq!(cost(), 64 * KIB);
    let path = cell_paths(&cache).into_iter().find(|path| *path != foreign).unwrap();
    let cell = fs::File::options().write(true).open(&path).unwrap();
    // A checksum, and then the first page, one in the middle and the last.
    for place in [20, 4 * KIB, 30 * KIB, 68 * KIB - 8] {
        cell.write_all_at(b"dama", place).unwrap();
        assert_eq!(cost(), 4 * KIB);
    }
    cell.set_len(57 * KIB).unwrap();
    assert_eq!(cost(), 12 * KIB);
    fs::copy(&foreign, &path).unwrap();
    assert_eq!(cost(), 64 * KIB);
    fs::remove_dir_all(&cache).unwrap();
    assert_eq!(cost(), 64 * KIB);
}

#[test]
fn the_limit_holds_even_after_the_ledger_is_lost_and_the_newest_stay() {
    let cache = TempDir::new().unwrap();
    let (ledger, objects) =
        (cache.path().join(FETCHED_SUBFOLDER).join(LEDGER), (0..40).map(|it| Made::new(60_000, it)));
    for object in objects {
        object.assert_reads(&object.open(&cache, Some(MIB / 2)), 0..60_000);
        assert!(cached_bytes(&cache) <= MIB / 2);
        match object.version {
            15 => fs::remove_file(&ledger).unwrap(),
            25 => fs::write(&ledger, [0; 1000]).unwrap(),
            _ => {}
        }
    }
    assert!(cached_bytes(&cache) > MIB / 4);
    // Under another path, so that nothing comes from memory.
    let fetched = [39, 0].map(|version| {
        let object = Made::new(60_000, version);
        object.assert_reads(&object.open(cache.path().join(FETCHED_SUBFOLDER).join(".."), AMPLE), 0..60_000);
        object.take_bytes()
    });
    assert_eq!(fetched, [0, 60_000]);
}

#[test]
fn what_is_held_is_fetched_once_with_a_tiny_cache_a_broken_one_or_none() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    for (name, max_bytes) in [("tiny", Some(100 * KIB)), ("file", AMPLE), ("none", Some(0))] {
        let (object, used) = (Made::new(MIB, 6), Arc::new(AtomicU64::new(0)));
        let (file, mut held) = (object.open(folder.path().join(name), max_bytes), Held::new(used.clone(), u64::MAX));
        let blocks = Vec::from_iter((0..20).map(|block| block * 7 % 20 * 50_001).map(|start| start..start + 50_001));
        blocks.iter().for_each(|block| file.hold(vec![block.clone()], &mut held));
        blocks.into_iter().for_each(|block| object.assert_reads(&file, block));
        assert_eq!(object.take_bytes(), 1_000_020u64.next_multiple_of(4 * KIB), "{name}");
        drop(held);
        await_that(|| used.load(SeqCst) == 0);
    }
    assert!(!folder.path().join("none").exists());
}

#[test]
fn held_requests_are_bounded_and_end_with_their_holder_and_a_wait_can_be_stopped() {
    let (cache, object) = (TempDir::new().unwrap(), Made::new(1 << 40, 7));
    let (file, mut held) = (object.open(&cache, AMPLE), Held::new(Arc::default(), 12 * MIB));
    object.is_stalled.store(true, SeqCst);
    file.hold((0..5000).map(|nth| nth * MIB..nth * MIB + 1).collect(), &mut held);
    assert!(held.is_short);
    await_that(|| object.running() >= 8);
    // A reader does not queue behind them.
    let is_asked = || object.asked.lock().unwrap().iter().any(|bytes| bytes.start == 1 << 39);
    let watcher = |_| if is_asked() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    assert!(matches!(crate::watch(watcher, || file.read_at(1 << 39, &mut [0])), Err(Error::Stopped)));
    assert!(object.running() <= 257);
    drop(held);
    await_that(|| object.running() == 0);
}

#[test]
fn a_replaced_object_fails_every_reader_and_then_its_check() {
    let (cache, object) = (TempDir::new().unwrap(), Made::new(MIB, 8));
    let file = object.open(&cache, AMPLE);
    object.assert_reads(&file, 0..10);
    object.is_replaced.store(true, SeqCst);
    file.check().unwrap();
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| assert!(matches!(file.bytes(0..MIB), Err(Error::Changed { .. }))))));
    });
    assert!(matches!(file.check(), Err(Error::Changed { .. })));
}

#[test]
fn the_default_folder_is_private_or_is_not_used() {
    for (mode, cells) in [(None, 1), (Some(0o777), 0)] {
        let (temp, object) = (TempDir::new().unwrap(), Made::new(100, 9));
        let folder = private_folder(temp.path());
        mode.inspect(|&mode| {
            fs::create_dir(&folder).and(fs::set_permissions(&folder, PermissionsExt::from_mode(mode))).unwrap()
        });
        let cache = DiskCache { cache_dir: None, temp_dir: temp.path().into(), max_bytes: None };
        object.assert_reads(&cache.open(object.clone(), Vec::new()).unwrap(), 0..100);
        assert_eq!(fs::metadata(&folder).unwrap().permissions().mode() & 0o777, mode.unwrap_or(0o700));
        assert_eq!(cell_paths(&folder).len(), cells);
    }
}
