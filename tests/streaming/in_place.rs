//! Streamed rows that the CPU gathers where they lie.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use bunchline::{Compression, Dataset, Device, Error, Loader, LoaderBuilder, Packer, Tail};

use crate::data::{self, HEADER_BYTES, numbered, numbered_files};
use crate::ranks::world;
use crate::{assert_accounted, epoch, next, saved, take};

fn on_cpu(data: &Dataset) -> LoaderBuilder {
    Loader::builder(data).device(Device::Cpu).direct(true)
}

/// The rows of two ranks that stop after five steps, of three that resume, and of their next epoch.
fn run(settings: LoaderBuilder, is_direct: bool) -> Vec<Vec<u64>> {
    let first = world(&settings, 2);
    let mut bunches = Vec::from_iter(first.iter().flat_map(|loader| take(&mut loader.epoch(), 5)));
    for loader in world(&settings.resume(saved(&first[0])), 3) {
        assert_eq!((loader.is_resident(), loader.route().is_direct()), (false, is_direct), "{}", loader.route());
        bunches.extend([epoch(&loader), epoch(&loader)].concat());
    }
    bunches
}

#[test]
fn ranks_resume_subsets_weights_shards_and_packed_files_give_the_rows_of_a_copy() {
    let (folder, shards) = numbered_files(&[900, 0, 1, 1000, 1100]);
    let packed = |name: &str, compression, rows| {
        Packer::new().compress(compression).tile_rows(rows).pack(&shards, folder.path().join(name)).unwrap();
        Dataset::open(folder.path().join(name)).unwrap()
    };
    let cases = [
        (shards.clone(), true),
        (numbered(3001), true),
        (shards.take(700..2900).unwrap(), true),
        (packed("plain.bpk", Compression::None, 7), true),
        #[cfg(feature = "lz4")]
        (packed("lz4.bpk", Compression::Lz4, 100), false),
        (shards.split([0.8, 0.2], 3).unwrap().remove(0), false),
    ];
    for (data, is_direct) in cases {
        let settings =
            on_cpu(&data).columns(["x", "y", "@row", "@mask"]).bunch_size(32).cache_rows(200).tail(Tail::Pad);
        for settings in [settings.clone(), settings.clone().shuffle(false), settings.weights("y")] {
            assert_eq!(run(settings.clone(), is_direct), run(settings.direct(false), false));
        }
    }
}

#[test]
fn the_route_says_why_a_column_is_copied() {
    let (folder, data) = numbered_files(&[1000]);
    let route = |settings: LoaderBuilder| settings.bunch_size(8).cache_rows(64).build().unwrap().route().to_string();
    assert_eq!(route(on_cpu(&data)), "direct (the rows are gathered where they lie)");
    assert!(route(Loader::builder(&data).device(Device::Cpu)).contains("only with direct"));
    assert!(route(on_cpu(&data).columns(["y", "@row"])).contains("but \"@row\" is copied"));
    assert!(route(on_cpu(&data.take([5, 3, 9].repeat(99)).unwrap())).starts_with("copied (\"x\" and 1 more are"));
    let path = folder.path().join("long.npy");
    data::sparse(&path, 1 << 20, 100);
    assert!(route(on_cpu(&Dataset::open(path).unwrap())).contains("blocks are too short"));
}

#[test]
fn a_file_that_changes_is_named() {
    let (folder, data) = numbered_files(&[1000, 1000]);
    let file = File::options().write(true).open(folder.path().join("y-1.npy")).unwrap();
    let loader = || on_cpu(&data).bunch_size(50).cache_rows(200).slab_bunches(1).threads(2).build().unwrap();
    let (started, unstarted) = (loader(), loader());
    let is_named = |error: Error| matches!(error, Error::Changed { .. }) && error.to_string().contains("y-1.npy");
    let mut running = started.epoch();
    take(&mut running, 3);
    file.set_modified(SystemTime::now()).unwrap();
    assert!(is_named(std::iter::from_fn(|| next(&mut running)).find_map(Result::err).unwrap()));
    drop((running, started));
    file.set_len(HEADER_BYTES).unwrap();
    assert!(is_named(next(&mut unstarted.epoch()).unwrap().unwrap_err()));
}

#[test]
fn a_damaged_row_is_never_delivered() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("y.bpk");
    // The first stays mapped in, and the second is let go as fills pass.
    for (rows, shuffle) in [(6000, true), (100_000, false)] {
        let data = numbered(rows).select(["y"]).unwrap();
        Packer::new().compress(Compression::None).tile_rows(100).pack(&data, &path).unwrap();
        let loader =
            || on_cpu(&Dataset::open(&path).unwrap()).shuffle(shuffle).bunch_size(500).cache_rows(5000).build();
        assert_accounted(&epoch(&loader().unwrap()), 0, rows);
        let at = fs::read(&path).unwrap().as_chunks().0.iter().position(|&word| word == (rows - 150).to_le_bytes());
        File::options().write(true).open(&path).unwrap().write_all_at(&[0xFF], at.unwrap() as u64 * 8 + 7).unwrap();
        let loader = loader().unwrap();
        let mut bunches = Vec::from_iter(loader.epoch());
        assert!(loader.route().is_direct() && matches!(bunches.pop(), Some(Err(Error::Damaged { .. }))));
        assert!(bunches.into_iter().flat_map(|bunch| data::numbers(&bunch.unwrap()).unwrap()).all(|row| row < rows));
        fs::remove_file(&path).unwrap();
    }
}
