//! Servers that fail, stall, change their objects or keep only a part of the protocol.

use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use bunchline::{Dataset, Device, Error, Loader, Packer};

use crate::server::{Fault, Request};
use crate::{Site, assert_counts, assert_refused, numbers};

/// Far more than comes with a file's description.
const ROWS: u32 = 100_000;

fn site() -> Site {
    let site = Site::new();
    site.put("a/x.npy", 0..ROWS);
    site
}

fn passing_faults() -> impl Iterator<Item = Fault> {
    let broken = [Fault::Hangup, Fault::CutOff, Fault::Silence, Fault::Stall];
    [408, 429, 500, 503].map(Fault::Status).into_iter().chain(broken)
}

#[test]
fn passing_faults_are_retried_in_listings_openings_and_reads() {
    thread::scope(|scope| {
        for fault in passing_faults() {
            scope.spawn(move || {
                let site = site();
                for url in site.urls("a/x.npy").into_iter().chain([site.server.s3("a/")]) {
                    site.server.fail_next(1, fault.clone());
                    let data = site.options().storage_options([("timeout", "300ms")]).open(&url).unwrap();
                    site.server.fail_next(1, fault.clone());
                    assert_counts(numbers(&data), 0..ROWS);
                }
            });
        }
    });
}

#[test]
fn retries_end_at_their_limit_and_name_the_url() {
    let site = site();
    let options = || site.options().storage_options([("max_retries", "2")]);
    for url in site.urls("a/x.npy") {
        site.server.take_requests();
        site.server.fail_next(usize::MAX, Fault::Status(503));
        assert_refused(options().open(&url), &[&url, "503", "after 2 retries"]);
        assert_eq!(site.server.take_requests().len(), 3);
        site.server.fail_next(usize::MAX, Fault::Stall);
        assert_refused(options().storage_options([("timeout", "0.02")]).open(&url), &[&url, "nothing for 20ms"]);

        site.server.fail_next(0, Fault::CutOff);
        let data = options().open(&url).unwrap();
        site.server.fail_next(usize::MAX, Fault::CutOff);
        assert_refused(numbers(&data), &[&url, "after 2 retries"]);
        site.server.fail_next(0, Fault::CutOff);
        assert_counts(numbers(&data), 0..ROWS);
    }
}

#[test]
fn refused_and_missing_objects_fail_at_once() {
    let site = site();
    let kind = |url: &str| match site.read(url) {
        Err(Error::Io { cause, path, .. }) if path.to_str() == Some(url) => cause.kind(),
        other => panic!("{other:?}"),
    };
    site.server.set_faults(|request| (request.key == "a/x.npy").then_some(Fault::Status(403)));
    for (key, expected) in [("a/x.npy", ErrorKind::PermissionDenied), ("a/y.npy", ErrorKind::NotFound)] {
        for url in site.urls(key) {
            assert_eq!(kind(&url), expected);
            assert_eq!(site.server.take_requests().iter().filter(|request| request.key == key).count(), 1);
        }
    }
    // As S3 answers one who may list only some prefixes.
    site.server.set_faults(|request| (!request.is_listing()).then_some(Fault::Status(403)));
    assert_eq!(kind(&site.server.s3("a/y.npy")), ErrorKind::NotFound);
}

/// Whichever request fails, the opening says so, though most are asked for by code that takes a fault for a no.
#[test]
fn a_failure_is_never_taken_for_an_absence() {
    let site = site();
    site.put("a/y.npy", 0..ROWS);
    site.server.set_page_keys(1);
    for source in ["s3://bucket/a", "s3://bucket/*/*.npy"] {
        let open = || site.options().storage_options([("max_retries", "0")]).open(source);
        site.server.fail_next(0, Fault::Hangup);
        site.server.take_requests();
        open().unwrap();
        let requests = site.server.take_requests();
        // Reads of a file that is open are not questions.
        for failing in 0..requests.iter().filter(|it| !it.headers.contains_key("if-match")).count() {
            let seen = AtomicUsize::new(0);
            site.server.set_faults(move |request| {
                let is_question = !request.headers.contains_key("if-match");
                (is_question && seen.fetch_add(1, SeqCst) == failing).then_some(Fault::Status(500))
            });
            assert_refused(open(), &["s3://bucket", "500"]);
        }
    }
}

