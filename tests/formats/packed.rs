//! Packed files that are whole.

use std::fs;
use std::path::Path;

use bunchline::{Compression, DType, Dataset, Element, Field, Packer, Tile};

use crate::{assert_refused, fixture, names};

/// The compressions that this build has.
pub fn compressions() -> impl Iterator<Item = Compression> {
    let built = [
        (Compression::None, true),
        (Compression::Lz4, cfg!(feature = "lz4")),
        (Compression::Zstd, cfg!(feature = "zstd")),
    ];
    built.into_iter().filter_map(|(compression, built)| built.then_some(compression))
}

/// `x`, whose rows are 64 bytes that compress, and `y`, which is the row's number.
pub fn sample(rows: usize) -> Dataset {
    let x = Dataset::from_vec("x", Vec::from_iter(0..rows as u32 * 16), &[rows, 4, 4]);
    let y = Dataset::from_vec("y", Vec::from_iter(0..rows as i64), &[rows]);
    Dataset::join([x.unwrap(), y.unwrap()]).unwrap()
}

/// `x`, whose row `r` has `r % 9 * 3` of its 60 elements, and `y`, which is the row's number.
pub fn sparse_sample(rows: usize) -> Dataset {
    let (mut values, mut indices, mut indptr) = (Vec::new(), Vec::new(), vec![0]);
    for row in 0..rows as u32 {
        values.extend((0..row % 9 * 3).map(|nth| (row + nth + 1) as u16));
        indices.extend((0..row % 9 * 3).map(|nth| row % 5 + 2 * nth));
        indptr.push(values.len() as u32);
    }
    let x = Dataset::from_csr("x", flat(values), flat(indices), flat(indptr), &[6, 10]);
    Dataset::join([x.unwrap(), sample(rows).select(["y"]).unwrap()]).unwrap()
}

pub fn flat<T: Element>(values: Vec<T>) -> Tile {
    let cells = values.len() as u64;
    Tile::from_vec(values, cells, 1).unwrap()
}

type Contents = Vec<(String, DType, Vec<u64>, Option<Vec<String>>, Vec<u8>)>;

pub fn contents(data: &Dataset) -> bunchline::Result<Contents> {
    let each = data.columns().iter();
    each.map(|it| Ok((it.name().into(), it.dtype(), it.shape().into(), it.classes().map(Vec::from), it.read_bytes()?)))
        .collect()
}

#[track_caller]
pub fn assert_holds(path: impl AsRef<Path>, data: &Dataset) {
    let packed = Dataset::open(path.as_ref()).unwrap();
    assert!(contents(&packed).unwrap() == contents(data).unwrap(), "{packed:?} is not {data:?}");
    let found = packed.verify().unwrap();
    assert!(found.damage.is_empty() && found.unchecked.is_empty(), "{found:?}");
}

fn noise(bytes: usize) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1u64), next).take(bytes).map(|state| (state >> 56) as u8).collect()
}

#[test]
fn every_dtype_and_size_comes_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.bpk");
    for (compression, rows) in compressions().flat_map(|it| [0, 1, 15, 16, 17, 70].map(|rows| (it, rows))) {
        let column = |name: &str, dtype: DType, elements: usize| {
            let bytes = Vec::from_iter((0..rows * elements * dtype.size()).map(|at| (at / 7) as u8));
            let tile = Tile::from_owner(bytes, dtype, rows as u64, elements).unwrap();
            Dataset::from_tile(name, tile, &[elements]).unwrap()
        };
        let odd = [column("", DType::U8, 1), column("empty", DType::F32, 0)];
        let data = Dataset::join(DType::ALL.iter().map(|&it| column(it.name(), it, 33)).chain(odd)).unwrap();
        Packer::new().compress(compression).tile_rows(16).pack(&data, &path).unwrap();
        assert_holds(&path, &data);
    }
}

#[test]
fn rows_larger_than_a_chunk_and_data_larger_than_a_batch_come_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.bpk");
    let row = [noise(70_000), vec![3; 130_001]].concat();
    let x = Dataset::from_vec("wide", row.repeat(45), &[45, row.len()]).unwrap();
    let data = Dataset::join([sample(45), x]).unwrap();
    for compression in compressions() {
        Packer::new().compress(compression).pack(&data, &path).unwrap();
        assert_holds(&path, &data);
    }
}

