//! The arguments of a gather, as in `kernels/shared/launch.cuh`, and the grid of the general kernel.

use std::ops::Range;

use crate::device::cached::{Bytes, Cached, GatherColumn, Order};
use crate::device::memory::Memory;
use crate::dtype::DType;
use crate::order::Bijection;
use crate::transform::{Action, Transform};

pub(super) const THREADS: u32 = 256;
pub(super) const WARP: u32 = 32;
pub(super) const MAX_COLUMNS: usize = 16;
const MAX_BLOCK_ROWS: usize = 1024;
/// The bytes that a thread block moves: enough to outweigh the permutation, few enough to spread over the chip.
const BLOCK_BYTES: usize = 32 << 10;

pub(super) const COPY: u32 = 0;
pub(super) const CAST: u32 = 1;
pub(super) const NORMALIZE_ALL: u32 = 2;
pub(super) const NORMALIZE_EACH: u32 = 3;
const ONE_HOT: u32 = 4;
pub(super) const ROW_NUMBER: u32 = 5;

pub(super) const DENSE: u32 = 0;
pub(super) const SPARSE: u32 = 1;
const WINDOWS: u32 = 2;

/// In the order of the kernel's `Type`.
const TYPES: [DType; 13] = {
    use DType::*;
    [Bool, U8, I8, U16, I16, F16, BF16, U32, I32, F32, U64, I64, F64]
};

