//! What only a source of our own can show: which reads are made, and what happens when one fails or stalls.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::loader::supply::{Dense, Supply};
use crate::source::{Backing, Extent, Request, Source, read_each};
use crate::store::{Contents, File, Mapping};
use crate::{Dataset, Device, Epoch, Loader, LoaderBuilder, Tail};

const ROWS: u64 = 1000;
const FILL: u64 = 100;
const BUNCH: u64 = 10;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Read,
    Check,
    Panic,
    Stall,
}

#[derive(Debug, Default)]
struct Log {
    read: Vec<u64>,
    prefetched: Vec<u64>,
    read_unannounced: usize,
    /// What happens at this row.
    fault: Option<(Fault, u64)>,
}

/// A column of row numbers that is never in memory.
#[derive(Debug)]
struct Probe {
    log: Arc<Mutex<Log>>,
    file: Arc<File>,
    changed: Condvar,
}

impl Default for Probe {
    fn default() -> Self {
        let log = Arc::<Mutex<Log>>::default();
        Self { file: File::new("probe".into(), 8 * ROWS, Cold(log.clone())), log, changed: Condvar::new() }
    }
}

/// What a probe names as its file, to learn what is fetched ahead.
struct Cold(Arc<Mutex<Log>>);

impl Contents for Cold {
    fn read(&self, _: &mut [Request]) -> Result<()> {
        unreachable!("the probe makes its rows up")
    }

    fn call_bytes(&self) -> u64 {
        0
    }

    fn is_at_hand(&self, _: u64) -> bool {
        false
    }

    fn fetch(&self, ranges: &[Range<u64>]) {
        self.0.lock().unwrap().prefetched.extend(ranges.iter().flat_map(|bytes| bytes.start / 8..bytes.end / 8));
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn version(&self) -> Option<crate::store::Version> {
        None
    }

    fn mapping(&self) -> Option<&dyn Mapping> {
        None
    }
}

impl Probe {
    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    fn set_fault(&self, fault: Option<(Fault, u64)>) {
        self.log().fault = fault;
        self.changed.notify_all();
    }

    fn has(&self, fault: Fault, bytes: &Range<u64>) -> bool {
        self.log().fault.is_some_and(|(kind, row)| kind == fault && bytes.contains(&(8 * row)))
    }

    fn wait_until(&self, done: impl Fn(&Log) -> bool) {
        let timed_out = self.changed.wait_timeout_while(self.log(), PATIENCE, |log| !done(log)).unwrap().1.timed_out();
        assert!(!timed_out);
    }

