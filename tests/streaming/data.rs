//! Data in which each row says which row it is.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::time::UNIX_EPOCH;

use bunchline::{Bunch, Dataset, Result, Tile};
use tempfile::TempDir;

/// The bytes of one row of [`numbered`] data.
pub const ROW_BYTES: u64 = 20;
/// Where the data starts in the files that [`npy`] writes.
pub const HEADER_BYTES: u64 = 128;

fn features(row: u64) -> [u32; 3] {
    [1, 2, 3].map(|element| (row as u32 * 3 + element).wrapping_mul(0x9E37_79B1))
}

/// Columns `x`, three numbers that follow from the row's, and `y`, the row's number.
pub fn numbered(rows: u64) -> Dataset {
    let x = Dataset::from_vec("x", (0..rows).flat_map(features).collect(), &[rows as usize, 3]);
    let y = Dataset::from_vec("y", (0..rows).collect(), &[rows as usize]);
    Dataset::join([x.unwrap(), y.unwrap()]).unwrap()
}

/// The length of a row of `r`. Its logarithm is close to normal, with a deviation of 1 around that of 32.
pub fn length(row: u64) -> u64 {
    let mut state = row.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mut uniform = || {
        state = (state ^ state >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9).wrapping_add(1);
        (state >> 48) as f64 / 65_536.0 - 0.5
    };
    // Unlike `exp`, squaring gives the same bits on every platform.
    let normal: f64 = (0..12).map(|_| uniform()).sum();
    (32.0 * (0..10).fold(1.0 + normal / 1024.0, |power, _| power * power)) as u64
}

/// [`numbered`] rows with a ragged column `r`, whose entries all hold the low byte of the row's number.
pub fn with_lists(rows: u64) -> Dataset {
    let (mut values, mut offsets) = (Vec::new(), vec![0]);
    for row in 0..rows {
        values.resize(values.len() + length(row) as usize, row as u8);
        offsets.push(values.len() as u64);
    }
    let lists = Dataset::from_ragged("r", Tile::from_vec(values, offsets[rows as usize], 1).unwrap(), &offsets, &[]);
    Dataset::join([numbered(rows), lists.unwrap()]).unwrap()
}

/// The same rows in files `x-N.npy` and `y-N.npy` of these sizes.
pub fn numbered_files(sizes: &[u64]) -> (TempDir, Dataset) {
    let (folder, mut start) = (tempfile::tempdir().unwrap(), 0);
    for (shard, size) in sizes.iter().enumerate() {
        let path = |name| folder.path().join(format!("{name}-{shard}.npy"));
        let x: Vec<_> = (start..start + size).flat_map(features).collect();
        npy(&path("x"), "<u4", &[*size, 3], bytemuck::cast_slice(&x));
        numbers_file(&path("y"), start..start + size);
        start += size;
    }
    let data = open(folder.path());
    (folder, data)
}

pub fn open(folder: &Path) -> Dataset {
    Dataset::open_all(["x", "y"].map(|name| format!("{name}={}/{name}-*.npy", folder.display()))).unwrap()
}

pub fn numbers_file(path: &Path, rows: Range<u64>) {
    let numbers: Vec<_> = rows.collect();
    npy(path, "<u8", &[numbers.len() as u64], bytemuck::cast_slice(&numbers));
}

/// Writes an old file, so that a later write changes its time however coarse the clock is.
pub fn npy(path: &Path, dtype: &str, shape: &[u64], data: &[u8]) -> File {
    let shape: String = shape.iter().map(|axis| format!("{axis},")).collect();
    let header = format!("{:117}\n", format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({shape})}}"));
    let mut file = File::create(path).unwrap();
    file.write_all(&[b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()).unwrap();
    file.set_modified(UNIX_EPOCH).unwrap();
    file
}

/// A file of zero bytes that takes no room on disk.
pub fn sparse(path: &Path, rows: u64, row_bytes: u64) -> File {
    let file = npy(path, "|u1", &[rows, row_bytes], &[]);
    file.set_len(HEADER_BYTES + rows * row_bytes).unwrap();
    file
}

/// The numbers of a bunch's real rows. Checks that its columns agree, and that its padding or repeat is right.
pub fn numbers(bunch: &Bunch) -> Result<Vec<u64>> {
    let (mut y, real) = (bunch["y"].to_vec::<u64>()?, bunch.real_rows());
    let x = bunch.get("x").map(|x| x.to_vec::<u32>()).transpose()?;
    // No row's features are zeros, as those of padding are.
    let repeats = x.as_ref().is_some_and(|x| x.len() == 3 * (real + 1) && x[3 * real..] != [0; 3]);
    assert!(y.drain(real + usize::from(repeats)..).all(|padding| padding == 0));
    let rows = || (0..bunch.rows()).map(|nth| y.get(nth).copied());
    if let Some(x) = x {
        assert_eq!(x, rows().flat_map(|row| row.map_or([0; 3], features)).collect::<Vec<_>>());
    }
    if let Some(numbers) = bunch.get("@row") {
        assert_eq!(numbers.to_vec::<i64>()?, rows().map(|row| row.map_or(-1, |row| row as i64)).collect::<Vec<_>>());
    }
    if let Some(mask) = bunch.get("@mask") {
        assert_eq!(mask.to_vec::<u8>()?, (0..bunch.rows()).map(|nth| u8::from(nth < real)).collect::<Vec<_>>());
    }
    if let Some(values) = bunch.get("r") {
        let entries = |row: u64| vec![row as u8; length(row) as usize];
        assert_eq!(values.to_vec::<u8>()?, Vec::from_iter(y.iter().copied().flat_map(entries)));
    }
    y.truncate(real);
    Ok(y)
}
