//! What the process holds, as Linux reports it. Each test runs in a child of its own.
#![cfg(target_os = "linux")]

use std::fs;

use bunchline::{Dataset, Device};

use crate::data::{self, numbered};
use crate::{builder, device, is_alone, next, take};

const MIB: u64 = 1 << 20;

fn figure(file: &str, label: &str) -> u64 {
    let text = fs::read_to_string(file).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim();
    value.strip_suffix(" kB").map_or_else(|| value.parse().unwrap(), |size| size.parse::<u64>().unwrap() << 10)
}

fn resident_bytes() -> u64 {
    figure("/proc/self/status", "VmRSS:")
}

fn threads() -> u64 {
    figure("/proc/self/status", "Threads:")
}

/// With two threads, eight staging buffers wait for the link and three more are filled.
fn ring_bytes() -> u64 {
    if device() == Device::Cpu { 0 } else { 11 * 4 * MIB }
}

/// Starts the driver, whose memory and threads are not a loader's.
fn warm_up() {
    take(&mut builder(&numbered(1000)).build().unwrap().epoch(), 1);
}

#[test]
fn memory_stays_within_the_budget_for_data_ten_times_its_size_and_larger_than_ram() {
    if !is_alone("memory::memory_stays_within_the_budget_for_data_ten_times_its_size_and_larger_than_ram") {
        return;
    }
    const ROW_BYTES: u64 = 16 << 10;
    // The simulated driver copies slowly, and counts its device memory in a test of its own.
    #[cfg(feature = "cuda")]
    let budget = if crate::sim::active() { 2 * MIB } else { 16 * MIB };
    #[cfg(not(feature = "cuda"))]
    let budget = 16 * MIB;
    warm_up();
    let (folder, before) = (tempfile::tempdir().unwrap(), resident_bytes());
    for (name, bytes) in [("tenfold.npy", 10 * budget), ("huge.npy", 2 * figure("/proc/meminfo", "MemTotal:"))] {
        let path = folder.path().join(name);
        data::sparse(&path, bytes / ROW_BYTES, ROW_BYTES);
        let settings = builder(&Dataset::open(&path).unwrap()).bunch_size(8).threads(2);
        // Pages that a GPU reads directly are the page cache's, but count in the resident set.
        let loader = settings.direct(false).cache(budget).build().unwrap();
        let mut epoch = loader.epoch();
        for _ in 0..10 * budget / ROW_BYTES / 8 {
            next(&mut epoch).unwrap().unwrap()[0].synchronize().unwrap();
            let grown = resident_bytes().saturating_sub(before);
            assert!(grown <= budget + ring_bytes() + 4 * MIB, "{name}: grew by {grown} bytes");
        }
    }
}

#[test]
fn a_streamed_part_of_a_split_stays_out_of_the_resident_set() {
    if !is_alone("memory::a_streamed_part_of_a_split_stays_out_of_the_resident_set") {
        return;
    }
    warm_up();
    let (file, before) = (tempfile::NamedTempFile::new().unwrap(), resident_bytes());
    data::sparse(file.path(), 1 << 18, 512);
    let part = Dataset::open(file.path()).unwrap().split([0.9, 0.1], 0).unwrap().remove(1);
    for shuffle in [true, false] {
        let loader = builder(&part).shuffle(shuffle).cache_rows(4096).slab_bunches(1).threads(2).build().unwrap();
        assert_eq!(loader.epoch().map(Result::unwrap).count() as u64, loader.steps());
        let grown = resident_bytes().saturating_sub(before);
        assert!(grown <= 32 * MIB + ring_bytes(), "a file of 128 MiB: grew by {grown} bytes");
    }
}

#[test]
#[cfg(feature = "cpu")]
fn rows_that_are_streamed_in_place_leave_the_resident_set_as_fills_pass() {
    if !is_alone("memory::rows_that_are_streamed_in_place_leave_the_resident_set_as_fills_pass") {
        return;
    }
    const FILL_ROWS: u64 = 4;
    let (file, before) = (tempfile::NamedTempFile::new().unwrap(), resident_bytes());
    data::sparse(file.path(), 512, 512 << 10);
    let settings = builder(&Dataset::open(file.path()).unwrap()).device(Device::Cpu).direct(true).threads(2);
    let loader = settings.bunch_size(1).cache_rows(FILL_ROWS).slab_bunches(1).build().unwrap();
    assert!(loader.route().is_direct(), "{}", loader.route());
    for bunch in loader.epoch() {
        drop(bunch.unwrap());
        // Three fills, each of whose blocks may lie in two huge pages, and the slabs.
        let grown = resident_bytes().saturating_sub(before);
        assert!(grown <= 3 * FILL_ROWS * 4 * MIB + 16 * MIB, "a file of 256 MiB: grew by {grown} bytes");
    }
}

#[test]
fn a_thousand_abandoned_epochs_leave_memory_and_threads_flat() {
    if !is_alone("memory::a_thousand_abandoned_epochs_leave_memory_and_threads_flat") {
        return;
    }
    warm_up();
    let without_loader = threads();
    let data = Dataset::from_vec("x", vec![1u8; 64 << 10], &[64, 1 << 10]).unwrap();
    for cache_rows in [64, 8] {
        let loader = builder(&data).bunch_size(4).cache_rows(cache_rows).slab_bunches(1).threads(2).build().unwrap();
        let abandon = |epochs| {
            (0..epochs).for_each(|_| next(&mut loader.epoch()).unwrap().unwrap()[0].synchronize().unwrap());
            (resident_bytes(), threads())
        };
        let (early, late) = (abandon(100), abandon(1000));
        // One bunch lost in each epoch would be 4 MiB. A GPU's ring may still have grown.
        assert!(late.0 < early.0 + ring_bytes() + 2 * MIB && late.1 <= early.1, "{early:?} grew to {late:?}");
        #[cfg(feature = "cuda")]
        if crate::sim::active() {
            let held = crate::sim::counters();
            assert!(held.device_bytes < 128 << 10 && held.pinned_bytes <= ring_bytes() && held.events < 40, "{held:?}");
        }
    }
    // A joined thread can stay in the count for a moment.
    let ended = |_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        threads() <= without_loader
    };
    assert!((0..1000).any(ended), "the loaders' threads are still there");
}
