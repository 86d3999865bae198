//! Ragged columns: making them, their views, and packing them.

use std::fs;

use bunchline::{Boundary, Compression, DType, Dataset, Element, Field, Packer, Tile};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::packed::{compressions, flat, sample};
use crate::packed_faults::flip;
use crate::{assert_refused, fixture};

pub fn rows_of<T: Element>(data: &Dataset, name: &str) -> Vec<Vec<T>> {
    let column = data.column(name).unwrap();
    assert!(column.is_ragged(), "{column:?}");
    (0..column.shape()[0]).map(|row| column.read_row(row).unwrap()).collect()
}

fn ragged<T: Element>(name: &str, rows: &[Vec<T>], entry_shape: &[usize]) -> Dataset {
    let (values, width) = (rows.concat(), entry_shape.iter().product::<usize>());
    let mut offsets = vec![0];
    rows.iter().for_each(|row| offsets.push(offsets[offsets.len() - 1] + (row.len() / width) as u64));
    let values = Tile::from_vec(values, offsets[rows.len()], width).unwrap();
    Dataset::from_ragged(name, values, &offsets, entry_shape).unwrap()
}

fn ids(row: usize) -> Vec<u16> {
    (0..row % 7 * 20).map(|nth| (row + nth) as u16).collect()
}

fn frames(row: usize) -> Vec<f32> {
    (0..row % 4 * 3).map(|nth| (row * nth) as f32).collect()
}

/// `ids` is `[?]`, `frames` is `[?, 3]`, and `y` is the row's number.
fn ragged_sample(rows: usize) -> Dataset {
    let ids = ragged("ids", &Vec::from_iter((0..rows).map(ids)), &[]);
    let frames = ragged("frames", &Vec::from_iter((0..rows).map(frames)), &[3]);
    Dataset::join([ids, frames, sample(rows).select(["y"]).unwrap()]).unwrap()
}

/// The numbers of the sample's rows that `data` has, each of which must be whole.
#[track_caller]
fn whole_rows(data: &Dataset) -> Vec<usize> {
    let rows = Vec::from_iter(data.column("y").unwrap().read::<i64>().unwrap().into_iter().map(|row| row as usize));
    assert!(rows_of::<u16>(data, "ids") == Vec::from_iter(rows.iter().copied().map(ids)));
    assert!(rows_of::<f32>(data, "frames") == Vec::from_iter(rows.iter().copied().map(frames)));
    rows
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(64) })]

    #[test]
    fn documents_lose_no_token_and_concat_undoes_them(tokens in prop::collection::vec(0u16..4, 0..200), cut in 0..200usize) {
        let shard = |part: &[u16]| Dataset::from_vec("t", part.to_vec(), &[part.len()]).unwrap();
        let data = Dataset::join(<[_; 2]>::from(tokens.split_at(cut.min(tokens.len()))).map(shard)).unwrap();
        let starting = Vec::from_iter(tokens.chunk_by(|_, next| *next != 0).map(Vec::from));
        let ending = Vec::from_iter(tokens.split_inclusive(|token| *token == 0).map(Vec::from));
        for (boundary, due) in [(Boundary::Start(0), starting), (Boundary::End(0), ending)] {
            let documents = data.documents("t", boundary).unwrap();
            prop_assert_eq!(rows_of::<u16>(&documents, "t"), due);
            prop_assert_eq!(&documents.concat("t", None).unwrap().columns()[0].read::<u16>().unwrap(), &tokens);
        }
    }

    #[test]
    fn any_window_of_separated_rows_is_right(rows in prop::collection::vec(prop::collection::vec(0..9, 0..5), 6..30), length in 1..7usize) {
        let due = Vec::from_iter(rows.iter().flat_map(|row| row.iter().copied().chain([-1])));
        let windows = ragged("t", &rows, &[]).concat("t", Some(-1)).unwrap().windows("t", length, 1).unwrap();
        prop_assert_eq!(windows.columns()[0].read::<i32>().unwrap(), Vec::from_iter(due.windows(length)).concat());
    }
}

#[test]
fn bad_offsets_name_their_row() {
    let make = |offsets: &[u64]| Dataset::from_ragged("x", flat(vec![1u8; 5]), offsets, &[]);
    assert_refused(make(&[0, 3, 2, 5]), &["row 1 ", "[3, 2]"]);
    assert_refused(make(&[0, 3, 6]), &["row 1 ", "5 entries"]);
    assert_refused(make(&[0, 3]), &["row 1 ", "no end"]);
    assert_refused(make(&[1, 5]), &["row 0 "]);
    assert_refused(make(&[]), &["row 0 "]);
}

