//! Conversions that are kept in a cache folder.

use std::fs;
use std::io::Write;
use std::ops::ControlFlow::{Break, Continue};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use bunchline::{CacheDir, Dataset, Device, Error, Loader, OpenOptions, Packer, Progress};

use crate::fixture;
use crate::scratch::Folder;

impl Folder {
    fn gzip(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes.as_ref()).unwrap();
        self.write(name, encoder.finish().unwrap())
    }

    /// `a` counts from 0.
    fn table(&self, rows: i64) -> PathBuf {
        self.write("t.csv", "a,b\n".to_owned() + &String::from_iter((0..rows).map(|row| format!("{row},1\n"))))
    }

    fn options(&self) -> OpenOptions {
        Dataset::options().cache_dir(self.path("cache"))
    }

    /// With these, a conversion fails.
    fn hit_only(&self) -> OpenOptions {
        self.options().temp_dir(self.path("absent"))
    }

    fn entries(&self) -> Vec<PathBuf> {
        CacheDir::new(self.path("cache")).entries().unwrap().into_iter().map(|entry| entry.path).collect()
    }
}

fn values(data: &Dataset) -> Vec<i64> {
    data.column("a").unwrap().read().unwrap()
}

/// All that a user can see of a dataset, or of its error.
fn observed(data: bunchline::Result<Dataset>) -> String {
    let order = |data: &Dataset| -> bunchline::Result<_> {
        let builder = Loader::builder(data).device(Device::Cpu).bunch_size(1).cache_rows(data.rows()? / 2);
        let loader = builder.columns([data.columns()[0].name(), "@row"]).build()?;
        let rows = loader
            .epoch()
            .take(50)
            .map(|bunch| bunch?.get("@row").unwrap().to_vec::<i64>())
            .collect::<Result<Vec<_>, _>>()?;
        Ok((rows, loader.state()))
    };
    let seen = data.map(|data| {
        let column = |it: &bunchline::Column| {
            format!("{:?}", (it.name(), it.dtype(), it.shape(), it.classes(), it.is_sparse(), it.read_bytes()))
        };
        let columns = Vec::from_iter(data.columns().iter().map(column));
        let (files, unchecked) = (Vec::from_iter(data.files()), data.verify().map(|it| it.unchecked));
        format!("{:?}", (columns, files, unchecked, order(&data), data.flatten().and_then(|flat| order(&flat))))
    });
    format!("{seen:?}")
}

#[test]
fn a_dataset_is_the_same_without_a_cache_on_a_miss_and_on_a_hit() {
    let folder = Folder::new();
    let cube = Dataset::from_vec("x", Vec::from_iter(0..6000u32), &[50, 40, 3]).unwrap();
    Packer::new().pack(&cube, folder.path("p.bpk")).unwrap();
    let npy =
        crate::npy_file("{'descr': '>u2', 'fortran_order': True, 'shape': (20, 3, 2), }\n", &Vec::from_iter(0..240));
    let made = [
        folder.gzip("p.bpk.gz", fs::read(folder.path("p.bpk")).unwrap()),
        folder.gzip("n.npy.gz", npy),
        folder.gzip("t.csv.gz", "a,town\n1,Rome\n2,Oslo\n3,Bern\n4,Oslo\n"),
    ];
    let tables = ["types.parquet", "codecs.parquet", "pandas.parquet", "no_rows.parquet", "pandas.csv", "lz4.feather"];
    let tables = tables.iter().chain(&["zstd.arrows"]).map(|name| fixture("tables").join(name));
    let arrays = ["deflated.npz", "sparse.npz"].map(|name| fixture("arrays").join(name));
    for (count, path) in made.into_iter().chain(tables).chain(arrays).enumerate() {
        let due = observed(Dataset::options().cache_dir("").open(&path));
        assert!(due.starts_with("Ok"), "{due}");
        assert_eq!(observed(folder.options().open(&path)), due, "{path:?}");
        assert_eq!(observed(folder.hit_only().open(&path)), due, "{path:?}");
        assert_eq!(folder.entries().len(), count + 1, "{path:?}");
    }
    for path in ["tables/types.arrow", "tables/faults.parquet", "arrays/mixed.npz"].map(fixture) {
        let due = observed(Dataset::open(&path));
        assert_eq!([(); 2].map(|()| observed(folder.options().open(&path))), [due.as_str(); 2]);
    }
    for entry in folder.entries() {
        assert_eq!(burn_pack::Reader::from_file(&entry).unwrap().into_tensors().unwrap().len(), 4);
    }
}

#[test]
fn a_file_that_needs_no_conversion_leaves_no_trace() {
    let folder = Folder::new();
    for name in ["arrays/stored.npz", "arrays/numpy.safetensors"] {
        assert_eq!(observed(folder.hit_only().open(fixture(name))), observed(Dataset::open(fixture(name))));
    }
    assert!(!folder.path("cache").exists());
}

