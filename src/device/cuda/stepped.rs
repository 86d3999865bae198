//! A gather of a column with steps, as a launch of `kernels/image.cu` or `kernels/picked.cu`.

use std::ops::Range;

use cudarc::driver::sys::CUstream;

use super::gather::{CHECKED_BYTES, written};
use super::kernels::Kernels;
use super::launch::{Launch, address};
use crate::device::backend::Backend;
use crate::device::cached::{Bytes, Cached, Order};
use crate::device::stepped::SteppedColumn;
use crate::dtype::DType;
use crate::error::Result;
use crate::transform::steps::{self, MAX_MOVES, MAX_OPS, Move, Resize, Route};
use crate::transform::{Action, Transform};

const PLAIN: &str = "image";
const BYTES: &str = "image_u8";
/// What a block of `image_u8` has room for: rows, and the places along their three axes.
const MOST_BLOCK_ROWS: u32 = 8;
const MOST_TRACED: u32 = 2048;
/// The elements of one row that a block writes.
const BLOCK_ELEMENTS: usize = 16 << 10;

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Op {
    kind: u32,
    first: f32,
    second: f32,
}

impl Op {
    fn new(op: &steps::Op) -> Self {
        let (kind, first, second) = match *op {
            steps::Op::Log1p => (0, 0.0, 0.0),
            steps::Op::Clip { low, high } => (1, low, high),
            steps::Op::Normalize(Action::NormalizeAll { mean, scale }) => (2, mean, scale),
            steps::Op::Normalize(_) => (3, 0.0, 0.0),
        };
        Self { kind, first, second }
    }
}

