//! What loaders fetch, and when: counted at the server.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use bunchline::{CacheDir, Dataset, Device, EntryState, Loader, LoaderBuilder, OpenOptions, Packer, Tail};

use super::server::{Fault, storage_options};
use super::{Site, write_npy};

/// Rows of 1,000 bytes, so that no block is aligned to anything.
const WIDTH: usize = 250;
const ROWS: u64 = 8000;
const BYTES: u64 = ROWS * WIDTH as u64 * 4;
const FILL_ROWS: u64 = 500;

/// Serves `x.npy`, whose numbers count up.
fn site() -> Site {
    let site = Site::new();
    let path = site.folder.path().join("x.npy");
    write_npy(&path, 0..ROWS as u32 * WIDTH as u32);
    let header = format!("{:117}\n", format!("{{'descr': '<u4', 'fortran_order': False, 'shape': ({ROWS}, {WIDTH})}}"));
    fs::File::options().write(true).open(path).unwrap().write_all_at(header.as_bytes(), 10).unwrap();
    site
}

fn cache_of(site: &Site) -> PathBuf {
    site.local.path().join("cache")
}

/// Every call gives the same cache.
fn options(site: &Site) -> OpenOptions {
    site.server.options().cache_dir(cache_of(site))
}

fn open(site: &Site, options: OpenOptions) -> Dataset {
    options.open(site.server.s3("x.npy")).unwrap()
}

fn builder(data: &Dataset) -> LoaderBuilder {
    let builder = Loader::builder(data).device(Device::Cpu).threads(2).bunch_size(100).tail(Tail::Short);
    builder.cache_rows(FILL_ROWS).block_rows(50).slab_bunches(1)
}

/// The rows in their order. Each is checked.
fn take(loader: &Loader, bunches: usize) -> Vec<u32> {
    let mut rows = Vec::new();
    for bunch in loader.epoch().take(bunches) {
        for row in bunch.unwrap()["x"].to_vec::<u32>().unwrap().chunks(WIDTH) {
            assert_eq!([row[WIDTH / 2], row[WIDTH - 1]], [WIDTH / 2, WIDTH - 1].map(|at| row[0] + at as u32));
            rows.push(row[0] / WIDTH as u32);
        }
    }
    rows
}

fn epoch(builder: LoaderBuilder) -> Vec<u32> {
    take(&builder.build().unwrap(), usize::MAX)
}

fn local(site: &Site) -> Dataset {
    Dataset::open(site.folder.path().join("x.npy")).unwrap()
}

#[track_caller]
fn assert_fetched(site: &Site, least: u64, most: u64) {
    let bytes = site.server.take_bytes();
    assert!((least..=most).contains(&bytes), "{bytes} bytes were fetched, not {least} to {most}");
}

#[test]
fn the_order_is_the_local_one_and_each_byte_is_fetched_once_for_all_epochs_and_runs() {
    let settings: [fn(LoaderBuilder) -> LoaderBuilder; 4] =
        [|it| it, |it| it.block_rows(7), |it| it.shuffle(false), |it| it.cache_rows(ROWS)];
    for set in settings {
        let site = site();
        let [near, far] = [local(&site), open(&site, options(&site))].map(|data| set(builder(&data)).build().unwrap());
        assert_eq!(take(&far, usize::MAX), take(&near, usize::MAX));
        assert_fetched(&site, BYTES, BYTES + BYTES / 100);
        site.server.take_requests();
        assert_eq!(take(&far, usize::MAX), take(&near, usize::MAX));
        assert_eq!(site.server.take_requests().len(), 0);

        let later = open(&site, options(&site));
        site.server.take_requests();
        assert_eq!(epoch(builder(&later).seed(1)).len() as u64, ROWS);
        assert_eq!(site.server.take_requests().len(), 0);
    }
}

