//! Stopping after any bunch, and going on.

use bunchline::{Dataset, Loader, LoaderBuilder, State, Tail};
use serde_json::{Value, json};

use crate::data::{self, numbered, numbered_files};
use crate::{assert_refused, builder, epoch, saved, take};

/// The next `steps` bunches, over as many epochs as it takes. It stops before it can see an epoch's end.
fn run(loader: &Loader, steps: usize) -> Vec<Vec<u64>> {
    let mut bunches = Vec::new();
    while bunches.len() < steps {
        bunches.extend(take(&mut loader.epoch(), (steps - bunches.len()) as u64));
    }
    bunches
}

fn settings() -> LoaderBuilder {
    builder(&numbered(203)).bunch_size(20).seed(5)
}

#[test]
fn two_resumes_after_any_bunch_give_the_uninterrupted_run() {
    for (cache_rows, tail, shuffle) in [(203, Tail::Drop, true), (60, Tail::Pad, true), (60, Tail::Short, false)] {
        let settings = settings().cache_rows(cache_rows).tail(tail).shuffle(shuffle);
        let expected = run(&settings.clone().build().unwrap(), 24);
        let mut used = settings.clone().build().unwrap();
        for stop in 0..=12 {
            let first = settings.clone().build().unwrap();
            let mut bunches = run(&first, stop);
            let second = settings.clone().resume(saved(&first)).build().unwrap();
            assert_eq!(second.state(), first.state());
            bunches.extend(run(&second, 5));
            used.load_state(&saved(&second)).unwrap();
            bunches.extend(run(&used, 7));
            assert_eq!(bunches, expected[..stop + 12], "stopped after {stop}");
        }
    }
}

#[test]
fn the_state_counts_what_was_received() {
    let loader = settings().cache_rows(60).build().unwrap();
    let at = || (loader.state().epoch(), loader.state().step());
    let mut epoch = loader.epoch();
    assert!(epoch.wait(std::time::Duration::MAX));
    assert_eq!(at(), (0, 0));
    for step in 1..=10 {
        take(&mut epoch, 1);
        assert_eq!(at(), (0, step));
    }
    assert!(epoch.next().is_none());
    assert_eq!(at(), (1, 0));
}

#[test]
fn the_end_of_an_older_epoch_does_not_move_the_state() {
    let loader = settings().build().unwrap();
    let mut older = loader.epoch();
    take(&mut older, 10);
    take(&mut loader.epoch(), 3);
    assert!(older.next().is_none());
    assert_eq!((loader.state().epoch(), loader.state().step()), (1, 3));
}

#[test]
fn set_epoch_keeps_a_loaded_position_only_in_its_own_epoch() {
    let mut loader = settings().cache_rows(60).build().unwrap();
    let expected = run(&loader, 20);
    loader.set_epoch(1);
    run(&loader, 4);
    let state = saved(&loader);
    for (number, rest) in [(1, &expected[14..]), (0, &expected[..10])] {
        loader.load_state(&state).unwrap();
        loader.set_epoch(number);
        assert_eq!(epoch(&loader), rest);
    }
    loader.set_epoch(u64::MAX);
    assert_eq!(run(&loader, 20)[10..], expected[..10]);
}

#[test]
#[cfg(feature = "cpu")]
fn a_state_from_the_cpu_resumes_on_this_device_and_back() {
    let on_cpu = settings().cache_rows(60).device(bunchline::Device::Cpu);
    let (expected, first) = (run(&on_cpu.clone().build().unwrap(), 15), on_cpu.clone().build().unwrap());
    let mut bunches = run(&first, 4);
    let second = settings().resume(saved(&first)).build().unwrap();
    bunches.extend(run(&second, 8));
    bunches.extend(run(&on_cpu.resume(saved(&second)).build().unwrap(), 3));
    assert_eq!(bunches, expected);
}

#[test]
fn a_loader_adopts_the_cache_rows_unless_it_has_its_own() {
    let first = settings().cache_rows(60).build().unwrap();
    let mut rest = first.epoch();
    take(&mut rest, 4);
    let (state, rest) = (saved(&first), take(&mut rest, u64::MAX));

    let mut adopting = settings().build().unwrap();
    assert!(adopting.is_resident());
    adopting.load_state(&state).unwrap();
    assert_eq!((adopting.cache_rows(), epoch(&adopting)), (60, rest));
    assert_refused(settings().cache_rows(80).resume(state).build(), &["cache_rows is 60", "80 here"]);

    // Rows in order do not depend on the cache.
    let first = settings().shuffle(false).cache_rows(60).build().unwrap();
    run(&first, 4);
    let other = settings().shuffle(false).cache_rows(80).resume(saved(&first)).build().unwrap();
    assert!(epoch(&other).concat().into_iter().eq(80..203));
}

