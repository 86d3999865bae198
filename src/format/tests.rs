//! Columns that are used where they lie.

use std::path::{Path, PathBuf};

use crate::{Column, Dataset, OpenOptions};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// With these, any conversion fails.
fn without_temp_folder() -> OpenOptions {
    Dataset::options().temp_dir(fixture("missing"))
}

/// How many extents a column has, if the files under `home` hold its bytes at just those places.
fn extents_in(home: &Path, column: &Column) -> Option<usize> {
    let extents = column.source().extents().unwrap()?;
    let mut bytes = Vec::<u8>::new();
    for extent in &extents {
        assert!(extent.file.path().starts_with(home) && extent.len() > 0, "{extent:?}");
        let stored = std::fs::read(extent.file.path()).unwrap();
        // A converted copy goes by the path of its original.
        if extent.file.mapping().unwrap().bytes() != stored {
            return None;
        }
        bytes.extend(&stored[extent.bytes.start as usize..extent.bytes.end as usize]);
    }
    assert!(bytes == column.read_bytes().unwrap(), "{home:?}: {column:?}");
    Some(extents.len())
}

#[test]
fn packed_tiles_lie_in_their_files() {
    let home = fixture("release-1");
    for (name, shards) in [("plain.bpk", 1), ("sharded.bpk", 3)] {
        for column in without_temp_folder().open(home.join(name)).unwrap().columns() {
            assert_eq!(extents_in(&home, column), Some(shards), "{name}: {column:?}");
        }
    }
}

#[cfg(feature = "arrow")]
mod arrow {
    use super::*;

    #[test]
    fn plain_buffers_lie_in_the_file_and_only_the_others_are_converted() {
        let (path, converted) = (fixture("tables/types.arrow"), ["b1", "cents", "coded"]);
        for column in Dataset::open(&path).unwrap().columns() {
            assert_eq!(extents_in(&path, column), (!converted.contains(&column.name())).then_some(2), "{column:?}");
        }
        assert!(without_temp_folder().open(&path).is_err());
        assert_eq!(without_temp_folder().skip(converted).open(&path).unwrap().columns().len(), 14);
    }

    #[test]
    fn compressed_buffers_and_nulls_are_converted() {
        for name in ["tables/lz4.feather", "tables/faults.arrow"] {
            let data = Dataset::options().fill(0.0).skip((name == "tables/faults.arrow").then_some("ragged"));
            for column in data.open(fixture(name)).unwrap().columns() {
                assert_eq!(extents_in(&fixture(name), column), None, "{name}: {column:?}");
            }
        }
    }

    #[test]
    fn of_many_batches_only_tiny_buffers_are_converted() {
        let stream = std::fs::read(fixture("tables/one_batch.arrows")).unwrap();
        let (schema, rest) = stream.split_at(8 + bytemuck::pod_read_unaligned::<u32>(&stream[4..8]) as usize);
        let ((batch, end), file) = (rest.split_at(rest.len() - 8), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, [schema, &batch.repeat(300), end].concat()).unwrap();
        let data = Dataset::open(file.path()).unwrap();
        let [narrow, wide] = data.columns() else { panic!("{data:?}") };
        assert_eq!((extents_in(file.path(), narrow), extents_in(file.path(), wide)), (None, Some(300)));
        assert_eq!(narrow.read::<u8>().unwrap(), [0, 1, 2, 3].repeat(300));
        assert_eq!(wide.read::<u16>().unwrap(), Vec::from_iter(0..256).repeat(300));
    }
}

#[cfg(feature = "tiledb")]
mod tiledb {
    use super::*;

    fn unpack(name: &str) -> tempfile::TempDir {
        let (packed, folder) = (std::fs::read(fixture("tiledb").join(name)).unwrap(), tempfile::tempdir().unwrap());
        tar::Archive::new(flate2::read::GzDecoder::new(&packed[..])).unpack(&folder).unwrap();
        folder
    }

    #[test]
    fn long_runs_of_any_fragments_lie_in_their_files() {
        let folder = unpack("in_place.tar.gz");
        for (name, extents) in
            [("fragments", Some(6)), ("overwritten", Some(7)), ("long_rows", Some(6)), ("short_runs", None)]
        {
            let home = folder.path().join(name);
            let data = without_temp_folder().open(&home).unwrap();
            let column = &data.columns()[0];
            assert_eq!(extents_in(&home, column), extents, "{name}");
            assert!(column.read::<u8>().unwrap().into_iter().zip(0..).all(|(cell, at)| u32::from(cell) == at % 251));
        }
    }

    #[test]
    fn whatever_extents_an_array_names_hold_its_bytes() {
        let (folder, mut named) = (unpack("arrays.tar.gz"), Vec::new());
        for entry in folder.path().read_dir().unwrap().map(Result::unwrap) {
            let Ok(data) = without_temp_folder().open(entry.path()) else { continue };
            let dense = data.columns().iter().filter(|column| !column.is_sparse());
            named.extend(dense.filter_map(|column| extents_in(&entry.path(), column)).map(|_| entry.file_name()));
        }
        let has = |name: &str| named.iter().any(|it| it == name);
        assert!(["dense_1d", "big_tile_plain", "big_tile_unchunked", "from_numpy_3d"].into_iter().all(has));
        assert!(!["col_major", "filter_zstd", "fill_default"].into_iter().any(has));
    }

    #[test]
    fn the_search_for_extents_can_be_stopped() {
        let folder = unpack("in_place.tar.gz");
        let data = Dataset::open(folder.path().join("fragments")).unwrap();
        let stopped = crate::watch(|_| std::ops::ControlFlow::Break(()), || data.columns()[0].source().extents());
        assert!(matches!(stopped, Err(crate::Error::Stopped)), "{stopped:?}");
    }
}
