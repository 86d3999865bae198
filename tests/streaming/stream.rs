//! Data larger than the cache.

use std::os::unix::fs::FileExt;

use bunchline::{Dataset, Error, LoaderBuilder, Tail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::data::{self, HEADER_BYTES, ROW_BYTES, numbered, numbered_files};
use crate::{assert_accounted, assert_refused, builder, epoch, is_alone, next};

#[test]
fn each_epoch_has_every_row_once_in_a_new_order() {
    let (_folder, data) = numbered_files(&[700, 0, 1, 1302]);
    for (tail, steps, discarded) in [(Tail::Drop, 31, 19), (Tail::Short, 32, 0), (Tail::Pad, 32, 0)] {
        let settings = builder(&data).columns(["x", "y", "@row", "@mask"]).bunch_size(64).tail(tail);
        let loader = settings.cache_rows(200).build().unwrap();
        assert_eq!((loader.is_resident(), loader.cache_rows(), loader.steps()), (false, 192, steps));
        assert_eq!(loader.epoch().discarded(), discarded);
        let epochs = [epoch(&loader), epoch(&loader)];
        for bunches in &epochs {
            assert_eq!(bunches.len() as u64, steps);
            assert_accounted(bunches, discarded, 2003);
        }
        assert_ne!(epochs[0], epochs[1]);
    }
}

#[test]
fn unshuffled_rows_come_in_file_order() {
    let (_folder, data) = numbered_files(&[500, 503]);
    let loader = builder(&data).bunch_size(50).shuffle(false).cache_rows(150).build().unwrap();
    for _ in 0..2 {
        assert!(epoch(&loader).concat().into_iter().eq(0..1003));
    }
}

#[test]
fn the_order_ignores_threads_slabs_file_borders_and_columns() {
    let order = |settings: LoaderBuilder| epoch(&settings.bunch_size(250).cache_rows(2500).build().unwrap());
    let (_folder, files) = numbered_files(&[1, 3000, 17, 4482]);
    let expected = order(builder(&numbered(7500)));
    assert_eq!(order(builder(&files).threads(1).slab_bunches(1)), expected);
    assert_eq!(order(builder(&files).threads(5).slab_bunches(3).columns(["y", "@row"])), expected);
    assert_ne!(order(builder(&files).seed(1)), expected);
}

#[test]
fn a_budget_decides_between_streaming_and_resident() {
    let data = numbered(3000);
    let with = |bytes| builder(&data).bunch_size(100).cache(bytes).build();
    // Four bunches go to slabs, and the rest to two fills.
    let loader = with(1000 * ROW_BYTES).unwrap();
    assert_eq!(loader.cache_rows(), 300);
    assert_accounted(&epoch(&loader), 0, 3000);
    assert!(with(4000 * ROW_BYTES).unwrap().is_resident());

    let Err(Error::Budget { minimum_bytes, .. }) = with(1000) else { panic!("too small a budget") };
    assert_eq!(minimum_bytes, 600 * ROW_BYTES);
    assert_accounted(&epoch(&with(minimum_bytes).unwrap()), 0, 3000);
    assert_refused(builder(&data).bunch_size(100).cache_rows(99).build(), &["99", "100"]);
}

#[test]
fn held_bunches_outlast_their_fill_and_their_loader() {
    let settings = builder(&numbered(1000)).bunch_size(50).cache_rows(100);
    let loader = settings.clone().build().unwrap();
    let held: Vec<_> = loader.epoch().map(Result::unwrap).collect();
    let mut second = loader.epoch();
    drop(loader);
    assert_accounted(&crate::take(&mut second, u64::MAX), 0, 1000);
    drop(second);
    let rows: Vec<_> = held.iter().map(|bunch| data::numbers(bunch).unwrap()).collect();
    assert_eq!(rows, epoch(&settings.build().unwrap()));
}

#[test]
fn rows_larger_than_a_staging_buffer() {
    const WORDS: usize = (4 << 20) / 8 + 1002;
    let values: Vec<_> = (0..3 * WORDS as u64).collect();
    let data = Dataset::from_vec("x", values.clone(), &[3, WORDS]).unwrap();
    let loader = builder(&data).columns(["x", "@row"]).bunch_size(1).cache_rows(2).build().unwrap();
    let row = |bunch: bunchline::Bunch| {
        let row = bunch["@row"].to_vec::<i64>().unwrap()[0] as usize;
        assert!(bunch["x"].to_vec::<u64>().unwrap() == values[row * WORDS..][..WORDS], "row {row}");
        vec![row as u64]
    };
    assert_accounted(&loader.epoch().map(|bunch| row(bunch.unwrap())).collect::<Vec<_>>(), 0, 3);
}

#[test]
fn five_thousand_shards_fit_the_usual_limit_on_open_files() {
    if !is_alone("stream::five_thousand_shards_fit_the_usual_limit_on_open_files") {
        return;
    }
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: Some(maximum.unwrap_or(1024).min(1024)), maximum }).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for shard in 0..5000 {
        data::numbers_file(&folder.path().join(format!("{shard}.npy")), 2 * shard..2 * shard + 2);
    }
    let data = Dataset::open(format!("y={}/*.npy", folder.path().display())).unwrap();
    for cache_rows in [1000, 10_000] {
        let loader = builder(&data).columns(["y", "@row"]).bunch_size(500).cache_rows(cache_rows).build().unwrap();
        assert_accounted(&epoch(&loader), 0, 10_000);
    }
}

#[test]
fn rows_beyond_byte_and_row_two_to_the_32() {
    for (rows, row_bytes) in [(3 << 24, 256), (3 << 32, 1)] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("x.npy");
        let file = data::sparse(&path, rows, row_bytes);
        // The last of many ranks starts near the end of the data, or of the stream.
        let first_bunch = |shuffle| {
            let settings = builder(&Dataset::open(&path).unwrap()).columns(["x", "@row"]).shuffle(shuffle);
            let loader = settings.bunch_size(32).cache_rows(64).rank(999, 1000).build().unwrap();
            let bunch = next(&mut loader.epoch()).unwrap().unwrap();
            (bunch["@row"].to_vec::<i64>().unwrap(), bunch["x"].to_vec::<u8>().unwrap())
        };
        for shuffle in [false, true] {
            let numbers = first_bunch(shuffle).0;
            let beyond = numbers.iter().filter(|&&row| (row as u64 * row_bytes) >> 32 > 0).count();
            assert!(beyond >= 8, "{numbers:?}");
            let marks: Vec<_> = (0..32 * row_bytes).map(|byte| (byte % 251 + 1) as u8).collect();
            for (&row, mark) in numbers.iter().zip(marks.chunks(row_bytes as usize)) {
                file.write_all_at(mark, HEADER_BYTES + row as u64 * row_bytes).unwrap();
            }
            assert_eq!(first_bunch(shuffle), (numbers, marks));
        }
    }
}

/// Only a column with no bytes can have so many rows.
#[test]
fn row_numbers_are_right_up_to_the_limit_on_rows() {
    let last_rank = |rows: usize| {
        let data = Dataset::from_vec("x", Vec::<u8>::new(), &[rows, 0]).unwrap();
        builder(&data).columns(["x", "@row"]).shuffle(false).bunch_size(2).cache_rows(4).rank(3, 4).build()
    };
    let bunch = next(&mut last_rank(1 << 60).unwrap().epoch()).unwrap().unwrap();
    assert_eq!(bunch["@row"].to_vec::<i64>().unwrap(), [3 << 58, (3 << 58) + 1]);
    assert_refused(last_rank(1 << 62), &["4611686018427387904 rows", "limit"]);
}
