//! Which family of kernels suits a column, and how that family cuts a launch into blocks.

use super::launch::{
    CAST, COPY, Column, DENSE, Launch, NORMALIZE_ALL, NORMALIZE_EACH, ROW_NUMBER, SPARSE, THREADS, WARP, code,
};
use crate::device::cached::GatherColumn;
use crate::dtype::DType;

/// What a warp of `wide` copies, in units of 16 bytes. A row is wide from there on.
const PIECE_UNITS: u32 = 4 * WARP;
const SPARSE_TILE_BYTES: usize = 32 << 10;
/// With shorter rows, a tile would have more rows than a block has threads.
const SHORTEST_SPARSE_BYTES: usize = 256;
/// Up to here a reciprocal divides exactly, and beyond it a row is longer than a tile.
const MOST_DIVIDED_UNITS: u32 = 1 << 15;

/// One file in `kernels/`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    /// One small value for each row. Such columns ride with another family where there is one.
    Scalars,
    Narrow {
        width: u32,
    },
    Wide,
    Convert {
        from: DType,
        to: DType,
    },
    Sparse {
        size: usize,
    },
}

impl Family {
    /// The family for `rows` rows of a column, unless they are left to the general kernel.
    pub fn of(column: &GatherColumn, cache_rows: u64, rows: u64) -> Option<Self> {
        let (transform, it) = (column.transform, Column::new(column, cache_rows as usize));
        let (from, to) = (transform.stored.dtype(), transform.delivered.dtype());
        // Families count units in 32 bits.
        let countable = |units: u32| rows * u64::from(units) < 1 << 31;
        if it.layout == SPARSE {
            let suits = matches!(it.action, COPY | CAST | NORMALIZE_ALL)
                && transform.taken_bytes() == transform.stored.row_bytes()
                && transform.stored.row_bytes() >= SHORTEST_SPARSE_BYTES
                && column.target.address().is_multiple_of(16)
                && countable(it.row_elements);
            return suits.then_some(Self::Sparse { size: from.size() });
        }
        let is_single = it.layout == DENSE && it.units == 1;
        match it.action {
            ROW_NUMBER => Some(Self::Scalars),
            COPY if is_single && it.width <= 8 => Some(Self::Scalars),
            CAST if is_single && it.width == 1 && !from.is_float() && !to.is_float() => Some(Self::Scalars),
            _ if transform.frames() > 1 || !countable(it.units) => None,
            COPY if it.width == 16 && it.units >= PIECE_UNITS => Some(Self::Wide),
            COPY => Some(Self::Narrow { width: it.width }),
            CAST | NORMALIZE_ALL | NORMALIZE_EACH if it.width == 4 => Some(Self::Convert { from, to }),
            _ => None,
        }
    }

    /// The name that its kernel has, if there is one for these types.
    pub fn kernel(self) -> String {
        match self {
            Self::Scalars => "scalars".into(),
            Self::Narrow { width } => format!("narrow_{width}"),
            Self::Wide => "wide".into(),
            Self::Convert { from, to } => format!("convert_{from}_{to}"),
            Self::Sparse { size } => format!("sparse_{size}"),
        }
    }

    /// The arguments and the grid, for a launch whose first column is of this family and whose others are scalars.
    pub fn shape(self, mut launch: Launch) -> (Launch, [u32; 2]) {
        let scalars = &mut launch.columns[usize::from(self != Self::Scalars)..];
        for scalar in scalars.iter_mut().filter(|it| it.action != CAST) {
            let bits = match scalar.width {
                1 => DType::U8,
                2 => DType::U16,
                4 => DType::U32,
                _ => DType::U64,
            };
            (scalar.from, scalar.to) = (code(bits), code(bits));
        }
        let (rows, first) = (launch.rows, &mut launch.columns[0]);
        // The loads that a thread has under way are those in the kernels' source.
        launch.tile_units = match self {
            Self::Scalars => return (launch, [rows.div_ceil(THREADS), 1]),
            Self::Wide => {
                let pieces = rows * first.units.div_ceil(PIECE_UNITS);
                return (launch, [pieces.div_ceil(THREADS / WARP), 1]);
            }
            Self::Narrow { width } => THREADS * first.units.min(if width < 16 { 8 } else { 4 }),
            Self::Convert { from, .. } => THREADS * first.units.min(if from.size() == 1 { 8 } else { 4 }),
            Self::Sparse { size } => {
                first.units = first.row_elements;
                (SPARSE_TILE_BYTES / size) as u32
            }
        };
        if first.units <= MOST_DIVIDED_UNITS {
            first.set_reciprocal();
        }
        let blocks = (rows * first.units).div_ceil(launch.tile_units);
        (launch, [blocks, 1])
    }
}
