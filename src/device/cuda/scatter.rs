//! The arguments of `kernels/scatter.cu`, and its check.

use cudarc::driver::sys::CUstream;

use super::kernels::Kernels;
use super::launch::THREADS;
use crate::device::backend::{Backend, Queue};
use crate::device::cached::Spaced;
use crate::device::memory::{Memory, Origin, Target};
use crate::device::place::Place;
use crate::error::Result;

const BLOCK_UNITS: u32 = 4 * THREADS;

#[repr(C)]
struct Scatter {
    source: u64,
    target: u64,
    places: u64,
    target_row_bytes: u32,
    width: u32,
    row_units: u32,
    units: u32,
}

const _: () = assert!(size_of::<Scatter>() == 40);

// The check's scratch memory has the rows, then their places, then a target for each case.
/// A length of row for each width of access.
const ROW_BYTES: [usize; 5] = [32, 24, 12, 6, 3];
const STRIDE: usize = 48;
const ROWS: usize = 3;
const FRAMES: [usize; ROWS] = [2, 0, 1];
const PLACES_AT: usize = ROWS * ROW_BYTES[0];
const TARGETS_AT: usize = 128;
const SCRATCH_BYTES: usize = TARGETS_AT + 2 * ROW_BYTES.len() * ROWS * STRIDE;

impl Kernels {
    /// Panics unless the places are enough, or without them the target is. Whoever fills in the places must keep them
    /// within the target.
    pub fn scatter(&self, stream: CUstream, rows: Origin, row_bytes: usize, to: Spaced) -> Result<()> {
        let (count, Spaced { target, stride, places }) = (rows.len() / row_bytes, to);
        assert!(row_bytes <= stride);
        match places {
            Some(places) => assert_eq!(places.len(), 8 * count),
            None => assert!(count * stride <= target.len() + (stride - row_bytes)),
        }
        let width = 1 << (rows.address() | row_bytes | target.address() | stride | 16).trailing_zeros();
        let row_units = row_bytes / width;
        let most = (i32::MAX as usize / row_units).max(1);
        (0..count).step_by(most).try_for_each(|first| {
            let units = u32::try_from(most.min(count - first) * row_units).expect("a row has under 2^31 bytes");
            let argument = Scatter {
                source: (rows.address() + first * row_bytes) as u64,
                target: (target.address() + if places.is_some() { 0 } else { first * stride }) as u64,
                places: places.map_or(0, |places| places.address() + 8 * first) as u64,
                target_row_bytes: stride as u32,
                width: width as u32,
                row_units: row_units as u32,
                units,
            };
            // SAFETY: the kernel takes one `Scatter`, and the sizes were checked above.
            unsafe { self.launch("scatter", stream, (argument, [units.div_ceil(BLOCK_UNITS), 1])) }
        })
    }

    pub fn can_scatter(&self, backend: &dyn Backend, scratch: &mut Memory) -> Result<bool> {
        Ok(scratch.len() >= SCRATCH_BYTES && self.is_right("scatter", || check(backend, scratch))?)
    }
}

/// Whether a few rows land where they should, at every width, with places and without.
fn check(backend: &dyn Backend, scratch: &mut Memory) -> Result<bool> {
    let mut expected = vec![0; SCRATCH_BYTES];
    expected[..PLACES_AT].iter_mut().zip(1..).for_each(|(byte, value)| *byte = value);
    let places = FRAMES.map(|frame| Place { frame: frame as u64, before: 0, after: 0 }.pack());
    expected[PLACES_AT..][..8 * ROWS].copy_from_slice(bytemuck::cast_slice(&places));
    // Byte by byte, since an upload would pin a staging buffer that a cache of device rows has no other use for.
    backend.set(scratch.target(0..SCRATCH_BYTES), 0)?;
    for (at, &byte) in expected.iter().enumerate().filter(|&(_, &byte)| byte != 0) {
        backend.set(scratch.target(at..at + 1), byte)?;
    }

    let cases = ROW_BYTES.into_iter().flat_map(|row_bytes| [(row_bytes, false), (row_bytes, true)]);
    for ((row_bytes, placed), at) in cases.zip((TARGETS_AT..).step_by(ROWS * STRIDE)) {
        let address = scratch.target(at..at + ROWS * STRIDE).address();
        // SAFETY: this part of the scratch memory lies apart from the rows and their places.
        let target = unsafe { Target::foreign(address, ROWS * STRIDE, false) };
        let places = placed.then(|| scratch.origin(PLACES_AT..PLACES_AT + 8 * ROWS));
        let to = Spaced { target, stride: STRIDE, places };
        backend.scatter(Queue::Gather, scratch.origin(0..ROWS * row_bytes), row_bytes, to)?;
        for (row, frame) in FRAMES.into_iter().enumerate() {
            let to = at + STRIDE * if placed { frame } else { row };
            expected.copy_within(row * row_bytes..(row + 1) * row_bytes, to);
        }
    }
    let mut found = vec![0; SCRATCH_BYTES];
    backend.download(scratch.origin(0..SCRATCH_BYTES), &backend.record(Queue::Gather)?, &mut found)?;
    Ok(found == expected)
}