#[test]
fn a_rank_fetches_its_share_and_a_resume_what_is_left() {
    let site = site();
    // The next epoch's first two fills are loaded meanwhile, and a block may take two more pages.
    let most = |rows: u64| (rows + 2 * FILL_ROWS) * (1000 + 8192 / 50);
    let data = open(&site, site.options());
    site.server.take_bytes();
    assert_eq!(epoch(builder(&data).rank(1, 4)), epoch(builder(&local(&site)).rank(1, 4)));
    assert_fetched(&site, BYTES / 5, most(ROWS / 4));

    // A dropped loader's last requests may reach its server late.
    let site = self::site();
    let near = builder(&local(&site)).build().unwrap();
    take(&near, 62);
    let (state, data) = (near.state(), open(&site, site.options()));
    site.server.take_bytes();
    assert_eq!(epoch(builder(&data).resume(state.clone())), epoch(builder(&local(&site)).resume(state)));
    assert_fetched(&site, BYTES / 5, most(ROWS - 6000));
}

#[test]
fn later_fills_and_columns_are_asked_for_before_the_first_answer_and_dropped_with_their_loader() {
    let site = site();
    site.put("y.npy", 0..ROWS as u32);
    let data = options(&site).open_all(["x.npy", "y.npy"].map(|key| site.server.s3(key))).unwrap();
    let loader = builder(&data).build().unwrap();
    site.server.take_requests();
    site.server.set_faults(|_| Some(Fault::Silence));
    let (mut epoch, mut requests, start) = (loader.epoch(), 0, Instant::now());
    // A fill has ten blocks.
    while requests < 50 {
        assert!(!epoch.wait(Duration::from_millis(10)) && start.elapsed() < Duration::from_secs(20));
        requests += site.server.take_requests().len();
    }
    drop((epoch, loader));
    // A request that lived on would never be answered, and this would wait for it.
    site.server.set_faults(|_| None);
    assert_eq!(self::epoch(builder(&data).seed(1)).len() as u64, ROWS);
    assert!(start.elapsed() < Duration::from_secs(25));
}

#[test]
fn a_narrow_column_of_a_packed_set_takes_no_request_for_each_block() {
    let site = site();
    site.put("y.npy", 0..ROWS as u32);
    let path = |key: &str| site.folder.path().join(key);
    Packer::new().pack(&Dataset::open_all([path("x.npy"), path("y.npy")]).unwrap(), path("set.bpk")).unwrap();
    let data = options(&site).open(site.server.s3("set.bpk")).unwrap();
    let settings = |data| builder(data).cache_rows(2000).block_rows(200);
    let near = Dataset::open(path("set.bpk")).unwrap();
    let loader = settings(&data).build().unwrap();
    site.server.take_requests();
    assert_eq!(take(&loader, usize::MAX), epoch(settings(&near)));
    let asked = Vec::from_iter(site.server.take_requests().iter().map(|request| request.range()));
    // The 16 rows that were read for the loader's state each cut a block in two.
    assert!(asked.len() as u64 <= ROWS / 200 + 16 + 2, "{asked:?}");
    assert_fetched(&site, BYTES, BYTES + BYTES / 20);
}

#[test]
fn a_cache_that_is_smaller_than_a_fill_broken_or_off_costs_little_in_one_epoch() {
    let broken = |site: &Site| site.server.options().cache_dir(site.folder.path().join("x.npy/cache"));
    let all: [fn(&Site) -> OpenOptions; 3] =
        [|it| options(it).disk_cache(300_000), |it| options(it).disk_cache(0), broken];
    for options in all {
        // Each has its own server, since a dropped loader's last requests may arrive late.
        let site = site();
        let expected = epoch(builder(&local(&site)).block_rows(100));
        assert_eq!(epoch(builder(&open(&site, options(&site))).block_rows(100)), expected);
        assert_fetched(&site, BYTES, (BYTES + 2 * FILL_ROWS * 1000) * 11 / 10);
        assert!(CacheDir::new(cache_of(&site)).entries().unwrap().iter().all(|entry| entry.bytes <= 300_000));
    }
}

