//! Every command, flag and JSON key of release 1, in command lines that must still work.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::frozen::fixture;
use crate::samples;

const PROGRAM: &str = env!("CARGO_BIN_EXE_bunchline");

/// A working folder with a dense file, a sparse one and a table.
fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in ["plain.bpk", "sparse.bpk"] {
        fs::copy(fixture("release-1").join(name), folder.path().join(name)).unwrap();
    }
    fs::write(folder.path().join("table.csv"), samples::csv(0..203)).unwrap();
    folder
}

#[track_caller]
fn stdout(mut command: Command, folder: &TempDir, line: &str) -> Vec<u8> {
    let output = command.args(line.split_whitespace()).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "bunchline {line}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[track_caller]
fn run(folder: &TempDir, line: &str) -> Vec<u8> {
    let mut command = Command::new(PROGRAM);
    command.env("BUNCHLINE_DEVICE", "cpu");
    stdout(command, folder, line)
}

#[track_caller]
fn report(folder: &TempDir, line: &str) -> Value {
    serde_json::from_slice(&run(folder, &format!("{line} --json"))).unwrap()
}

/// Asserts that the object at the JSON pointer `place` has all of `keys`.
#[track_caller]
fn assert_keys(report: &Value, place: &str, keys: &str) {
    for key in keys.split_whitespace() {
        assert!(report.pointer(&format!("{place}/{key}")).is_some(), "{place}/{key} is missing from {report}");
    }
}

#[test]
fn every_command_that_takes_sources_takes_the_flags_for_tables_and_views() {
    let folder = folder();
    for command in ["inspect", "feed --bunch-size 2", "pack -o out.bpk", "verify"] {
        for sources in [
            "table.csv --label kind --classes dog,cat --fill -1 --codes city --skip id,price --temp-dir .",
            "plain.bpk --take 10..400 --split 0.5,0.5 --part 1 --split-seed 3 --split-by g --flatten",
            "x=plain.bpk id=sparse.bpk --flatten=x",
        ] {
            run(&folder, &format!("{command} {sources}"));
        }
    }
}

#[test]
fn help_version_and_demo_are_there() {
    let folder = folder();
    // The demo would train for seconds. A flag that is unknown is an error even before --help.
    for line in ["--help", "-h", "--version", "-V", "help feed", "demo --device cpu --help"] {
        assert!(!run(&folder, line).is_empty(), "{line}");
    }
}

#[test]
fn inspect_keeps_its_flags_and_keys() {
    let folder = folder();
    let sparse = report(&folder, "inspect sparse.bpk --stats");
    assert_keys(&sparse, "/columns/0", "name dtype shape sparse stats");
    assert_keys(&sparse, "/columns/0/stats", "mean std min max nans");
    assert_eq!(
        report(&folder, "inspect table.csv --label kind --fill 0")["columns"][1]["classes"],
        json!(["cat", "dog"])
    );
}

#[test]
fn feed_keeps_its_flags_defaults_and_keys() {
    let folder = folder();
    for (flags, counts) in [
        ("", [256, 1, 147]),
        ("--no-shuffle --cache 1MiB --device auto", [403, 2, 0]),
        ("--bunch-size 10 --tail pad --epochs 2 --cache-rows 50 --seed 3 --threads 1", [806, 82, 0]),
        ("--batch-size 10 --tail short --rank 1 --world-size 2 --device cpu", [201, 21, 0]),
        ("--tail drop --columns x,@row,@mask --save out.bpk --shard-size 1MB", [256, 1, 147]),
    ] {
        let report = report(&folder, &format!("feed plain.bpk {flags}"));
        assert_keys(&report, "", "device cache_rows rows_per_s waited_s elapsed_s");
        assert_eq!(["rows", "bunches", "discarded"].map(|key| report[key].as_u64()), counts.map(Some), "{flags}");
    }
}

#[test]
fn pack_keeps_its_flags_and_keys() {
    let folder = folder();
    let codecs = [("none", true), ("lz4", cfg!(feature = "lz4")), ("zstd", cfg!(feature = "zstd"))];
    for (codec, _) in codecs.into_iter().filter(|&(_, built)| built) {
        let flags =
            format!("--output out.bpk --columns x,y --compress {codec} --shuffle 1 --tile-rows 8 --shard-size 8KiB");
        assert_keys(
            &report(&folder, &format!("pack plain.bpk {flags}")),
            "",
            "rows tile_rows bytes stored_bytes shards",
        );
    }
}

#[track_caller]
fn assert_host_keys(report: &Value) {
    assert_keys(report, "", "sample_bytes devices together notes");
    assert_keys(report, "/devices/0", "device name pci h2d_gb_per_s transfers threads threads_to_fill_link");
    assert_keys(report, "/devices/0", "copy_gb_per_s gathers streaming bottleneck");
    assert_keys(report, "/devices/0/threads/0", "threads read_gb_per_s upload_gb_per_s");
    for place in ["/devices/0/gathers/0", "/devices/0/streaming/0"] {
        assert_keys(report, place, "workload rows_per_s gb_per_s ceiling_gb_per_s");
    }
}

#[test]
fn bench_keeps_its_flags_and_keys() {
    use bunchline::bench::Bottleneck::{Gather, HostRead, Link};
    let folder = folder();
    run(&folder, "bench --device all --min-h2d 1 --help");
    assert_host_keys(&report(&folder, "bench --device cpu --size 1MiB --temp-dir ."));
    assert_eq!(json!([HostRead, Link, Gather]), json!(["host_read", "link", "gather"]));
}

#[test]
#[cfg(feature = "cuda")]
fn bench_keeps_the_keys_of_a_gpu() {
    if !crate::sim::available() {
        return;
    }
    let mut command = crate::sim::command(PROGRAM);
    command.env("BUNCHLINE_SIM_ORDER", "eager");
    let printed = stdout(command, &folder(), "bench --device all --size 1MiB --min-h2d 1e-9 --json");
    let report = serde_json::from_slice(&printed).unwrap();
    assert_host_keys(&report);
    assert_keys(&report, "/together", "pinned_gb_per_s ring_gb_per_s");
    assert_keys(&report, "/devices/0/transfers/0", "bytes pageable_gb_per_s pinned_gb_per_s ring_gb_per_s");
    assert_keys(&report, "/devices/0/pci", "address numa_node current_link_gt_per_s current_link_lanes");
    assert_keys(&report, "/devices/0/pci", "max_link_gt_per_s max_link_lanes");
}
