//! Sparse columns in packed files.

use std::fs;
use std::ops::Range;
use std::path::Path;

use bunchline::{Compression, DType, Dataset, Packer, Tile};

use crate::packed::{assert_holds, compressions, contents, flat, sparse_sample};
use crate::packed_faults::{data_start, edited, flip};
use crate::{assert_refused, fixture};

/// Rows of 40,000 elements with these counts of entries, which fall from the row's end.
fn uneven(dtype: DType, lengths: &[u32]) -> Dataset {
    let indices = Vec::from_iter(lengths.iter().flat_map(|&length| (40_000 - length..40_000).rev()));
    let indptr = Vec::from_iter((0..=lengths.len()).map(|rows| lengths[..rows].iter().sum::<u32>()));
    let values = Vec::from_iter((0..indices.len() * dtype.size()).map(|at| (at / 7) as u8));
    let values = Tile::from_owner(values, dtype, indices.len() as u64, 1).unwrap();
    Dataset::from_csr("x", values, flat(indices), flat(indptr), &[40_000]).unwrap()
}

#[track_caller]
fn assert_holds_sparse(path: &Path, data: &Dataset) {
    assert!(Dataset::open(path).unwrap().column("x").unwrap().is_sparse());
    assert_holds(path, data);
}

#[test]
fn every_width_and_length_of_row_comes_back_sparse() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.bpk");
    let cases: [(DType, &[u32]); 5] = [
        (DType::F32, &[]),
        (DType::BF16, &[0; 5]),
        (DType::U8, &[0, 0, 700, 1, 0, 0, 3]),
        (DType::I16, &[300, 0, 0, 0]),
        // The last row runs over several chunks.
        (DType::F64, &[2, 0, 0, 0, 1, 17_000]),
    ];
    for (compression, (dtype, lengths)) in compressions().flat_map(|it| cases.map(|case| (it, case))) {
        let data = uneven(dtype, lengths);
        Packer::new().compress(compression).tile_rows(2).pack(&data, &path).unwrap();
        assert_holds_sparse(&path, &data);
    }
}

#[test]
fn repeated_entries_are_stored_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.bpk");
    let data = Dataset::from_csr("x", flat(vec![1, 2, 3, 4]), flat(vec![1, 0, 1, 1]), flat(vec![0, 4]), &[2]).unwrap();
    assert_eq!(Packer::new().pack(&data, &path).unwrap().bytes, 4 + 2 * 8);
    assert_eq!(Dataset::open(&path).unwrap().column("x").unwrap().read::<i32>().unwrap(), [2, 8]);
}

#[test]
fn tiles_are_small_and_files_are_the_size_of_the_entries() {
    let folder = tempfile::tempdir().unwrap();
    let data = uneven(DType::F32, &[1000; 20]);
    for compression in compressions() {
        let packed = Packer::new().compress(compression).pack(&data, folder.path().join("out.bpk")).unwrap();
        let (tile_rows, most) = if compression == Compression::None { (1, 163_000) } else { (4, 40_000) };
        assert!(packed.tile_rows == tile_rows && packed.stored_bytes < most, "{packed:?}");
    }
}

#[test]
fn shards_shuffles_and_subsets_keep_rows_whole_and_sparse() {
    let folder = tempfile::tempdir().unwrap();
    let ([path, again], data) = (["out.bpk", "again.bpk"].map(|name| folder.path().join(name)), sparse_sample(1000));
    let x = data.column("x").unwrap().read::<u16>().unwrap();
    for compression in compressions() {
        let packer = Packer::new().compress(compression).tile_rows(16).shard_size(30_000);
        assert_eq!(packer.pack(&data, &path).unwrap().shards.len(), 3);
        assert_holds_sparse(&path, &data);
        let [packed, due] =
            [&Dataset::open(&path).unwrap(), &data].map(|it| it.split([0.3, 0.7], 1).unwrap().remove(0));
        packer.pack(&packed, &again).unwrap();
        assert_holds_sparse(&again, &due);

        packer.shuffle(1).pack(&Dataset::open(&path).unwrap(), &again).unwrap();
        let shuffled = Dataset::open(&again).unwrap();
        let (found, y) = (shuffled.column("x").unwrap(), shuffled.column("y").unwrap().read::<i64>().unwrap());
        // The same order as dense rows get.
        assert_eq!(y[..6], [377, 343, 121, 600, 970, 672]);
        let due = y.iter().flat_map(|&row| &x[row as usize * 60..][..60]);
        assert!(found.is_sparse() && found.read::<u16>().unwrap().iter().eq(due));
    }
}

/// Where a tensor lies in a file, as Burn's reader tells.
fn place(path: &Path, tensor: &str) -> usize {
    let wanted = burn_pack::Reader::from_file(path).unwrap().tensor_data(tensor).unwrap();
    let bytes = fs::read(path).unwrap();
    (data_start(&bytes)..bytes.len()).step_by(256).find(|&at| bytes[at..].starts_with(&wanted)).unwrap()
}

#[test]
fn burn_sees_the_three_runs_and_their_checksums() {
    let burn = burn_pack::Reader::from_file(fixture("packed-v1/sparse.bpk")).unwrap();
    let tensor = |name: &str| burn.tensor_data(&format!("bunchline/{name}/x")).unwrap().to_vec();
    assert_eq!(tensor("lengths")[..12], *bytemuck::cast_slice::<u32, u8>(&[0, 3, 6]));
    assert_eq!(tensor("indices")[..16], *bytemuck::cast_slice::<u32, u8>(&[1, 3, 5, 2]));
    assert_eq!(tensor("values")[..8], *bytemuck::cast_slice::<u16, u8>(&[2, 3, 4, 3]));
    // The first 16 rows have 171 entries.
    for (run, bytes) in [("lengths", 16 * 4), ("indices", 171 * 4), ("values", 171 * 2)] {
        let (index, due) = (tensor(&format!("{run}.index")), twox_hash::XxHash3_64::oneshot(&tensor(run)[..bytes]));
        assert_eq!((index.len(), &index[..8]), (4 * 8, &due.to_le_bytes()[..]));
    }
}

