//! The defaults on a busy card: beside memory that others hold, and beside their graph captures.
#![allow(unsafe_code, reason = "a capture has only raw calls")]

use std::sync::mpsc::channel;

use bunchline::cudarc_0_19::cudarc::driver::sys::{self, CUresult, CUstreamCaptureMode as Mode};
use bunchline::{DType, Error, Loader, LoaderBuilder};

use crate::gpu::{Caller, context};
use crate::sim;
use crate::support::{Plain, alone, assert_fails, assert_same, loader, needs, numbers, order};

const CARD: &[(&str, &str)] = &[("BUNCHLINE_SIM_MEMORY", "16777216")];
const FREES_WAIT: &[(&str, &str)] = &[("BUNCHLINE_SIM_FREE", "waits")];
const MODES: [Mode; 3] = [
    Mode::CU_STREAM_CAPTURE_MODE_GLOBAL,
    Mode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
    Mode::CU_STREAM_CAPTURE_MODE_RELAXED,
];

fn simulated(variables: &'static [(&'static str, &'static str)], test: fn()) {
    if needs("the simulated driver's controls", sim::active()) {
        alone(variables, test);
    }
}

/// A megabyte of rows, which the default budget keeps resident.
fn settings() -> LoaderBuilder {
    loader(&Plain::noise("x", DType::U8, 1024, &[1016]).dataset()).columns(["x", "@row"]).bunch_size(16)
}

/// Runs `work` while all but `free` bytes of the card are taken.
fn with_free<T>(free: u64, work: impl FnOnce() -> T) -> T {
    let caller = Caller::new();
    let _model = caller.zeros(((16 << 20) - sim::counters().device_bytes - free) as usize);
    work()
}

/// The rows of an epoch, with every bunch's address given out, so that its slab is not written again at once.
fn rows(loader: &Loader) -> Vec<i64> {
    let bunches = loader.epoch().map(Result::unwrap);
    bunches.inspect(|bunch| assert_ne!(bunch[0].device_ptr(), 0)).flat_map(|bunch| numbers(&bunch, "@row")).collect()
}

#[test]
fn a_default_that_does_not_fit_takes_less_and_names_its_size() {
    simulated(CARD, || {
        let (got, cache_rows, state) = with_free(600_000, || {
            let loader = settings().build().unwrap();
            let pin = format!("set cache_rows to {}", loader.cache_rows());
            assert!(matches!(loader.warnings(), [only] if only.ends_with(&pin)), "{:?}", loader.warnings());
            assert!(!loader.is_resident());
            let state = loader.state();
            (rows(&loader), loader.cache_rows(), state)
        });
        assert_eq!(got, rows(&settings().cache_rows(cache_rows).build().unwrap()));
        assert_eq!(got, rows(&settings().resume(state).build().unwrap()));
        assert_eq!(got, with_free(600_000, || rows(&settings().cache_rows(cache_rows).build().unwrap())));
    });
}

#[test]
fn a_default_that_barely_fits_keeps_its_order() {
    simulated(CARD, || {
        let expected = rows(&settings().build().unwrap());
        with_free(1_200_000, || {
            let loader = settings().build().unwrap();
            assert!(loader.is_resident() && loader.warnings().is_empty());
            assert_eq!(rows(&loader), expected);
        });
    });
}

#[test]
fn a_size_that_was_asked_for_or_that_ranks_share_is_never_lowered() {
    simulated(CARD, || {
        let state = settings().build().unwrap().state();
        with_free(600_000, || {
            for given in [settings().cache_rows(1024), settings().cache(4 << 20), settings().resume(state)] {
                assert!(matches!(given.build(), Err(Error::OutOfMemory { .. })));
            }
            assert_fails(settings().rank(1, 2).build().map(drop), &["every rank the same cache size", "262144 bytes"]);
        });
        with_free(50_000, || assert_fails(settings().build().map(drop), &["out of memory", "smaller bunch size"]));
    });
}

#[test]
fn rows_in_order_take_less_on_any_rank() {
    simulated(CARD, || {
        let settings = || settings().shuffle(false).rank(1, 2);
        let expected = rows(&settings().build().unwrap());
        with_free(600_000, || {
            let loader = settings().build().unwrap();
            assert!(!loader.is_resident() && loader.warnings().is_empty());
            assert_eq!(rows(&loader), expected);
        });
    });
}

/// Runs `work` while another thread captures a graph, and tells whether the capture survived.
fn capture_survives(mode: Mode, work: impl FnOnce()) -> bool {
    let ((begun, has_begun), (done, is_done)) = (channel(), channel::<()>());
    let capture = std::thread::spawn(move || {
        let stream = context().new_stream().unwrap();
        // SAFETY: the stream is alive, and the pointer is valid.
        unsafe {
            begun.send(sys::cuStreamBeginCapture_v2(stream.cu_stream(), mode)).unwrap();
            is_done.recv().unwrap_err();
            sys::cuStreamEndCapture(stream.cu_stream(), &mut std::ptr::null_mut()) == CUresult::CUDA_SUCCESS
        }
    });
    assert_eq!(has_begun.recv().unwrap(), CUresult::CUDA_SUCCESS);
    work();
    drop(done);
    capture.join().unwrap()
}

#[test]
fn a_loaders_whole_life_leaves_a_capture_alone_and_overwrites_nothing() {
    simulated(FREES_WAIT, || {
        let (x, caller) = (Plain::noise("x", DType::U8, 512, &[20]), Caller::new());
        let settings = loader(&x.dataset()).columns(["x", "@row"]).bunch_size(8).slab_bunches(2).cache_rows(128);
        for mode in MODES {
            let (out, mut addresses) = (caller.zeros(x.bytes.len()), Vec::new());
            let start = caller.address(&out);
            assert!(capture_survives(mode, || {
                for (step, bunch) in (0..).zip(settings.clone().build().unwrap().epoch()) {
                    // The crate never hears of this stream.
                    let tensor = &bunch.unwrap()[0];
                    tensor.synchronize().unwrap();
                    addresses.push(tensor.device_ptr());
                    caller.copy(start + step * 160, tensor.device_ptr(), 160);
                }
            }));
            assert!(addresses[1..].contains(&addresses[0]), "no slab was reused");
            let expected = x.pick(&order(settings.clone().build().unwrap().epoch(), "@row"));
            assert_same(&caller.read(&out), &expected, 1, "the queued reads");
        }
    });
}

#[test]
fn the_callers_thread_keeps_its_capture_mode() {
    simulated(FREES_WAIT, || {
        let context = context();
        assert_eq!(rows(&settings().build().unwrap()).len(), 1024);
        let event = context.new_event(None).unwrap();
        assert!(!capture_survives(MODES[0], || assert!(event.synchronize().is_err())));
    });
}

fn waits_by_synchronizing() {
    for mode in MODES {
        let loader = settings().build().unwrap();
        assert!(!capture_survives(mode, || drop(loader)));
    }
}

#[test]
fn a_driver_whose_frees_do_not_wait_is_synchronized() {
    simulated(&[("BUNCHLINE_SIM_FREE", "returns")], waits_by_synchronizing);
}

#[test]
fn a_slow_free_does_not_pass_for_one_that_waits() {
    simulated(&[("BUNCHLINE_SIM_FREE", "dawdles"), ("BUNCHLINE_SIM_ORDER", "eager")], waits_by_synchronizing);
}

#[test]
fn a_free_must_wait_for_work_that_is_older_than_its_memory() {
    simulated(&[("BUNCHLINE_SIM_FREE", "spares-older")], waits_by_synchronizing);
}
