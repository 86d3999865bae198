//! HDF5 and NetCDF-4 files that h5py and netCDF4 wrote.

use std::fs;

use bunchline::{DType, Dataset, Error, FormatKind, Result};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{assert_matches, assert_refused, expected, fixture, names, open_bytes};

fn bytes_of(name: &str) -> Vec<u8> {
    fs::read(fixture("hdf5").join(name)).unwrap()
}

fn pick(name: &str, file: &str) -> Result<Dataset> {
    Dataset::open(format!("{name}={}", fixture("hdf5").join(file).display()))
}

fn read(data: &Dataset, name: &str) -> Result<Vec<u8>> {
    data.columns().iter().find(|column| column.name() == name).unwrap().read_bytes()
}

fn places<'a>(bytes: &'a [u8], mark: &'a [u8]) -> impl DoubleEndedIterator<Item = usize> + 'a {
    (0..bytes.len()).filter(|&at| bytes[at..].starts_with(mark))
}

#[test]
fn every_array_is_what_its_library_reads() {
    for (file, arrays) in expected("hdf5") {
        let (data, arrays) = (Dataset::open(fixture("hdf5").join(&file)).unwrap(), arrays.as_object().unwrap());
        assert_eq!(data.columns().len(), arrays.len(), "{file}: {:?}", names(&data));
        for column in data.columns() {
            assert_eq!(column.dtype().name(), arrays[column.name()]["dtype"], "{file}: {column:?}");
            assert_matches(column, &arrays[column.name()]);
        }
    }
}

#[test]
fn a_name_picks_an_array_by_its_path() {
    assert_eq!(names(&pick("train/flags", "oldest.h5").unwrap()), ["train/flags"]);
    assert_refused(pick("flags", "oldest.h5"), &["NAME=PATH", "train/flags"]);
}

#[test]
fn what_is_not_read_is_left_out_or_named() {
    assert_eq!(names(&Dataset::open(fixture("hdf5/refused.h5")).unwrap()), ["bfloat", "x"]);
    let causes = [
        ("text", "holds text"),
        ("null", "no shape"),
        ("compound", "the fields \"a\", \"b\""),
        ("external", "\"oldest.h5\", which is not followed"),
        ("dangling", "\"/nothing\""),
        ("group/ring", "a group that holds it"),
        ("storage", "external storage"),
        ("ragged", "vary in length"),
        ("scaleoffset", "filter 6, \"scaleoffset\""),
        ("bzip2", "filter 307"),
        ("virtual", "virtual dataset"),
        ("latin", "not UTF-8"),
        ("twelve", "layout of bits"),
    ];
    for (name, cause) in causes {
        assert_refused(pick(name, "refused.h5"), &["refused.h5", name, cause]);
    }
}

#[test]
fn bfloat16_is_not_taken_for_float16() {
    let data = pick("bfloat", "refused.h5").unwrap();
    assert_eq!(data.columns()[0].dtype(), DType::BF16);
    assert_eq!(read(&data, "bfloat").unwrap(), [0x80, 0x3F, 0x20, 0xC0]);
}

#[test]
fn it_is_told_by_content_but_not_inside_a_tar_archive() {
    let bytes = bytes_of("filters.h5");
    assert_eq!(open_bytes(&bytes_of("latest.h5")).unwrap().columns().len(), 13);
    let (mut archive, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_ustar());
    header.set_size(bytes.len() as u64);
    archive.append_data(&mut header, "x.h5", &bytes[..]).unwrap();
    assert_refused(open_bytes(&archive.into_inner().unwrap()), &["tar archive"]);
    assert_refused(open_bytes(b"CDF\x02\0\0\0\0\0\0\0\0"), &["classic NetCDF", "nccopy"]);
}

#[test]
fn a_cut_file_is_called_one_before_and_after_opening() {
    let copy = tempfile::Builder::new().suffix(".h5").tempfile().unwrap();
    for (file, start) in [("oldest.h5", 1), ("latest.h5", 520), ("weather.nc", 1)] {
        let length = fs::copy(fixture("hdf5").join(file), &copy).unwrap();
        let data = Dataset::open(copy.path()).unwrap();
        for length in (start..length).rev().filter(|&it| it < start + 120 || (length - it) % 97 == 1) {
            copy.as_file().set_len(length).unwrap();
            assert_refused(Dataset::open(copy.path()), &["cut off"]);
        }
        let chunked = if file == "weather.nc" { "wind" } else { "growing" };
        assert!(matches!(read(&data, chunked), Err(Error::Changed { .. })), "{file}");
    }
}

#[test]
fn a_damaged_chunk_is_named() {
    let mut bytes = bytes_of("filters.h5");
    let stream = places(&bytes, b"\x78\x5E").next_back().unwrap();
    bytes[stream + 9] ^= 1;
    assert_refused(read(&open_bytes(&bytes).unwrap(), "gzip"), &["/x\"", "\"gzip\"", "chunk [2, 1]"]);
}

#[test]
fn opening_reads_no_index_and_a_lost_node_is_not_taken_for_unwritten_chunks() {
    let mut bytes = bytes_of("oldest.h5");
    // The root of the one index that has two levels, and its count of children.
    let root = places(&bytes, b"TREE\x01\x01\x02\0").next().unwrap();
    bytes[root + 6] = 1;
    let data = open_bytes(&bytes).unwrap();
    assert!(matches!(read(&data, "deep"), Err(Error::Format { kind: FormatKind::Damaged, .. })));
    assert_refused(read(&data, "deep"), &["\"deep\"", "index of chunks"]);
    read(&data, "growing").unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn changed_bytes_give_a_format_error_or_readable_columns(
        file in prop::sample::select(&["oldest.h5", "latest.h5", "filters.h5", "types.h5", "refused.h5", "weather.nc"]),
        changes in prop::collection::vec((any::<prop::sample::Index>(), 0..4usize, any::<u8>()), 1..4),
    ) {
        let mut bytes = bytes_of(file);
        // Most of a small file is unused zeros.
        let used = Vec::from_iter((0..bytes.len() - 4).filter(|&at| bytes[at] != 0));
        for (near, step, byte) in changes {
            bytes[near.get(&used) + step] = byte;
        }
        let outcome = open_bytes(&bytes).and_then(|data| {
            let mut small = data.columns().iter().filter(|it| it.shape().iter().all(|&axis| axis < 300));
            small.try_for_each(|it| it.read_bytes().map(drop))
        });
        if let Err(error) = outcome {
            prop_assert!(matches!(error, Error::Format { .. }), "{error}");
            // A panic in the crate is caught, but the hook has printed it by then.
            let message = error.to_string();
            prop_assert!(!message.contains("attempt to") && !message.contains(char::is_control), "{message}");
        }
    }
}
