//! The whole read side, over a store that has no mappings and answers late.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::store::slow::Slow;
use crate::{Compression, Dataset, Device, Loader, OpenOptions, Packer, Result, Tail};

fn far(store: &Slow) -> OpenOptions {
    Dataset::options().in_store(Arc::new(store.clone()))
}

/// A column's name, shape and bytes.
type Contents = (String, Vec<u64>, Vec<u8>);

/// Those of every column, or the error's message.
fn contents(data: Result<Dataset>) -> Result<Vec<Contents>, String> {
    let small = |column: &&crate::Column| column.bytes() < 64 << 20;
    let read = |column: &crate::Column| Ok((column.name().into(), column.shape().into(), column.read_bytes()?));
    data.and_then(|data| data.columns().iter().filter(small).map(read).collect()).map_err(|error| error.to_string())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path())
}

#[test]
fn every_fixture_opens_the_same_without_a_mapping() {
    let (fixtures, unpacked) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"), tempfile::tempdir().unwrap());
    let arrays = std::fs::File::open(fixtures.join("tiledb/arrays.tar.gz")).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(arrays)).unpack(&unpacked).unwrap();
    let folders = ["arrays", "burnpack", "hdf5", "npy", "packed-v1", "tables"].map(|name| fixtures.join(name));
    let others = [fixtures.join("npy/f?.npy"), fixtures.join("packed-v1"), fixtures.join("missing")];
    let (store, mut opened) = (Slow::new(Duration::ZERO), 0);
    for path in folders.iter().flat_map(|folder| entries(folder)).chain(entries(unpacked.path())).chain(others) {
        let local = contents(Dataset::options().fill(0.0).open(&path));
        assert!(contents(far(&store).fill(0.0).open(&path)) == local, "{path:?}");
        assert!(store.take_round_trips() > 0, "{path:?}");
        opened += usize::from(local.is_ok());
    }
    assert!(opened > 35, "{opened}");
}

#[test]
fn a_far_store_gives_the_same_bunches_and_is_asked_ahead() {
    const ROWS: usize = 40_000;
    let folder = tempfile::tempdir().unwrap();
    let x = Dataset::from_vec("x", Vec::from_iter(0..64 * ROWS as u32), &[ROWS, 64]).unwrap();
    let data = Dataset::join([x, Dataset::from_vec("y", Vec::from_iter(0..ROWS as i64), &[ROWS]).unwrap()]).unwrap();
    let codecs = [Some(Compression::None), cfg!(feature = "zstd").then_some(Compression::Zstd)];
    for codec in codecs.into_iter().flatten() {
        let (path, store) = (folder.path().join(format!("{codec}.bpk")), Slow::new(Duration::from_millis(50)));
        assert_eq!(Packer::new().compress(codec).shard_size(6 << 20).pack(&data, &path).unwrap().shards.len(), 2);
        let (near, far) = (Dataset::open(&path).unwrap(), far(&store).open(&path).unwrap());
        let list = Vec::from_iter((0..ROWS as u64 / 2).map(|nth| nth * 7919 % ROWS as u64));
        for (subset, cache_rows) in [(false, 4096), (true, 4096), (false, ROWS as u64)] {
            let epoch = |data: &Dataset| {
                let data = if subset { data.take(&list[..]).unwrap() } else { data.clone() };
                let builder =
                    Loader::builder(&data).device(Device::Cpu).cache_rows(cache_rows).threads(1).tail(Tail::Short);
                let loader = builder.build().unwrap();
                store.take_round_trips();
                let bunches = loader.epoch().map(Result::unwrap);
                Vec::from_iter(bunches.map(|it| (it["x"].to_vec::<u32>().unwrap(), it["y"].to_vec::<i64>().unwrap())))
            };
            assert!(epoch(&near) == epoch(&far));
            // An epoch reads thousands of blocks.
            let waits = store.take_round_trips();
            assert!(waits <= 10, "{codec}, a cache of {cache_rows}: {waits} reads were not asked for ahead");
        }
    }
}
