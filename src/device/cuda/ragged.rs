//! A gather of rows of any length as a launch of `kernels/ragged.cu`.

use std::ops::Range;

use cudarc::driver::sys::CUstream;

use super::gather::{CHECKED_BYTES, written};
use super::kernels::Kernels;
use super::launch::{Column, Launch, NORMALIZE_EACH, THREADS, address};
use crate::device::backend::Backend;
use crate::device::cached::{Bytes, Cached, Order};
use crate::device::formed::{FormedColumn, Places};
use crate::error::Result;
use crate::transform::Kind;

const PLAIN: &str = "ragged";
/// What a block writes: enough to outweigh finding its rows, few enough to spread over the chip.
const BLOCK_BYTES: usize = 32 << 10;

#[derive(Clone, Copy)]
#[repr(C)]
struct Ragged {
    launch: Launch,
    places: u64,
    first_place: u64,
    even_length: u64,
    start: i64,
    stop: i64,
    most: u64,
    fill: u64,
    one: u64,
    width: u32,
    entry_elements: u32,
    kind: u32,
    left: u32,
    lane_bits: u32,
}

const _: () = assert!(size_of::<Ragged>() == size_of::<Launch>() + 88);

impl Ragged {
    /// Panics unless the target, the places, the dense rows and the table are large enough.
    fn new(order: Order, positions: Range<u64>, FormedColumn { column, form, places }: &FormedColumn) -> Self {
        let (mut launch, cache_rows) = (Launch::new(order, positions, &[]), order.rows());
        let (transform, rows) = (column.transform, launch.rows as usize);
        assert_eq!(column.target.len(), places.start(rows) * transform.delivered.row_bytes());
        let (source, table, even_length) = match column.cached {
            Cached::Ragged { entries: Bytes::Copied(entries), ends } => {
                (address(entries, 0), address(ends, 8 * cache_rows as usize), 0)
            }
            Cached::Dense(Bytes::Copied(all)) => {
                // The transform of a mask or of lengths says nothing of the stored entries, which they never read.
                let read = matches!(form.kind, Kind::Values | Kind::MultiHot);
                let bytes = if read { form.spans.start(cache_rows) as usize * transform.stored.row_bytes() } else { 0 };
                (address(all, bytes), 0, form.spans.length(0))
            }
            Cached::Nothing => (0, 0, 0),
            _ => unreachable!("it has no rows of entries on a GPU"),
        };
        launch.columns[0] = Column::converting(column, source, table);
        let (places, first_place, width) = match *places {
            Places::Even { first, width } => (0, first, width as u32),
            Places::Listed { on_device, .. } => (address(on_device, 8 * (rows + 1)), 0, 0),
        };
        let kind = match form.kind {
            Kind::Values => 0,
            Kind::Mask => 1,
            Kind::Lengths => 2,
            Kind::MultiHot => 3,
            Kind::Offsets => unreachable!("the host writes them"),
        };
        Self {
            launch,
            places,
            first_place,
            even_length,
            start: form.kept.start,
            stop: form.kept.stop,
            most: form.kept.most,
            fill: form.fill,
            one: form.one,
            width,
            entry_elements: transform.delivered.row_elements() as u32,
            kind,
            left: form.left.into(),
            lane_bits: 0,
        }
    }

    /// The arguments and the grid of a `padded` kernel, for rows of about `row_bytes` in elements of `size`.
    fn for_padded(mut self, row_bytes: usize, size: usize, processors: u32) -> (Self, [u32; 2]) {
        // A thread takes some four units of a row, and a warp's stores stay together.
        let lanes = (row_bytes / (16 * size)).next_power_of_two().clamp(8, THREADS as usize) as u32;
        let spread = self.launch.rows.div_ceil(4 * processors) as usize;
        let rows = (BLOCK_BYTES / row_bytes).min(spread).clamp(1, THREADS as usize) as u32;
        (self.lane_bits, self.launch.block_rows) = (lanes.ilog2(), rows.next_multiple_of(THREADS / lanes));
        (self, [self.launch.rows.div_ceil(self.launch.block_rows), row_bytes.div_ceil(BLOCK_BYTES).min(65_535) as u32])
    }
}

impl Kernels {
    /// Queues the gather on `stream`, which is the gather queue of `backend`.
    pub fn gather_formed(
        &self,
        backend: &dyn Backend,
        stream: CUstream,
        order: Order,
        positions: Range<u64>,
        formed: &FormedColumn,
    ) -> Result<()> {
        let (ragged, FormedColumn { column, form, places }) = (Ragged::new(order, positions, formed), formed);
        let (stored, delivered) = (&column.transform.stored, &column.transform.delivered);
        let bytes_before = |row: u32| (places.start(row as usize) - places.start(0)) * delivered.row_bytes();
        let run = |name: &str, rows: u32| {
            let mut ragged = ragged;
            ragged.launch.rows = rows;
            let shaped = match (name, form.kind) {
                (PLAIN, Kind::Lengths) => (ragged, [rows.div_ceil(THREADS), 1]),
                (PLAIN, _) => (ragged, [rows, 1]),
                _ => {
                    let row_bytes = bytes_before(rows).div_ceil(rows as usize);
                    ragged.for_padded(row_bytes, delivered.dtype().size(), self.context.multiprocessors)
                }
            };
            // SAFETY: the kernel takes one `Ragged`, whose constructor checked the sizes. That the table points only
            // within its column, and that each row fits its place, is up to whoever filled them from one index.
            unsafe { self.launch(name, stream, shaped) }
        };
        let (padded, rows) = (format!("padded_{}", stored.dtype().size()), ragged.launch.rows);
        // Units of four must not straddle two entries, whose means start anew.
        let suits = matches!(form.kind, Kind::Values | Kind::Mask)
            && (ragged.launch.columns[0].action != NORMALIZE_EACH || stored.row_elements().is_multiple_of(4));
        let check = || {
            let some = (1..rows).find(|&some| bytes_before(some) >= CHECKED_BYTES).unwrap_or(rows);
            let first = column.target.address() + places.start(0) * delivered.row_bytes();
            let part = [(first, bytes_before(some).min(2 * CHECKED_BYTES))];
            // SAFETY: these are the first bytes that this gather writes, which it alone may use.
            let bytes_by = |name, unwritten| unsafe { written(backend, &part, unwritten, || run(name, some)) };
            Ok(bytes_by(PLAIN, 0x55)? == bytes_by(&padded, 0xAA)?)
        };
        run(if suits && self.is_right(&padded, check)? { &padded } else { PLAIN }, rows)
    }
}
