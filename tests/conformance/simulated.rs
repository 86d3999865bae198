//! The suite on the simulated driver, and proof that it fails there when a wait is missing.

use crate::sim;

fn assert_conforms(order: &str) {
    sim::assert_passes("--skip simulated --test-threads=1", &[("BUNCHLINE_SIM_ORDER", order)]);
}

#[test]
fn the_suite_passes_when_work_runs_late() {
    assert_conforms("late");
}

#[test]
fn the_suite_passes_when_work_runs_at_once() {
    assert_conforms("eager");
}

#[test]
fn the_suite_passes_when_work_runs_at_random() {
    // Here the device is waited for by a free, and in the other orders by the call that stands in for that.
    let variables = [("BUNCHLINE_SIM_ORDER", "random:1"), ("BUNCHLINE_SIM_FREE", "waits")];
    sim::assert_passes("--skip simulated --test-threads=1", &variables);
}

#[test]
fn the_suite_fails_when_the_gpu_is_missing() {
    if sim::available() {
        let output = sim::run("order:: interop::ready_on", &[("BUNCHLINE_SIM_DEVICES", "0")]);
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert!(stdout.contains("FAILED. 0 passed") && stdout.contains("CUDA_ERROR_NO_DEVICE"), "{stdout}");
    }
}

// Streams are numbered as they are made: first the crate's three, then the test's.
const UPLOADS: &str = "stream:1";
const GATHERS: &str = "stream:2";
const CALLER: &str = "stream:4";

/// Asserts that `test` ends in a race between `parties` when the driver ignores `wait`.
#[track_caller]
fn assert_needs(wait: &str, test: &str, parties: &[&str]) {
    assert_needs_in(&sim::ORDERS, wait, test, parties);
}

/// The ring asks whether earlier uploads are over, and a yes makes a wait for them needless. Late work gives a no.
const LATE: &[&str] = &["late"];

#[track_caller]
fn assert_needs_in(orders: &[&str], wait: &str, test: &str, parties: &[&str]) {
    if !sim::available() {
        return;
    }
    for &order in orders {
        let variables = [("BUNCHLINE_SIM_ORDER", order), ("BUNCHLINE_SIM_DROP_WAIT", wait)];
        let output = sim::run(&format!("--exact {test}"), &variables);
        let stderr = String::from_utf8_lossy(&output.stderr);
        let race = stderr.lines().find(|line| line.starts_with("simulated driver: race:"));
        let found = race.is_some_and(|race| parties.iter().all(|party| race.contains(party)));
        assert!(found && !output.status.success(), "{test} with {variables:?} shows no race of {parties:?}:\n{stderr}");
    }
}

#[test]
fn a_gather_must_wait_for_its_upload() {
    assert_needs(GATHERS, "order::without_shuffling_all_rows_come_in_order", &["stream 1", "stream 2"]);
    assert_needs_in(LATE, GATHERS, "cache::no_row_is_lost_between_fills", &["stream 1", "stream 2"]);
}

#[test]
fn the_next_fill_must_wait_for_the_gathers() {
    assert_needs(UPLOADS, "cache::no_row_is_lost_between_fills", &["stream 1", "stream 2"]);
}

#[test]
fn the_callers_stream_must_wait_for_the_gather() {
    for test in ["ready_on_orders_the_callers_stream", "copy_to_device_is_in_order", "cudarc_reads_a_view"] {
        assert_needs(CALLER, &format!("interop::{test}"), &["stream 2", "stream 4"]);
    }
}

#[test]
fn a_device_push_and_its_source_must_wait_for_each_other() {
    let (test, parties) = ("interop::a_device_source_can_be_overwritten_at_once", ["stream 1", "stream 4"]);
    assert_needs(CALLER, test, &parties);
    // The uploads also lose their waits for the gathers, and when work runs late that race shows first.
    assert_needs_in(&["eager"], UPLOADS, test, &parties);
}

#[test]
fn a_pinned_buffer_must_wait_for_its_upload() {
    assert_needs_in(LATE, "event-sync", "interop::a_host_source_can_be_overwritten_at_once", &["rewrote", "pinned"]);
}

#[test]
fn reuse_must_wait_for_the_readers() {
    assert_needs("context-sync", "interop::reuse_waits_for_the_device", &["stream 2", "stream 4"]);
    assert_needs(GATHERS, "interop::reuse_waits_for_the_streams", &["stream 2", "stream 4"]);
}