pub(super) fn code(dtype: DType) -> u32 {
    TYPES.iter().position(|&known| known == dtype).expect("no field is quantized") as u32
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Column {
    source: u64,
    table: u64,
    target: u64,
    means: u64,
    scales: u64,
    mean: f32,
    scale: f32,
    source_row_bytes: u32,
    pub units: u32,
    pub reciprocal: u32,
    pub width: u32,
    pub action: u32,
    pub from: u32,
    pub to: u32,
    pub row_elements: u32,
    pub layout: u32,
    frame_units: u32,
    before: u32,
    classes: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Launch {
    permutation: Bijection,
    draw_table: u64,
    draw_key: u64,
    listed: u64,
    first_position: u64,
    pub rows: u32,
    pub block_rows: u32,
    column_count: u32,
    pub tile_units: u32,
    pub columns: [Column; MAX_COLUMNS],
}

const _: () = assert!(size_of::<Bijection>() == 120 && size_of::<Column>() == 96 && size_of::<Launch>() == 1704);

/// Where `memory` starts. Panics unless it has `bytes`.
pub(super) fn address(memory: &Memory, bytes: usize) -> u64 {
    memory.origin(0..bytes).address() as u64
}

impl Launch {
    /// The arguments, but for the shape of a block. Panics unless the targets, the dense rows and the tables are large
    /// enough.
    ///
    /// What the tables hold lies on the device and is not checked: the ends of sparse rows, the places of windows, and
    /// the rows to draw. The kernel follows them, so whoever fills a table must keep it within its column's memory.
    pub fn new(order: Order, positions: Range<u64>, columns: &[&GatherColumn]) -> Self {
        let (permutation, draw_table, draw_key, listed) = match order {
            Order::Permuted(order) => {
                assert!(positions.end <= order.rows());
                (*order, 0, 0, 0)
            }
            // The table names only rows of its own fill.
            Order::Drawn { key, rows, table } => (Bijection::identity(rows), address(table, 8 * rows as usize), key, 0),
            Order::Listed { rows, table } => {
                (Bijection::identity(rows), 0, 0, address(table, 8 * positions.end as usize))
            }
        };
        let rows = i32::try_from(positions.end - positions.start).expect("a slab has under 2^31 rows") as u32;
        let mut launch = Self {
            permutation,
            draw_table,
            draw_key,
            listed,
            first_position: positions.start,
            rows,
            block_rows: 0,
            column_count: columns.len() as u32,
            tile_units: 0,
            columns: [Column::default(); MAX_COLUMNS],
        };
        for (index, column) in columns.iter().enumerate() {
            assert_eq!(column.target.len(), rows as usize * column.transform.delivered.row_bytes());
            launch.columns[index] = Column::new(column, permutation.rows() as usize);
        }
        launch
    }

    /// The arguments and the grid of the general kernel. `columns` are those that it was made from.
    pub fn for_general(mut self, columns: &[&GatherColumn], processors: u32) -> (Self, [u32; 2]) {
        let moved = |column: &&GatherColumn| column.transform.taken_bytes().max(column.transform.delivered.row_bytes());
        let row_bytes: usize = columns.iter().map(moved).sum();
        // A small launch is cut finer, to give every multiprocessor a few blocks.
        let spread = self.rows.div_ceil(4 * processors) as usize;
        let block_rows = (BLOCK_BYTES / row_bytes).min(spread).clamp(1, MAX_BLOCK_ROWS) as u32;
        self.block_rows = if block_rows > THREADS { block_rows / THREADS * THREADS } else { block_rows };
        if block_rows > 1 {
            // Blocks of several rows have at most 64 KiB, so it divides exactly.
            self.columns.iter_mut().for_each(Column::set_reciprocal);
        }
        let widest = columns.iter().map(moved).max().unwrap_or(1);
        (self, [self.rows.div_ceil(self.block_rows), widest.div_ceil(BLOCK_BYTES).min(65_535) as u32])
    }
}

impl Column {
    /// Multiplying by it divides a number of units exactly, while that number times `units` is under 2^31.
    pub fn set_reciprocal(&mut self) {
        self.reciprocal = (1u32 << 31).div_ceil(self.units.max(1));
    }

    /// With its types and its action, but not yet how its rows lie.
    pub fn converting(column: &GatherColumn, source: u64, table: u64) -> Self {
        let Transform { stored, delivered, action, .. } = column.transform;
        let mut new = Self {
            source,
            table,
            target: column.target.address() as u64,
            from: code(stored.dtype()),
            to: code(delivered.dtype()),
            row_elements: stored.row_elements() as u32,
            classes: 1,
            ..Self::default()
        };
        new.action = match *action {
            Action::Copy => COPY,
            Action::Cast => CAST,
            Action::NormalizeAll { mean, scale } => {
                (new.mean, new.scale) = (mean, scale);
                NORMALIZE_ALL
            }
            Action::NormalizeEach { .. } => {
                let table_bytes = 4 * delivered.row_elements();
                new.means = address(column.tables.expect("the tables were uploaded"), 2 * table_bytes);
                new.scales = new.means + table_bytes as u64;
                NORMALIZE_EACH
            }
            Action::OneHot { classes } => {
                new.classes = classes as u32;
                ONE_HOT
            }
        };
        new
    }

    pub fn new(column: &GatherColumn, cache_rows: usize) -> Self {
        let Transform { stored, part, before, .. } = column.transform;
        let (target, row_bytes) = (column.target.address() as u64, stored.row_bytes());
        // Tables are computed from the same runs that sized the uploads, so they stay within them.
        let table = |table| address(table, 8 * cache_rows);
        let (layout, source, table, stride) = match column.cached {
            Cached::Dense(Bytes::Copied(rows)) => (DENSE, address(rows, cache_rows * row_bytes), 0, row_bytes),
            Cached::Sparse { ends, entries } => (SPARSE, address(entries, 0), table(ends), row_bytes),
            Cached::Windows { places, frames: Bytes::Copied(frames), frame_bytes } => {
                (WINDOWS, address(frames, 0), table(places), *frame_bytes)
            }
            Cached::Numbers => return Self { target, action: ROW_NUMBER, ..Self::default() },
            Cached::Dense(Bytes::InPlace(_)) | Cached::Windows { frames: Bytes::InPlace(_), .. } => {
                unreachable!("a GPU gathers nothing in place")
            }
            Cached::Ragged { .. } | Cached::Present | Cached::Weights(_) | Cached::Nothing => {
                unreachable!("it is not gathered here")
            }
        };
        // Entries say themselves where in the row they lie.
        let skipped = if layout == SPARSE { 0 } else { part.start as u64 };
        let mut new = Self {
            source_row_bytes: stride as u32,
            layout,
            before: *before as u32,
            ..Self::converting(column, source + skipped, table)
        };
        // Memory starts on 256 bytes, so whatever divides all of these is aligned in every row.
        let (aligned, size) = (stride | part.start | part.len(), stored.dtype().size());
        let (width, unit_bytes) = match new.action {
            COPY => (1 << (aligned | 16).trailing_zeros(), 1 << (aligned | 16).trailing_zeros()),
            CAST | NORMALIZE_ALL | NORMALIZE_EACH if aligned % (4 * size) == 0 => (4, 4 * size),
            _ => (1, size),
        };
        (new.width, new.frame_units) = (width, (part.len() / unit_bytes) as u32);
        new.units = new.frame_units * column.transform.frames() as u32 * new.classes;
        new
    }
}