/// As in `kernels/shared/stepped.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Stepped {
    launch: Launch,
    means: u64,
    scales: u64,
    ops: [Op; MAX_OPS],
    op_count: u32,
    computes: u32,
    elements: u32,
    first: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Picked {
    stepped: Stepped,
    /// Sources, places, repeats and counts.
    tables: [u64; 4],
    /// Zero for none.
    target: f32,
    zero: f32,
    zero_stage: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Image {
    stepped: Stepped,
    numbers: u64,
    run_key: u64,
    epoch_key: u64,
    first_draw: u64,
    resize: Resize,
    moves: [Move; MAX_MOVES],
    fill_bits: [u64; MAX_MOVES],
    move_count: u32,
    pads: u32,
    is_odd_epoch: u32,
    has_draws: u32,
    /// None, nearest or bilinear.
    filter: u32,
    axes: [u32; 3],
    lengths: [u32; 3],
    strides: [u32; 3],
}

const _: () = assert!(size_of::<Stepped>() == 1832 && size_of::<Picked>() == 1880 && size_of::<Image>() == 2480);

impl Image {
    /// Panics unless the numbers are enough for `cache_rows`.
    fn new(stepped: Stepped, image: &steps::Image, column: &SteppedColumn, cache_rows: u64) -> Self {
        let (chance, mut moves) = (column.chance, [Move::default(); MAX_MOVES]);
        moves[..image.moves.len()].copy_from_slice(&image.moves);
        let numbers = match column.numbers {
            Cached::Dense(Bytes::Copied(numbers)) => address(numbers, 8 * cache_rows as usize),
            Cached::Numbers => 0,
            _ => unreachable!("these are no numbers"),
        };
        let bits = |it: Move| if column.steps.computes { 0 } else { column.column.transform.fill_bits(it.fill) };
        Self {
            stepped: Stepped { first: image.first, ..stepped },
            numbers,
            run_key: chance.run_key,
            epoch_key: chance.epoch_key,
            first_draw: chance.first_draw.unwrap_or(0),
            resize: image.resize.unwrap_or_default(),
            moves,
            fill_bits: moves.map(bits),
            move_count: image.moves.len() as u32,
            pads: image.pads().into(),
            is_odd_epoch: chance.is_odd_epoch.into(),
            has_draws: chance.first_draw.is_some().into(),
            filter: u32::from(image.resize.is_some()) + u32::from(image.is_bilinear),
            axes: image.axes.map(|axis| axis as u32),
            lengths: image.lengths,
            strides: image.strides,
        }
    }
}

/// Whether `image_u8` can gather it.
fn suits_bytes(Transform { stored, delivered, .. }: &Transform, image: &steps::Image, ops: &[steps::Op]) -> bool {
    stored.dtype() == DType::U8
        && matches!(delivered.dtype(), DType::U8 | DType::F32 | DType::F16 | DType::BF16)
        && matches!(ops, [] | [steps::Op::Normalize(_)])
        && !image.is_bilinear
        // A place in a row shares 32 bits with its marks.
        && stored.row_bytes() < 1 << 24
        && delivered.row_elements().is_multiple_of(4)
        && image.lengths.iter().sum::<u32>() <= MOST_TRACED
}

impl Kernels {
    /// Queues the gather on `stream`, which is the gather queue of `backend`.
    pub fn gather_stepped(
        &self,
        backend: &dyn Backend,
        stream: CUstream,
        order: Order,
        positions: Range<u64>,
        with_steps: &SteppedColumn,
    ) -> Result<()> {
        let SteppedColumn { column, steps, .. } = with_steps;
        let (launch, delivered, mut end) = (Launch::new(order, positions, &[column]), &column.transform.delivered, 0);
        let [means, scales, tables @ ..] = steps.tables().map(|table| {
            end += size_of_val(table);
            let memory = || column.tables.expect("the tables were uploaded");
            if table.is_empty() { 0 } else { address(memory(), end) + (end - size_of_val(table)) as u64 }
        });
        let ops = std::array::from_fn(|nth| steps.ops.get(nth).map(Op::new).unwrap_or_default());
        let (op_count, elements, rows) = (steps.ops.len() as u32, delivered.row_elements() as u32, launch.rows);
        let stepped =
            Stepped { launch, means, scales, ops, op_count, computes: steps.computes.into(), elements, first: 0 };
        let route = match &steps.route {
            Route::Image(image) => image,
            Route::Picked(picked) => {
                let ((stage, zero), stepped) = (steps.zero(), Stepped { first: picked.first, ..stepped });
                let picked =
                    Picked { stepped, tables, target: picked.target.unwrap_or(0.0), zero, zero_stage: stage as u32 };
                // SAFETY: the kernel takes one `Picked`. The sizes were checked above, and the steps were resolved
                // against these rows. That the ends of sparse rows lie within the entries is up to whoever filled them.
                return unsafe { self.launch("picked", stream, (picked, [rows, 1])) };
            }
        };
        let image = Image::new(stepped, route, with_steps, order.rows());
        let run = |name: &str, rows: u32| {
            // A small launch is cut finer, to give every multiprocessor a few blocks.
            let spread = rows.div_ceil(4 * self.context.multiprocessors).min(MOST_BLOCK_ROWS);
            let block_rows =
                if name == PLAIN { 1 } else { spread.min(MOST_TRACED / route.lengths.iter().sum::<u32>()) };
            let (mut image, parts) = (image, delivered.row_elements().div_ceil(BLOCK_ELEMENTS).min(65_535) as u32);
            (image.stepped.launch.rows, image.stepped.launch.block_rows) = (rows, block_rows);
            // SAFETY: both kernels take one `Image`, whose sizes were checked, and moves keep a pixel within its row.
            unsafe { self.launch(name, stream, (image, [rows.div_ceil(block_rows), parts])) }
        };
        let check = || {
            let some = rows.min((CHECKED_BYTES / delivered.row_bytes()).max(1) as u32);
            let part = [(column.target.address(), (some as usize * delivered.row_bytes()).min(2 * CHECKED_BYTES))];
            // SAFETY: these are the first bytes that this gather writes, which it alone may use.
            let bytes_by = |name, unwritten| unsafe { written(backend, &part, unwritten, || run(name, some)) };
            Ok(bytes_by(PLAIN, 0x55)? == bytes_by(BYTES, 0xAA)?)
        };
        let is_quick = suits_bytes(column.transform, route, &steps.ops) && self.is_right(BYTES, check)?;
        run(if is_quick { BYTES } else { PLAIN }, rows)
    }
}
