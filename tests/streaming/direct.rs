//! The ways beside a plain read: uploads from the files' pages, and reads past the page cache.

use std::os::unix::fs::FileExt;
use std::path::Path;

use bunchline::{Dataset, Device, Epoch, Loader, LoaderBuilder, Result};

use crate::data::{self, HEADER_BYTES};
use crate::{builder, device, next};

/// Rows of bytes in `x-N.npy` files of these sizes, and all their bytes.
pub fn shards(folder: &Path, sizes: &[u64], row_bytes: u64) -> (Dataset, Vec<u8>) {
    let pattern = Vec::from_iter((0..65_521u32).map(|at| (at.wrapping_mul(0x9E37_79B1) >> 24) as u8));
    let bytes = pattern.repeat((sizes.iter().sum::<u64>() * row_bytes) as usize / pattern.len() + 1);
    let mut rest = &bytes[..];
    for (shard, &rows) in sizes.iter().enumerate() {
        let own = rest.split_off(..(rows * row_bytes) as usize).unwrap();
        data::npy(&folder.join(format!("x-{shard}.npy")), "|u1", &[rows, row_bytes], own);
    }
    (Dataset::open(format!("x={}/x-*.npy", folder.display())).unwrap(), bytes)
}

/// Each row is a block.
pub fn streamed(data: &Dataset, cache_rows: u64) -> LoaderBuilder {
    builder(data).columns(["x", "@row"]).bunch_size(2).cache_rows(cache_rows).threads(1)
}

/// The numbers of the rows that are left, each of which is compared with the stored `bytes`.
pub fn checked(mut epoch: Epoch, bytes: &[u8]) -> Result<Vec<i64>> {
    let mut all = Vec::new();
    while let Some(bunch) = next(&mut epoch).transpose()? {
        let (x, rows) = (bunch["x"].to_vec::<u8>()?, bunch["@row"].to_vec::<i64>()?);
        for (found, &row) in x.chunks(x.len() / rows.len()).zip(&rows) {
            assert!(found == &bytes[row as usize * found.len()..][..found.len()], "row {row}");
        }
        all.extend(rows);
    }
    Ok(all)
}

#[track_caller]
pub fn assert_copied(loader: &Loader, words: &str) {
    let route = loader.route();
    assert!(!route.is_direct() && route.reason().contains(words), "{route}");
    assert!(format!("{loader:?}").contains(words));
}

#[test]
fn blocks_of_any_alignment_arrive_alike_by_both_routes() {
    for row_bytes in [2049, 4096, 4100, 9000] {
        let folder = tempfile::tempdir().unwrap();
        let (data, bytes) = shards(folder.path(), &[7, 1, 12], row_bytes);
        for (shuffle, cache_rows) in [(true, 6), (false, 6), (true, 20)] {
            let rows = [false, true].map(|direct| {
                let loader = streamed(&data, cache_rows).shuffle(shuffle).direct(direct).build().unwrap();
                let rows = checked(loader.epoch(), &bytes).unwrap();
                assert!(device() == Device::Cpu || loader.route().is_direct() == direct, "{}", loader.route());
                rows
            });
            assert_eq!(rows[0], rows[1]);
        }
    }
}

#[cfg(target_os = "linux")]
fn memory_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    system.totalram * u64::from(system.mem_unit)
}

/// Takes a file out of the page cache, and tells whether it can be read past that.
#[cfg(target_os = "linux")]
fn evict(path: &Path) -> bool {
    let file = std::fs::File::open(path).unwrap();
    file.sync_all().unwrap();
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::DIRECT).is_ok()
}

#[test]
#[cfg(target_os = "linux")]
fn data_larger_than_memory_is_not_pinned_and_is_read_past_the_page_cache() {
    const ROW_BYTES: u64 = 40_001;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    let file = data::sparse(&path, 2 * memory_bytes() / ROW_BYTES, ROW_BYTES);
    let first = || {
        let loader = streamed(&Dataset::open(format!("x={}", path.display())).unwrap(), 8).build().unwrap();
        let bunch = next(&mut loader.epoch()).unwrap().unwrap();
        (bunch["x"].to_vec::<u8>().unwrap(), bunch["@row"].to_vec::<i64>().unwrap(), loader)
    };
    let rows = first().1;
    let due = Vec::from_iter((0..2 * ROW_BYTES).map(|at| (at % 251) as u8));
    for (&row, bytes) in rows.iter().zip(due.chunks(ROW_BYTES as usize)) {
        file.write_all_at(bytes, HEADER_BYTES + row as u64 * ROW_BYTES).unwrap();
    }
    let can_pass = evict(&path);
    let (found, _, loader) = first();
    assert!(found == due);
    assert_copied(&loader, if device() == Device::Cpu { "" } else { "available memory" });
    assert_eq!(loader.route().reason().contains("past the page cache"), can_pass);
}

#[test]
#[cfg(target_os = "linux")]
fn packed_files_larger_than_memory_are_checked_as_they_are_read_past_the_page_cache() {
    const ROW_BYTES: u64 = 4001;
    // Every shard is the same file, and there are few enough of them on any machine.
    let (folder, rows) = (tempfile::tempdir().unwrap(), (memory_bytes() / 2000).max(16 << 20) / ROW_BYTES);
    let ((data, bytes), path) = (shards(folder.path(), &[rows], ROW_BYTES), folder.path().join("x.bpk"));
    bunchline::Packer::new().compress(bunchline::Compression::None).tile_rows(3).pack(&data, &path).unwrap();
    for shard in 0..=memory_bytes() / (rows * ROW_BYTES) {
        std::fs::hard_link(&path, folder.path().join(format!("shard-{shard}.bpk"))).unwrap();
    }
    // Without the first row, blocks end within tiles.
    let all = || Dataset::open(folder.path().join("shard-*.bpk")).unwrap();
    let loader = |data: Dataset| {
        let data = data.take(1..data.rows().unwrap()).unwrap();
        streamed(&data, 120).bunch_size(120).block_rows(30).build().unwrap()
    };
    let first = |loader: &Loader| next(&mut loader.epoch()).unwrap();

    let sound = loader(all());
    assert_eq!(evict(&path), sound.route().reason().contains("past the page cache"), "{}", sound.route());
    let bunch = first(&sound).unwrap();
    let (x, numbers) = (bunch["x"].to_vec::<u8>().unwrap(), bunch["@row"].to_vec::<i64>().unwrap());
    for (found, &row) in x.chunks(ROW_BYTES as usize).zip(&numbers) {
        assert!(found == &bytes[(row as u64 % rows * ROW_BYTES) as usize..][..found.len()], "row {row}");
    }
    drop(sound);

    let stored = std::fs::read(&path).unwrap();
    let start = stored.windows(64).position(|it| it == &bytes[..64]).unwrap() as u64;
    let at = start + numbers[0] as u64 % rows * ROW_BYTES;
    std::fs::File::options().write(true).open(&path).unwrap().write_all_at(&[!stored[at as usize]], at).unwrap();
    let damaged = loader(all());
    evict(&path);
    assert!(matches!(first(&damaged), Err(bunchline::Error::Damaged { .. })));
}