#[test]
fn a_state_from_other_settings_or_data_is_refused_and_changes_nothing() {
    let first = settings().cache_rows(60).build().unwrap();
    run(&first, 4);
    let other_y = Dataset::from_vec("y", (1..=203u64).collect(), &[203]).unwrap();
    let other_values = Dataset::join([numbered(203).select(["x"]).unwrap(), other_y]).unwrap();
    for (other, words) in [
        (settings().seed(6), ["the seed is 5", "6 here"]),
        (settings().bunch_size(10), ["the bunch size is 20", "10 here"]),
        (settings().shuffle(false), ["shuffle is true", "false here"]),
        (settings().tail(Tail::Pad), ["the tail is drop", "pad here"]),
        (settings().block_rows(4), ["block_rows is 1", "4 here"]),
        (settings().columns(["y"]), ["the columns", "\"x\" (u32 [3])"]),
        (builder(&numbered(204)).bunch_size(20).seed(5), ["rows is 203", "204 here"]),
        (builder(&other_values).bunch_size(20).seed(5), ["column \"y\"", "other values"]),
    ] {
        let mut loader = other.build().unwrap();
        let before = loader.state();
        assert_refused(loader.load_state(&saved(&first)), &words);
        assert_eq!(loader.state(), before);
    }
}

#[test]
fn a_damaged_state_is_refused() {
    let mut loader = settings().build().unwrap();
    for (field, value, word) in [
        ("version", json!(3), "version 3"),
        ("steps", json!([[1, 11]]), "step 11"),
        ("steps", json!([[2, u64::MAX], [1, 1]]), "damaged"),
        ("steps", json!([[2, u64::MAX], [1, 0]]), "damaged"),
        ("steps", json!([[0, 1]]), "damaged"),
        ("steps", json!([[u64::MAX, 1]]), "damaged"),
        ("cache_rows", json!(0), "cache_rows"),
        ("cache_rows", json!(u64::MAX), "cache_rows"),
        ("bunch_size", json!(0), "bunch size"),
    ] {
        let mut state = serde_json::to_value(loader.state()).unwrap();
        state[field] = value;
        assert_refused(loader.load_state(&serde_json::from_value(state).unwrap()), &[word]);
    }
}

#[test]
fn moved_and_resharded_files_resume() {
    let (folder, data) = numbered_files(&[100, 103]);
    let first = builder(&data).bunch_size(20).seed(5).cache_rows(60).build().unwrap();
    let mut rest = first.epoch();
    take(&mut rest, 4);
    let (state, rest) = (saved(&first), take(&mut rest, u64::MAX));

    let elsewhere = tempfile::tempdir().unwrap();
    std::fs::rename(folder.path(), elsewhere.path().join("moved")).unwrap();
    for data in [data::open(&elsewhere.path().join("moved")), numbered(203)] {
        let settings = builder(&data).columns(["y", "@row", "x"]).bunch_size(20).seed(5);
        assert_eq!(epoch(&settings.resume(state.clone()).build().unwrap()), rest);
    }
}

/// Users keep such states beside their models, so neither the file nor the rows may ever change.
#[test]
fn a_version_1_state_resumes_to_the_same_rows() {
    const FROZEN: &str = include_str!("../fixtures/state/version-1.json");
    let state: State = serde_json::from_str(FROZEN).unwrap();
    assert_eq!((state.epoch(), state.step()), (3, 1240));
    let loader = builder(&numbered(20_011)).bunch_size(4).seed(7).rank(1, 3).resume(state).build().unwrap();
    assert_eq!(serde_json::to_value(loader.state()).unwrap(), serde_json::from_str::<Value>(FROZEN).unwrap());
    assert_eq!(loader.epoch().remaining(), 827);
    assert_eq!(take(&mut loader.epoch(), 2), [[15_706, 874, 81, 12_057], [6903, 3832, 6678, 14_835]]);
}

/// These may never change either.
#[test]
fn version_2_states_resume_to_the_same_rows() {
    let x = |rows: std::ops::Range<u32>| Dataset::from_vec("x", rows.clone().collect(), &[rows.len()]).unwrap();
    let y = Dataset::from_vec("y", (0..10_000).map(|row| (row / 3000) as u8).collect(), &[10_000]).unwrap();
    let balanced = builder(&Dataset::join([x(0..10_000), y]).unwrap()).balance("y");
    let mix = builder(&Dataset::mix([(x(0..3000), 3.0), (x(3000..10_000), 1.0)]).unwrap());
    for (settings, frozen, digest) in [
        (balanced, include_str!("../fixtures/state/version-2-balanced.json"), 149_425_574_499),
        (mix, include_str!("../fixtures/state/version-2-mix.json"), 71_790_702_591),
    ] {
        let state = serde_json::from_str(frozen).unwrap();
        let loader = settings.columns(["x"]).bunch_size(4).seed(7).resume(state).build().unwrap();
        assert_eq!(serde_json::to_value(loader.state()).unwrap(), serde_json::from_str::<Value>(frozen).unwrap());
        let rows = loader.epoch().flat_map(|bunch| bunch.unwrap()["x"].to_vec::<u32>().unwrap());
        assert_eq!((1..).zip(rows).map(|(place, row)| place * u64::from(row)).sum::<u64>(), digest);
    }
}
