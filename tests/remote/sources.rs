//! URLs as files, globs and prefixes, and the requests that opening them takes.

use std::fs;

use bunchline::Dataset;

use crate::server::{Fault, KEY_ID, place};
use crate::{Site, assert_counts, assert_refused, numbers, write_npy};

#[test]
fn a_file_opens_with_one_get() {
    let site = Site::new();
    site.put("a/x.npy", 0..100_000);
    for url in site.urls("a/x.npy").into_iter().chain(["S3A:/bucket/a/x.npy".into()]) {
        let data = site.options().open(&url).unwrap();
        let requests = site.server.take_requests();
        assert_eq!(
            Vec::from_iter(requests.iter().map(|it| (&*it.method, &*it.key))),
            [("GET", "a/x.npy")],
            "{requests:?}"
        );
        assert_eq!(data.columns()[0].name(), "x");
        assert_counts(numbers(&data), 0..100_000);
        site.server.take_requests();
    }
}

#[test]
fn listings_are_followed_over_pages_and_answer_for_their_files() {
    let site = Site::new();
    (0..25).for_each(|shard| site.put(&format!("set/x-{shard}.npy"), 10 * shard..10 * shard + 10));
    site.put("set/sub/x-0.npy", 0..1);
    for page_keys in [4, 1000] {
        site.server.set_page_keys(page_keys);
        assert_counts(site.read("s3://bucket/set/x-*.npy"), 0..250);
        let requests = site.server.take_requests();
        assert_eq!(requests.iter().filter(|it| it.key.ends_with("7.npy")).count(), 2);
        for prefix in ["s3://bucket/set", "s3://bucket/set/", "s3://bucket/s?t"] {
            assert_counts(site.read(&format!("x={prefix}")), 0..250);
        }
        site.server.take_requests();
    }
}

#[test]
fn globs_match_what_they_match_on_a_disk() {
    let site = Site::new();
    let keys = ["a/1.npy", "a/2.npy", "a/10.npy", "a/_3.npy", "a/b/4.npy", "a/b/c/5.npy", "a[1]/6.npy", "d/b/7.npy"];
    keys.iter().zip(0..).for_each(|(key, number)| site.put(key, number..number + 1));
    fs::create_dir(site.folder.path().join("a/empty")).unwrap();
    for glob in ["a/?.npy", "a/[12]*.npy", "**/*.npy", "*/b/*.npy", "a/**/5.npy", "a[1]/*.npy", "*/b/", "a/*/*.npy"] {
        let local = Dataset::open(format!("x={}/{glob}", site.folder.path().display())).unwrap();
        assert_eq!(site.read(&format!("x=s3://bucket/{glob}")).unwrap(), numbers(&local).unwrap(), "{glob}");
    }
    assert_refused(site.read("s3://bucket/a/*.csv"), &["s3://bucket/a/*.csv", "no file matches"]);
    assert_refused(site.read("s3://bucket/a/empty"), &["no data files"]);
}

#[test]
fn odd_keys_and_signs_in_urls_are_not_names() {
    let site = Site::new();
    site.put("k=v/a b+c%20#&é.npy", 0..5);
    let escaped = site.server.http("k=v/a%20b+c%2520%23&%C3%A9.npy?one=1&two=%2F");
    for url in [site.server.s3("k=v/a b+c%20#&é.npy"), escaped.clone()] {
        assert_eq!(site.options().open(&url).unwrap().columns()[0].name(), "a b+c%20#&é");
        assert_eq!(site.options().open(format!("y={url}")).unwrap().columns()[0].name(), "y");
        assert_counts(site.read(&format!("y:u32[]+128={url}")), 0..5);
    }
    assert!(escaped.ends_with(&site.server.take_requests().pop().unwrap().target));
    assert_refused(site.read("s3://bucket/k=v/none.npy"), &["s3://bucket/k=v/none.npy", "no such object"]);
    assert_refused(site.read("s3://bucket//x.npy"), &["`//`"]);
    assert_refused(site.read("ftp://127.0.0.1/x.npy"), &["only s3://"]);
}

