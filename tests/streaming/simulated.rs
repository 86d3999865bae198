//! The CUDA code on the simulated driver. The tests in `child` need its controls, and a process each.

use crate::sim;

fn suite(order: &str) {
    sim::assert_passes("--skip simulated --test-threads=1", &[("BUNCHLINE_SIM_ORDER", order)]);
}

fn in_each_order(child: &str) {
    for order in sim::ORDERS {
        sim::assert_passes(&format!("--exact simulated::child::{child}"), &[("BUNCHLINE_SIM_ORDER", order)]);
    }
}

#[test]
fn a_launchers_local_rank_chooses_the_gpu() {
    let step = [("SLURM_PROCID", "7"), ("SLURM_STEP_NUM_TASKS", "8"), ("SLURM_LOCALID", "3")];
    let devices = [("BUNCHLINE_SIM_DEVICES", "2"), ("BUNCHLINE_DEVICE", "")];
    sim::assert_passes("--exact simulated::child::local_gpu", &[&step[..], &devices].concat());
}

#[test]
fn the_suite_passes_when_work_runs_late() {
    suite("late");
}

#[test]
fn the_suite_passes_when_work_runs_at_once() {
    suite("eager");
}

#[test]
fn the_suite_passes_when_work_runs_at_random() {
    suite("random:1");
}

#[test]
fn driver_errors_are_reported_and_lose_nothing() {
    in_each_order("injected_errors");
}

#[test]
fn device_memory_stays_within_the_budget() {
    in_each_order("budget");
}

#[test]
fn resumes_and_ranks_upload_only_what_they_need() {
    in_each_order("uploads");
}

#[test]
fn a_dropped_wait_is_caught() {
    in_each_order("unread_bunches");
    // Uploads wait for gathers, gathers for uploads, and readers for their staging buffer.
    for wait in ["stream:1", "stream:2", "event-sync"] {
        sim::assert_finds("race", "--exact simulated::child::unread_bunches", &[("BUNCHLINE_SIM_DROP_WAIT", wait)]);
    }
}

mod child {
    use bunchline::{Bunch, Error, Loader, LoaderBuilder, Result, State, Stream, Tail};

    use crate::data::{self, ROW_BYTES, numbered};
    use crate::{assert_accounted, builder, next, sim, take};

    const OUT_OF_MEMORY: u32 = 2;
    const LAUNCH_FAILED: u32 = 719;

    fn held() -> [u64; 4] {
        let sim::Counters { device_bytes, pinned_bytes, streams, events, .. } = sim::counters();
        [device_bytes, pinned_bytes, streams, events]
    }

    /// Goes on from `state` to the end of epoch 1, and keeps `state` at the last bunch that was received well.
    fn finish(loader: &mut Loader, state: &mut State, mut receive: impl FnMut(Bunch) -> Result<()>) -> Result<()> {
        loader.load_state(state)?;
        while loader.state().epoch() < 2 {
            let mut epoch = loader.epoch();
            while let Some(bunch) = next(&mut epoch) {
                receive(bunch?)?;
                *state = loader.state();
            }
        }
        Ok(())
    }

    /// Runs two epochs through the one error that was injected, and tells whether it was reported.
    fn survives(settings: &LoaderBuilder, mut receive: impl FnMut(Bunch) -> Result<()>) -> bool {
        let check = |error: &Error| assert!(matches!(error, Error::Device(_) | Error::OutOfMemory { .. }), "{error}");
        let built = settings.clone().build().inspect_err(check);
        let mut reported = built.is_err();
        let mut loader = built.unwrap_or_else(|_| settings.clone().build().unwrap());
        let mut state = loader.state();
        if finish(&mut loader, &mut state, &mut receive).inspect_err(check).is_err() {
            reported = true;
            finish(&mut loader, &mut state, &mut receive).unwrap();
        }
        sim::clear_failures();
        reported
    }

