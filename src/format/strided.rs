//! Copying a box of cells out of a tile, whatever the two layouts.

use std::ops::Range;

use crate::error::Result;
use crate::memory::Scratch;
use crate::source::Source;

/// Bytes of a tile that are read at once to be rearranged.
const WINDOW_BYTES: u64 = 256 << 10;
/// Unwanted bytes that are cheaper to read than to skip.
const GAP_BYTES: u64 = 4 << 10;

/// The steps along each of `lengths`, where `slowest_first` lists them all.
pub(super) fn strides(lengths: &[u64], slowest_first: impl DoubleEndedIterator<Item = usize>) -> Vec<u64> {
    let (mut strides, mut stride) = (vec![1; lengths.len()], 1);
    for axis in slowest_first.rev() {
        strides[axis] = stride;
        stride = lengths[axis].saturating_mul(stride);
    }
    strides
}

/// A side of the box, with the bytes from one step to the next in the tile and in the output.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub length: u64,
    pub from: u64,
    pub to: u64,
}

/// Runs of bytes, repeated along axes, of which the first has the longest steps in the tile.
#[derive(Debug)]
pub(super) struct Strided {
    axes: Vec<Axis>,
    run: u64,
}

impl Strided {
    pub fn new(axes: impl Iterator<Item = Axis>) -> Self {
        let (mut axes, mut run) = (Vec::from_iter(axes.filter(|axis| axis.length > 1)), 1);
        axes.sort_by_key(|axis| std::cmp::Reverse((axis.from, axis.to)));
        while let Some(at) = axes.iter().position(|axis| axis.from == run && axis.to == run) {
            run *= axes.remove(at).length;
        }
        Self { axes, run }
    }

    /// The bytes from its first in the tile to its last.
    pub fn span(&self) -> u64 {
        span(&self.axes, self.run)
    }

    pub fn bytes(&self) -> u64 {
        self.axes.iter().map(|axis| axis.length).product::<u64>() * self.run
    }

    /// The bytes that are together on both sides.
    pub fn run_bytes(&self) -> u64 {
        self.run
    }

    /// Where each such run starts in the tile and in the output.
    pub fn runs(&self) -> impl Iterator<Item = (u64, u64)> {
        (0..self.bytes() / self.run).map(|mut index| {
            self.axes.iter().rev().fold((0, 0), |(from, to), axis| {
                let step = index % axis.length;
                index /= axis.length;
                (from + step * axis.from, to + step * axis.to)
            })
        })
    }

    /// Copies from memory. Both sides start at the box's first byte.
    pub fn copy(&self, input: &[u8], out: &mut [u8]) {
        copy(&self.axes, self.run as usize, input, out);
    }

    /// Sets each element of the box, which starts at the first byte of `out`.
    #[cfg(feature = "_grids")]
    pub fn fill(&self, element: &[u8], out: &mut [u8]) {
        for (_, to) in self.runs() {
            let run = &mut out[to as usize..][..self.run as usize];
            run.chunks_exact_mut(element.len()).for_each(|cell| cell.copy_from_slice(element));
        }
    }

    /// Reads the box that starts at `offset` of `tile`, front to back, so that no chunk is decoded twice.
    pub fn read(&self, tile: &dyn Source, offset: u64, out: &mut [u8]) -> Result<()> {
        read(&self.axes, self.run, tile, offset, out)
    }
}

/// Cuts `bytes` of an array that covers `whole` into boxes. Its last axis is that of an element's bytes, and `strides`
/// has the bytes from one step to the next along each.
pub(super) fn boxes(
    whole: &[Range<u64>],
    strides: &[u64],
    mut bytes: Range<u64>,
) -> impl Iterator<Item = Vec<Range<u64>>> {
    std::iter::from_fn(move || {
        let (at, left) = (bytes.start, bytes.end - bytes.start);
        let axis = strides.iter().position(|&stride| at.is_multiple_of(stride) && stride <= left)?;
        let mut region = whole.to_vec();
        for (index, range) in region[..=axis].iter_mut().enumerate() {
            let start = range.start + at / strides[index] % (range.end - range.start);
            let steps = if index == axis { (left / strides[axis]).min(range.end - start) } else { 1 };
            *range = start..start + steps;
        }
        bytes.start += (region[axis].end - region[axis].start) * strides[axis];
        Some(region)
    })
}

/// Visits each position in a box that is not empty, in row-major order.
pub(super) fn each_cell<E>(region: &[Range<u64>], mut visit: impl FnMut(&[u64]) -> Result<(), E>) -> Result<(), E> {
    let mut at = Vec::from_iter(region.iter().map(|range| range.start));
    loop {
        visit(&at)?;
        let Some(axis) = (0..at.len()).rfind(|&axis| at[axis] + 1 < region[axis].end) else { return Ok(()) };
        at[axis] += 1;
        (axis + 1..at.len()).for_each(|later| at[later] = region[later].start);
    }
}

fn span(axes: &[Axis], run: u64) -> u64 {
    axes.iter().map(|axis| (axis.length - 1) * axis.from).sum::<u64>() + run
}

fn read(axes: &[Axis], run: u64, tile: &dyn Source, offset: u64, out: &mut [u8]) -> Result<()> {
    let Some((outer, inner)) = axes.split_first() else { return tile.read_at(offset, &mut out[..run as usize]) };
    let inner_span = span(inner, run);
    if inner_span > WINDOW_BYTES || outer.from > inner_span + GAP_BYTES {
        return (0..outer.length).try_for_each(|step| {
            read(inner, run, tile, offset + step * outer.from, &mut out[(step * outer.to) as usize..])
        });
    }
    let (steps, mut axes) = ((WINDOW_BYTES / outer.from).max(1), axes.to_vec());
    for step in (0..outer.length).step_by(steps as usize) {
        axes[0].length = steps.min(outer.length - step);
        let mut window = Scratch::new(span(&axes, run) as usize, "a window on a tile")?;
        tile.read_at(offset + step * outer.from, &mut window)?;
        copy(&axes, run as usize, &window, &mut out[(step * outer.to) as usize..]);
    }
    Ok(())
}

fn copy(axes: &[Axis], run: usize, input: &[u8], out: &mut [u8]) {
    #[inline(always)]
    fn along(axis: &Axis, run: usize, input: &[u8], out: &mut [u8]) {
        for step in 0..axis.length {
            out[(step * axis.to) as usize..][..run].copy_from_slice(&input[(step * axis.from) as usize..][..run]);
        }
    }
    match (axes, run) {
        ([], _) => out[..run].copy_from_slice(&input[..run]),
        // With the length known, each copy is one move.
        ([axis], 1) => along(axis, 1, input, out),
        ([axis], 2) => along(axis, 2, input, out),
        ([axis], 4) => along(axis, 4, input, out),
        ([axis], 8) => along(axis, 8, input, out),
        ([axis], _) => along(axis, run, input, out),
        ([outer, inner @ ..], _) => {
            for step in 0..outer.length {
                copy(inner, run, &input[(step * outer.from) as usize..], &mut out[(step * outer.to) as usize..]);
            }
        }
    }
}