#[test]
fn urls_that_differ_only_in_their_queries_are_different_files() {
    let site = Site::new();
    site.put("0.npy", 0..5);
    site.put("1.npy", 5..10);
    site.server.set_faults(|request| Some(Fault::Redirect(format!("/bucket/{}.npy", request.query.get("id")?))));
    let sources = [0, 1].map(|id| site.server.http(&format!("get?id={id}")));
    assert_counts(numbers(&site.options().open_all(sources).unwrap()), 0..10);
}

#[test]
fn one_call_mixes_files_and_urls() {
    let site = Site::new();
    write_npy(&site.local.path().join("x.npy"), 0..5);
    site.put("a/x.npy", 5..10);
    site.put("b/x.npy", 10..15);
    let local = site.local.path().join("x.npy").display().to_string();
    let data = site.options().open_all([local, site.server.s3("a/x.npy"), site.server.http("b/x.npy")]).unwrap();
    assert_counts(numbers(&data), 0..15);
    for request in site.server.take_requests() {
        let is_signed = request.headers.get("authorization").is_some_and(|it| it.contains(KEY_ID));
        assert_eq!(is_signed, request.key.starts_with('a'));
    }
}

#[test]
fn a_public_bucket_is_read_unsigned_and_without_listing() {
    let site = Site::new();
    site.put("x.npy", 0..5);
    site.server.set_faults(|request| (request.key != "x.npy").then_some(Fault::Status(403)));
    let options = site.options().storage_options([("skip_signature", "true")]);
    assert_counts(numbers(&options.open("s3://bucket/x.npy").unwrap()), 0..5);
    assert_refused(options.open("s3://bucket/y.npy"), &["y.npy", "403", "not signed", "may be missing"]);
    assert_refused(options.open("s3://bucket/*.npy"), &["listing failed", "403"]);
    assert!(site.server.take_requests().iter().all(|request| !request.headers.contains_key("authorization")));
}

#[test]
fn google_and_azure_are_read_with_their_own_options() {
    let site = Site::new();
    site.put("x.npy", 0..100_000);
    let options = Dataset::options().temp_dir(site.local.path()).cache_dir(site.local.path());
    let options = options.storage_options(place(&site.server.endpoint())).storage_options([
        ("google_bearer_token", "made-up"),
        ("azure_storage_account_name", "account"),
        ("azure_storage_token", "made-up"),
    ]);
    for url in ["gs://bucket/x.npy", "gcs://bucket/x.npy", "az://bucket/x.npy", "abfs://bucket/x.npy"] {
        assert_counts(numbers(&options.open(url).unwrap()), 0..100_000);
    }
    assert!(site.server.take_requests().iter().all(|request| request.headers["authorization"] == "Bearer made-up"));
}

#[test]
fn plain_http_has_no_listings() {
    let site = Site::new();
    site.put("a/x.npy", 0..5);
    for key in ["a/", "a/*.npy"] {
        assert_refused(site.read(&site.server.http(key)), &["plain HTTP has no listings"]);
    }
}

#[test]
#[cfg(feature = "zarr")]
fn a_zarr_array_needs_no_listing() {
    let site = Site::new();
    let array = site.folder.path().join("x.zarr");
    fs::create_dir(&array).unwrap();
    let metadata = r#"{"zarr_format": 2, "shape": [3], "chunks": [3], "dtype": "<u4", "compressor": null,
        "fill_value": 0, "order": "C", "filters": null}"#;
    fs::write(array.join(".zarray"), metadata).unwrap();
    fs::write(array.join("0"), [1u32, 2, 3].map(u32::to_le_bytes).concat()).unwrap();
    site.server.set_faults(|request| request.is_listing().then_some(Fault::Status(403)));
    assert_counts(site.read(&site.server.http("x.zarr")), 1..4);
    assert_counts(site.read(&site.server.http("x.zarr/")), 1..4);
    assert_counts(site.read(&site.server.s3("x.zarr")), 1..4);
}

#[test]
fn an_empty_object_is_called_empty() {
    let site = Site::new();
    fs::write(site.folder.path().join("x.npy"), "").unwrap();
    for url in site.urls("x.npy").into_iter().chain([site.server.s3("*.npy")]) {
        assert_refused(site.read(&url), &["x.npy", "the file is empty"]);
    }
}
