//! Columns that the user's code reads.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use bunchline::{BoxError, DType, Dataset, Error, Field, Loader, LoaderBuilder, Packer, RowSource, Selection, col};

use super::{builder, next};

const ROWS: u64 = 2000;

/// Elements that count up from 0. `before` sees the runs of each read first.
struct Counting<F> {
    width: u64,
    before: F,
}

impl<F: Fn(&[Range<u64>]) -> Result<(), BoxError> + Send + Sync + 'static> RowSource for Counting<F> {
    fn field(&self) -> bunchline::Result<Field> {
        Field::new("x", DType::U32, &[self.width as usize])
    }

    fn rows(&self) -> u64 {
        ROWS
    }

    fn read(&self, runs: &[Range<u64>], out: &mut [u8]) -> Result<(), BoxError> {
        (self.before)(runs)?;
        assert!(runs.iter().all(|run| run.start < run.end && run.end <= ROWS));
        assert!(runs.is_sorted_by(|earlier, later| earlier.end <= later.start));
        let values = runs.iter().flat_map(|run| run.start * self.width..run.end * self.width);
        out.copy_from_slice(bytemuck::cast_slice(&Vec::from_iter(values.map(|value| value as u32))));
        Ok(())
    }
}

/// With the rows of each read.
fn logged(width: u64, chunk_rows: u64) -> (Dataset, Arc<Mutex<Vec<u64>>>) {
    let log = Arc::new(Mutex::new(Vec::new()));
    let kept = log.clone();
    let before = move |runs: &[Range<u64>]| {
        log.lock().unwrap().push(runs.iter().map(|run| run.end - run.start).sum());
        Ok(())
    };
    (Dataset::from_chunked_source(Counting { width, before }, chunk_rows).unwrap(), kept)
}

fn in_memory(width: u64) -> Dataset {
    Dataset::from_vec("x", Vec::from_iter(0..(ROWS * width) as u32), &[ROWS as usize, width as usize]).unwrap()
}

/// The values of the rest of an epoch, and the error that ended it.
fn drain(loader: &Loader) -> (Vec<u32>, Option<Error>) {
    let (mut epoch, mut values) = (loader.epoch(), Vec::new());
    loop {
        match next(&mut epoch) {
            Some(Ok(bunch)) => values.extend(bunch["x"].to_vec::<u32>().unwrap()),
            end => return (values, end.and_then(Result::err)),
        }
    }
}

fn values(settings: LoaderBuilder) -> Vec<u32> {
    let (values, error) = drain(&settings.build().unwrap());
    assert!(error.is_none(), "{error:?}");
    values
}

#[test]
fn views_of_a_source_deliver_what_those_of_an_array_do() {
    let views: [fn(&Dataset) -> bunchline::Result<Dataset>; 6] = [
        |data| Ok(data.clone()),
        |data| data.take(Selection::stepped(ROWS - 1, -3, 600)),
        |data| data.take(Vec::from_iter((0..900).map(|nth| nth * nth % ROWS))),
        |data| data.take(100..300)?.flatten(),
        |data| data.take(100..300)?.flatten()?.windows("x", 7, 2),
        |data| Dataset::mix([(data.take(0..500)?, 3.0), (data.clone(), 1.0)]),
    ];
    for (view, cache_rows) in views.into_iter().flat_map(|view| [(view, 320), (view, 1 << 20)]) {
        let [ours, due] = [logged(5, 1).0, in_memory(5)].map(|data| {
            values(builder(&view(&data).unwrap()).columns([col("x")]).bunch_size(32).cache_rows(cache_rows).rank(1, 2))
        });
        assert!(!due.is_empty() && ours == due);
    }
}

#[test]
fn chunks_are_the_smallest_block_and_no_read_is_longer_than_a_fill() {
    // Chunks that are too small to cache, that are cached, and that are longer than a fill.
    for (width, chunk_rows) in [(2, 50), (400, 50), (50, 500)] {
        let (data, log) = logged(width, chunk_rows);
        let settings = |data: &Dataset| builder(data).bunch_size(30).cache_rows(210);
        let loader = settings(&data).build().unwrap();
        assert_eq!(*log.lock().unwrap(), [1; 16]);
        assert!(drain(&loader).0 == values(settings(&in_memory(width)).block_rows(chunk_rows)));
        assert!(log.lock().unwrap().iter().all(|&rows| rows <= 210));
    }
}