#[test]
fn any_range_of_rows_reads_right() {
    let folder = tempfile::tempdir().unwrap();
    let (path, data) = (folder.path().join("out.bpk"), sample(40));
    for compression in compressions() {
        Packer::new().compress(compression).tile_rows(8).shard_size(1300).pack(&data, &path).unwrap();
        let packed = Dataset::open(&path).unwrap();
        for rows in (0..=40).flat_map(|start| (start..=40).map(move |end| start..end)) {
            let [found, due] = [&packed, &data].map(|it| contents(&it.take(rows.clone()).unwrap()).unwrap());
            assert!(found == due, "{compression} {rows:?}");
        }
    }
}

#[test]
fn compression_shrinks_what_it_can_and_barely_grows_the_rest() {
    let folder = tempfile::tempdir().unwrap();
    let random = Dataset::from_vec("x", noise(1 << 18), &[1 << 12, 64]).unwrap();
    for compression in compressions() {
        let ratio = |data: &Dataset| {
            let packed = Packer::new().compress(compression).pack(data, folder.path().join("out.bpk")).unwrap();
            assert_eq!(packed.stored_bytes, fs::metadata(folder.path().join("out.bpk")).unwrap().len());
            packed.stored_bytes as f64 / packed.bytes as f64
        };
        assert!(ratio(&random) < 1.01);
        // Counting words shrink this far only when their bytes are shuffled.
        assert!(ratio(&sample(4096)) < if compression == Compression::None { 1.01 } else { 0.15 });
    }
}

#[test]
fn a_writer_takes_rows_in_any_portions() {
    let folder = tempfile::tempdir().unwrap();
    let ([whole, parts], data) = (["whole.bpk", "parts.bpk"].map(|name| folder.path().join(name)), sample(100));
    let fields = [Field::new("x", DType::U32, &[4, 4]).unwrap(), Field::new("y", DType::I64, &[]).unwrap()];
    let [x, y] = ["x", "y"].map(|name| data.column(name).unwrap().read_bytes().unwrap());
    for compression in compressions() {
        let packer = Packer::new().compress(compression).tile_rows(16);
        packer.pack(&data, &whole).unwrap();
        let mut writer = packer.writer(&parts, &fields).unwrap();
        for pair in [0, 1, 1, 16, 50, 99, 100].windows(2) {
            let (start, end) = (pair[0], pair[1]);
            assert_refused(writer.append(1, &[&x[..64], &y[..16]]), &["\"y\"", "16 bytes are not 1 rows"]);
            assert_refused(writer.append(1, &[&x[..64]]), &["1 columns"]);
            writer.append((end - start) as u64, &[&x[start * 64..end * 64], &y[start * 8..end * 8]]).unwrap();
        }
        assert_eq!(writer.finish().unwrap().rows, 100);
        assert!(fs::read(&whole).unwrap() == fs::read(&parts).unwrap());
    }
}

#[test]
fn a_shuffle_keeps_rows_whole_and_its_order_for_good() {
    let folder = tempfile::tempdir().unwrap();
    let order = |packer: Packer| {
        packer.pack(&sample(1000), folder.path().join("out.bpk")).unwrap();
        let packed = Dataset::open(folder.path().join("out.bpk")).unwrap();
        let y = packed.column("y").unwrap().read::<i64>().unwrap();
        let x = Vec::from_iter(y.iter().flat_map(|&row| row as u32 * 16..row as u32 * 16 + 16));
        assert_eq!(packed.column("x").unwrap().read::<u32>().unwrap(), x);
        y
    };
    let mut first = order(Packer::new().shuffle(1));
    assert_eq!(first[..6], [377, 343, 121, 600, 970, 672]);
    assert_ne!(first, order(Packer::new().shuffle(2)));
    for compression in compressions() {
        assert_eq!(first, order(Packer::new().shuffle(1).compress(compression).shard_size(20_000).tile_rows(10)));
    }
    first.sort();
    assert_eq!(first, Vec::from_iter(0..1000));
}