#[test]
fn damage_costs_its_page_and_clearing_costs_one_more_fetch() {
    let site = site();
    let (data, cache) = (open(&site, options(&site)), CacheDir::new(cache_of(&site)));
    let expected = epoch(builder(&data));
    site.server.take_bytes();
    let [entry] = &cache.entries().unwrap()[..] else { panic!("the fetched bytes are one entry") };
    assert!(entry.state == EntryState::Fetched && (BYTES..BYTES + BYTES / 50).contains(&entry.bytes));

    let cell = glob::glob(&format!("{}/*/*", entry.path.display())).unwrap().next().unwrap().unwrap();
    fs::File::options().write(true).open(cell).unwrap().write_all_at(b"damage", BYTES / 2).unwrap();
    assert_eq!(epoch(builder(&data)), expected);
    assert_fetched(&site, 4096, 4096);

    assert_eq!(cache.clear(|_| true).unwrap().len(), 1);
    assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);
    assert_eq!(epoch(builder(&data)), expected);
    assert_fetched(&site, BYTES, BYTES + BYTES / 100);
}

#[test]
fn blocks_that_are_too_small_get_one_warning_whose_cure_works() {
    let site = site();
    let data = open(&site, options(&site));
    let warnings = |builder: LoaderBuilder| {
        Vec::from_iter(builder.build().unwrap().warnings().iter().filter(|it| it.contains("to fetch")).cloned())
    };
    let [warning] = &warnings(builder(&data).block_rows(1))[..] else { panic!("there is one warning") };
    assert!(warning.contains("about 1000 bytes") && warning.contains("block_rows to 512"), "{warning}");
    let cured = [builder(&data).block_rows(512), builder(&data).shuffle(false), builder(&local(&site)).block_rows(1)];
    assert!(cured.into_iter().all(|builder| warnings(builder).is_empty()));
}

const CHILD: &str = "BUNCHLINE_TEST_READER";

/// Runs [`one_of_several_processes`] once its input is closed.
fn start_child(site: &Site) -> Child {
    let mut child = Command::new(env::current_exe().unwrap())
        .args(["--exact", "reading::one_of_several_processes", "--ignored", "--nocapture"])
        .env(CHILD, format!("{} {}", site.server.endpoint(), cache_of(site).display()))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    assert!(BufReader::new(child.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap().ends_with("opened")));
    child
}

#[test]
#[ignore = "the tests below run it"]
fn one_of_several_processes() {
    let Ok(given) = env::var(CHILD) else { return eprintln!("skipped: no test has started this one") };
    let (endpoint, cache) = given.split_once(' ').unwrap();
    let storage = storage_options(endpoint);
    let data = Dataset::options().storage_options(storage).cache_dir(Path::new(cache)).open("s3://bucket/x.npy");
    let loader = builder(&data.unwrap()).build().unwrap();
    println!("opened");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    assert_eq!(take(&loader, usize::MAX).len() as u64, ROWS);
}

#[test]
fn processes_that_want_the_same_bytes_at_once_fetch_them_once() {
    let site = site();
    let mut children = [(); 3].map(|()| start_child(&site));
    site.server.take_bytes();
    site.server.set_latency(Duration::from_millis(200));
    children.iter_mut().for_each(|child| drop(child.stdin.take()));
    assert!(children.iter_mut().all(|child| child.wait().unwrap().success()));
    assert_fetched(&site, BYTES * 9 / 10, BYTES);
}

#[test]
fn what_a_killed_process_was_fetching_is_fetched_by_the_next() {
    let site = site();
    let (mut child, data) = (start_child(&site), open(&site, options(&site)));
    site.server.take_requests();
    site.server.set_faults(|request| request.range().filter(|&(first, _)| first > BYTES / 2).map(|_| Fault::Silence));
    drop(child.stdin.take());
    let start = Instant::now();
    while !site.server.take_requests().iter().any(|it| it.range().is_some_and(|(first, _)| first > BYTES / 2)) {
        assert!(start.elapsed() < Duration::from_secs(20));
        thread::sleep(Duration::from_millis(5));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    site.server.set_faults(|_| None);
    assert_eq!(epoch(builder(&data)), epoch(builder(&local(&site))));
    // A claim that lived on would hold it up for 30 seconds.
    assert!(start.elapsed() < Duration::from_secs(25));
}