#[test]
fn a_replaced_or_deleted_object_has_changed() {
    let site = site();
    let is_changed = |read| matches!(read, Err(Error::Changed { .. }));
    for habit in [None, Some(Fault::IgnoreIfMatch), Some(Fault::WeakTag)] {
        site.server.set_faults(move |_| habit.clone());
        for url in site.urls("a/x.npy") {
            site.put("a/x.npy", 0..ROWS);
            assert_counts(site.read(&url), 0..ROWS);
            let [first, second] = [(); 2].map(|()| site.options().open(&url).unwrap());
            site.put("a/x.npy", 1..ROWS + 1);
            assert!(is_changed(numbers(&first)), "{url}");
            fs::remove_file(site.folder.path().join("a/x.npy")).unwrap();
            assert!(is_changed(numbers(&second)), "{url}");
        }
    }
}

#[test]
fn without_an_etag_only_a_new_length_is_noticed() {
    let site = site();
    site.server.set_faults(|_| Some(Fault::NoTag));
    let url = site.server.http("a/x.npy");
    assert_counts(site.read(&url), 0..ROWS);
    let data = site.options().open(&url).unwrap();
    site.put("a/x.npy", 1..ROWS + 2);
    assert_refused(numbers(&data), &["changed", "400128 bytes", "400132"]);
}

#[test]
fn a_server_that_ignores_ranges_is_downloaded_from_or_refused() {
    let site = site();
    site.put("small.npy", 0..5);
    let seen = AtomicUsize::new(0);
    site.server
        .set_faults(move |_| Some(if seen.fetch_add(1, SeqCst) == 1 { Fault::CutOff } else { Fault::IgnoreRange }));
    assert_counts(site.read(&site.server.http("a/x.npy")), 0..ROWS);
    assert_counts(site.read(&site.server.http("small.npy")), 0..5);
    assert_eq!(site.server.take_requests().len(), 4);
    assert_refused(site.read(&site.server.s3("a/x.npy")), &["a/x.npy", "range"]);
}

#[test]
fn compressed_answers_and_other_ranges_are_refused() {
    let site = site();
    let url = site.server.http("a/x.npy");
    site.server.set_faults(|_| Some(Fault::Header("content-encoding", "gzip")));
    assert_refused(site.read(&url), &["compresses"]);
    site.server.set_faults(|_| Some(Fault::Header("content-range", "bytes 4-65539/400128")));
    assert_refused(site.read(&url), &["Content-Range"]);
}

#[test]
fn redirects_are_followed_but_not_for_ever() {
    let site = site();
    site.server.set_faults(|request| match &*request.key {
        "moved.npy" => Some(Fault::Redirect("/bucket/a/x.npy".into())),
        "ring.npy" => Some(Fault::Redirect("/bucket/ring.npy".into())),
        _ => None,
    });
    assert_counts(site.read(&site.server.http("moved.npy")), 0..ROWS);
    assert_refused(site.read(&site.server.http("ring.npy")), &["ring.npy", "redirects"]);
}