#[test]
fn a_set_opens_once_through_its_head() {
    let folder = tempfile::tempdir().unwrap();
    let (path, data) = (folder.path().join("out.bpk"), sample(100));
    let packer = Packer::new().tile_rows(8).shard_size(2000);
    let (earlier, packed) = (packer.pack(&sample(200), &path).unwrap(), packer.pack(&data, &path).unwrap());
    assert_eq!((earlier.shards.len(), packed.shards.len()), (9, 5));
    assert!(earlier.shards.iter().all(|shard| !shard.exists()));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 6);
    for source in [path.clone(), folder.path().into(), folder.path().join("*.bpk")] {
        assert_holds(source, &data);
    }
    assert_refused(Dataset::open(&packed.shards[1]), &["one shard of a packed set"]);

    let elsewhere = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(&path, elsewhere.path().join("link.bpk")).unwrap();
    assert_holds(elsewhere.path().join("link.bpk"), &data);
}

#[test]
fn a_set_of_many_shards_leaves_no_other_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.bpk");
    assert_eq!(Packer::new().tile_rows(1).shard_size(1).pack(&sample(20), &path).unwrap().shards.len(), 20);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 21);
    assert_holds(&path, &sample(20));
}

#[test]
fn burn_opens_every_file_and_sees_plain_columns() {
    let folder = tempfile::tempdir().unwrap();
    let (path, data) = (folder.path().join("out.bpk"), sample(100));
    for (compression, shard_bytes) in compressions().flat_map(|it| [(it, 2000), (it, 1 << 20)]) {
        let packer = Packer::new().compress(compression).tile_rows(8).shard_size(shard_bytes);
        let (mut x, mut y) = (Vec::new(), Vec::new());
        for file in packer.pack(&data, &path).unwrap().shards.iter().chain([&path]) {
            for tensor in burn_pack::Reader::from_file(file).unwrap().into_tensors().unwrap() {
                let bytes = tensor.to_bytes().unwrap();
                match &*tensor.name {
                    "x" => x.extend_from_slice(&bytes),
                    "y" => y.extend_from_slice(&bytes),
                    other => assert!(other.starts_with("bunchline/")),
                }
            }
        }
        assert_eq!(y, data.column("y").unwrap().read_bytes().unwrap());
        assert_eq!(x == data.column("x").unwrap().read_bytes().unwrap(), compression == Compression::None);
    }
}

/// These files are never written again: every release must read them.
#[test]
fn the_frozen_files_of_version_1_read_the_same() {
    let (lz4, zstd) = (cfg!(feature = "lz4"), cfg!(feature = "zstd"));
    let dense = [("none.bpk", true), ("lz4.bpk", lz4), ("zstd-set.bpk", zstd)];
    for (name, built) in dense.into_iter().chain([("sparse.bpk", true), ("sparse-lz4.bpk", lz4)]) {
        let (data, sparse) = (Dataset::open(fixture("packed-v1").join(name)).unwrap(), name.starts_with("sparse"));
        assert_eq!((names(&data), data.columns()[0].is_sparse()), (vec!["x", "y"], sparse));
        if built {
            assert_holds(fixture("packed-v1").join(name), &if sparse { sparse_sample(50) } else { sample(50) });
        } else {
            assert_refused(data.verify(), &["\"x\"", "cargo feature"]);
        }
    }
}

#[cfg(feature = "cpu")]
#[test]
fn the_order_depends_only_on_the_smallest_block() {
    use bunchline::{Device, Loader};

    let folder = tempfile::tempdir().unwrap();
    let (path, data) = (folder.path().join("out.bpk"), sample(1003));
    for (compression, cache_rows) in compressions().flat_map(|it| [(it, 200), (it, 2000)]) {
        Packer::new().compress(compression).tile_rows(8).shard_size(9000).pack(&data, &path).unwrap();
        let epoch = |data: &Dataset, block_rows| {
            let loader = Loader::builder(data).device(Device::Cpu).bunch_size(50).cache_rows(cache_rows);
            let loader = loader.block_rows(block_rows).build().unwrap();
            let rows =
                |bunch: bunchline::Bunch| (bunch["x"].to_vec::<u32>().unwrap(), bunch["y"].to_vec::<i64>().unwrap());
            (Vec::from_iter(loader.epoch().map(Result::unwrap).map(rows)), loader.warnings().concat())
        };
        let ((bunches, warnings), filtered) =
            (epoch(&Dataset::open(&path).unwrap(), 1), compression != Compression::None);
        assert!(bunches == epoch(&data, if filtered { 8 } else { 1 }).0);
        assert_eq!(warnings.contains("pack --shuffle"), filtered && cache_rows == 200);
    }
}
