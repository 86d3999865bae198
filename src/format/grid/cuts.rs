//! Which chunks hold some bytes of an array, and where in them.
//!
//! The bytes of an element count as one more axis here, so that any range of bytes is a few boxes.

use std::ops::Range;

use crate::format::strided::{Axis, Strided, boxes, each_cell, strides};

#[derive(Debug)]
pub(super) struct Cuts {
    whole: Vec<Range<u64>>,
    chunk_shape: Vec<u64>,
    /// For each axis, the bytes from one step to the next in the array and in a chunk.
    strides: Vec<u64>,
    chunk_strides: Vec<u64>,
    /// For each axis, how far apart the numbers of neighbouring chunks are.
    numbering: Vec<u64>,
}

/// The part of some bytes that one chunk holds.
pub(super) struct Piece {
    /// The chunk's number in row-major order.
    pub chunk: u64,
    /// Where it starts in the chunk, and in the array.
    pub from: u64,
    pub to: u64,
    pub cells: Strided,
}

impl Cuts {
    /// No length is 0, and the bytes of the array and of a chunk fit a u64.
    pub fn new(shape: &[u64], chunk_shape: &[u64], axes: &[usize], element_bytes: u64) -> Self {
        let [shape, chunk_shape] = [shape, chunk_shape].map(|lengths| [lengths, &[element_bytes]].concat());
        let counts = Vec::from_iter(shape.iter().zip(&chunk_shape).map(|(length, &chunk)| length.div_ceil(chunk)));
        Self {
            whole: shape.iter().map(|&length| 0..length).collect(),
            strides: strides(&shape, 0..shape.len()),
            chunk_strides: strides(&chunk_shape, axes.iter().copied().chain([axes.len()])),
            numbering: strides(&counts, 0..counts.len()),
            chunk_shape,
        }
    }

    pub fn chunk_bytes(&self) -> u64 {
        self.chunk_shape.iter().product()
    }

    /// How many chunks a row is spread over.
    pub fn chunks_across(&self) -> u64 {
        self.numbering[0]
    }

    /// The bytes from one row to the next in a chunk.
    pub fn row_stride(&self) -> u64 {
        self.chunk_strides[0]
    }

    /// Whether each chunk is whole rows, just as the array has them.
    pub fn holds_rows(&self) -> bool {
        let is_alike = |axis: usize| self.chunk_strides[axis] == self.strides[axis] || self.chunk_shape[axis] == 1;
        (1..self.whole.len()).all(|axis| self.chunk_shape[axis] == self.whole[axis].end)
            && (0..self.whole.len()).all(is_alike)
    }

    /// A chunk's position in the grid.
    pub fn position(&self, mut chunk: u64) -> Vec<u64> {
        let step = |&stride: &u64| {
            let at = chunk / stride;
            chunk %= stride;
            at
        };
        self.numbering[..self.numbering.len() - 1].iter().map(step).collect()
    }

    /// The bytes of a chunk that lie past the array's edge.
    pub fn padding(&self, position: &[u64]) -> u64 {
        let start = |axis: usize| position.get(axis).map_or(0, |at| at * self.chunk_shape[axis]);
        let inside = (0..self.whole.len()).map(|axis| self.chunk_shape[axis].min(self.whole[axis].end - start(axis)));
        self.chunk_bytes() - inside.product::<u64>()
    }

    /// Visits the pieces that make up `bytes`.
    pub fn pieces<E>(&self, bytes: Range<u64>, mut visit: impl FnMut(Piece) -> Result<(), E>) -> Result<(), E> {
        boxes(&self.whole, &self.strides, bytes).try_for_each(|wanted| {
            let sides = wanted.iter().zip(&self.chunk_shape);
            let chunks = Vec::from_iter(sides.map(|(side, &chunk)| side.start / chunk..side.end.div_ceil(chunk)));
            each_cell(&chunks, |position| visit(self.piece(&wanted, position)))
        })
    }

    fn piece(&self, wanted: &[Range<u64>], position: &[u64]) -> Piece {
        let (mut chunk, mut from, mut to) = (0, 0, 0);
        let cells = Strided::new((0..wanted.len()).map(|axis| {
            let corner = position[axis] * self.chunk_shape[axis];
            let start = wanted[axis].start.max(corner);
            let end = wanted[axis].end.min(corner.saturating_add(self.chunk_shape[axis]));
            chunk += position[axis] * self.numbering[axis];
            from += (start - corner) * self.chunk_strides[axis];
            to += start * self.strides[axis];
            Axis { length: end - start, from: self.chunk_strides[axis], to: self.strides[axis] }
        }));
        Piece { chunk, from, to, cells }
    }
}
