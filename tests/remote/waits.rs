//! Many files, shards and chunks are asked for together, and their faults and warnings still come in turn.

use std::fs;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use bunchline::{Compression, Dataset, Device, Error, Loader, OpenOptions, Packer};

use crate::formats::{FIXTURES, assert_same, rows, write};
use crate::server::Fault;
use crate::{Site, assert_counts, numbers};

const FILES: u32 = 120;
const WAIT: Duration = Duration::from_millis(100);

/// Each request is answered once another arrives, or else after a wait. Fails if `work` has many such waits, as it does if
/// it makes its requests in turn.
#[track_caller]
fn assert_together(site: &Site, what: &str, work: impl FnOnce()) {
    let (arrivals, arrived, alone) = (Mutex::new(0), Condvar::new(), Arc::new(AtomicUsize::new(0)));
    let counted = alone.clone();
    site.server.set_faults(move |_| {
        let mut arrivals = arrivals.lock().unwrap();
        *arrivals += 1;
        arrived.notify_all();
        let own = *arrivals;
        let (_arrivals, wait) = arrived.wait_timeout_while(arrivals, WAIT, |now| *now == own).unwrap();
        counted.fetch_add(usize::from(wait.timed_out()), SeqCst);
        None
    });
    site.server.take_requests();
    work();
    let (alone, all) = (alone.load(SeqCst), site.server.take_requests().len());
    assert!(all >= FILES as usize / 2 && alone < FILES as usize / 2, "{what}: {alone} of {all} requests came alone");
}

/// Opening, streaming, scanning and packing, each with nothing in the cache.
#[track_caller]
fn assert_all_together(site: &Site, source: &str) {
    let open = || site.options().open(source.replace('@', "s3://bucket/")).unwrap();
    assert_together(site, &format!("an epoch of {source}"), || {
        let (data, builder) = (open(), |data| Loader::builder(data).device(Device::Cpu).bunch_size(16));
        let loader = builder(&data).cache_rows(data.rows().unwrap() / 2).build().unwrap();
        assert!(loader.epoch().map(Result::unwrap).count() > 0);
    });
    assert_together(site, &format!("verifying {source}"), || assert!(open().verify().unwrap().damage.is_empty()));
    assert_together(site, &format!("packing {source}"), || {
        Packer::new().pack(&open(), site.local.path().join("out.bpk")).unwrap();
    });
}

fn each_file() -> impl Iterator<Item = u32> {
    0..FILES
}

#[test]
fn the_headers_of_shards() {
    let site = Site::new();
    each_file().for_each(|shard| site.put(&format!("a/x-{shard}.npy"), 10 * shard..10 * shard + 10));
    for source in ["s3://bucket/a/x-*.npy", "x=s3://bucket/a"] {
        assert_together(&site, source, || assert_counts(site.read(source), 0..10 * FILES));
    }
    let urls = each_file().map(|shard| format!("x={}", site.server.http(&format!("a/x-{shard}.npy"))));
    assert_together(&site, "a list", || assert_counts(numbers(&site.options().open_all(urls).unwrap()), 0..10 * FILES));
}

#[test]
fn the_shards_of_a_set_and_their_indexes() {
    let site = Site::new();
    let codec = if cfg!(feature = "lz4") { Compression::Lz4 } else { Compression::None };
    let packer = Packer::new().compress(codec).tile_rows(32).shard_size(1);
    packer.pack(&rows(), site.folder.path().join("a.bpk")).unwrap();
    assert_all_together(&site, "@a.bpk");
    assert_together(&site, "statistics", || {
        drop(site.options().open("s3://bucket/a.bpk").unwrap().stats("x").unwrap())
    });
}

#[test]
fn the_indexes_of_ragged_shards() {
    let site = Site::new();
    for (shard, ending) in each_file().flat_map(|shard| ["bin", "idx"].map(|ending| (shard, ending))) {
        write(
            &site,
            &format!("m/t-{shard}.{ending}"),
            fs::read(format!("{FIXTURES}/megatron/items.{ending}")).unwrap(),
        );
    }
    assert_together(&site, "Megatron", || {
        drop(site.options().open("s3://bucket/m/t-*.bin").unwrap().verify().unwrap())
    });
}