#[test]
fn views_keep_rows_whole() {
    let data = ragged_sample(60);
    assert_eq!(whole_rows(&data.take([9, 3, 9]).unwrap()), [9, 3, 9]);
    let classes = Dataset::from_vec("class", Vec::from_iter((0..60u8).map(|row| row % 3)), &[60]).unwrap();
    let classed = Dataset::join([data.clone(), classes]).unwrap();
    let shares = [0.7, 0.3];
    for parts in
        [data.split(shares, 1), classed.split_groups("class", shares, 1), classed.split_stratified("class", shares, 1)]
    {
        let mut rows = whole_rows(&Dataset::join(parts.unwrap()).unwrap());
        rows.sort_unstable();
        assert_eq!(rows, Vec::from_iter(0..60));
    }
    let mix = Dataset::mix([(data.take(0..2).unwrap(), 1.0), (data.take(58..60).unwrap(), 2.0)]).unwrap();
    assert_eq!(whole_rows(&mix), [0, 1, 58, 59]);
}

#[test]
fn rows_of_one_length_join_ragged_ones_and_are_made_like_them() {
    let (uneven, even) =
        (ragged("x", &[vec![1i64], vec![]], &[]), Dataset::from_vec("x", vec![2i64, 3], &[1, 2]).unwrap());
    assert_eq!(
        rows_of::<i64>(&Dataset::join([even.clone(), uneven.clone()]).unwrap(), "x"),
        [vec![2, 3], vec![1], vec![]]
    );
    let like =
        |train: &Dataset, test: &Dataset| Dataset::options().like(train).join([bunchline::Input::Data(test.clone())]);
    assert_eq!(rows_of::<i64>(&like(&uneven, &even).unwrap(), "x"), [[2, 3]]);
    assert_refused(like(&even, &uneven), &["[?]", "[2]"]);
    let narrow = ragged("x", &[vec![1u8]], &[]);
    assert_eq!(rows_of::<u8>(&like(&narrow, &uneven).unwrap(), "x"), [vec![1], vec![]]);
    assert_refused(like(&narrow, &ragged("x", &[vec![1, 2], vec![], vec![300]], &[])), &["row 2 ", "300"]);
    assert_refused(Dataset::join([uneven, ragged("x", &[vec![1i64, 2]], &[2])]), &["[2, ?]", "[1, ?, 2]"]);
}

#[test]
fn statistics_and_classes_are_those_of_the_entries() {
    let stats = ragged("x", &[vec![1f32, 10.0, 3.0, 30.0], vec![], vec![5.0, 20.0]], &[2]).stats("x").unwrap();
    assert_eq!((stats.shape, stats.mean, stats.count), (vec![2], vec![3.0, 20.0], vec![3, 3]));
    let tags = ragged("x", &[vec![7u8, 5], vec![], vec![9]], &[]);
    assert_eq!(rows_of::<i64>(&tags.with_classes("x", ["9", "5", "7"]).unwrap(), "x"), [vec![2, 1], vec![], vec![0]]);
    assert_refused(tags.with_classes("x", ["5", "7"]), &["row 2 ", "\"9\""]);
}

#[test]
fn what_needs_one_shape_refuses_ragged_rows() {
    let data = ragged_sample(9);
    assert_refused(data.with_label("y"), &["\"ids\"", "ragged", "--skip"]);
    assert_refused(data.stack("both", ["ids", "y"]), &["ragged"]);
    assert_refused(data.flatten(), &["ragged"]);
    assert_refused(data.windows("ids", 2, 1), &["ragged", "concat"]);
    assert_refused(data.split_groups("ids", [0.5, 0.5], 0), &["ragged"]);
    assert_refused(data.split_stratified("ids", [0.5, 0.5], 0), &["ragged"]);
    assert_refused(data.documents("ids", Boundary::End(0)), &["ragged"]);
    assert_refused(data.column("ids").unwrap().read_bytes(), &["ragged"]);
    assert_refused(data.concat("y", None), &["no lists"]);
    assert_refused(data.concat("ids", Some(-1)), &["u16", "-1"]);
    assert_refused(data.concat("frames", Some(0)), &["separator"]);
    assert_eq!(rows_of::<u16>(&data.select(["ids", "y"]).unwrap().with_label("ids").unwrap(), "labels")[1], ids(1));
}