#[test]
fn any_flipped_byte_gives_an_error_or_the_same_data() {
    let folder = tempfile::tempdir().unwrap();
    let (path, data) = (folder.path().join("out.bpk"), sparse_sample(10));
    let due = contents(&data).unwrap();
    for compression in compressions().take(2) {
        Packer::new().compress(compression).tile_rows(8).pack(&data, &path).unwrap();
        let bytes = fs::read(&path).unwrap();
        // Of a long run of padding, only the ends are tried.
        let is_idle = |at: usize| bytes.get(at.saturating_sub(16)..at + 16) == Some(&[0; 32]);
        for (offset, &byte) in bytes.iter().enumerate().filter(|(offset, _)| !is_idle(*offset)) {
            flip(&path, offset, 1 << (offset % 8));
            if let Ok(data) = Dataset::open(&path) {
                let sound = data.verify().is_ok_and(|found| found.damage.is_empty());
                let found = contents(&data).ok();
                assert!(found.is_none() != sound, "{compression}: verify and a read disagree on byte {offset}");
                assert!(found.is_none_or(|found| found == due && byte == 0), "{compression}: byte {offset}");
            }
            flip(&path, offset, 1 << (offset % 8));
        }
    }
}

#[test]
fn verify_names_the_damaged_rows_of_each_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.bpk");
    let damaged = |flips: &[(&str, usize)]| -> Vec<Range<u64>> {
        Packer::new().tile_rows(9).pack(&sparse_sample(90), &path).unwrap();
        flips.iter().for_each(|(run, at)| flip(&path, place(&path, &format!("bunchline/{run}/x")) + at, 1));
        let damage = Dataset::open(&path).unwrap().verify().unwrap().damage;
        assert!(damage.iter().all(|it| it.column == "x"));
        damage.into_iter().map(|it| it.rows).collect()
    };
    // A tile has 108 entries, and its first row has none.
    assert_eq!(
        damaged(&[("indices", 4 * 108), ("values", 2 * 108 * 5), ("values.index", 8 * 9)]),
        [10..18, 46..54, 82..90]
    );
    assert!(damaged(&[("lengths", 4 * 10)]).into_iter().eq(std::iter::once(0..90)));
}

#[test]
fn a_description_that_disagrees_with_the_runs_is_refused() {
    let verified = |name, from, to| edited(name, from, to).and_then(|data| data.verify());
    assert_refused(verified("sparse.bpk", "[6,10]", "[2,10]"), &["\"x\"", "row 7 claims 21 entries"]);
    assert_refused(verified("sparse.bpk", "[6,10]", "[3,10]"), &["\"x\"", "outside its 30 elements"]);
    assert_refused(verified("sparse.bpk", r#""u16""#, r#""u32""#), &["\"x\"", "values/x"]);
    assert_refused(verified("sparse.bpk", r#""sparse""#, r#""dense" "#), &["\"x\"", "is missing"]);
    assert_refused(verified("none.bpk", r#""dense","dtype":"u32""#, r#""sparse","dtype":"u8""#), &["is missing"]);
}

#[cfg(feature = "cpu")]
#[test]
fn a_loader_delivers_sound_rows_and_never_damaged_ones() {
    use bunchline::{Device, Error, Loader};

    let folder = tempfile::tempdir().unwrap();
    let (path, data) = (folder.path().join("out.bpk"), sparse_sample(400));
    for (compression, cache_rows) in compressions().flat_map(|it| [(it, 100), (it, 400)]) {
        Packer::new().compress(compression).tile_rows(8).pack(&data, &path).unwrap();
        let epoch = |data: &Dataset| {
            let loader = Loader::builder(data).device(Device::Cpu).bunch_size(10).cache_rows(cache_rows).block_rows(8);
            Vec::from_iter(loader.build().unwrap().epoch().map(|bunch| bunch?["x"].to_vec::<u16>()))
        };
        let due = Vec::from_iter(epoch(&data).into_iter().map(Result::unwrap));
        assert!(epoch(&Dataset::open(&path).unwrap()).iter().map(|bunch| bunch.as_ref().unwrap()).eq(&due));

        // The checksum of the second tile, which the loader's fingerprint does not read.
        let entry = if compression == Compression::None { 8 } else { 24 };
        flip(&path, place(&path, "bunchline/values.index/x") + entry, 1);
        let mut bunches = epoch(&Dataset::open(&path).unwrap());
        assert!(matches!(bunches.pop(), Some(Err(Error::Damaged { rows, .. })) if rows == (8..16)));
        assert!(bunches.iter().zip(&due).all(|(found, due)| found.as_ref().unwrap() == due));
    }
}

#[test]
fn a_frozen_set_keeps_the_names_of_its_genes() {
    let data = Dataset::open(fixture("packed-v1/genes-set.bpk")).unwrap();
    let matrix = data.column("X").unwrap();
    assert_eq!(matrix.names().unwrap(), ["CD4", "Größe", "MT-1"]);
    assert_eq!(matrix.read::<f32>().unwrap(), Vec::from_iter((0..120u8).map(f32::from)));
}
