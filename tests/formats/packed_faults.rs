//! Packed files that are damaged, and packing that fails.

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bunchline::{DType, Dataset, Field, Packer};

use crate::packed::{assert_holds, compressions, contents, sample};
use crate::{assert_refused, fixture, open_bytes};

pub fn flip(path: &Path, offset: usize, bits: u8) {
    let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, offset as u64).unwrap();
    file.write_all_at(&[byte[0] ^ bits], offset as u64).unwrap();
}

pub fn data_start(bytes: &[u8]) -> usize {
    10 + u32::from_le_bytes(bytes[6..10].try_into().unwrap()) as usize
}

#[test]
fn any_flipped_byte_gives_an_error_or_the_same_data() {
    let folder = tempfile::tempdir().unwrap();
    let (path, data) = (folder.path().join("out.bpk"), sample(11));
    let due = contents(&data).unwrap();
    let sets = compressions().map(|it| (it, 1 << 20)).chain(compressions().last().map(|it| (it, 1)));
    for (compression, shard_bytes) in sets {
        let packer = Packer::new().compress(compression).tile_rows(8).shard_size(shard_bytes);
        for file in packer.pack(&data, &path).unwrap().shards.iter().chain([&path]) {
            let bytes = fs::read(file).unwrap();
            for (offset, &byte) in bytes.iter().enumerate() {
                // In a header, the bit decides what the parser would see.
                let all = offset < data_start(&bytes) && byte != 0 && shard_bytes > 1;
                for bits in if all { vec![1, 2, 4, 8, 16, 32, 64, 128, 255] } else { vec![1 << (offset % 8)] } {
                    flip(file, offset, bits);
                    if let Ok(found) = Dataset::open(&path).and_then(|data| contents(&data)) {
                        let is_padding = byte == 0 && offset >= data_start(&bytes);
                        assert!(found == due && is_padding, "{compression}: byte {offset} ^ {bits} of {file:?}");
                    }
                    flip(file, offset, bits);
                }
            }
        }
    }
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.bpk");
    let bytes = Packer::new().pack(&sample(3), &path).unwrap().stored_bytes;
    for length in (0..bytes).rev() {
        File::options().write(true).open(&path).unwrap().set_len(length).unwrap();
        assert!(Dataset::open(&path).is_err(), "{length}");
    }
}

#[test]
fn verify_names_every_damaged_run_of_rows() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.bpk");
    let shards = Packer::new().tile_rows(8).shard_size(3000).pack(&sample(99), &path).unwrap().shards;
    // Each shard has 40 rows, and starts with those of x. A file ends with the last checksum of y.
    let start = data_start(&fs::read(&shards[0]).unwrap());
    for row in [3, 41, 48, 79, 98] {
        flip(&shards[row / 40], start + row % 40 * 64, 1);
    }
    flip(&shards[0], fs::read(&shards[0]).unwrap().len() - 1, 1);
    let damage = Dataset::open(&path).unwrap().verify().unwrap().damage;
    let found = Vec::from_iter(damage.iter().map(|it| (&it.path, &*it.column, it.rows.clone())));
    let due = [(0, "x", 0..8), (1, "x", 40..56), (1, "x", 72..80), (2, "x", 96..99), (0, "y", 32..40)];
    assert_eq!(found, due.map(|(shard, column, rows)| (&shards[shard], column, rows)));
}

#[test]
fn verify_tells_of_shards_without_checksums() {
    let packed = Dataset::open(fixture("packed-v1/none.bpk")).unwrap();
    let mixed = Dataset::join([packed, sample(5).select(["y"]).unwrap()]).unwrap();
    assert_eq!(mixed.verify().unwrap().unchecked, ["y"]);
}

#[cfg(feature = "cpu")]
#[test]
fn damaged_rows_are_never_delivered() {
    use bunchline::{Device, Error, Loader};

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.bpk");
    for (compression, cache_rows) in compressions().flat_map(|it| [(it, 100), (it, 1000)]) {
        Packer::new().compress(compression).tile_rows(8).pack(&sample(1000), &path).unwrap();
        // In the second or third tile, which the loader's fingerprint does not read.
        let offset = if compression == bunchline::Compression::None { 600 } else { 200 };
        flip(&path, data_start(&fs::read(&path).unwrap()) + offset, 4);
        let whole = Dataset::open(&path).unwrap();
        let joined = Dataset::join([whole.take(500..1000).unwrap(), whole.take(0..500).unwrap()]).unwrap();
        for data in [whole, joined] {
            let mut loader =
                Loader::builder(&data).device(Device::Cpu).bunch_size(10).cache_rows(cache_rows).build().unwrap();
            for _retry in 0..2 {
                loader.set_epoch(0);
                let mut bunches = Vec::from_iter(loader.epoch());
                let last = bunches.pop().unwrap();
                assert!(matches!(last, Err(Error::Damaged { rows, .. }) if rows.end <= 24), "{compression}");
                assert!(bunches.is_empty() || cache_rows < 1000);
                for bunch in bunches.into_iter().map(Result::unwrap) {
                    let rows = bunch["y"].to_vec::<i64>().unwrap().into_iter().map(|row| row as u32);
                    assert_eq!(
                        bunch["x"].to_vec::<u32>().unwrap(),
                        Vec::from_iter(rows.flat_map(|it| it * 16..it * 16 + 16))
                    );
                }
            }
        }
    }
}