#[test]
fn packed_rows_come_back_in_every_form() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.bpk");
    for (compression, rows) in compressions().flat_map(|it| [0, 1, 16, 100].map(|rows| (it, rows))) {
        let packer = Packer::new().compress(compression);
        let packers = [packer.clone(), packer.clone().tile_rows(8).shard_size(3000), packer.shuffle(3)];
        for (nth, packer) in packers.iter().enumerate() {
            let shards = packer.pack(&ragged_sample(rows), &path).unwrap().shards;
            let data = Dataset::open(&path).unwrap();
            let (mut found, verified) = (whole_rows(&data), data.verify().unwrap());
            assert!(verified.damage.is_empty() && verified.unchecked.is_empty(), "{verified:?}");
            assert!(rows < 100 || (found.is_sorted(), shards.is_empty()) == (nth != 2, nth != 1));
            found.sort_unstable();
            assert_eq!(found, Vec::from_iter(0..rows));
        }
        let long = [vec![], Vec::from_iter(0..90_000u32), vec![1, 2, 3]];
        packers[0].pack(&ragged("x", &long, &[3]), &path).unwrap();
        assert!(rows_of::<u32>(&Dataset::open(&path).unwrap(), "x") == long);
    }
}

#[test]
fn a_writer_takes_ragged_rows_and_refuses_bad_ones_unharmed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.bpk");
    let fields = [Field::new("y", DType::U8, &[]).unwrap(), Field::new("x", DType::U8, &[2]).unwrap()];
    assert_refused(Packer::new().ragged_writer(&path, &fields, &["z"]), &["\"z\""]);
    let mut writer = Packer::new().tile_rows(2).ragged_writer(&path, &fields, &["x"]).unwrap();
    let columns: [&[u8]; 2] = [&[1, 2, 3], &[4, 5, 6, 7]];
    for _ in 0..3 {
        writer.append_ragged(3, &columns, &[&[0, 1, 1, 2]]).unwrap();
        assert_refused(writer.append_ragged(3, &columns, &[&[0, 2, 1, 2]]), &["row 1 ", "[2, 1]"]);
        assert_refused(writer.append_ragged(3, &columns, &[&[0, 1, 1, 1]]), &["from 0 to 1"]);
        assert_refused(writer.append_ragged(3, &columns, &[&[0, 2]]), &["2 offsets"]);
        assert_refused(writer.append(3, &columns), &["1 ragged"]);
    }
    writer.finish().unwrap();
    let due = vec![[vec![4, 5], vec![], vec![6, 7]]; 3].concat();
    assert_eq!(rows_of::<u8>(&Dataset::open(&path).unwrap(), "x"), due);
}

#[test]
fn damage_to_entries_names_their_rows() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.bpk");
    Packer::new().tile_rows(8).pack(&ragged_sample(50), &path).unwrap();
    let (bytes, row) = (fs::read(&path).unwrap(), ids(20));
    flip(&path, bytes.windows(2 * row.len()).position(|it| it == bytemuck::cast_slice::<_, u8>(&row)).unwrap(), 1);
    let data = Dataset::open(&path).unwrap();
    let damage = Vec::from_iter(data.verify().unwrap().damage.into_iter().map(|it| (it.column, it.rows)));
    assert_eq!(damage, [("ids".to_owned(), 16..24)]);
    assert_refused(data.column("ids").unwrap().read_row::<u16>(20), &["\"ids\"", "16"]);
}

/// These files are never written again: every release must read them.
#[test]
fn the_frozen_files_read_the_same_and_open_in_burn() {
    for (name, compression) in [("ragged.bpk", Compression::None), ("ragged-zstd-set.bpk", Compression::Zstd)] {
        if compressions().any(|it| it == compression) {
            assert_eq!(whole_rows(&Dataset::open(fixture("packed-v1").join(name)).unwrap()), Vec::from_iter(0..50));
        }
    }
    let path = fixture("packed-v1/ragged.bpk");
    let burn = burn_pack::Reader::from_file(&path).unwrap();
    let tensor = |name: &str| burn.tensor_data(&format!("bunchline/{name}/frames")).unwrap().to_vec();
    assert_eq!(tensor("lengths")[..12], *bytemuck::cast_slice::<u32, u8>(&[0, 1, 2]));
    assert_eq!(tensor("values"), bytemuck::cast_slice::<f32, u8>(&Vec::from_iter((0..50).flat_map(frames))));
    // Release 1 refuses a kind that it does not know.
    assert!(fs::read(path).unwrap().windows(15).any(|it| it == br#""kind":"ragged""#));
}
