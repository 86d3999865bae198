//! Keys, passwords and signed queries reach the server, and nothing else.

use std::fs;
use std::path::Path;

use bunchline::{Device, Input, Loader};

use crate::server::{Fault, KEY_ID, SECRET};
use crate::{Site, assert_counts, numbers};

#[track_caller]
fn assert_clean(text: &str) {
    assert!(["hush", KEY_ID, SECRET].iter().all(|secret| !text.contains(secret)), "{text}");
}

fn signed(site: &Site, key: &str) -> String {
    site.server.http(key).replace("//", "//me:hush%2F@") + "?X-Amz-Signature=hush/a.b&token=hush"
}

fn assert_clean_folder(folder: &Path) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        assert_clean(path.to_str().unwrap());
        if path.is_dir() {
            assert_clean_folder(&path);
        } else {
            assert_clean(&String::from_utf8_lossy(&fs::read(path).unwrap()));
        }
    }
}

#[test]
fn open_data_its_state_and_its_cache_hold_none() {
    let site = Site::new();
    site.put("x.npy", 0..100_000);
    fs::write(site.folder.path().join("y.csv"), "y\n1\n2\n").unwrap();
    let options = site.options().storage_options([("session_token", "hush")]);
    assert_counts(numbers(&options.open(signed(&site, "x.npy")).unwrap()), 0..100_000);
    for request in site.server.take_requests() {
        assert_eq!((&*request.headers["authorization"], &*request.query["token"]), ("Basic bWU6aHVzaC8=", "hush"));
    }
    for source in [signed(&site, "x.npy"), signed(&site, "y.csv"), site.server.s3("y.csv")] {
        let data = options.open(&source).unwrap();
        let loader = Loader::builder(&data).device(Device::Cpu).bunch_size(2).build().unwrap();
        let (state, files) = (loader.state(), Vec::from_iter(data.files()));
        assert_clean(&format!(
            "{options:?} {data:?} {loader:?} {state:?} {files:?} {:?}",
            Input::Source(source.into())
        ));
    }
    assert_clean_folder(site.local.path());
}

#[test]
fn no_error_holds_any() {
    let site = Site::new();
    let options = site.options().storage_options([("session_token", "hush"), ("max_retries", "1")]);
    let ring = Fault::Redirect("/bucket/x.npy?sig=hush".into());
    let elsewhere = Fault::Redirect("ftp://me:hush@127.0.0.1/?sig=hush".into());
    for fault in [400, 403, 404, 500].map(Fault::Status).into_iter().chain([Fault::Hangup, ring, elsewhere]) {
        site.server.set_faults(move |_| Some(fault.clone()));
        let url = signed(&site, "x.npy");
        for source in [format!("a/b={url}"), format!("x:u8={url}"), url, site.server.s3("x.npy")] {
            let error = options.open(source).unwrap_err();
            assert_clean(&format!("{error} {error:?}"));
        }
    }
    let refused = ["s3://id:hush/hush@bucket/x", "az://bucket/x?sv=1&sig=hush", "http://me:hush/hush@127.0.0.1/x"];
    for source in refused.into_iter().chain(["ftp://me:hush@127.0.0.1/x?hush", "x=s3://bucket//x?sig=hush"]) {
        assert_clean(&format!("{:?}", options.open(source).unwrap_err()));
    }
    for name in ["google_service_account", "google_service_account_key"] {
        let pairs = [("endpoint", &*site.server.endpoint()), (name, "{\"private_key\": \"hush\"}")];
        let opened = bunchline::Dataset::options().storage_options(pairs).open("gs://bucket/x");
        assert_clean(&format!("{:?}", opened.unwrap_err()));
    }
}
