//! Tiles: typed runs of cells, mapped or owned.

mod storage;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::dtype::{DType, Element, views_as};
use crate::error::{Error, Result};
use crate::store::{File, Mapped};
use storage::Storage;

/// A run of equal cells of one datatype, after TileDB's tile. A column's tiles hold one row per cell.
///
/// The bytes lie in a mapped file or in memory, and clones share them. Writing first copies bytes that are mapped,
/// lent or shared, so it never alters a file or another holder. A tile keeps the size that it was made with.
///
/// ```
/// # fn main() -> bunchline::Result<()> {
/// let tile = bunchline::Tile::from_vec(vec![1u16, 2, 3, 4, 5, 6], 3, 2)?;
/// let mut copy = tile.clone();
/// copy.write_at(0, &9u16.to_le_bytes())?;
/// assert_eq!((tile.view::<u16>()?[0], copy.view::<u16>()?[0]), (1, 9));
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Tile {
    storage: Storage,
    dtype: DType,
    cells: u64,
    cell_bytes: usize,
    coordinates: bool,
    version: u32,
    position: u64,
}

impl Tile {
    /// The largest chunk, unless a single cell is larger.
    pub const MAX_CHUNK_BYTES: usize = 64 << 10;

    /// A tile of zeros, to be written to.
    pub fn zeroed(dtype: DType, cells: u64, cell_elements: usize) -> Result<Self> {
        Self::new(Storage::zeroed(size_in_bytes(dtype, cells, cell_elements)?)?, dtype, cells, cell_elements)
    }

    /// Takes `values`, without a copy, as `cells` cells of `cell_elements` each.
    pub fn from_vec<T: Element>(values: Vec<T>, cells: u64, cell_elements: usize) -> Result<Self> {
        Self::new(Storage::from_vec(values), T::DTYPE, cells, cell_elements)
    }

    /// Borrows the little-endian bytes of `owner`, which is dropped with the tile's last clone. They need not be
    /// aligned.
    pub fn from_owner(
        owner: impl AsRef<[u8]> + Send + Sync + 'static,
        dtype: DType,
        cells: u64,
        cell_elements: usize,
    ) -> Result<Self> {
        Self::new(Storage::Lent(Arc::new(owner)), dtype, cells, cell_elements)
    }

    /// The cells that start at `offset` in a file.
    pub(crate) fn mapped(file: &Mapped, offset: u64, dtype: DType, cells: u64, cell_elements: usize) -> Result<Self> {
        let range = file.range(offset, size_in_bytes(dtype, cells, cell_elements)? as u64)?;
        Self::new(Storage::Mapped(file.clone(), range.start as usize..range.end as usize), dtype, cells, cell_elements)
    }

    fn new(storage: Storage, dtype: DType, cells: u64, cell_elements: usize) -> Result<Self> {
        let (needed, given) = (size_in_bytes(dtype, cells, cell_elements)?, storage.bytes().len());
        if needed != given {
            return Err(Error::usage(format!(
                "{cells} cells of {cell_elements} {dtype} take {needed} bytes, but {given} were given"
            )));
        }
        let cell_bytes = cell_elements * dtype.size();
        Ok(Self { storage, dtype, cells, cell_bytes, coordinates: false, version: 1, position: 0 })
    }

    /// Marks the tile as coordinates: each element of a cell is a dimension, and the bytes hold one run per
    /// dimension (every x, then every y) until [`zip_coordinates`](Self::zip_coordinates).
    #[must_use]
    pub fn into_coordinates(self) -> Self {
        Self { coordinates: true, ..self }
    }

    /// Records the version of the format that the tile comes from.
    #[must_use]
    pub fn with_version(self, version: u32) -> Self {
        Self { version, ..self }
    }

    /// The version of the format that the tile comes from, by default 1.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of cells.
    pub fn cells(&self) -> u64 {
        self.cells
    }

    /// Bytes in one cell, which may be none.
    pub fn cell_bytes(&self) -> usize {
        self.cell_bytes
    }

    /// Whether the bytes hold one run per dimension.
    pub fn is_coordinates(&self) -> bool {
        self.coordinates
    }

    /// Whether the bytes lie in a mapped file.
    pub fn is_mapped(&self) -> bool {
        self.mapping().is_some()
    }

    /// The file behind the tile, and the tile's offset in it.
    fn mapping(&self) -> Option<(&File, u64)> {
        match &self.storage {
            Storage::Mapped(file, range) => Some((file, range.start as u64)),
            _ => None,
        }
    }

    /// The file that holds its bytes, or else its memory as one, and where they lie in that.
    pub(crate) fn into_file(self) -> (Arc<File>, Range<u64>) {
        let bytes = self.bytes().len() as u64;
        match self.storage {
            Storage::Mapped(file, range) => (Arc::clone(&file), range.start as u64..range.end as u64),
            lent => (File::lent(lent), 0..bytes),
        }
    }

    /// All the bytes, without a copy. They need not be aligned for the dtype.
    pub fn bytes(&self) -> &[u8] {
        self.storage.bytes()
    }

