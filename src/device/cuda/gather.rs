//! A gather as launches: one for each column that has a family, and the general kernel for the rest.

use std::ops::Range;

use cudarc::driver::sys::CUstream;

use super::family::Family;
use super::kernels::Kernels;
use super::launch::{Launch, MAX_COLUMNS};
use crate::device::backend::{Backend, Queue};
use crate::device::cached::{GatherColumn, Order};
use crate::device::memory::{Origin, Target};
use crate::error::Result;

/// What a family's check compares: a few blocks' work.
pub(super) const CHECKED_BYTES: usize = 96 << 10;

/// Columns that go in one launch.
struct Group<'a> {
    backend: &'a dyn Backend,
    kernels: &'a Kernels,
    stream: CUstream,
    columns: &'a [&'a GatherColumn<'a>],
}

impl Kernels {
    /// Queues a gather on `stream`, which is the gather queue of `backend`.
    pub fn gather(
        &self,
        backend: &dyn Backend,
        stream: CUstream,
        order: Order,
        positions: Range<u64>,
        columns: &[GatherColumn],
    ) -> Result<()> {
        let (mut groups, mut scalars, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for column in columns {
            match Family::of(column, order.rows(), positions.end - positions.start) {
                Some(Family::Scalars) => scalars.push(column),
                Some(family) if self.has(&family.kernel()) => groups.push((Some(family), vec![column])),
                _ => others.push(column),
            }
        }
        // Scalars join a launch that is made anyway, as far as it has room.
        match groups.first_mut() {
            Some((_, first)) => first.extend(scalars.drain(..scalars.len().min(MAX_COLUMNS - 1))),
            None if !others.is_empty() => others.append(&mut scalars),
            None => {}
        }
        groups.extend(scalars.chunks(MAX_COLUMNS).map(|columns| (Some(Family::Scalars), columns.to_vec())));
        groups.extend(others.chunks(MAX_COLUMNS).map(|columns| (None, columns.to_vec())));

        groups.iter().try_for_each(|(family, columns)| {
            let group = Group { backend, kernels: self, stream, columns };
            let launch = Launch::new(order, positions.clone(), columns);
            match *family {
                Some(it) if self.is_right(&it.kernel(), || group.check(it, launch))? => group.run(Some(it), launch),
                _ => group.run(None, launch),
            }
        })
    }
}

impl Group<'_> {
    /// Queues `launch` with the kernel of `family`, or with the general one.
    fn run(&self, family: Option<Family>, launch: Launch) -> Result<()> {
        let (name, shaped) = match family {
            Some(family) => (family.kernel(), family.shape(launch)),
            None => ("general".into(), launch.for_general(self.columns, self.kernels.context.multiprocessors)),
        };
        // SAFETY: the kernel takes one `Launch`, whose constructor checked the sizes of the targets, dense rows and
        // tables. That a table points only within its column is unchecked, and is up to whoever filled it.
        unsafe { self.kernels.launch(&name, self.stream, shaped) }
    }

    /// Whether a family gives the general kernel's bytes for the first rows of `launch`.
    ///
    /// It works in the launch's own targets, because allocating or freeing could break a graph capture.
    fn check(&self, family: Family, mut launch: Launch) -> Result<bool> {
        let row_bytes = |column: &&GatherColumn| column.transform.delivered.row_bytes();
        let fitting = CHECKED_BYTES / self.columns.iter().map(row_bytes).sum::<usize>();
        launch.rows = launch.rows.min(fitting.max(2) as u32);
        let compared = |column: &&GatherColumn| {
            (column.target.address(), (launch.rows as usize * row_bytes(column)).min(2 * CHECKED_BYTES))
        };
        let parts = Vec::from_iter(self.columns.iter().map(compared));
        // SAFETY: these are the first bytes of the targets, which this gather alone may use.
        let bytes_by =
            |family, unwritten| unsafe { written(self.backend, &parts, unwritten, || self.run(family, launch)) };
        Ok(bytes_by(None, 0x55)? == bytes_by(Some(family), 0xAA)?)
    }
}

/// The bytes that `run` leaves in `parts`, each an address and a length. They start as `unwritten`, so that where two
/// runs are compared, a byte that neither writes differs too.
///
/// # Safety
///
/// The parts must be device memory that nothing else uses until this returns.
pub(super) unsafe fn written(
    backend: &dyn Backend,
    parts: &[(usize, usize)],
    unwritten: u8,
    run: impl FnOnce() -> Result<()>,
) -> Result<Vec<u8>> {
    for &(address, bytes) in parts {
        // SAFETY: the caller vouches for the memory.
        backend.set(unsafe { Target::foreign(address, bytes, false) }, unwritten)?;
    }
    run()?;
    let (done, mut all) = (backend.record(Queue::Gather)?, Vec::new());
    for &(address, bytes) in parts {
        let start = all.len();
        all.resize(start + bytes, 0);
        // SAFETY: as above, and nothing writes it again until the download is over.
        backend.download(unsafe { Origin::foreign(address, bytes, false) }, &done, &mut all[start..])?;
    }
    Ok(all)
}
