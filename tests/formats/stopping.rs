//! Long calls ask their watcher all along, and end with `Error::Stopped` wherever it breaks.

use std::fmt::Debug;
use std::fs;
use std::ops::ControlFlow::{Break, Continue};

use bunchline::{DType, Dataset, Error, Field, Packer, Progress, Result, Tile, watch};

/// Checks that `call` shows `task` at `least` different shares, and stops at its first, a middle and its last question.
#[track_caller]
fn assert_stops<T: Debug>(task: &str, least: usize, call: impl Fn() -> Result<T>) {
    let mut told = Vec::new();
    let note = |progress: Progress| {
        told.push(progress);
        Continue(())
    };
    watch(note, &call).unwrap();
    told.dedup();
    assert!(told.iter().all(|it| (0.0..=1.0).contains(&it.share)), "{told:?}");
    told.retain(|it| it.task == task);
    assert!(told.len() >= least, "{told:?}");
    for stop in [0, told.len() / 2, told.len() - 1] {
        let mut turn = 0..;
        let outcome = watch(|_| if turn.next() == Some(stop) { Break(()) } else { Continue(()) }, &call);
        assert!(matches!(outcome, Err(Error::Stopped)), "at {stop}: {:?}", outcome.map(drop));
    }
}

fn labels(rows: usize) -> Dataset {
    Dataset::from_vec("y", Vec::from_iter((0..rows as i64).map(|row| row % 3)), &[rows]).unwrap()
}

#[test]
fn opening_stops_within_a_file_and_between_files() {
    let folder = tempfile::tempdir().unwrap();
    let text = format!("a,b\n{}", "1234567890123,0.1234567890123456\n".repeat(40_000));
    fs::write(folder.path().join("a.csv"), &text).unwrap();
    for task in ["opening", "converting"] {
        assert_stops(task, 5, || Dataset::open(folder.path().join("a.csv")));
    }
    (0..50).for_each(|shard| fs::write(folder.path().join(format!("{shard}.bin")), [0]).unwrap());
    assert_stops("opening", 50, || Dataset::open_raw("x", folder.path().join("*.bin"), DType::U8, &[], 0));
    let set = folder.path().join("set.bpk");
    Packer::new().tile_rows(10).shard_size(80).pack(&labels(100), &set).unwrap();
    assert_stops("opening", 10, || Dataset::open(&set));
}

#[cfg(all(feature = "arrow", feature = "parquet", feature = "deflate"))]
#[test]
fn a_conversion_stops_at_every_question() {
    for name in ["tables/codecs.parquet", "tables/lz4.feather", "arrays/deflated.npz"] {
        let asked = (0..).find(|&stop| {
            let mut turns = 0;
            let watcher = |_| {
                turns += 1;
                if turns > stop { Break(()) } else { Continue(()) }
            };
            let outcome = watch(watcher, || Dataset::open(crate::fixture(name)));
            assert!(if turns > stop { matches!(outcome, Err(Error::Stopped)) } else { outcome.is_ok() }, "{outcome:?}");
            outcome.is_ok()
        });
        // A file that is only mapped gets five.
        assert!(asked > Some(5), "{name}: {asked:?}");
    }
}

#[test]
fn views_stop() {
    const ROWS: usize = 1 << 19;
    let data = labels(ROWS);
    assert_stops("selecting", 16, || data.take(Vec::from_iter((0..ROWS as u64).rev())));
    assert_stops("selecting", 16, || data.take(vec![false; ROWS]));
    assert_stops("splitting", 16, || data.split_groups("y", [0.5, 0.5], 0));
    assert_stops("checking", 4, || data.with_classes("y", ["0", "1", "2"]));
    let both = Dataset::join([data, Dataset::from_vec("x", vec![0u8; ROWS], &[ROWS]).unwrap()]).unwrap();
    assert_stops("checking", 4, || both.with_label("x"));
    let indptr = || Tile::from_vec(vec![0i64; ROWS], ROWS as u64, 1);
    let none = || Tile::from_vec(Vec::<i32>::new(), 0, 1);
    assert_stops("indexing", 4, || Dataset::from_csr("x", none()?, none()?, indptr()?, &[3]));
}

#[test]
fn reading_a_column_stops() {
    let data = Dataset::from_vec("x", vec![0u64; 3 << 20], &[3 << 20]).unwrap();
    assert_stops("reading", 3, || data.column("x")?.read::<u64>());
    assert_stops("verifying", 6, || data.verify());
}

#[test]
fn passes_over_sparse_rows_stop() {
    const ROWS: usize = 1 << 16;
    let [values, indices, indptr] = [0, 0, ROWS + 1].map(|n| Tile::from_vec(vec![0i32; n], n as u64, 1).unwrap());
    let (data, folder) = (Dataset::from_csr("x", values, indices, indptr, &[3]).unwrap(), tempfile::tempdir().unwrap());
    assert_stops("indexing", 4, || Packer::new().shuffle(1).pack(&data, folder.path().join("a.bpk")));
    #[cfg(feature = "cpu")]
    assert_stops("indexing", 4, || bunchline::Loader::builder(&data).device(bunchline::Device::Cpu).build().map(drop));
}

#[test]
fn a_stopped_finish_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let field = Field::new("x", DType::U8, &[]).unwrap();
    let packed = Packer::new().writer(folder.path().join("a.bpk"), std::slice::from_ref(&field)).unwrap();
    let plain = bunchline::BurnpackWriter::create(folder.path().join("b.bpk"), &[(field, 0)]).unwrap();
    let outcomes = watch(|_| Break(()), || [packed.finish().map(drop), plain.finish()]);
    assert!(matches!(outcomes, [Err(Error::Stopped), Err(Error::Stopped)]), "{outcomes:?}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[cfg(feature = "cpu")]
#[test]
fn making_a_loader_stops_and_a_stopped_load_of_a_state_changes_nothing() {
    let data = labels(1 << 18);
    let builder = || bunchline::Loader::builder(&data).device(bunchline::Device::Cpu).balance("y");
    assert_stops("reading", 16, || builder().cache_rows(1024).build().map(drop));

    let state = builder().cache_rows(1024).build().unwrap().state();
    let mut loader = builder().build().unwrap();
    let before = loader.state();
    assert!(matches!(watch(|_| Break(()), || loader.load_state(&state)), Err(Error::Stopped)));
    assert_eq!(loader.state(), before);
    loader.load_state(&state).unwrap();
    assert_eq!(loader.cache_rows(), 1024);
}
