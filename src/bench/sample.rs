//! The file that the benchmark feeds, and the workloads cut from it.

use std::io::Write;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::{Error, Result};
use crate::memory;
use crate::store::{Location, Mapped};
use crate::temporary;
use crate::tile::Tile;
use crate::{Col, DType, Dataset, col};

/// A shape of data. Each has i64 labels beside its features.
#[derive(Clone, Copy)]
pub(super) struct Workload {
    pub name: &'static str,
    dtype: DType,
    elements: usize,
    pub bunch_size: usize,
}

pub(super) const NARROW: Workload = Workload { name: "narrow", dtype: DType::F32, elements: 28, bunch_size: 1024 };
pub(super) const IMAGES: Workload = Workload { name: "images", dtype: DType::U8, elements: 784, bunch_size: 256 };
pub(super) const WIDE: Workload = Workload { name: "wide", dtype: DType::F32, elements: 1024, bunch_size: 256 };

impl Workload {
    pub fn stored_row_bytes(&self) -> usize {
        self.elements * self.dtype.size() + 8
    }

    pub fn delivered_row_bytes(&self) -> usize {
        self.elements * 4 + 8
    }

    pub fn columns(&self) -> [Col; 2] {
        [if self.dtype == DType::U8 { col("x").normalize(127.5, 73.9) } else { col("x") }, col("y")]
    }
}

/// A temporary file of noise. Zeros would flatter some hardware.
pub(super) struct Sample {
    mapping: Mapped,
    _file: NamedTempFile,
}

impl Sample {
    pub fn new(folder: &Path, bytes: u64) -> Result<Self> {
        let mut file = temporary::unique()
            .and_then(|name| tempfile::Builder::new().prefix(&format!("bunchline-bench-{name}")).tempfile_in(folder))
            .map_err(|e| Error::io(folder, e))?;
        let (mut piece, mut noise) =
            (memory::filled(1 << 19, 0u64, "the benchmark's noise")?, 0x9E37_79B9_7F4A_7C15u64);
        let mut left = bytes as usize >> 20 << 20;
        while left > 0 {
            piece.fill_with(|| {
                noise = noise.wrapping_mul(0xD134_2543_DE82_EF95).wrapping_add(1);
                noise ^ noise >> 32
            });
            let piece = &bytemuck::cast_slice(&piece)[..left.min(8 * piece.len())];
            file.write_all(piece).map_err(|error| Error::io(folder, error))?;
            left -= piece.len();
        }
        // Otherwise the write-back would run during the measurements.
        file.as_file().sync_all().map_err(|error| Error::io(folder, error))?;
        Ok(Self {
            mapping: Mapped::new(&Location::local(file.path()).open()?).expect("a local file has a mapping"),
            _file: file,
        })
    }

    pub fn bytes(&self) -> u64 {
        self.mapping.bytes().len() as u64
    }

    pub fn mapped(&self) -> &[u8] {
        self.mapping.bytes()
    }

    /// Reads as a loader's threads do.
    pub fn read(&self, offset: usize, out: &mut [u8]) -> Result<()> {
        self.mapping.read_at(offset as u64, out)
    }

    /// As many rows of `workload` as the file holds.
    pub fn dataset(&self, workload: Workload) -> Result<Dataset> {
        let Workload { dtype, elements, .. } = workload;
        let rows = self.bytes() / workload.stored_row_bytes() as u64;
        let x = Tile::mapped(&self.mapping, 0, dtype, rows, elements)?;
        let y = Tile::mapped(&self.mapping, self.bytes() - 8 * rows, DType::I64, rows, 1)?;
        Dataset::join([Dataset::from_tile("x", x, &[elements])?, Dataset::from_tile("y", y, &[])?])
    }
}
