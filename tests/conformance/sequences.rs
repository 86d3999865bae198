//! Packed sequences, against the documents that they were made from.

use bunchline::{Boundary, DType, Dataset, Tail, Tile, col};

use crate::support::*;

const LENGTH: usize = 32;

fn offsets(lengths: &[u64]) -> Vec<u64> {
    (0..=lengths.len()).map(|row| lengths[..row].iter().sum()).collect()
}

/// Each token is its place among all, counted from 1, and each entry has `width` copies of it.
fn documents(name: &str, lengths: &[u64], width: &[usize]) -> Dataset {
    let (tokens, elements) = (lengths.iter().sum::<u64>(), width.iter().product());
    let values = (1..=tokens as i32).flat_map(|token| std::iter::repeat_n(token, elements)).collect();
    Dataset::from_ragged(name, Tile::from_vec(values, tokens, elements).unwrap(), &offsets(lengths), width).unwrap()
}

fn lengths() -> Vec<u64> {
    noise(5, 400).iter().map(|&byte| u64::from(byte) % if byte % 7 == 0 { 100 } else { 19 }).collect()
}

fn read<T: bunchline::Element>(data: &Dataset, name: &str) -> Vec<T> {
    data.column(name).unwrap().read().unwrap()
}

/// The labels and the mask that its other columns call for.
#[track_caller]
fn assert_labels(data: &Dataset) {
    let (ids, positions) = (read::<i32>(data, "ids"), read::<i64>(data, "position_ids"));
    let labels = Vec::from_iter(ids.iter().zip(positions).map(|(&id, at)| if at == 0 { -100 } else { i64::from(id) }));
    let alone = data.select(["ids"]).unwrap();
    let column = alone.column("ids").unwrap();
    assert_eq!(column.packed_labels().unwrap().unwrap().read::<i64>().unwrap(), labels);
    let mask = Vec::from_iter(ids.iter().map(|&id| u8::from(id != 0)));
    assert_eq!(column.packed_mask().unwrap().unwrap().read::<u8>().unwrap(), mask);
}

#[test]
fn every_token_is_in_one_row_and_only_long_documents_are_cut() {
    let (lengths, starts) = (lengths(), offsets(&lengths()));
    let data = Dataset::join([documents("ids", &lengths, &[]), documents("labels", &lengths, &[]), ids(400)]).unwrap();
    let (packed, packing) = data.pack_sequences_with("ids", LENGTH, [("ids", -7.0)]).unwrap();
    let names = Vec::from_iter(packed.columns().iter().map(|column| column.name()));
    assert_eq!(names, ["ids", "labels", "position_ids", "segment_ids"]);
    let (ids, labels) = (read::<i32>(&packed, "ids"), read::<i32>(&packed, "labels"));
    let (positions, segments) = (read::<i64>(&packed, "position_ids"), read::<i32>(&packed, "segment_ids"));
    let mut tokens = Vec::new();
    for (at, &id) in ids.iter().enumerate() {
        if id == -7 {
            assert_eq!((labels[at], positions[at], segments[at]), (-100, 0, 0));
            continue;
        }
        let place = id as u64 - 1;
        let position = (place - starts[starts.partition_point(|&start| start <= place) - 1]) % LENGTH as u64;
        let before = if at % LENGTH == 0 { 0 } else { segments[at - 1] };
        assert_eq!((labels[at], positions[at], segments[at]), (id, position as i64, before + i32::from(position == 0)));
        assert!(position == 0 || ids[at - 1] == id - 1);
        tokens.push(place);
    }
    tokens.sort();
    assert_eq!(tokens, Vec::from_iter(0..starts[400]));
    let count = |which: fn(u64) -> bool| lengths.iter().filter(|&&length| which(length)).count() as u64;
    assert_eq!((packing.documents, packing.empty, packing.split), (400, count(|it| it == 0), count(|it| it > 32)));
    assert_eq!((packing.tokens, packing.padding), (starts[400], ids.len() as u64 - starts[400]));
    assert!(packing.empty > 0 && packing.split > 0 && packing.padding_share() < 0.02);
}

#[test]
fn packed_rows_are_fed_resident_and_streamed() {
    let data = Dataset::join([documents("ids", &lengths(), &[]), documents("frames", &lengths(), &[3])]).unwrap();
    let packed = data.pack_sequences("ids", LENGTH).unwrap();
    let plain = |column: &bunchline::Column| Plain {
        name: column.name().into(),
        dtype: column.dtype(),
        rows: column.shape()[0] as usize,
        row_shape: column.shape()[1..].iter().map(|&axis| axis as usize).collect(),
        bytes: column.read_bytes().unwrap(),
    };
    let expected = Vec::from_iter(packed.columns().iter().map(plain));
    for cache_rows in [1000, 24] {
        let columns = ["ids", "frames", "position_ids", "segment_ids", "@row"].map(col);
        let fed = loader(&packed).columns(columns).bunch_size(8).cache_rows(cache_rows).tail(Tail::Short);
        assert_epoch(&fed.build().unwrap(), &expected);
    }
}