    #[test]
    #[ignore = "needs the simulated driver"]
    fn injected_errors() {
        for cache_rows in [8, 22] {
            let settings = builder(&numbered(22)).bunch_size(4).tail(Tail::Pad).cache_rows(cache_rows);
            let settings = settings.slab_bunches(1).threads(1);
            let start = sim::counters().calls;
            let loader = settings.clone().build().unwrap();
            let bunches: Vec<_> = (0..2).flat_map(|_| loader.epoch()).map(Result::unwrap).collect();
            let calls = sim::counters().calls - start;
            let expected: Vec<_> = bunches.into_iter().map(|bunch| data::numbers(&bunch).unwrap()).collect();
            drop(loader);
            let before = held();

            let allocations = ["cuMemAlloc", "cuMemHostAlloc"].map(|name| (name, OUT_OF_MEMORY));
            let others = "cuStreamCreateWithPriority cuStreamWaitEvent cuStreamSynchronize cuEventCreate cuEventRecord \
                cuEventQuery cuEventSynchronize cuMemcpyHtoDAsync cuMemcpyDtoHAsync cuMemsetD8Async cuLaunchKernel";
            for (name, code) in others.split(' ').map(|name| (name, LAUNCH_FAILED)).chain(allocations) {
                let mut reported = 0;
                for nth in [1, 2, 3, 5, 8, 13] {
                    sim::fail(name, nth, code);
                    let mut bunches = Vec::new();
                    reported += u32::from(survives(&settings, |bunch| {
                        // Its slab can now only be reused after a device-wide wait.
                        bunch[0].device_ptr();
                        data::numbers(&bunch).map(|rows| bunches.push(rows))
                    }));
                    assert_eq!(bunches, expected, "call {nth} of {name}");
                    assert_eq!(held(), before, "call {nth} of {name} leaks");
                }
                // Two uploads on two threads may not find a staging buffer to ask about.
                assert!(reported > 0 || name == "cuEventQuery", "no failure of {name} was reported");
            }
            // Any call, a download's too. One that frees can only fail in silence, so leaks are not counted.
            let mut reported = 0;
            for nth in (1..calls).step_by(calls as usize / 30) {
                sim::fail_any(nth, LAUNCH_FAILED);
                let mut rows = Vec::new();
                reported += u32::from(survives(&settings, |bunch| data::numbers(&bunch).map(|bunch| rows.push(bunch))));
                assert_eq!(rows, expected, "call {nth}");
            }
            assert!(reported > 0);
        }
    }

    #[test]
    #[ignore = "needs the simulated driver"]
    fn budget() {
        const ROWS: u64 = 20_000;
        let data = numbered(ROWS);
        // The first loader of a process also checks how the driver frees memory, with a page that it gives back.
        drop(builder(&data).build().unwrap());
        // The least that works, a tenth of the data, and all of it.
        for budget in [6 * 100 * ROW_BYTES, ROWS * ROW_BYTES / 10, ROWS * ROW_BYTES * 8 / 7] {
            sim::reset_peak();
            let loader = builder(&data).bunch_size(100).cache(budget).build().unwrap();
            let mut slab_bytes = 0;
            for steps in [3, 1, 2, 200, 5] {
                let mut epoch = loader.epoch();
                for bunch in (0..steps).map(|_| next(&mut epoch).unwrap().unwrap()) {
                    bunch[0].ready_on(Stream::DEFAULT).unwrap();
                    bunch[0].device_ptr();
                    slab_bytes = slab_bytes.max(bunch[0].slab().0.rows() as u64 * ROW_BYTES);
                }
            }
            drop(loader);
            // The slab in the trainer's hands is outside the budget.
            let peak = sim::counters().peak_device_bytes;
            assert!((budget / 2..=budget + slab_bytes).contains(&peak), "{peak} bytes for a budget of {budget}");
            assert_eq!(held(), [0; 4]);
        }
    }

    #[test]
    #[ignore = "needs the simulated driver"]
    fn uploads() {
        const FILL: u64 = 500;
        let settings = builder(&numbered(10_000)).bunch_size(50).cache_rows(FILL).slab_bunches(1);
        let uploaded_rows = |settings: LoaderBuilder, steps| {
            let (before, loader) = (sim::counters().uploaded_bytes, settings.build().unwrap());
            take(&mut loader.epoch(), steps);
            let state = loader.state();
            drop(loader);
            ((sim::counters().uploaded_bytes - before) / ROW_BYTES, state)
        };
        // Beside what is needed, the next fill may have been read ahead, and at an epoch's end the next two.
        for steps in [10, 170] {
            let rows = uploaded_rows(settings.clone().resume(uploaded_rows(settings.clone(), steps).1), 1).0;
            assert!((FILL..=2 * FILL).contains(&rows), "a resume at step {steps} uploaded {rows} rows");
        }
        let rows = uploaded_rows(settings.rank(2, 4), u64::MAX).0;
        assert!((2500..=2500 + 2 * FILL).contains(&rows), "one rank of four uploaded {rows} rows");
    }

    #[test]
    #[ignore = "needs the simulated driver"]
    fn local_gpu() {
        let settings = Loader::builder(&numbered(64)).bunch_size(4);
        let (shared, whole) = (settings.clone().rank_from_launcher().build().unwrap(), settings.build().unwrap());
        assert_eq!((shared.rank(), shared.device(), shared.warnings()), ((7, 8), bunchline::Device::Cuda(1), &[][..]));
        assert_eq!((whole.rank(), whole.device(), whole.warnings().len()), ((0, 1), bunchline::Device::Cuda(0), 1));
    }

    /// Nothing is read until the end, since a read waits on the host and so would order the streams by itself.
    #[test]
    #[ignore = "needs the simulated driver"]
    fn unread_bunches() {
        let loader = builder(&numbered(1000)).bunch_size(20).cache_rows(40).build().unwrap();
        let held: Vec<_> = loader.epoch().map(Result::unwrap).collect();
        assert_accounted(&held.iter().map(|bunch| data::numbers(bunch).unwrap()).collect::<Vec<_>>(), 0, 1000);
    }
}