#[test]
fn each_option_that_affects_a_conversion_gets_its_own_entry_up_to_a_limit() {
    let folder = Folder::new();
    let path = folder.write("t.csv", "a,b,town\n1,,Rome\n2,5,Oslo\n");
    let settings: [fn(OpenOptions) -> OpenOptions; 7] = [
        |it| it.fill(0.0),
        |it| it.fill(1.0),
        |it| it.skip(["b"]),
        |it| it.skip(["b"]).codes(["town"]),
        |it| it.skip(["b"]).label("town"),
        |it| it.skip(["b"]).label("a").codes(["town"]),
        |it| it.skip(["b"]).label("a").codes(["town"]).classes(["2", "1"]),
    ];
    for options in [folder.options(), folder.hit_only()] {
        for set in settings {
            assert_eq!(observed(set(options.clone()).open(&path)), observed(set(Dataset::options()).open(&path)));
        }
        let picked = options.open(format!("town={}", path.display())).unwrap();
        assert_eq!(picked.column("town").unwrap().classes().unwrap(), ["Oslo", "Rome"]);
        assert_eq!(folder.entries().len(), 8);
    }
    assert!(folder.options().open(&path).is_err());
    // The limit spares entries that a job may have made just now.
    folder.options().fill(2.0).open(&path).unwrap();
    assert_eq!(folder.entries().len(), 9);
    for entry in folder.entries() {
        fs::File::open(entry).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    folder.options().fill(3.0).open(&path).unwrap();
    assert_eq!(folder.entries().len(), 8);
}

#[test]
fn a_recursive_glob_does_not_take_entries_for_data() {
    let folder = Folder::new();
    folder.table(10);
    for _ in 0..2 {
        assert_eq!(folder.options().open(folder.path("**/*")).unwrap().columns().len(), 2);
    }
}

#[test]
fn an_entry_that_is_damaged_or_cut_while_open_is_mended_or_else_an_error() {
    for (rows, cut, share) in [(3000, true, 1), (3000, true, 4), (3000, false, 1), (3000, false, 4), (90_000, true, 1)]
    {
        let folder = Folder::new();
        let path = folder.table(rows);
        let open = || {
            let builder = Loader::builder(&folder.options().open(&path).unwrap()).device(Device::Cpu).bunch_size(50);
            builder.cache_rows(rows as u64 / share).columns(["a"]).build().unwrap()
        };
        let is_whole = |loader: &Loader| {
            let bunches: Result<Vec<_>, _> = loader.epoch().map(|bunch| bunch?["a"].to_vec::<i64>()).collect();
            let mut seen = bunches?.concat();
            seen.sort();
            Ok(seen == Vec::from_iter(0..rows))
        };
        let loader = open();
        let entry = fs::File::options().write(true).open(&folder.entries()[0]).unwrap();
        let length = entry.metadata().unwrap().len();
        match cut {
            true => entry.set_len(length / 3).unwrap(),
            false => entry.write_all_at(&[0xEE; 800], length / 3).unwrap(),
        }
        entry.set_modified(std::time::UNIX_EPOCH).unwrap();
        match (share, is_whole(&loader)) {
            (1, Err(Error::Changed { .. })) | (4, Ok(true)) => {}
            other => panic!("{rows} {cut} {other:?}"),
        }
        // Its own mending is no change.
        let loader = open();
        assert!(is_whole(&loader).unwrap() && is_whole(&loader).unwrap());
    }
}

#[test]
fn csv_shards_keep_the_types_that_they_decided_together() {
    let folder = Folder::new();
    let (whole, all) = (folder.write("0.csv", "a,b\n1,2\n"), folder.path("*.csv*"));
    let dtype = |options: OpenOptions, path| options.open(path).unwrap().column("a").unwrap().dtype().name();
    for (text, due) in [("a,b\n0.5,2\n", "f64"), ("a,b\n5,2\n", "i64")] {
        folder.gzip("1.csv.gz", text);
        assert_eq!([dtype(folder.options(), &whole), dtype(folder.options(), &all)], ["i64", due]);
        assert_eq!([dtype(folder.hit_only(), &whole), dtype(folder.hit_only(), &all)], ["i64", due]);
        assert_eq!(folder.entries().len(), 3);
    }
    fs::remove_file(&folder.entries()[2]).unwrap();
    assert_eq!((values(&folder.options().open(&all).unwrap()), folder.entries().len()), (vec![1, 5], 3));
}

#[test]
fn a_changed_file_is_converted_anew_even_with_its_old_size_and_time() {
    let (folder, mut open) = (Folder::new(), Vec::new());
    for value in 0..4 {
        let path = folder.write("t.csv", format!("a,b\n{value},1\n"));
        fs::File::options().write(true).open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        open.push(folder.options().open(&path).unwrap());
        assert_eq!(folder.entries().len(), 1);
    }
    assert_eq!(CacheDir::new(folder.path("cache")).clear(|_| true).unwrap().len(), 1);
    assert_eq!(Vec::from_iter(open.iter().flat_map(values)), [0, 1, 2, 3]);
    assert!(open.iter().all(|data| data.verify().is_ok()));
}

#[test]
fn no_cut_and_no_flipped_byte_reaches_the_user() {
    let folder = Folder::new();
    let path = folder.table(3);
    let due = observed(folder.options().open(&path));
    let entry = folder.entries().remove(0);
    let sound = fs::read(&entry).unwrap();
    let cuts = [0, 5, 300, sound.len() - 256, sound.len() - 1].map(|length| sound[..length].to_vec());
    let flip = |at: usize| [&sound[..at], &[sound[at] ^ 4], &sound[at + 1..]].concat();
    for damaged in cuts.into_iter().chain((0..sound.len()).step_by(29).map(flip)) {
        fs::write(&entry, damaged).unwrap();
        assert_eq!(observed(folder.options().open(&path)), due);
        assert_eq!(observed(folder.hit_only().open(&path)), due);
    }
}

#[test]
fn damaged_rows_are_mended_however_they_are_read() {
    let (folder, rows) = (Folder::new(), 10_000);
    let path = folder.table(rows);
    folder.options().open(&path).unwrap();
    let entry = fs::File::options().write(true).open(&folder.entries()[0]).unwrap();
    let sound = fs::read(&folder.entries()[0]).unwrap();
    let place = sound.chunks(8).position(|it| it == 7000i64.to_le_bytes()).unwrap() as u64 * 8;
    let damaged = || {
        entry.write_all_at(&[0xFF], place).unwrap();
        folder.options().open(&path).unwrap()
    };
    let epoch = |cache_rows| {
        let builder = Loader::builder(&damaged()).device(Device::Cpu).bunch_size(100).cache_rows(cache_rows);
        let loader = builder.build().unwrap();
        let bunches = loader.epoch().map(|bunch| bunch.unwrap().get("a").unwrap().to_vec::<i64>().unwrap());
        std::collections::BTreeSet::from_iter(bunches.flatten()).into_iter().collect()
    };
    let reads: [&dyn Fn() -> Vec<i64>; 3] = [&|| values(&damaged()), &|| epoch(10_000), &|| epoch(1000)];
    for read in reads {
        assert_eq!(read(), Vec::from_iter(0..rows));
        assert!(fs::read(&folder.entries()[0]).unwrap() == sound);
    }

    let [cleared, changed] = [damaged(), damaged()];
    fs::remove_file(&folder.entries()[0]).unwrap();
    assert_eq!(values(&cleared), Vec::from_iter(0..rows));
    folder.table(rows + 1);
    assert!(matches!(changed.column("a").unwrap().read::<i64>(), Err(Error::Changed { .. })));
}

#[test]
fn a_thread_waits_for_another_sees_its_progress_and_can_be_stopped() {
    let folder = Folder::new();
    let (path, folder) = (&folder.table(100), &folder);
    let is_far_along = || {
        let locks = glob::glob(folder.path("cache/*/*/lock").to_str().unwrap()).unwrap();
        locks.flatten().any(|lock| fs::metadata(lock).is_ok_and(|it| it.size() == 1))
    };
    std::thread::scope(|scope| {
        let mut patient = None;
        let meanwhile = |now: Progress| {
            if patient.is_none() && now.share > 0.6 && is_far_along() {
                let stop = |now: Progress| if now.share >= 0.5 { Break(()) } else { Continue(()) };
                let options = folder.hit_only();
                let hasty = scope.spawn(move || bunchline::watch(stop, || options.open(path)));
                assert!(matches!(hasty.join().unwrap(), Err(Error::Stopped)));
                patient = Some(scope.spawn(move || folder.hit_only().open(path)));
            }
            Continue(())
        };
        bunchline::watch(meanwhile, || folder.options().open(path)).unwrap();
        assert_eq!(values(&patient.unwrap().join().unwrap().unwrap()), Vec::from_iter(0..100));
    });
}

#[test]
fn formats_warn_only_in_ways_that_a_hit_repeats() {
    let root = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("src/format");
    let allowed = [
        "kept",
        "notes.rs",
        "options.rs",
        "table/options.rs",
        "burnpack/packed/publish.rs",
        "burnpack/packed/upload.rs",
        "tiledb",
    ];
    for path in glob::glob(root.join("**/*.rs").to_str().unwrap()).unwrap().flatten() {
        let may_log = allowed.iter().any(|name| path.starts_with(root.join(name)));
        assert!(may_log || !fs::read_to_string(&path).unwrap().contains("log::warn"), "{path:?}: use notes::warn");
    }
}
