//! The sources that datasets hand to the loader, on real files.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::{Guard, Scattered, Source};
use crate::{Dataset, Error, Tile};

const DATA_START: u64 = 128;

fn write_npy(path: &Path, descr: &str, fortran: &str, shape: &[u64], data: &[u8]) {
    let header = format!("{:117}\n", format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape:?}}}"));
    fs::write(path, [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()).unwrap();
}

fn source_of(path: &Path) -> Arc<dyn Source> {
    Dataset::open(path).unwrap().columns()[0].source()
}

fn read(source: &dyn Source, bytes: Range<u64>) -> Vec<u8> {
    let mut out = vec![0xEE; (bytes.end - bytes.start) as usize];
    source.read_at(bytes.start, &mut out).unwrap();
    out
}

fn tiles(source: &dyn Source) -> Vec<Tile> {
    source.extents().unwrap().unwrap().iter().map(|extent| extent.tile().unwrap()).collect()
}

/// The bytes 0 to 8 in four files, the second of them empty.
fn shards(folder: &Path) -> (Arc<dyn Source>, [PathBuf; 4]) {
    let paths = [0, 1, 2, 3].map(|index| folder.join(format!("x-{index}.npy")));
    for (path, data) in paths.iter().zip([&[0, 1, 2][..], &[], &[3], &[4, 5, 6, 7, 8]]) {
        write_npy(path, "|u1", "False", &[data.len() as u64], data);
    }
    (source_of(&folder.join("x-*.npy")), paths)
}

#[test]
fn shards_read_any_range_and_list_their_tiles() {
    let folder = tempfile::tempdir().unwrap();
    let (source, _) = shards(folder.path());
    for (start, end) in (0..=9).flat_map(|start| (start..=9).map(move |end| (start, end))) {
        assert_eq!(read(&*source, start..end), Vec::from_iter(start as u8..end as u8));
    }
    assert!(source.read_at(8, &mut [0; 2]).is_err());
    assert_eq!(Vec::from_iter(tiles(&*source).iter().map(Tile::cells)), [3, 1, 5]);
}

#[test]
fn check_reports_the_changed_files_that_the_ranges_touch() {
    let changes: [fn(&Path); 3] = [
        |path| File::options().write(true).open(path).unwrap().set_len(DATA_START).unwrap(),
        |path| File::options().write(true).open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap(),
        |path| {
            let (copy, modified) = (path.with_extension("new"), path.metadata().unwrap().modified().unwrap());
            fs::copy(path, &copy).unwrap();
            File::options().write(true).open(&copy).unwrap().set_modified(modified).unwrap();
            fs::rename(copy, path).unwrap();
        },
    ];
    for change in changes {
        let folder = tempfile::tempdir().unwrap();
        let (source, paths) = shards(folder.path());
        change(&paths[2]);
        source.check_ranges(&[0..3, 3..3, 4..9]).unwrap();
        assert!(matches!(source.check_ranges(&[0..1, 2..4]), Err(Error::Changed { path, .. }) if path == paths[2]));
    }
}

#[test]
fn taken_rows_stay_mapped_and_check_only_their_files() {
    let folder = tempfile::tempdir().unwrap();
    let (_, paths) = shards(folder.path());
    let data = Dataset::open(folder.path().join("x-*.npy")).unwrap();
    let [across, last] = [2..6, 5..8].map(|rows| data.take(rows).unwrap().columns()[0].source());
    let tiles = tiles(&*across);
    assert!(tiles.iter().all(Tile::is_mapped));
    assert_eq!(Vec::from_iter(tiles.iter().map(Tile::bytes)), [&[2][..], &[3], &[4, 5]]);
    File::options().write(true).open(&paths[0]).unwrap().set_len(DATA_START).unwrap();
    last.check_ranges(&[0..1, 1..3]).unwrap();
    assert!(matches!(across.check_ranges(&[0..1, 1..4]), Err(Error::Changed { .. })));
}

#[test]
fn scattered_rows_of_a_file_that_was_cut_are_an_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    write_npy(file.path(), "|u1", "False", &[1 << 20], &vec![1; 1 << 20]);
    let (source, ranges) = (source_of(file.path()), (0..100).map(|nth| nth * 10_000..nth * 10_000 + 1));
    let guarded = [Guard::Check, Guard::Kernel].map(|guard| Scattered::new(source.clone(), guard));
    let read = |source: &Scattered| {
        let mut out = [0; 100];
        <dyn Source>::read_ranges(source, ranges.clone(), &mut out).map(|()| out)
    };
    assert!(guarded.iter().all(|source| read(source).unwrap() == [1; 100]));
    file.as_file().set_len(1 << 16).unwrap();
    assert!(guarded.iter().all(|source| matches!(read(source), Err(Error::Changed { .. }))));
}

