//! Parquet and Arrow files, as pyarrow and pandas write them.

use std::fs;

use bunchline::{ColumnKind, DType, Dataset, Error, OpenOptions, Result};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{assert_matches, assert_refused, expected, fixture, names, open_bytes};

/// One table, saved in several ways.
const SAMPLES: [&str; 6] =
    ["types.parquet", "codecs.parquet", "types.arrow", "lz4.feather", "zstd.arrows", "legacy.arrows"];
const EXTENDED: [&str; 2] = ["extended.parquet", "extended.arrow"];
const FAULTS: [&str; 2] = ["faults.parquet", "faults.arrow"];

fn open(options: OpenOptions, file: &str) -> Result<Dataset> {
    options.open(fixture("tables").join(file))
}

fn pick(options: OpenOptions, column: &str, file: &str) -> Result<Dataset> {
    options.open(format!("{column}={}", fixture("tables").join(file).display()))
}

fn bytes(file: &str) -> Vec<u8> {
    fs::read(fixture("tables").join(file)).unwrap()
}

/// A file with each `old` changed to `new`, which is as long.
fn replaced(file: &str, old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut bytes = bytes(file);
    let places = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at..].starts_with(old)));
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| bytes[at..at + new.len()].copy_from_slice(new));
    bytes
}

#[test]
fn numbers_and_lists_are_columns_and_the_rest_is_left_out() {
    let expected = expected("tables");
    for file in SAMPLES {
        let data = open_bytes(&bytes(file)).unwrap();
        assert_eq!(data.columns().len(), expected.len(), "{file}: {:?}", names(&data));
        for (name, entry) in &expected {
            let column = data.column(name).unwrap();
            assert_eq!(column.dtype(), entry["dtype"].as_str().unwrap().parse::<DType>().unwrap(), "{file}: {name}");
            assert_matches(column, entry);
        }
    }
}

#[test]
fn text_becomes_codes_in_sorted_order() {
    for (file, name) in SAMPLES.into_iter().flat_map(|file| ["text", "view", "category"].map(|name| (file, name))) {
        let data = pick(Dataset::options(), name, file).unwrap();
        assert_eq!(data.columns()[0].classes().unwrap(), ["a name of more than twelve bytes", "cat", "owl", "Élan"]);
        assert_eq!(data.columns()[0].read::<i64>().unwrap(), [2, 1, 0, 3, 2, 1, 0, 3, 2, 1, 0], "{file}: {name}");
    }
    for file in SAMPLES {
        assert_refused(open(Dataset::options().label("day"), file), &["\"day\"", "dates", "times="]);
    }
}

#[test]
fn a_frame_of_pandas_gives_features_and_labels_without_its_index() {
    let labelled = || Dataset::options().label("kind");
    let data = open(labelled(), "pandas.parquet").unwrap();
    assert_eq!(data.column("features").unwrap().read::<f32>().unwrap(), [0.5, 4.0, 1.5, 5.0, 2.5, 6.0]);
    assert_eq!(data.column("labels").unwrap().read::<i64>().unwrap(), [1, 2, 0]);
    for file in ["pandas.parquet", "pandas.csv"] {
        let fixed = open(labelled().classes(["z", "c", "b", "a"]), file).unwrap();
        assert_eq!(fixed.column("labels").unwrap().read::<i64>().unwrap(), [2, 1, 3]);
        assert_eq!(fixed.column("labels").unwrap().classes().unwrap(), ["z", "c", "b", "a"]);
        assert_refused(open(labelled().classes(["a", "b"]), file), &["\"c\"", "not among"]);
    }
}

#[test]
fn a_null_is_an_error_or_filled() {
    for file in FAULTS {
        for (column, row) in [("whole", "row 2"), ("real", "row 0"), ("list", "row 0")] {
            assert_refused(pick(Dataset::options(), column, file), &[row, column, "null", "--fill"]);
        }
        let data = open(Dataset::options().fill(-1.0).skip(["ragged"]), file).unwrap();
        assert_eq!(data.column("whole").unwrap().read::<i64>().unwrap(), [1, 2, -1, 9007199254740993]);
        assert_eq!(data.column("real").unwrap().read::<f32>().unwrap(), [-1.0, 0.5, 1.5, 2.5]);
        assert_eq!(data.column("list").unwrap().read::<i32>().unwrap(), [-1, -1, 1, 2, 3, -1, 5, 6]);
        assert_refused(pick(Dataset::options().fill(f64::NAN), "whole", file), &["row 2", "does not fit i64"]);
        assert_refused(pick(Dataset::options().fill(0.0), "text", file), &["row 1", "needs a class"]);
        let ragged = pick(Dataset::options().fill(0.0), "ragged", file).unwrap();
        assert_eq!(ragged.columns()[0].offsets().unwrap(), [0, 2, 4, 6, 9]);
    }
}

