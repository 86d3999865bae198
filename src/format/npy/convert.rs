//! Sources that turn big-endian and column-major arrays into plain rows as they are read.

use std::ops::Range;
use std::sync::Arc;

use crate::dtype::DType;
use crate::error::Result;
use crate::memory;
use crate::source::Source;
use crate::tile::Tile;

/// The rows of a source whose elements are big-endian.
pub(in crate::format) fn from_big_endian(source: Arc<dyn Source>, dtype: DType) -> Arc<dyn Source> {
    if dtype.size() == 1 { source } else { Arc::new(Swapped { source, element_bytes: dtype.size() }) }
}

#[derive(Debug)]
struct Swapped {
    source: Arc<dyn Source>,
    element_bytes: usize,
}

impl Source for Swapped {
    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.source.read(offset, out)?;
        match self.element_bytes {
            2 => swap(out, |element| u16::from_be_bytes(element).to_le_bytes()),
            4 => swap(out, |element| u32::from_be_bytes(element).to_le_bytes()),
            _ => swap(out, |element| u64::from_be_bytes(element).to_le_bytes()),
        }
        Ok(())
    }

    fn prefetch(&self, bytes: Range<u64>) -> bool {
        self.source.prefetch(bytes)
    }

    fn check(&self, ranges: &[Range<u64>]) -> Result<()> {
        self.source.check(ranges)
    }
}

fn swap<const N: usize>(bytes: &mut [u8], swapped: impl Fn([u8; N]) -> [u8; N]) {
    bytes.as_chunks_mut().0.iter_mut().for_each(|element| *element = swapped(*element));
}

/// How many runs are transposed together, and how many bytes of each: small enough for the CPU's cache, and short
/// of a page so that the runs fall into different sets of it.
const PANEL_RUNS: usize = 16;
const PANEL_RUN_BYTES: usize = 4032;
/// Runs shorter than this are not worth a system call each, and come from the mapping.
const MIN_READ_BYTES: usize = 512;
const PAGE_BYTES: usize = 4096;

/// A non-empty array in Fortran order. It stores one *run* for each element of a row, with that element of every row.
#[derive(Debug)]
pub(super) struct Transposed {
    tile: Tile,
    rows: usize,
    row_elements: usize,
    row_shape: Vec<usize>,
}

impl Transposed {
    /// The shape is that of the mapped `tile`, so its axes fit a `usize`.
    pub(super) fn new(tile: Tile, shape: &[u64]) -> Self {
        let row_shape: Vec<_> = shape[1..].iter().map(|&axis| axis as usize).collect();
        Self { tile, rows: shape[0] as usize, row_elements: row_shape.iter().product(), row_shape }
    }

    /// The byte at which `element` of `row` is stored.
    fn locate(&self, row: usize, mut element: usize) -> usize {
        let mut run = 0;
        for &axis in self.row_shape.iter().rev() {
            run = run * axis + element % axis;
            element /= axis;
        }
        (run * self.rows + row) * self.tile.dtype().size()
    }

    fn read_elements<const N: usize>(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let (mut rest, _) = out.as_chunks_mut::<N>();
        let (mut next, width) = (offset as usize / N, self.row_elements);
        let (mut panel, mut checked) = (Vec::new(), false);
        while !rest.is_empty() {
            // A band is whole rows, or a part of one row at either end of the range.
            let (row, first) = (next / width, next % width);
            let elements = rest.len().min(width - first);
            let rows = if elements < width { 1 } else { (rest.len() / width).min(PANEL_RUN_BYTES / N) };
            let (band, after) = rest.split_at_mut(rows * elements);
            let run_bytes = rows * N;
            let mapped = run_bytes < MIN_READ_BYTES;
            if !mapped {
                memory::resize(&mut panel, PANEL_RUNS * run_bytes, 0, "a panel of a transposed array")?;
            } else if !checked {
                // Touching the mapping of a file that was cut would kill the process.
                self.check(std::slice::from_ref(&(offset..offset + 1)))?;
                checked = true;
            }
            for start in (0..elements).step_by(PANEL_RUNS) {
                let count = PANEL_RUNS.min(elements - start);
                let places = (first + start..).take(count).map(|element| self.locate(row, element));
                let mut runs: [&[[u8; N]]; PANEL_RUNS] = [&[]; PANEL_RUNS];
                if mapped {
                    for (run, place) in runs.iter_mut().zip(places) {
                        *run = self.tile.bytes()[place..][..run_bytes].as_chunks().0;
                    }
                } else {
                    for ((run, place), buffer) in runs.iter_mut().zip(places).zip(panel.chunks_mut(run_bytes)) {
                        self.tile.read_at(place as u64, buffer)?;
                        *run = buffer.as_chunks().0;
                    }
                }
                for (index, row) in band.chunks_exact_mut(elements).enumerate() {
                    row[start..start + count].iter_mut().zip(runs).for_each(|(element, run)| *element = run[index]);
                }
            }
            next += band.len();
            rest = after;
        }
        Ok(())
    }
}

impl Source for Transposed {
    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        match self.tile.dtype().size() {
            1 => self.read_elements::<1>(offset, out),
            2 => self.read_elements::<2>(offset, out),
            4 => self.read_elements::<4>(offset, out),
            _ => self.read_elements::<8>(offset, out),
        }
    }

    fn prefetch(&self, bytes: Range<u64>) -> bool {
        let (size, row_bytes) = (self.tile.dtype().size() as u64, self.tile.cell_bytes() as u64);
        let run_bytes = self.rows as u64 * size;
        if bytes.is_empty() {
            return false;
        }
        if run_bytes <= PAGE_BYTES as u64 {
            // Any row touches every page.
            return self.tile.prefetch(0..self.tile.bytes().len() as u64);
        }
        let (start, end) = (bytes.start / row_bytes * size, bytes.end.div_ceil(row_bytes) * size);
        let fetch = |run: usize| self.tile.prefetch(run as u64 * run_bytes + start..run as u64 * run_bytes + end);
        // The runs are always read together, so the last one speaks for all.
        let cold = fetch(self.row_elements - 1);
        if cold {
            for run in 0..self.row_elements - 1 {
                fetch(run);
            }
        }
        cold
    }

    fn check(&self, ranges: &[Range<u64>]) -> Result<()> {
        self.tile.check(ranges)
    }
}
