//! Packing to a bucket: a reader finds the earlier set or the new one, whatever happens to the writer.

use std::fs;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use bunchline::{Dataset, Error, Packer};

use crate::formats::rows;
use crate::server::Fault;
use crate::{Site, assert_counts, assert_refused, numbers};

const URL: &str = "s3://bucket/sets/a.bpk";

/// Its shards have 10 rows of [`counting`].
fn packer(site: &Site) -> Packer {
    Packer::new()
        .storage_options(site.server.storage_options())
        .temp_dir(site.local.path())
        .tile_rows(10)
        .shard_size(40)
}

fn counting(numbers: Range<u32>) -> Dataset {
    Dataset::from_vec("x", Vec::from_iter(numbers.clone()), &[numbers.len()]).unwrap()
}

fn objects(site: &Site) -> Vec<String> {
    let entries = fs::read_dir(site.folder.path().join("sets")).unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

fn site_with_a_set() -> Site {
    let site = Site::new();
    assert_eq!(packer(&site).pack(&counting(0..30), URL).unwrap().shards.len(), 3);
    site
}

#[test]
fn an_object_has_the_bytes_of_a_local_file() {
    let (site, data) = (Site::new(), Dataset::join([rows(), rows(), rows()]).unwrap());
    let packer = Packer::new().storage_options(site.server.storage_options()).temp_dir(site.local.path()).shuffle(5);
    let packed = packer.pack(&data, URL).unwrap();
    assert_eq!(fs::read_dir(&site.local).unwrap().filter(|it| it.as_ref().unwrap().path().is_file()).count(), 0);
    assert!(site.server.take_requests().iter().any(|request| request.query.contains_key("uploadId")));
    let local = site.local.path().join("a.bpk");
    assert_eq!(packer.pack(&data, &local).unwrap(), packed);
    assert!(fs::read(local).unwrap() == fs::read(site.folder.path().join("sets/a.bpk")).unwrap());
}

#[test]
fn at_each_write_a_reader_finds_one_whole_set() {
    let (site, seen) = (site_with_a_set(), Arc::new(Mutex::new(Vec::new())));
    let (head, noted) = (site.folder.path().join("sets/a.bpk"), seen.clone());
    // This is what a kill at that moment would leave.
    site.server.set_faults(move |request| {
        if ["PUT", "POST", "DELETE"].contains(&&*request.method) {
            noted.lock().unwrap().push(Dataset::open(&head).and_then(|data| numbers(&data)).ok());
        }
        None
    });
    let before = site.options().open(URL).unwrap();
    let packed = packer(&site).pack(&counting(100..140), URL).unwrap();
    let [old, new] = [0..30, 100..140].map(|numbers| Some(Vec::from_iter(numbers)));
    assert_eq!(*seen.lock().unwrap(), [vec![old; 5], vec![new; 3]].concat());
    let shards = packed.shards.iter().map(|shard| shard.strip_prefix("s3://bucket/sets").unwrap().to_str().unwrap());
    assert_eq!(objects(&site), Vec::from_iter(["a.bpk"].into_iter().chain(shards)));
    assert_counts(site.read(URL), 100..140);
    assert!(matches!(numbers(&before), Err(Error::Changed { .. })));
}

#[test]
fn a_writer_holds_one_shard_at_a_time_and_takes_its_shards_back_when_dropped() {
    let site = site_with_a_set();
    let (before, data) = (objects(&site), counting(0..1));
    let fields = [bunchline::Field::new("x", data.columns()[0].dtype(), &[]).unwrap()];
    let mut writer = packer(&site).writer(URL, &fields).unwrap();
    for shard in 0..4 {
        writer.append(10, &[&[7; 40]]).unwrap();
        assert_eq!(objects(&site).len(), before.len() + shard);
    }
    drop(writer);
    assert_eq!(objects(&site), before);
}

#[test]
fn a_failure_or_a_stop_at_any_upload_leaves_the_earlier_set() {
    for (failing, stops) in (0..5).flat_map(|nth| [(nth, false), (nth, true)]) {
        let (site, puts) = (site_with_a_set(), Arc::new(AtomicUsize::new(0)));
        let (before, counted) = (objects(&site), puts.clone());
        site.server.set_faults(move |request| {
            let fails = request.method == "PUT" && counted.fetch_add(1, SeqCst) == failing;
            fails.then_some(if stops { Fault::Silence } else { Fault::Status(403) })
        });
        let watcher =
            |_| if stops && puts.load(SeqCst) > failing { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        let error = bunchline::watch(watcher, || packer(&site).pack(&counting(100..140), URL)).unwrap_err();
        assert!(if stops { matches!(error, Error::Stopped) } else { error.to_string().contains(URL) }, "{error}");
        assert_counts(site.read(URL), 0..30);
        // A head whose upload began may yet arrive, so its shards stay.
        assert_eq!(objects(&site).len(), before.len() + if failing == 4 { 4 } else { 0 });
    }
}

#[test]
fn inputs_are_neither_replaced_nor_robbed_of_their_shards() {
    let site = site_with_a_set();
    for url in [URL, "s3a://bucket/sets/a.bpk"] {
        assert_refused(packer(&site).pack(&site.options().open(URL).unwrap(), url), &["would replace an input"]);
    }
    fs::copy(site.folder.path().join("sets/a.bpk"), site.folder.path().join("sets/copy.bpk")).unwrap();
    packer(&site).pack(&site.options().open("s3://bucket/sets/copy.bpk").unwrap(), URL).unwrap();
    assert_counts(site.read("s3://bucket/sets/copy.bpk"), 0..30);
}

#[test]
fn a_place_that_cannot_be_written_is_refused_before_any_upload() {
    let (site, data) = (Site::new(), counting(0..30));
    assert_refused(packer(&site).pack(&data, site.server.http("a.bpk?sig=hush")), &["a.bpk\" can only be read"]);
    for url in ["s3://bucket", "s3://bucket/sets/"] {
        assert_refused(packer(&site).pack(&data, url), &["name an object"]);
    }
    assert_refused(packer(&site).temp_dir(site.local.path().join("absent")).pack(&data, URL), &["absent", "temp_dir"]);
    assert_refused(bunchline::BurnpackWriter::create(URL, &[]), &["only a packed file"]);
    assert!(site.server.take_requests().iter().all(|request| request.method != "PUT"));
}

#[test]
#[cfg(feature = "cli")]
fn the_commands_take_urls() {
    let site = Site::new();
    crate::formats::write(&site, "train.csv", "a,kind\n1,cat\n2,dog\n");
    crate::formats::write(&site, "test.csv", "kind,a\ndog,3\n");
    let run = |line: &str| {
        let pairs = site.server.storage_options().into_iter().map(|(name, it)| format!("--storage-option={name}={it}"));
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_bunchline"));
        command.args(line.split(' ')).args(pairs).arg("--temp-dir").arg(site.local.path());
        let output = command.env("BUNCHLINE_DEVICE", "cpu").output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(run(&format!("pack s3://bucket/train.csv --label kind -o {URL}")).contains("packed 2 rows"));
    assert!(run(&format!("verify {URL}")).contains("cover 2 of 2"));
    assert!(run(&format!("inspect s3://bucket/test.csv --like {URL}")).contains("labels"));
    run(&format!("feed {URL} --bunch-size 1 --save s3://bucket/sets/fed.bpk"));
    assert_eq!(site.options().open("s3://bucket/sets/fed.bpk").unwrap().rows().unwrap(), 2);
}