    /// The elements, without a copy. Fails for another type than the tile's, and where the bytes are misaligned.
    pub fn view<T: Element>(&self) -> Result<&[T]> {
        self.require::<T>()?;
        if self.bytes().is_empty() {
            return Ok(&[]);
        }
        bytemuck::try_cast_slice(self.bytes()).map_err(|_| {
            Error::usage(format!("the tile's bytes are not aligned for {}; copy them with `read_at`", self.dtype))
        })
    }

    /// The elements, for writing. Fails for another type than the tile's.
    pub fn view_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        self.require::<T>()?;
        Ok(bytemuck::cast_slice_mut(self.storage.bytes_mut()?))
    }

    fn require<T: Element>(&self) -> Result<()> {
        if views_as::<T>(self.dtype) {
            return Ok(());
        }
        Err(Error::usage(format!("a tile of {} cannot be viewed as {}", self.dtype, T::DTYPE)))
    }

    /// The bytes in chunks of as many whole cells as fit in [`MAX_CHUNK_BYTES`](Self::MAX_CHUNK_BYTES), and at
    /// least one. In a coordinate tile each dimension's run is cut on its own.
    pub fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        let unit = if self.coordinates { self.dtype.size() } else { self.cell_bytes.max(1) };
        let chunk_bytes = (Self::MAX_CHUNK_BYTES / unit).max(1) * unit;
        let run_bytes = (self.cells as usize * unit).max(1);
        self.bytes().chunks(run_bytes).flat_map(move |run| run.chunks(chunk_bytes))
    }

    /// Turns a coordinate tile's runs, one per dimension, into one tuple per cell. It is an ordinary tile after.
    pub fn zip_coordinates(&mut self) -> Result<()> {
        if !self.coordinates {
            return Err(Error::usage("only a coordinate tile can be zipped, and only once"));
        }
        let (size, runs) = (self.dtype.size(), self.bytes());
        if !runs.is_empty() {
            let mut zipped = Storage::zeroed(runs.len())?;
            for (cell, tuple) in zipped.bytes_mut()?.chunks_exact_mut(self.cell_bytes).enumerate() {
                for (dimension, element) in tuple.chunks_exact_mut(size).enumerate() {
                    element.copy_from_slice(&runs[(dimension * self.cells as usize + cell) * size..][..size]);
                }
            }
            self.storage = zipped;
        }
        self.coordinates = false;
        Ok(())
    }

    /// The cursor, in bytes. Each clone has its own.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Moves the cursor, at most to the end.
    pub fn seek(&mut self, offset: u64) -> Result<()> {
        self.range(offset, 0)?;
        self.position = offset;
        Ok(())
    }

    /// Fills `out` from the cursor and moves past it. On an error the cursor stays.
    pub fn read_next(&mut self, out: &mut [u8]) -> Result<()> {
        self.read_at(self.position, out)?;
        self.position += out.len() as u64;
        Ok(())
    }

    /// Writes `bytes` at the cursor and moves past them. On an error nothing changes.
    pub fn write_next(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_at(self.position, bytes)?;
        self.position += bytes.len() as u64;
        Ok(())
    }

    /// Fills `out` from the byte at `offset`. A file that was cut meanwhile gives [`Error::Changed`].
    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let range = self.range(offset, out.len())?;
        match self.mapping() {
            Some((file, start)) => file.read_at(start + offset, out)?,
            None => out.copy_from_slice(&self.bytes()[range]),
        }
        Ok(())
    }

    /// Writes `bytes` from the byte at `offset`. On an error nothing changes.
    pub fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let range = self.range(offset, bytes.len())?;
        self.storage.bytes_mut()?[range].copy_from_slice(bytes);
        Ok(())
    }

    fn range(&self, offset: u64, bytes: usize) -> Result<Range<usize>> {
        let total = self.bytes().len();
        within(offset, bytes, total)
            .ok_or_else(|| Error::usage(format!("{bytes} bytes at offset {offset} overrun a tile of {total} bytes")))
    }
}

impl fmt::Debug for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tile")
            .field("dtype", &self.dtype)
            .field("cells", &self.cells)
            .field("cell_bytes", &self.cell_bytes)
            .field("file", &self.mapping().map(|(file, _)| file.path()))
            .finish_non_exhaustive()
    }
}

fn within(offset: u64, bytes: usize, total: usize) -> Option<Range<usize>> {
    let start = usize::try_from(offset).ok()?;
    start.checked_add(bytes).filter(|&end| end <= total).map(|end| start..end)
}

fn size_in_bytes(dtype: DType, cells: u64, cell_elements: usize) -> Result<usize> {
    shape_bytes(dtype, &[cells, cell_elements as u64])
        .and_then(|bytes| usize::try_from(bytes).ok())
        .ok_or_else(|| Error::usage(format!("{cells} cells of {cell_elements} {dtype} are too many to address")))
}

/// The bytes in an array, or none past `i64::MAX`. Zero axes count as one for that limit, so that no product of
/// some of the axes can overflow later.
pub(crate) fn shape_bytes(dtype: DType, shape: &[u64]) -> Option<u64> {
    let bound = shape.iter().try_fold(dtype.size() as u64, |bytes, &axis| bytes.checked_mul(axis.max(1)))?;
    i64::try_from(bound).is_ok().then_some(if shape.contains(&0) { 0 } else { bound })
}