#[test]
fn moved_and_deleted_files_stay_readable() {
    let folder = tempfile::tempdir().unwrap();
    let (source, paths) = shards(folder.path());
    fs::remove_file(&paths[0]).unwrap();
    fs::rename(&paths[3], folder.path().join("moved")).unwrap();
    source.check_ranges(&[0..4, 4..9]).unwrap();
    assert_eq!(read(&*source, 0..9), Vec::from_iter(0..9));
}

#[test]
fn writing_to_a_mapped_tile_leaves_the_file_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (source, _) = shards(folder.path());
    let mut tile = tiles(&*source).remove(0);
    assert!(tile.is_mapped());
    tile.write_at(1, &[9]).unwrap();
    assert_eq!((tile.is_mapped(), tile.bytes()), (false, &[0, 9, 2][..]));
    assert_eq!(read(&*source, 0..3), [0, 1, 2]);
}

#[test]
fn big_endian_fortran_order_reads_any_range_of_elements() {
    // More rows than a band and more elements than a panel.
    let (rows, height, width) = (2200u32, 5, 7);
    let stored = (0..width).flat_map(|x| (0..height).flat_map(move |y| (0..rows).map(move |row| (row, y, x))));
    let stored = Vec::from_iter(stored.flat_map(|(row, y, x)| ((row * height + y) * width + x).to_be_bytes()));
    let file = tempfile::NamedTempFile::new().unwrap();
    write_npy(file.path(), ">u4", "True", &[rows, height, width].map(u64::from), &stored);
    let source = source_of(file.path());
    assert!(source.extents().unwrap().is_none());
    let borders = [0, 1, 34, 35, 36, 70, 4000, 35 * 1008, 40_001, 76_999, 77_000u32];
    for (index, &start) in borders.iter().enumerate() {
        for &end in &borders[index..] {
            let bytes = read(&*source, u64::from(start) * 4..u64::from(end) * 4);
            assert!(bytes == bytemuck::cast_slice::<u32, u8>(&Vec::from_iter(start..end)), "{start}..{end}");
        }
    }
}

#[test]
fn rows_past_32_bits_are_reached() {
    let (file, rows) = (tempfile::NamedTempFile::new().unwrap(), (1 << 32) + 10);
    write_npy(file.path(), "|u1", "False", &[rows], &[]);
    file.as_file().write_all_at(&[7, 8], DATA_START + rows - 2).unwrap();
    let source = source_of(file.path());
    assert_eq!(read(&*source, rows - 3..rows), [0, 7, 8]);
    assert_eq!(tiles(&*source)[0].bytes()[rows as usize - 1], 8);
}

#[test]
#[cfg(target_os = "linux")]
fn prefetch_tells_cold_ranges_from_cached_ones() {
    use rustix::io::{Errno, ReadWriteFlags, preadv2};

    const MIB: u64 = 1 << 20;
    let file = tempfile::NamedTempFile::new().unwrap();
    write_npy(file.path(), "|u1", "False", &[64 * MIB], &vec![1; 64 * MIB as usize]);
    let source = source_of(file.path());
    file.as_file().sync_all().unwrap();
    for advice in [rustix::fs::Advice::DontNeed, rustix::fs::Advice::Random] {
        rustix::fs::fadvise(&file, 0, None, advice).unwrap();
    }
    let probe = |at| preadv2(&file, &mut [std::io::IoSliceMut::new(&mut [0])], at, ReadWriteFlags::NOWAIT);
    if probe(63 * MIB) != Err(Errno::AGAIN) {
        eprintln!("skipped: this file system does not tell which pages are cached");
        return;
    }
    // The probe itself starts a read, which a fast disk can finish before it returns.
    let ranges = (20..60).step_by(10).map(|start| start * MIB..(start + 10) * MIB);
    let cold = Vec::from_iter(ranges.filter(|range| source.prefetch(range.clone())));
    assert!(!cold.is_empty());
    for range in cold {
        read(&*source, range.clone());
        assert!(!source.prefetch(range));
    }
}
