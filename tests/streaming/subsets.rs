//! Splits, subsets and flattened data through a loader.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;

use bunchline::{Compression, Dataset, Error, Packer, Tail};

use crate::data::{numbered, numbered_files};
use crate::ranks::world;
use crate::{assert_refused, builder, epoch, next, saved, take};

fn rows(data: &Dataset) -> Vec<u64> {
    data.column("y").unwrap().read().unwrap()
}

#[test]
fn ranks_that_resume_deliver_each_row_of_a_subset_once() {
    let (_folder, data) = numbered_files(&[900, 0, 1000, 1100]);
    let parts = data.split([0.8, 0.2], 3).unwrap();
    let list = Vec::from_iter((0..500).map(|nth| nth * nth % 3000));
    assert_eq!(rows(&data.take(&list[..]).unwrap()), list);
    for subset in [parts[0].split([0.5, 0.5], 3).unwrap().remove(1), parts[1].clone(), data.take(list).unwrap()] {
        let mut expected = rows(&subset);
        expected.sort_unstable();
        for cache_rows in [3000, 64] {
            let settings = builder(&subset).columns(["x", "y", "@row"]).bunch_size(16).tail(Tail::Short);
            let (settings, mut seen) = (settings.cache_rows(cache_rows), Vec::new());
            let first = world(&settings, 2);
            seen.extend(first.iter().flat_map(|loader| take(&mut loader.epoch(), 7)).flatten());
            seen.extend(world(&settings.resume(saved(&first[0])), 3).iter().flat_map(epoch).flatten());
            seen.sort_unstable();
            assert_eq!(seen, expected);
        }
    }
}

#[test]
fn flattened_sequences_are_delivered_by_token() {
    let (_folder, data) = numbered_files(&[40, 60]);
    for sequences in [data.clone(), data.split([0.7, 0.3], 0).unwrap().remove(1)] {
        let values = sequences.column("x").unwrap().read::<u32>().unwrap();
        let expected = rows(&sequences).into_iter().flat_map(|y| (0..3).map(move |nth| (y as i64 * 3 + nth, y)));
        let expected = Vec::from_iter(expected.zip(values));
        for cache_rows in [300, 16] {
            let settings = builder(&sequences.flatten().unwrap()).columns(["@row", "y", "x"]).bunch_size(8);
            let (settings, mut seen) = (settings.tail(Tail::Short).cache_rows(cache_rows), Vec::new());
            let first = world(&settings, 3);
            let mut bunches = Vec::from_iter(first.iter().flat_map(|loader| loader.epoch().take(2)));
            bunches.extend(world(&settings.resume(saved(&first[0])), 2).iter().flat_map(|loader| loader.epoch()));
            for bunch in bunches.into_iter().map(Result::unwrap) {
                let keys = bunch["@row"].to_vec::<i64>().unwrap().into_iter().zip(bunch["y"].to_vec::<u64>().unwrap());
                seen.extend(keys.zip(bunch["x"].to_vec::<u32>().unwrap()));
            }
            seen.sort_unstable();
            assert_eq!(seen, expected);
        }
    }
}

#[test]
fn a_split_follows_from_the_seed_and_a_state_knows_it() {
    let (_folder, files) = numbered_files(&[700, 1300]);
    let valid = |data: &Dataset, seed| data.split([1800.0, 200.0], seed).unwrap().remove(1);
    assert_eq!(rows(&valid(&files, 1)), rows(&numbered(2000).split([0.9, 0.1], 1).unwrap()[1]));
    assert!(rows(&valid(&files, 1)).is_sorted());
    let state = saved(&builder(&valid(&files, 1)).bunch_size(8).build().unwrap());
    assert_refused(builder(&valid(&files, 2)).bunch_size(8).resume(state).build(), &["other values"]);
}

#[test]
fn a_group_is_never_on_both_sides() {
    let speakers: [fn(u64) -> u64; 3] = [|row| row / 300, |row| row * 7 % 10, |row| (row * row / 900_000).min(9)];
    for (speaker, seed) in speakers.into_iter().flat_map(|speaker| (0..8).map(move |seed| (speaker, seed))) {
        let split = |groups: Dataset| {
            let parts = Dataset::join([numbered(3000), groups]).unwrap().split_groups("g", [0.9, 0.1], seed).unwrap();
            [rows(&parts[0]), rows(&parts[1])]
        };
        let parts = split(Dataset::from_vec("g", (0..3000).map(|row| speaker(row) as u8).collect(), &[3000]).unwrap());
        let [train, valid] = parts.each_ref().map(|rows| BTreeSet::from_iter(rows.iter().map(|&row| speaker(row))));
        assert!(train.is_disjoint(&valid) && (1..=3).contains(&valid.len()), "{train:?} {valid:?}");
        assert_eq!(BTreeSet::from_iter(parts.concat()).len(), 3000);
        assert_eq!(parts[0].len() + parts[1].len(), 3000);
        // Zeros of both signs are one group.
        let float = |row| if speaker(row) == 0 && row % 2 == 0 { -0.0 } else { speaker(row) as f32 };
        assert_eq!(split(Dataset::from_vec("g", (0..3000).map(float).collect(), &[3000]).unwrap()), parts);
    }
}

#[test]
fn a_split_by_group_is_permanent() {
    assert_eq!(rows(&numbered(12).split_groups("y", [0.75, 0.25], 7).unwrap()[1]), [0, 2, 3]);
}

#[test]
fn bad_shares_are_refused() {
    let data = numbered(10);
    assert_refused(data.split([0.8, 0.1], 0), &["0.9", "add up to 1", "10 rows"]);
    assert_refused(data.split([1.5, -0.5], 0), &["-0.5"]);
    assert_refused(data.split([f64::NAN], 0), &["NaN"]);
    assert_refused(data.split([], 0), &["not 0"]);
    assert_refused(data.split_groups("speaker", [0.5, 0.5], 0), &["speaker", "no such column"]);
}

#[test]
fn a_subset_notices_a_file_that_was_cut() {
    for thin in [false, true] {
        let (folder, data) = numbered_files(&[40_000]);
        let subset = if thin {
            data.take(Vec::from_iter((0..20).rev().map(|nth| nth * 2000)))
        } else {
            data.take([7, 9, 39_999])
        };
        let loader = builder(&subset.unwrap()).bunch_size(1).build().unwrap();
        File::options().write(true).open(folder.path().join("x-0.npy")).unwrap().set_len(4096).unwrap();
        assert!(matches!(next(&mut loader.epoch()), Some(Err(Error::Changed { .. }))));
    }
}

#[test]
fn damage_matters_only_in_the_rows_that_are_taken() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("y.bpk");
    let data = numbered(60_000).select(["y"]).unwrap();
    Packer::new().compress(Compression::None).tile_rows(100).pack(&data, &path).unwrap();
    let at = std::fs::read(&path).unwrap().as_chunks().0.iter().position(|&word| word == 30_150u64.to_le_bytes());
    File::options().write(true).open(&path).unwrap().write_all_at(&[0xFF], at.unwrap() as u64 * 8).unwrap();
    let data = Dataset::open(&path).unwrap();
    let thin = |first: u64, count| Vec::from_iter((0..count).map(|nth| first + nth * 1500));
    for good in [vec![30_000, 30_099, 30_200], thin(0, 40), thin(33_000, 18)] {
        assert_eq!(rows(&data.take(&good[..]).unwrap()), good);
    }
    for bad in [vec![30_000, 30_101], thin(150, 40)] {
        assert!(matches!(data.take(bad).unwrap().columns()[0].read::<u64>(), Err(Error::Damaged { .. })));
    }
}
