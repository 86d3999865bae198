//! Tests of the simulated driver itself: correct programs are clean, and each planted bug is caught in each order.
//!
//! The programs are ignored tests, which the other tests run in a child process on the simulated driver.
#![cfg(feature = "cuda")]
#![allow(unsafe_code, reason = "the programs call the driver")]
#![allow(clippy::undocumented_unsafe_blocks, reason = "the programs break the driver's rules on purpose")]

#[path = "sim/programs/mod.rs"]
mod programs;
mod sim;

fn assert_found_in_each_order(kind: &str, programs: &[&str]) {
    for program in programs {
        for order in ["late", "eager", "random:1", "random:2", "random:3"] {
            sim::assert_finds(
                kind,
                &format!("--exact programs::planted::{program}"),
                &[("BUNCHLINE_SIM_ORDER", order)],
            );
        }
    }
}

#[test]
fn correct_programs_are_clean_side_by_side() {
    for order in ["late", "eager", "random:1", "random:2", "random:3"] {
        sim::assert_passes("programs::correct:: --test-threads=4", &[("BUNCHLINE_SIM_ORDER", order)]);
    }
}

#[test]
fn races_are_found() {
    let programs = [
        "kernel_does_not_wait_for_upload",
        "memset_overwrites_what_a_kernel_reads",
        "kernels_write_the_same_bytes",
        "pinned_buffer_is_refilled_early",
        "legacy_stream_does_not_wait_for_a_non_blocking_one",
        "per_thread_streams_do_not_wait_for_each_other",
        "new_stream_does_not_wait_for_a_destroyed_one",
    ];
    assert_found_in_each_order("race", &programs);
}

#[test]
fn accesses_out_of_bounds_are_found() {
    let programs = [
        "kernel_reads_past_the_end",
        "kernel_writes_before_the_start",
        "kernel_reads_pageable_memory",
        "kernel_overruns_shared_memory",
        "memset_runs_past_the_end",
    ];
    assert_found_in_each_order("out of bounds", &programs);
}

#[test]
fn misaligned_accesses_are_found() {
    assert_found_in_each_order("misaligned", &["load_is_misaligned", "store_is_misaligned"]);
}

#[test]
fn uses_after_free_are_found() {
    let programs = [
        "memory_is_freed_under_a_kernel",
        "memory_is_freed_on_another_stream",
        "pinned_buffer_is_freed_under_an_upload",
        "kernel_reads_freed_memory",
        "destroyed_event_is_recorded",
        "memory_outlives_its_context",
    ];
    assert_found_in_each_order("use after free", &programs);
}

#[test]
fn registered_memory_is_read_and_its_misuse_is_found() {
    let exact = |program| format!("--exact programs::registered::{program}");
    sim::assert_finds("hang", &exact("a_private_mapping_is_registered"), &[]);
    for order in sim::ORDERS.map(|order| [("BUNCHLINE_SIM_ORDER", order)]) {
        sim::assert_passes(&exact("copies_and_kernels_read_it"), &order);
        for program in [
            "a_copy_follows_the_release",
            "a_kernel_follows_the_release",
            "a_copy_is_in_flight_at_the_release",
            "a_kernel_is_in_flight_at_the_release",
        ] {
            sim::assert_finds("use after free", &exact(program), &order);
        }
    }
}

#[test]
fn each_dropped_wait_fails_a_correct_program() {
    let pipeline = "--exact programs::correct::pipeline";
    for order in sim::ORDERS {
        let dropping = |wait| [("BUNCHLINE_SIM_ORDER", order), ("BUNCHLINE_SIM_DROP_WAIT", wait)];
        for wait in ["stream:1", "stream:2", "stream:all", "event-sync"] {
            sim::assert_finds("race", pipeline, &dropping(wait));
        }
        sim::assert_passes(pipeline, &dropping("stream:3"));
        for wait in ["stream-sync", "context-sync"] {
            sim::assert_finds(
                "use after free",
                "--exact programs::correct::frees_after_each_host_wait",
                &dropping(wait),
            );
        }
    }
}

#[test]
fn controls_work() {
    let alone = |program: &str, env| sim::assert_passes(&format!("--exact programs::controls::{program}"), env);
    alone("counters_follow_the_calls", &[]);
    alone("injected_errors_strike_once", &[]);
    alone("late_work_waits_to_be_needed", &[("BUNCHLINE_SIM_ORDER", "late")]);
    alone("eager_work_runs_at_once", &[("BUNCHLINE_SIM_ORDER", "eager")]);
    alone("memory_ends_at_4096_bytes", &[("BUNCHLINE_SIM_MEMORY", "4096")]);
    alone("there_is_no_device", &[("BUNCHLINE_SIM_DEVICES", "0")]);
    alone("there_are_two_devices", &[("BUNCHLINE_SIM_DEVICES", "2")]);
    for setting in ["BUNCHLINE_SIM_ORDER", "BUNCHLINE_SIM_MEMORY", "BUNCHLINE_SIM_DROP_WAIT"] {
        sim::assert_finds("bad setting", "--exact programs::correct::pipeline", &[(setting, "soon")]);
    }
}

#[test]
fn a_filter_that_matches_nothing_fails() {
    if sim::available() {
        let panic = std::panic::catch_unwind(|| sim::assert_passes("no_such_program", &[])).unwrap_err();
        assert!(panic.downcast_ref::<String>().unwrap().starts_with("no test ran"));
    }
}
