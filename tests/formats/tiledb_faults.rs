//! TileDB arrays that are damaged, cut off or changed while open.

use std::fs;
use std::path::{Path, PathBuf};

use bunchline::{Dataset, Error, Result};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::tiledb::{arrays, files, rewrite};
use crate::{assert_refused, expected};

/// A changed domain can describe any size fairly, so large columns are not read.
fn read(array: &Path) -> Result<Vec<Vec<u8>>> {
    let data = Dataset::open(array)?;
    let small = data.columns().iter().filter(|column| column.shape().iter().product::<u64>() <= 1 << 20);
    small.map(|column| column.read_bytes()).collect()
}

fn with_bytes(folder: &Path) -> Vec<PathBuf> {
    files(folder).into_iter().filter(|file| file.metadata().unwrap().len() > 0).collect()
}

#[test]
fn a_file_that_is_cut_off_or_gone_is_an_error() {
    for name in ["dense_2d", "filter_chain", "sparse_consolidated_vacuumed"] {
        let arrays = arrays(name);
        let array = arrays.path(name);
        for file in with_bytes(&array) {
            let bytes = fs::read(&file).unwrap();
            for length in (0..bytes.len()).rev().step_by(bytes.len() / 40 + 1).chain([0]) {
                fs::write(&file, &bytes[..length]).unwrap();
                assert_refused(read(&array), &[file.to_str().unwrap()]);
            }
            fs::remove_file(&file).unwrap();
            assert_refused(read(&array), &[name]);
            fs::write(&file, bytes).unwrap();
        }
    }
}

#[test]
fn changed_bytes_give_an_error_or_readable_columns() {
    let (arrays, mut targets) = (arrays(""), Vec::new());
    for name in expected("tiledb").keys().filter(|name| !name.starts_with("refuse") && !name.starts_with("big")) {
        let array = arrays.path(name.split('/').next().unwrap());
        for file in with_bytes(&array) {
            // Its gzip would catch nearly every change.
            if file.parent().unwrap().ends_with("__schema") {
                rewrite(&file, |_| ());
            }
            targets.push((array.clone(), file));
        }
        read(&array).unwrap();
    }
    // Headers are at a file's start, and footers at its end.
    let place = prop_oneof![0..64isize, -512..0isize, any::<isize>()];
    let changes = prop::collection::vec((place, prop_oneof![0..3u8, Just(255), any::<u8>()]), 1..4);
    let config = ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() };
    let mut runner = TestRunner::new(ProptestConfig { failure_persistence: None, ..config });
    let outcome = runner.run(&(prop::sample::select(targets), changes), |((array, file), changes)| {
        let original = fs::read(&file).unwrap();
        let mut bytes = original.clone();
        changes.iter().for_each(|&(at, byte)| bytes[at.rem_euclid(original.len() as isize) as usize] = byte);
        fs::write(&file, bytes).unwrap();
        let outcome = std::panic::catch_unwind(|| read(&array));
        fs::write(&file, original).unwrap();
        if let Err(error) = outcome.unwrap() {
            prop_assert!(matches!(error, Error::Format { .. } | Error::Io { .. }), "{error}");
            prop_assert!(!error.to_string().contains(char::is_control), "{error:?}");
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_checksum_filter_catches_any_changed_value() {
    let arrays = arrays("filter_checksums");
    let array = arrays.path("filter_checksums");
    let right = read(&array).unwrap();
    for file in files(&array).into_iter().filter(|file| file.file_name().unwrap().len() == "a0.tdb".len()) {
        let original = fs::read(&file).unwrap();
        for at in (0..original.len()).step_by(37) {
            let mut bytes = original.clone();
            bytes[at] ^= 4;
            fs::write(&file, bytes).unwrap();
            assert!(read(&array).ok().is_none_or(|read| read == right), "{file:?}, byte {at}");
        }
        fs::write(&file, original).unwrap();
    }
}

#[test]
fn a_file_cut_after_opening_is_an_error_not_a_crash() {
    for name in ["dense_2d", "filter_zstd", "sparse_default"] {
        for read_before in [false, true] {
            let arrays = arrays(name);
            let data = arrays.dataset(name).unwrap();
            if read_before {
                data.columns()[0].read_bytes().unwrap();
            }
            let file = files(&arrays.path(name)).into_iter().find(|file| file.ends_with("a0.tdb")).unwrap();
            fs::write(&file, "").unwrap();
            assert!(matches!(data.columns()[0].read_bytes(), Err(Error::Changed { path, .. }) if path == file));
        }
    }
}