    fn read_one(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let bytes = offset..offset + out.len() as u64;
        assert!(!self.has(Fault::Panic, &bytes), "planted fault");
        if self.has(Fault::Read, &bytes) {
            return Err(Error::Data("planted fault".into()));
        } else if self.has(Fault::Stall, &bytes) {
            self.wait_until(|log| log.fault.is_none());
        }
        let mut log = self.log();
        for (row, out) in (offset / 8..).zip(out.as_chunks_mut().0) {
            *out = row.to_le_bytes();
            log.read.push(row);
            log.read_unannounced += usize::from(!log.prefetched.iter().rev().any(|&known| known == row));
        }
        self.changed.notify_all();
        Ok(())
    }
}

impl Source for Probe {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        read_each(requests, |offset, out| self.read_one(offset, out))
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        if !found.wants_ranges() && ranges.iter().any(|bytes| self.has(Fault::Check, bytes)) {
            return Err(Error::Data("planted fault".into()));
        }
        found.add(&self.file, ranges.iter().cloned());
        Ok(())
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}

fn builder() -> LoaderBuilder {
    let data = Dataset::from_vec("y", (0..ROWS).collect(), &[ROWS as usize]).unwrap();
    Loader::builder(&data).device(Device::Cpu).bunch_size(BUNCH as usize).cache_rows(FILL).slab_bunches(1)
}

fn probed(builder: LoaderBuilder) -> (Loader, Arc<Probe>) {
    let (mut loader, probe) = (builder.build().unwrap(), Arc::<Probe>::default());
    let column = Dense::of(loader.setup.columns.fed[0].view());
    loader.setup.columns.supplies[0].1 = Arc::new(Supply::Dense(Dense { source: probe.clone(), ..column }));
    loader.resize(loader.geometry(), Default::default()).unwrap();
    (loader, probe)
}

/// Appends the rows of up to `bunches` bunches. A lost wake-up fails, though the timeout would cover it up.
fn take(epoch: &mut Epoch, bunches: u64, rows: &mut Vec<u64>) -> Result<()> {
    for _ in 0..bunches {
        let start = Instant::now();
        assert!(epoch.wait(PATIENCE) && start.elapsed() < PATIENCE, "the loader hangs");
        let Some(bunch) = epoch.next() else { break };
        rows.extend(bunch?[0].to_vec::<u64>()?);
    }
    Ok(())
}

fn rows_of(mut epoch: Epoch) -> Vec<u64> {
    let mut rows = Vec::new();
    take(&mut epoch, u64::MAX, &mut rows).unwrap();
    rows
}

#[test]
fn a_fault_arrives_as_an_error_after_the_fills_before_it_and_the_state_resumes() {
    for (cache_rows, threads) in [(FILL, 1), (FILL, 2), (FILL, 5), (ROWS, 1), (ROWS, 3)] {
        let builder = builder().cache_rows(cache_rows).threads(threads);
        let expected = rows_of(builder.clone().build().unwrap().epoch());
        for fault in [Fault::Read, Fault::Check, Fault::Panic] {
            for nth in [0, 150, 720, 999] {
                let (mut loader, probe) = probed(builder.clone());
                probe.set_fault(Some((fault, expected[nth as usize])));
                let mut rows = Vec::new();
                // A fault that lasts is reported again, rather than skipped.
                for _ in 0..2 {
                    let mut epoch = loader.epoch();
                    let error = take(&mut epoch, u64::MAX, &mut rows).unwrap_err();
                    assert!(error.to_string().contains("planted fault"), "{error}");
                    assert_eq!(matches!(error, Error::Worker(_)), fault == Fault::Panic);
                    assert!(epoch.next().is_none());
                    assert_eq!(rows.len() as u64, nth - nth % cache_rows, "{fault:?} on {threads} threads");
                    loader.load_state(&loader.state()).unwrap();
                }
                probe.set_fault(None);
                rows.extend(rows_of(loader.epoch()));
                assert_eq!(rows, expected);
            }
        }
    }
}

#[test]
fn a_fault_in_the_next_epoch_leaves_this_one_whole() {
    // The second rank's last bunch is empty, so no fill stands between it and the fault.
    for (bunch_size, rank) in [(10, 0), (111, 1)] {
        let builder = builder().bunch_size(bunch_size).cache_rows(120).rank(rank, 3).tail(Tail::Short);
        let reference = builder.clone().build().unwrap();
        let [first, second] = [(); 2].map(|()| rows_of(reference.epoch()));
        for _ in 0..200 {
            let (loader, probe) = probed(builder.clone());
            probe.set_fault(Some((Fault::Read, *second.iter().find(|row| !first.contains(row)).unwrap())));
            assert_eq!(rows_of(loader.epoch()), first);
            assert!(take(&mut loader.epoch(), u64::MAX, &mut Vec::new()).is_err());
        }
    }
}

#[test]
fn a_stalled_read_times_out_and_loses_nothing() {
    let expected = rows_of(builder().build().unwrap().epoch());
    let (loader, probe) = probed(builder().threads(1));
    probe.set_fault(Some((Fault::Stall, expected[0])));
    let mut epoch = loader.epoch();
    assert!(!epoch.wait(Duration::ZERO) && !epoch.wait(Duration::from_millis(20)));
    assert!(loader.waited() >= Duration::from_millis(20));
    probe.set_fault(None);
    assert_eq!(rows_of(epoch), expected);
}

#[test]
fn the_next_fill_is_read_ahead_across_the_epoch_boundary() {
    let (loader, probe) = probed(builder().threads(2));
    let mut epoch = loader.epoch();
    take(&mut epoch, 1, &mut Vec::new()).unwrap();
    probe.wait_until(|log| log.read.len() as u64 >= 2 * FILL);
    take(&mut epoch, (ROWS - FILL) / BUNCH, &mut Vec::new()).unwrap();
    probe.wait_until(|log| log.read.len() as u64 >= ROWS + FILL);
    // The next epoch uses that fill, and does not read it again.
    rows_of(epoch);
    take(&mut loader.epoch(), 1, &mut Vec::new()).unwrap();
    drop(loader);
    assert!(probe.log().read.len() as u64 <= ROWS + 2 * FILL);
}

#[test]
fn every_block_is_prefetched_before_it_is_read() {
    let (loader, probe) = probed(builder().threads(1).block_rows(7));
    rows_of(loader.epoch());
    drop(loader);
    let log = probe.log();
    assert!(log.read.len() as u64 >= ROWS && log.read_unannounced == 0);
}

#[test]
fn a_rank_reads_only_its_share_and_a_resume_only_its_fill() {
    let (loader, probe) = probed(builder().rank(1, 2).threads(1));
    let mut rows = rows_of(loader.epoch());
    let mut read = probe.log().read[..rows.len()].to_vec();
    rows.sort_unstable();
    read.sort_unstable();
    assert_eq!(read, rows);

    let reference = builder().build().unwrap();
    let (mut epoch, mut rows) = (reference.epoch(), Vec::new());
    take(&mut epoch, 75, &mut rows).unwrap();
    let (loader, probe) = probed(builder().resume(reference.state()).threads(1));
    rows.extend(rows_of(epoch));
    take(&mut loader.epoch(), 1, &mut Vec::new()).unwrap();
    assert!(probe.log().read[..FILL as usize].iter().all(|row| rows[700..800].contains(row)));
}

#[test]
fn the_pass_over_a_spliced_subset_can_be_stopped() {
    let data = Dataset::from_vec("y", (0..ROWS).collect(), &[ROWS as usize]).unwrap();
    let subset = data.split([0.5, 0.5], 0).unwrap().remove(0);
    let builder = Loader::builder(&subset).device(Device::Cpu).bunch_size(BUNCH as usize).cache_rows(FILL);
    let builder = builder.columns([crate::col("y").splice(1, 1, None)]).weights("y");
    let watcher = |progress: crate::Progress| match progress.task {
        "indexing" => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    assert!(matches!(crate::watch(watcher, || builder.build()), Err(Error::Stopped)));
}
