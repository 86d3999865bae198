//! Column-major arrays, turned into plain rows as they are read.

use std::ops::Range;
use std::sync::Arc;

use crate::dtype::DType;
use crate::error::Result;
use crate::memory::Scratch;
use crate::source::{Backing, Extent, Guard, Plain, Request, Scattered, Source, read_near, units};

/// The most that is read of each run at once: short of a page, so that the runs fall into different sets of the CPU's cache.
const PANEL_RUN_BYTES: usize = 4032;
/// The most that is read of all runs together, which stays in that cache until it is transposed.
const PANEL_BYTES: usize = 64 << 10;
const PAGE_BYTES: u64 = 4096;

/// A non-empty array in Fortran order. It stores one *run* for each element of a row, with that element of every row.
#[derive(Debug)]
pub(super) struct Transposed {
    stored: Scattered,
    size: u64,
    rows: u64,
    row_elements: u64,
    row_shape: Vec<u64>,
}

impl Transposed {
    pub(super) fn new(extent: Extent, dtype: DType, shape: &[u64]) -> Self {
        let (stored, row_shape) = (Scattered::new(Arc::new(Plain(extent)), Guard::Check), shape[1..].to_vec());
        Self { stored, size: dtype.size() as u64, rows: shape[0], row_elements: row_shape.iter().product(), row_shape }
    }

    /// Where `element` of `rows` is stored.
    fn locate(&self, rows: &Range<u64>, mut element: u64) -> Range<u64> {
        let mut run = 0;
        for &axis in self.row_shape.iter().rev() {
            run = run * axis + element % axis;
            element /= axis;
        }
        (run * self.rows + rows.start) * self.size..(run * self.rows + rows.end) * self.size
    }

    fn read_elements<const N: usize>(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let (mut rest, _) = out.as_chunks_mut::<N>();
        let (mut next, width) = (offset as usize / N, self.row_elements as usize);
        while !rest.is_empty() {
            // A band is whole rows, or a part of one row at either end of the range.
            let (row, first) = ((next / width) as u64, next % width);
            let elements = rest.len().min(width - first);
            let rows = if elements < width { 1 } else { (rest.len() / width).min(PANEL_RUN_BYTES / N) };
            let (band, panel_runs) =
                (rest.split_off_mut(..rows * elements).expect("within the buffer"), PANEL_BYTES / (rows * N));
            for start in (0..elements).step_by(panel_runs) {
                let count = panel_runs.min(elements - start);
                let mut panel = Scratch::new(count * rows * N, "a panel of a transposed array")?;
                let runs =
                    (first + start..).take(count).map(|element| self.locate(&(row..row + rows as u64), element as u64));
                <dyn Source>::read_ranges(&self.stored, runs, &mut panel)?;
                let panel = panel.as_chunks::<N>().0;
                for (index, row) in band.chunks_exact_mut(elements).enumerate() {
                    row[start..start + count]
                        .iter_mut()
                        .zip(panel.chunks_exact(rows))
                        .for_each(|(out, run)| *out = run[index]);
                }
            }
            next += band.len();
        }
        Ok(())
    }
}

impl Source for Transposed {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        read_near(requests, |offset, out| match self.size {
            1 => self.read_elements::<1>(offset, out),
            2 => self.read_elements::<2>(offset, out),
            4 => self.read_elements::<4>(offset, out),
            _ => self.read_elements::<8>(offset, out),
        })
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let run_bytes = self.rows * self.size;
        // With a range for each page of a run, every page is touched.
        if !found.wants_ranges() || run_bytes <= PAGE_BYTES * ranges.len() as u64 {
            return self.stored.backing(std::slice::from_ref(&(0..run_bytes * self.row_elements)), found);
        }
        ranges.iter().try_for_each(|bytes| {
            let rows = units(bytes, self.row_elements * self.size);
            self.stored
                .backing(&Vec::from_iter((0..self.row_elements).map(|element| self.locate(&rows, element))), found)
        })
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