/// The timeout is an hour, so only a stop ends these.
#[test]
fn a_stop_and_a_dropped_loader_do_not_wait_for_a_silent_server() {
    let (done, ended) = mpsc::channel();
    thread::spawn(move || {
        let site = Site::new();
        site.put("a/x.npy", 0..20 * ROWS);
        let options = || site.options().storage_options([("timeout", "1h")]);
        let data = [(); 2].map(|()| options().open(site.server.s3("a/x.npy")).unwrap());
        let loader = Loader::builder(&data[1]).device(Device::Cpu).bunch_size(10).cache_rows(1000).build().unwrap();
        site.server.set_faults(|_| Some(Fault::Silence));
        let has_asked = || !site.server.take_requests().is_empty();
        let watcher = |_| if has_asked() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };

        has_asked();
        assert!(matches!(bunchline::watch(watcher, || options().open("s3://bucket/a/")), Err(Error::Stopped)));
        assert!(matches!(bunchline::watch(watcher, || numbers(&data[0])), Err(Error::Stopped)));
        let mut epoch = loader.epoch();
        assert!(!epoch.wait(Duration::from_millis(200)));
        drop((epoch, loader));
        done.send(()).unwrap();
    });
    ended.recv_timeout(Duration::from_secs(30)).unwrap();
}

#[test]
fn a_part_of_an_upload_is_retried_and_a_stop_takes_the_parts_back() {
    let (site, url) = (Site::new(), "s3://bucket/a.bpk");
    let data = Dataset::from_vec("x", vec![7u64; 1_100_000], &[1_100_000]).unwrap();
    let packer = Packer::new().storage_options(site.server.storage_options()).temp_dir(site.local.path());
    let is_last = |request: &Request| request.query.get("partNumber").is_some_and(|number| number == "2");

    site.server.set_faults(move |request| is_last(request).then_some(Fault::Silence));
    let has_begun = || site.server.take_requests().iter().any(is_last);
    let watcher = |_| if has_begun() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    assert!(matches!(bunchline::watch(watcher, || packer.pack(&data, url)), Err(Error::Stopped)));
    assert_eq!((site.server.unfinished_uploads(), fs::read_dir(&site.folder).unwrap().count()), (0, 0));

    let seen = AtomicUsize::new(0);
    site.server.set_faults(move |it| (is_last(it) && seen.fetch_add(1, SeqCst) == 0).then_some(Fault::Hangup));
    packer.pack(&data, url).unwrap();
    let packed = Dataset::open(site.folder.path().join("a.bpk")).unwrap();
    assert!(packed.columns()[0].read_bytes().unwrap() == data.columns()[0].read_bytes().unwrap());
}

/// A chunk that is opened late has no ETag to keep to, and one that is missing would read as the fill value.
#[test]
#[cfg(feature = "zarr")]
fn a_zarr_chunk_is_the_fill_value_only_if_it_is_missing_from_the_array_that_was_opened() {
    let site = Site::new();
    let describe = |dtype: &str| {
        let array = format!(
            r#"{{"zarr_format": 2, "shape": [2], "chunks": [1], "dtype": "{dtype}", "compressor": null,
            "fill_value": 0, "order": "C", "filters": null}}"#
        );
        crate::formats::write(&site, "x.zarr/.zarray", array);
    };
    describe("<u4");
    crate::formats::write(&site, "x.zarr/0", 7u32.to_le_bytes());
    let open = |url: &String| site.options().open(url).unwrap();
    let row = |data: &Dataset, row: u64| numbers(&data.take(&[row][..])?);
    for url in site.urls("x.zarr") {
        for (fault, words) in
            [(Fault::Status(403), "403"), (Fault::Status(500), "500"), (Fault::Hangup, "connection failed")]
        {
            let data = open(&url);
            site.server.set_faults(move |request| (request.key == "x.zarr/1").then(|| fault.clone()));
            assert_refused(row(&data, 1), &["x.zarr/1", words]);
            site.server.set_faults(|_| None);
            assert_eq!(numbers(&data).unwrap(), [7, 0]);
        }
    }

    let all = site.urls("x.zarr").map(|url| [open(&url), open(&url)]);
    describe("float32");
    // The metadata is asked for again at each missing chunk, and otherwise after a second.
    thread::sleep(Duration::from_millis(1010));
    for (data, at) in all.iter().flat_map(|pair| pair.iter().zip([0, 1])) {
        (0..2).for_each(|_| assert_refused(row(data, at), &["x.zarr", "metadata was replaced"]));
    }
}
