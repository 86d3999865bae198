//! The files that release 1 wrote, and the columns that it read from each source and view.

use std::fs;
use std::path::Path;

use bunchline::{BurnpackWriter, Column, Compression, Dataset, Field, Packer};
use serde_json::{Value, json};

use crate::frozen::{self, Records, Result, fixture, hash};
use crate::{cases, samples};

pub struct File {
    pub name: &'static str,
    data: Dataset,
    /// `None` stands for [`BurnpackWriter`].
    packer: Option<Packer>,
    /// Whether its bytes are ours alone. A codec may improve, and a set has a random name.
    repeatable: bool,
}

impl File {
    pub fn write(&self, path: &Path) -> Result<()> {
        if let Some(packer) = &self.packer {
            return Ok(packer.pack(&self.data, path).map(drop)?);
        }
        let field = |it: &Column| {
            let row_shape: Vec<_> = it.shape()[1..].iter().map(|&length| length as usize).collect();
            (Field::new(it.name(), it.dtype(), &row_shape).unwrap(), it.shape()[0])
        };
        let mut writer = BurnpackWriter::create(path, &self.data.columns().iter().map(field).collect::<Vec<_>>())?;
        for (index, column) in self.data.columns().iter().enumerate() {
            writer.append(index, &column.read_bytes()?)?;
        }
        Ok(writer.finish()?)
    }
}

/// Those that this build can read.
pub fn all() -> Vec<File> {
    let (dense, sparse) = (samples::dense(0..403), samples::sparse(0..403));
    let classes = dense.with_classes("y", ["4", "3", "2", "1", "0"]).unwrap();
    let packer = |codec, tile_rows| Packer::new().compression(codec).tile_rows(tile_rows);
    let file = |name, data: &Dataset, packer, repeatable| File { name, data: data.clone(), packer, repeatable };
    let mut files = vec![
        file("burnpack.bpk", &dense, None, true),
        file("plain.bpk", &dense, Some(Packer::new()), true),
        file("shuffled.bpk", &classes, Some(packer(Compression::None, 16).shuffle(11)), true),
        file("sharded.bpk", &dense, Some(packer(Compression::None, 16).shard_bytes(7000)), false),
        file("sparse.bpk", &sparse, Some(packer(Compression::None, 16)), true),
    ];
    if cfg!(feature = "lz4") {
        files.push(file("lz4.bpk", &dense, Some(packer(Compression::Lz4, 16)), false));
        files.push(file("sparse-lz4.bpk", &sparse, Some(packer(Compression::Lz4, 64)), false));
    }
    if cfg!(feature = "zstd") {
        files.push(file("zstd.bpk", &dense, Some(packer(Compression::Zstd, 32)), false));
        files.push(file("sharded-zstd.bpk", &dense, Some(packer(Compression::Zstd, 32).shard_bytes(7000)), false));
        let sharded = packer(Compression::Zstd, 64).shard_bytes(5000);
        files.push(file("sparse-sharded-zstd.bpk", &sparse, Some(sharded), false));
    }
    files
}

fn describe(column: &Column) -> Result<Value> {
    let (kind, bytes) = (if column.is_sparse() { "sparse" } else { "dense" }, hash(&column.read_bytes()?));
    let classes = column.classes().map_or(String::new(), |names| format!(" {}", names.join("|")));
    Ok(json!(format!("{} {kind} {} {:?} {bytes}{classes}", column.name(), column.dtype(), column.shape())))
}

pub fn records() -> Records {
    // How a mix holds its weights is its own affair.
    let columns = |data: &Dataset| data.columns().iter().filter(|it| it.name() != "@weight").map(describe).collect();
    cases::all().iter().map(|case| (case.name.clone(), columns(&case.data))).collect()
}

#[test]
fn every_source_and_view_has_the_columns_that_it_had() {
    frozen::assert_kept(frozen::read("columns"), records());
}

#[test]
fn the_packed_files_pass_their_checksums() {
    for file in all().iter().filter(|file| file.packer.is_some()) {
        let verified = Dataset::open(fixture("release-1").join(file.name)).unwrap().verify().unwrap();
        assert!(verified.bytes > 0 && verified.damage.is_empty() && verified.unchecked.is_empty(), "{}", file.name);
    }
}

#[test]
fn the_same_rows_are_written_as_the_same_bytes() {
    let folder = tempfile::tempdir().unwrap();
    for file in all().iter().filter(|file| file.repeatable) {
        file.write(&folder.path().join(file.name)).unwrap();
        let [then, now] = [&fixture("release-1"), folder.path()].map(|it| fs::read(it.join(file.name)).unwrap());
        assert!(then == now, "{} is written differently", file.name);
    }
}