#[test]
#[cfg(feature = "zarr")]
fn the_chunks_of_zarr() {
    let site = Site::new();
    let array = r#"{"zarr_format": 2, "shape": [1920], "chunks": [16], "dtype": "<u4", "compressor": null,
        "fill_value": 0, "order": "C", "filters": null}"#;
    write(&site, "x.zarr/.zarray", array);
    for chunk in each_file() {
        write(&site, &format!("x.zarr/{chunk}"), Vec::from_iter((16 * chunk..).take(16).flat_map(u32::to_le_bytes)));
    }
    assert_together(&site, "reading", || assert_counts(site.read("s3://bucket/x.zarr"), 0..1920));
    assert_all_together(&site, "@x.zarr");
}

/// With a cache folder and without.
#[track_caller]
fn assert_converts_together(site: &Site, source: &str, with: fn(OpenOptions) -> OpenOptions) {
    for options in [site.options(), site.options().cache_dir("").pack_hint(false)].map(with) {
        assert_together(site, source, || assert!(assert_same(site, source, options)));
    }
}

#[test]
fn partitions_of_text() {
    let site = Site::new();
    each_file().for_each(|part| write(&site, &format!("t/a={}/b={part}/0.csv", part % 2), format!("y\n{part}\n")));
    assert_converts_together(&site, "@t", |options| options);
}

#[test]
#[cfg(feature = "parquet")]
fn the_commits_and_files_of_a_delta_table() {
    let (site, table) = (Site::new(), fs::read(format!("{FIXTURES}/tables/codecs.parquet")).unwrap());
    for part in each_file() {
        let metadata = r#"{"metaData": {"schemaString": "{\"fields\": []}", "partitionColumns": []}}"#;
        let action = if part % 4 == 3 { "remove" } else { "add" };
        let commit = format!(r#"{metadata} {{"{action}": {{"path": "{}.parquet"}}}}"#, part - part % 4 / 3);
        write(&site, &format!("d/_delta_log/{part:020}.json"), commit);
        write(&site, &format!("d/{part}.parquet"), &table);
    }
    assert_converts_together(&site, "@d", |options| options.fill(0.0));
}

#[test]
#[cfg(feature = "image")]
fn images_and_their_classes() {
    let (site, image) = (Site::new(), fs::read(format!("{FIXTURES}/images/palette.png")).unwrap());
    each_file().for_each(|row| write(&site, &format!("pets/{}/{row}.png", row / 2), &image));
    assert_converts_together(&site, "@pets", |options| options.image_size(4, 4));
}

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.level() == log::Level::Warn
    }

    fn log(&self, record: &log::Record) {
        WARNINGS.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

#[test]
#[cfg(feature = "deflate")]
fn warnings_and_the_first_fault_come_in_turn() {
    log::set_logger(&Warnings).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let (site, archive) = (Site::new(), fs::read(format!("{FIXTURES}/arrays/mixed.npz")).unwrap());
    (0..20).for_each(|part| write(&site, &format!("in-turn/{part}.npz"), &archive[..archive.len() >> (part % 8 / 7)]));
    // The later fault is found first.
    site.server.set_faults(|request| {
        std::thread::sleep(Duration::from_millis(if request.key.ends_with("/7.npz") { 100 } else { 0 }));
        None
    });
    let told = [format!("{}/", site.folder.path().display()), site.server.s3("")].map(|root| {
        let error = site.options().cache_dir("").open(format!("{root}in-turn")).unwrap_err().to_string();
        let warnings = WARNINGS.lock().unwrap().clone().into_iter().filter(|it| it.contains(&format!("{root}in-turn")));
        Vec::from_iter(warnings.chain([error]).map(|text| text.replace(&root, "")))
    });
    assert_eq!(told[0], told[1]);
    assert!(told[0].len() > 7 && told[0].last().unwrap().contains("/7.npz"), "{told:?}");
}

#[test]
fn a_stop_ends_the_wait_for_many_headers() {
    let (site, asked) = (Site::new(), Arc::new(AtomicUsize::new(0)));
    each_file().for_each(|shard| site.put(&format!("x-{shard}.npy"), 0..1));
    let counted = asked.clone();
    site.server.set_faults(move |request| {
        request.key.ends_with(".npy").then_some(Fault::Silence).filter(|_| !request.key.contains('*')).inspect(|_| {
            counted.fetch_add(1, SeqCst);
        })
    });
    let watcher = |_| if asked.load(SeqCst) > 8 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let opened: Result<Dataset, _> = bunchline::watch(watcher, || site.options().open("s3://bucket/x-*.npy"));
    assert!(matches!(opened, Err(Error::Stopped)), "{opened:?}");
}