#[test]
fn a_shard_may_have_no_rows() {
    let shards = ["no_rows.parquet", "faults.parquet"].map(|file| fixture("tables").join(file));
    let data = Dataset::options().fill(0.0).skip(["ragged"]).open_all(shards).unwrap();
    assert_eq!((data.rows().unwrap(), data.column("list").unwrap().shape()), (4, &[4, 2][..]));
}

#[test]
fn a_tensor_is_flat_in_the_order_of_its_permutation() {
    for file in EXTENDED {
        let data = pick(Dataset::options(), "turned", file).unwrap();
        assert_eq!(data.columns()[0].shape(), [2, 6]);
        assert_eq!(data.columns()[0].read::<u8>().unwrap(), [0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11], "{file}");
    }
    let lies = [("[1,0]", "[1,1]", "impossible"), ("[2,3]", "[9,3]", "do not fit"), ("[2,3]", "[2;3]", "no readable")];
    for (truth, lie, words) in lies {
        assert_refused(open_bytes(&replaced("extended.arrow", truth.as_bytes(), lie.as_bytes())), &["damaged", words]);
    }
}

#[test]
fn times_are_kept_where_they_are_named_or_picked() {
    let times = ["day", "clock", "instant", "span"];
    for file in EXTENDED {
        let data = open(Dataset::options().times(times), file).unwrap();
        for name in times {
            assert_eq!(data.column(name).unwrap().read::<i64>().unwrap(), [0, 7], "{file}: {name}");
            assert_eq!(pick(Dataset::options(), name, file).unwrap().columns()[0].read::<i64>().unwrap(), [0, 7]);
        }
    }
    assert_eq!(names(&open(Dataset::options(), "extended.arrow").unwrap()), ["turned"]);
    // To Parquet, a duration is an integer.
    let data = open(Dataset::options(), "extended.parquet").unwrap();
    assert_eq!(names(&data), ["turned", "span"]);
    assert_eq!(data.column("span").unwrap().unit(), Some(bunchline::TimeUnit::Nanoseconds));
    assert_refused(open(Dataset::options().times(["text"]), "types.arrow"), &["\"text\"", "not times"]);
}

#[test]
fn a_codec_may_be_named_in_a_message_alone() {
    for file in ["old_lz4.arrows", "old_zstd.arrows"] {
        let values = open_bytes(&bytes(file)).unwrap().columns()[0].read::<i64>().unwrap();
        assert_eq!(values, Vec::from_iter((0..100).map(|row| row % 3)), "{file}");
    }
    assert_refused(open_bytes(&replaced("old_zstd.arrows", b"ZSTD", b"GZIP")), &["compressed with \"gzip\""]);
}

#[test]
fn the_total_of_rows_in_a_footer_is_right_or_0() {
    // The total is an i64 that comes just before the list of row groups.
    let with_total =
        |rows: u8| open_bytes(&replaced("extended.parquet", &[0x16, 4, 0x19, 0x1C], &[0x16, 2 * rows, 0x19, 0x1C]));
    assert_eq!(with_total(0).unwrap().column("span").unwrap().read::<i64>().unwrap(), [0, 7]);
    assert_refused(with_total(3), &["damaged", "do not add up"]);
}

#[test]
fn a_codec_that_is_not_read_is_named() {
    assert_refused(open(Dataset::options(), "brotli.parquet"), &["Brotli", "snappy"]);
}

#[test]
fn every_truncation_is_called_one() {
    let copy = tempfile::NamedTempFile::new().unwrap();
    for file in ["faults.parquet", "faults.arrow", "zstd.arrows"] {
        let length = fs::copy(fixture("tables").join(file), &copy).unwrap();
        for length in (12..length).rev() {
            copy.as_file().set_len(length).unwrap();
            assert_refused(Dataset::open(copy.path()), &["cut off"]);
        }
    }
}

