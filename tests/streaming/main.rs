//! Streaming, resume, ranks and faults through the public API, on the device that `BUNCHLINE_TEST_DEVICE` names.
//!
//! The binary also runs on hosts that have no checkout, so it reads only files that it writes.

mod buckets;
mod custom;
mod data;
mod direct;
mod faults;
#[cfg(feature = "cpu")]
mod in_place;
mod memory;
mod peek;
mod quality;
mod ranks;
mod resume;
#[cfg(feature = "cuda")]
#[path = "../sim/mod.rs"]
mod sim;
#[cfg(feature = "cuda")]
mod simulated;
#[cfg(feature = "cuda")]
mod simulated_direct;
mod soak;
mod stream;
mod subsets;
mod wrap;

use std::fmt::Debug;
use std::process::Command;
use std::time::{Duration, Instant};

use bunchline::{Bunch, Dataset, Device, Epoch, Loader, LoaderBuilder, Result, State};

fn device() -> Device {
    std::env::var("BUNCHLINE_TEST_DEVICE").map_or(Device::Cpu, |name| name.parse().unwrap())
}

fn builder(data: &Dataset) -> LoaderBuilder {
    Loader::builder(data).device(device())
}

/// `epoch.next()`, except that a hang fails. So does a lost wake-up, which the timeout would otherwise cover up.
fn next(epoch: &mut Epoch) -> Option<Result<Bunch>> {
    const PATIENCE: Duration = Duration::from_secs(120);
    let start = Instant::now();
    assert!(epoch.wait(PATIENCE) && start.elapsed() < PATIENCE, "the loader hangs");
    epoch.next()
}

/// The row numbers in each of the next `steps` bunches of [`data::numbered`] rows, or in as many as are left.
fn take(epoch: &mut Epoch, steps: u64) -> Vec<Vec<u64>> {
    (0..steps).map_while(|_| next(epoch)).map(|bunch| data::numbers(&bunch.unwrap()).unwrap()).collect()
}

/// The row numbers in each bunch of the loader's next epoch.
fn epoch(loader: &Loader) -> Vec<Vec<u64>> {
    take(&mut loader.epoch(), u64::MAX)
}

/// The loader's state, after a trip through JSON.
fn saved(loader: &Loader) -> State {
    serde_json::from_str(&serde_json::to_string(&loader.state()).unwrap()).unwrap()
}

/// Asserts that no row came twice, and that `discarded` of `rows` did not come.
#[track_caller]
fn assert_accounted(bunches: &[Vec<u64>], discarded: u64, rows: u64) {
    let mut seen = vec![false; rows as usize];
    for &row in bunches.iter().flatten() {
        assert!(!std::mem::replace(&mut seen[row as usize], true), "row {row} came twice");
    }
    assert_eq!(seen.iter().filter(|&&seen| !seen).count() as u64, discarded, "rows that did not come");
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "expected {words:?} in: {message}");
}

/// Whether the test `name` has its process to itself. If not, runs it in a child that it has, and asserts it passes.
fn is_alone(name: &str) -> bool {
    const ALONE: &str = "BUNCHLINE_TEST_ALONE";
    if std::env::var_os(ALONE).is_some() {
        return true;
    }
    let output = Command::new(std::env::current_exe().unwrap()).args(["--exact", name]).env(ALONE, "1").output();
    let output = output.unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{}\n{stdout}{stderr}", output.status);
    false
}