/// A frozen file with some text of its header replaced, and sealed again.
pub fn edited(name: &str, from: &str, to: &str) -> bunchline::Result<Dataset> {
    let mut bytes = fs::read(fixture("packed-v1").join(name)).unwrap();
    let at = bytes.windows(from.len()).position(|text| text == from.as_bytes()).unwrap();
    bytes[at..at + from.len()].copy_from_slice(to.as_bytes());
    let end = data_start(&bytes) - 4;
    let checksum = crc32fast::hash(&bytes[..end]);
    bytes[end..end + 4].copy_from_slice(&checksum.to_le_bytes());
    open_bytes(&bytes)
}

#[test]
fn what_a_later_release_may_write_is_refused_by_name() {
    assert_refused(edited("none.bpk", r#""version":1,"rows""#, r#""version":2,"size""#), &["version 2", "upgrade"]);
    assert_refused(edited("none.bpk", r#""dense","dtype""#, r#""csr",  "other""#), &["\"x\"", "kind \"csr\""]);
    assert_refused(edited("lz4.bpk", r#""lz4""#, r#""rle""#), &["\"x\"", "filter \"rle\""]);
    assert_refused(edited("lz4.bpk", r#""u32""#, r#""u48""#), &["\"x\"", "dtype \"u48\""]);
}

#[test]
fn a_description_that_disagrees_with_the_tensors_is_refused() {
    assert_refused(edited("none.bpk", r#""rows":50"#, r#""rows":51"#), &["\"x\"", "[50, 4, 4]"]);
    assert_refused(edited("lz4.bpk", r#""tile_rows":16"#, r#""tile_rows":10"#), &["index/x", "[4, 2]"]);
    assert_refused(edited("lz4.bpk", r#""tile_rows":16"#, r#""tile_rows": 0"#), &["no rows"]);
    assert_refused(edited("lz4.bpk", r#""name":"y""#, r#""name":"x""#), &["is missing"]);
    assert_refused(edited("lz4.bpk", r#""shuffle","lz4""#, r#""lz4","shuffle""#), &["followed by a codec"]);
    assert_refused(edited("lz4.bpk", "[4,4]", "[4,5]").unwrap().verify(), &["\"x\"", "cannot be decoded"]);
    assert_refused(edited("zstd-set.bpk", r#""file":"zst"#, r#""file":"../"#), &["not the name of a shard"]);
}

#[test]
fn a_missing_or_foreign_shard_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let [path, other] = ["out.bpk", "other.bpk"].map(|name| folder.path().join(name));
    let [ours, theirs] =
        [&path, &other].map(|it| Packer::new().tile_rows(8).shard_size(1).pack(&sample(20), it).unwrap().shards);
    for wrong in [&theirs[1], &ours[0]] {
        fs::copy(wrong, &ours[1]).unwrap();
        assert_refused(Dataset::open(&path), &["00001.shard", "not the shard"]);
    }
    fs::remove_file(&ours[1]).unwrap();
    assert_refused(Dataset::open(&path), &["out.bpk", "00001.shard", "is missing"]);
}

#[test]
fn a_run_that_stops_leaves_only_the_earlier_output() {
    let folder = tempfile::tempdir().unwrap();
    let (path, packer) = (folder.path().join("out.bpk"), Packer::new().tile_rows(8).shard_size(2000));
    let files = packer.pack(&sample(30), &path).unwrap().shards.len() + 1;
    for packer in [packer.clone(), packer.shuffle(1)] {
        let stop_at_the_end = |done| if done < 1.0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
        assert_refused(packer.pack_with_progress(&sample(100), &path, stop_at_the_end), &["stopped"]);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), files);
        assert_holds(&path, &sample(30));
    }
}

#[test]
fn an_input_and_its_shards_are_never_destroyed() {
    let folder = tempfile::tempdir().unwrap();
    let [path, copy] = ["out.bpk", "copy.bpk"].map(|name| folder.path().join(name));
    let shards = Packer::new().tile_rows(8).shard_size(1).pack(&sample(20), &path).unwrap().shards;
    let data = Dataset::open(&path).unwrap();
    let z = Dataset::from_vec("z", vec![0u8; 20], &[20]).unwrap();
    let joined = Dataset::join([data.clone(), z.clone()]).unwrap();
    let left_out = [joined.select(["z"]), joined.windows("z", 2, 1)];
    assert!(Dataset::mix([(joined, 1.0), (z, 1.0)]).unwrap().files().eq(data.files()));
    for data in left_out.map(|it| it.unwrap().take(0..9).unwrap()).iter().chain([&data]) {
        assert_refused(Packer::new().pack(data, &path), &["would replace an input"]);
    }
    assert_refused(Packer::new().pack(&data, &shards[0]), &["named as a shard"]);
    fs::copy(&path, &copy).unwrap();
    Packer::new().shuffle(1).pack(&Dataset::open(&copy).unwrap(), &path).unwrap();
    assert_holds(&copy, &sample(20));
}

#[test]
fn settings_past_a_limit_are_refused_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.bpk");
    let field = |name| Field::new(name, DType::U8, &[]).unwrap();
    assert_refused(Packer::new().writer(&path, &[]), &["from 1 to 50000 columns"]);
    assert_refused(Packer::new().writer(&path, &[field("a"), field("a")]), &["twice"]);
    assert_refused(Packer::new().writer(&path, &[field("bunchline/index/a")]), &["reserved"]);
    assert_refused(Packer::new().shuffle(1).writer(&path, &[field("a")]), &["cannot shuffle"]);
    for tile_rows in [0, u64::MAX] {
        assert_refused(Packer::new().tile_rows(tile_rows).pack(&sample(1), &path), &["from 1 to"]);
    }
    assert_refused(Packer::new().tile_rows(1).shard_size(1).pack(&sample(10_001), &path), &["10001 shards"]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}