#[test]
fn a_page_checksum_is_checked() {
    let mut file = bytes("codecs.parquet");
    let value = file.windows(8).position(|it| it == 1000i64.to_le_bytes()).unwrap();
    file[value] ^= 1;
    assert_refused(open_bytes(&file), &["damaged", "CRC"]);
}

/// A Parquet file of no rows, whose schema is `nodes` in Thrift's compact form.
fn parquet_schema(nodes: &[&[u8]]) -> Vec<u8> {
    let count = [0, 7, 14].map(|shift| (nodes.len() >> shift) as u8 & 0x7F | u8::from(shift < 14) << 7);
    let footer = [b"\x15\x02\x19\xFC", &count[..], &nodes.concat(), b"\x16\0\x19\x0C\0"].concat();
    [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

#[test]
fn past_a_limit_is_refused() {
    let (group, leaf) = (&b"\x35\0\x18\x01g\x15\x02\0"[..], &b"\x15\x02\x25\0\x18\x01x\0"[..]);
    assert_eq!(names(&open_bytes(&parquet_schema(&[group, leaf])).unwrap()), ["x"]);
    assert_refused(open_bytes(&parquet_schema(&[vec![group; 50_000], vec![leaf]].concat())), &["128 levels"]);
    assert_refused(open_bytes(&parquet_schema(&[vec![group], vec![leaf; 100_001]].concat())), &["100000 columns"]);
    assert_refused(open_bytes(b"PAR1....\xFF\xFF\xFF\x7FPAR1"), &["limit of 100 MiB"]);
    assert_refused(open_bytes(b"ARROW1\0\0\xFF\xFF\xFF\x7FARROW1"), &["limit of 100 MiB"]);

    let mut stream = bytes("zstd.arrows");
    let frames: Vec<_> = (0..stream.len()).filter(|&at| stream[at..].starts_with(b"\x28\xB5\x2F\xFD")).collect();
    frames.into_iter().for_each(|at| stream[at - 3] = 1);
    assert_refused(open_bytes(&stream), &["limit of 2 GiB"]);
}

#[test]
fn a_missing_dictionary_is_found_before_the_decoder_panics() {
    // The first page is a dictionary, which this makes an index page, to be skipped.
    let mut file = bytes("faults.parquet");
    assert_eq!(file[4..6], [0x15, 4]);
    file[5] = 2;
    assert_refused(open_bytes(&file), &["damaged", "dictionary that is missing"]);
}

#[test]
fn a_page_cannot_claim_more_than_its_column() {
    // The first page is a dictionary. Its header has its type, two sizes, and then its count, each after a tag.
    for (at, words) in [(7, "sizes"), (12, "dictionary")] {
        let mut file = bytes("faults.parquet");
        assert_eq!((file[at - 1], file[at] & 0x80), (0x15, 0));
        // The longer number takes the place of some values, so that the other pages stay where they are.
        file.drain(20..24);
        file.splice(at..=at, *b"\xFE\xFF\xFF\xFF\x03");
        assert_refused(open_bytes(&file), &["damaged", words]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn changed_bytes_give_an_error_or_readable_columns(
        sample in prop::sample::select([&SAMPLES[..], &EXTENDED].concat()),
        changes in prop::collection::vec((any::<usize>(), any::<u8>()), 1..4),
    ) {
        let mut file = bytes(sample);
        let length = file.len();
        for (at, byte) in changes {
            file[at % length] = byte;
        }
        let (copy, options) = (tempfile::NamedTempFile::new().unwrap(), Dataset::options().times(["day"]));
        fs::write(&copy, file).unwrap();
        let codes = ["text", "view", "category"].into_iter().filter(|_| SAMPLES.contains(&sample));
        match options.codes(codes).open(copy.path()) {
            // The damage is to the name of a column that was asked for.
            Err(Error::Column { kind: ColumnKind::Missing, .. }) => {}
            Ok(data) => data.columns().iter().for_each(|column| assert!(column.read_bytes().unwrap().len() < length)),
            Err(error) => prop_assert!(matches!(error, Error::Format { .. } | Error::Io { .. }), "{error}"),
        }
    }
}