#[test]
fn reads_may_end_within_a_row_and_within_an_entry() {
    // A column is read in steps of 256 KiB, which neither rows of 1,001 nor entries of 12 bytes divide.
    let lengths = Vec::from_iter(noise(1, 800).into_iter().map(u64::from));
    let data = Dataset::join([documents("ids", &lengths, &[]), documents("frames", &lengths, &[3])]).unwrap();
    let packed = data.pack_sequences("ids", 1001).unwrap();
    assert_eq!(
        read::<i32>(&packed, "frames"),
        Vec::from_iter(read(&packed, "ids").iter().flat_map(|&id: &i32| [id; 3]))
    );
    assert_labels(&packed);
}

#[test]
fn labels_follow_subsets_mixes_and_files() {
    let packed = documents("ids", &lengths(), &[]).pack_sequences("ids", LENGTH).unwrap();
    let other = documents("ids", &[32, 32, 5, 40], &[]).pack_sequences("ids", LENGTH).unwrap();
    let part = packed.split([0.6, 0.4], 1).unwrap().remove(1);
    let mix = Dataset::mix([(part.clone(), 1.0), (other, 2.0)]).unwrap();
    for data in [&packed, &part, &part.take([9, 2, 2]).unwrap(), &mix, &mix.take(3..50).unwrap()] {
        assert_labels(data);
    }

    let folder = tempfile::tempdir().unwrap();
    let saved = |data: &Dataset, name: &str| {
        bunchline::Packer::new().pack(data, folder.path().join(name)).unwrap();
        folder.path().join(name)
    };
    let paths = [saved(&packed, "a.bpk"), saved(&part, "b.bpk")];
    assert_labels(&Dataset::open(&paths[0]).unwrap());
    assert_labels(&Dataset::open_all(&paths).unwrap().take(5..150).unwrap());
    let unpacked = Dataset::from_vec("ids", vec![0i32; LENGTH], &[1, LENGTH]).unwrap();
    let like = Dataset::options().like(&unpacked).open(&paths[0]).unwrap();
    let bare = Dataset::open(saved(&packed.select(["ids"]).unwrap(), "c.bpk")).unwrap();
    for lost in [Dataset::join([packed.clone(), bare.clone()]).unwrap(), bare, like, packed.flatten().unwrap()] {
        assert_fails(lost.column("ids").unwrap().packed_labels().unwrap(), &["ids", "segment_ids"]);
    }
}

#[test]
fn a_row_that_was_never_packed_is_one_piece_of_a_mix() {
    let plain = Dataset::from_vec("ids", vec![5i32, 6, 7, 8], &[1, 4]).unwrap();
    assert!(plain.column("ids").unwrap().packed_labels().is_none());
    let packed = documents("ids", &[2, 1], &[]).pack_sequences("ids", 4).unwrap();
    let mix = Dataset::mix([(plain, 1.0), (packed, 1.0)]).unwrap();
    let labels = mix.column("ids").unwrap().packed_labels().unwrap().unwrap();
    assert_eq!((labels.dtype(), labels.read::<i64>().unwrap()), (DType::I64, vec![-100, 6, 7, 8, -100, 2, -100, -100]));
}

#[test]
fn padding_is_never_taken_for_entries() {
    let lists = documents("ids", &[2, 1], &[]);
    let packed = lists.pack_sequences("ids", 4).unwrap().select(["ids"]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("packed.bpk");
    bunchline::Packer::new().pack(&packed, &path).unwrap();
    let fed = |data: &Dataset, column| loader(data).columns([column]).bunch_size(1).build().map(drop);
    for data in [packed, Dataset::open(&path).unwrap()] {
        let outcomes = [
            ("multi_hot", fed(&data, col("ids").multi_hot(4))),
            ("unpadded", fed(&data, col("ids").unpadded())),
            ("concat", data.concat("ids", None).map(drop)),
            ("pack_sequences", data.pack_sequences("ids", 8).map(drop)),
            ("documents", data.flatten().unwrap().documents("ids", Boundary::End(2)).map(drop)),
            ("join", Dataset::join([lists.clone(), data.clone()]).map(drop)),
            ("like", Dataset::options().like(&lists).open(&path).map(drop)),
        ];
        let is_refused = |it: &bunchline::Result<()>| it.as_ref().is_err_and(|it| it.to_string().contains("padding"));
        let passed = Vec::from_iter(outcomes.iter().filter(|(_, outcome)| !is_refused(outcome)));
        assert!(passed.is_empty(), "{passed:?}");
    }
}

#[test]
fn what_cannot_be_packed_is_refused() {
    let data = documents("ids", &[2, 3, 4], &[]);
    let beside = |name, lengths: &[u64]| {
        Dataset::join([data.clone(), documents(name, lengths, &[])]).unwrap().pack_sequences("ids", 8)
    };
    assert_fails(beside("mask", &[2, 4, 3]), &["mask", "row 1", "is 4", "is 3"]);
    assert_fails(beside("mask", &[2, 3]), &["mask", "2 rows"]);
    assert_fails(beside("position_ids", &[2, 3, 4]), &["position_ids", "leave it out"]);
    assert_fails(data.pack_sequences("ids", 0), &["from 1"]);
    assert_fails(data.pack_sequences("ids", usize::MAX), &["2^24"]);
    assert_fails(data.pack_sequences_with("ids", 8, [("ids", 0.5)]), &["i32", "0.5"]);
    assert_fails(ids(9).pack_sequences("id", 8), &["documents"]);
    assert_eq!(documents("ids", &[0, 0], &[]).pack_sequences("ids", 8).unwrap().rows().unwrap(), 0);
}