#[test]
fn a_subset_takes_few_reads_and_a_scan_reads_each_chunk_once() {
    let (data, log) = logged(1, 1);
    let even = data.take(Selection::stepped(0, 2, ROWS / 2)).unwrap();
    assert_eq!(even.columns()[0].read::<u32>().unwrap(), Vec::from_iter((0..ROWS as u32).step_by(2)));
    assert_eq!(log.lock().unwrap().len(), 2);

    let (data, log) = logged(300, 700);
    assert!(data.columns()[0].read_bytes().unwrap() == in_memory(300).columns()[0].read_bytes().unwrap());
    assert_eq!(*log.lock().unwrap(), [700, 700, 600]);
}

#[test]
fn a_source_can_be_packed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.bpk");
    Packer::new().pack(&logged(3, 64).0, &path).unwrap();
    assert_eq!(Dataset::open(path).unwrap().columns()[0].read::<u32>().unwrap(), Vec::from_iter(0..3 * ROWS as u32));
}

#[test]
fn an_error_keeps_its_type_and_the_state_allows_a_retry() {
    for cache_rows in [200, ROWS] {
        let failing = AtomicBool::new(true);
        let before = move |runs: &[Range<u64>]| {
            let fails = runs.iter().any(|run| run.contains(&1234)) && failing.swap(false, Relaxed);
            if fails { Err(io::Error::from(io::ErrorKind::TimedOut).into()) } else { Ok(()) }
        };
        let settings = |data: &Dataset| builder(data).bunch_size(20).cache_rows(cache_rows);
        let mut loader = settings(&Dataset::from_source(Counting { width: 1, before }).unwrap()).build().unwrap();
        let (first, Some(Error::RowSource { column, rows, source, .. })) = drain(&loader) else { panic!("no error") };
        assert!(column == "x" && rows.iter().any(|run| run.contains(&1234)));
        assert_eq!(source.downcast::<io::Error>().unwrap().kind(), io::ErrorKind::TimedOut);
        loader.load_state(&loader.state()).unwrap();
        assert!([first, drain(&loader).0].concat() == values(settings(&in_memory(1))));
    }
}

#[test]
fn a_panic_and_chunks_of_no_rows_are_errors() {
    let source = || Counting { width: 1, before: |_: &[Range<u64>]| panic!("out of order") };
    let error = Dataset::from_source(source()).unwrap().take(5..9).unwrap().stats("x").unwrap_err();
    assert_eq!(error.to_string(), "column \"x\": reading rows 5..9 failed: it panicked: out of order");
    assert!(Dataset::from_chunked_source(source(), 0).unwrap_err().to_string().contains("chunks have 0 rows"));
}

#[test]
fn a_slow_read_keeps_no_wait_past_its_deadline_and_learns_of_the_drop() {
    let (began, has_begun) = mpsc::channel();
    let before = move |runs: &[Range<u64>]| {
        if runs[0].end - runs[0].start == 1 {
            return Ok(());
        }
        began.send(())?;
        while !bunchline::stop_requested() {
            std::thread::sleep(Duration::from_millis(1));
        }
        Err("stopped".into())
    };
    let loader = builder(&Dataset::from_source(Counting { width: 1, before }).unwrap()).threads(4).build().unwrap();
    assert!(!loader.epoch().wait(Duration::from_millis(20)));
    has_begun.recv().unwrap();
}

#[test]
fn a_read_may_drop_its_own_loader() {
    let (held, (dropped, was_dropped)) = (Arc::new(Mutex::new(None::<Loader>)), mpsc::channel());
    let shared = held.clone();
    let before = move |runs: &[Range<u64>]| {
        if runs[0].end - runs[0].start > 1 {
            drop(shared.lock().unwrap().take());
            dropped.send(())?;
        }
        Ok(())
    };
    let loader = builder(&Dataset::from_source(Counting { width: 1, before }).unwrap()).build().unwrap();
    held.lock().unwrap().insert(loader).epoch().wait(Duration::ZERO);
    was_dropped.recv_timeout(Duration::from_secs(120)).unwrap();
}
