//! One column of a bunch, and the ways to get at its bytes.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::pool::Slab;
use super::shapes::Cut;
use crate::device::{Device, Origin, Queue, Stream, Target};
use crate::dtype::{DType, Element, Field, views_as};
use crate::error::{Error, Result};
use crate::memory;

/// One column of a bunch: contiguous, row-major rows on a device. Cloning it copies nothing.
///
/// It is a view into a *slab* of neighbouring bunches, which it keeps alive.
#[derive(Clone)]
pub struct Tensor {
    slab: Arc<Slab>,
    /// In the slab's units.
    rows: Range<usize>,
    /// As for a [`Cut`].
    folded: Option<[usize; 2]>,
}

impl Tensor {
    pub(super) fn new(rows: Range<usize>, slab: Arc<Slab>) -> Self {
        Self { slab, rows, folded: None }
    }

    pub(super) fn of_cut(index: usize, slab: Arc<Slab>) -> Self {
        let Cut { entries, folded } = slab.cuts[index].clone();
        Self { slab, rows: entries, folded }
    }

    /// Where it lies, if it were first in a slab.
    pub(super) fn cut(&self) -> Cut {
        Cut { entries: 0..self.rows.len(), folded: self.folded }
    }

    pub(super) fn origin(&self) -> Origin<'_> {
        self.slab.origin(self.rows.clone())
    }

    /// The column's name, type and row shape.
    pub fn field(&self) -> &Field {
        self.slab.field()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.field().dtype()
    }

    /// The length of the first axis.
    pub fn rows(&self) -> usize {
        self.folded.map_or(self.rows.len(), |[rows, _]| rows)
    }

    /// The rows, then the shape of one row.
    pub fn shape(&self) -> Vec<usize> {
        let flat = [self.rows.len()];
        [self.folded.as_ref().map_or(&flat[..], |axes| axes), self.slab.unit().row_shape()].concat()
    }

    /// The size of the data.
    pub fn byte_len(&self) -> usize {
        self.origin().len()
    }

    /// Where the data is.
    pub fn device(&self) -> Device {
        self.slab.backend().device()
    }

    pub(crate) fn check_type<T: Element>(&self) -> Result<()> {
        match views_as::<T>(self.dtype()) {
            true => Ok(()),
            false => Err(Error::column(self.field().name(), format!("it holds {}, not {}", self.dtype(), T::DTYPE))),
        }
    }

    /// The bytes, without a copy. Fails on a GPU.
    pub fn as_bytes(&self) -> Result<&[u8]> {
        if !self.slab.backend().is_host() {
            let reason = format!("it is on {}; copy it with to_vec, or choose the CPU device", self.device());
            return Err(Error::column(self.field().name(), reason));
        }
        Ok(self.origin().host())
    }

    /// The elements, without a copy. Fails on a GPU, and for another type than the column's.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.check_type::<T>()?;
        Ok(bytemuck::cast_slice(self.as_bytes()?))
    }

    /// Copies the elements to the host, from either device.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.check_type::<T>()?;
        let mut out = memory::filled(self.byte_len() / size_of::<T>(), T::zeroed(), "a copy of a bunch")?;
        self.copy_to_host(bytemuck::cast_slice_mut(&mut out))?;
        Ok(out)
    }

    /// Copies the bytes to the host, from either device. `out` must have [`byte_len`](Self::byte_len) bytes.
    pub fn copy_to_host(&self, out: &mut [u8]) -> Result<()> {
        if out.len() != self.byte_len() {
            let reason = format!("it has {} bytes, but the buffer has {}", self.byte_len(), out.len());
            return Err(Error::column(self.field().name(), reason));
        }
        if out.is_empty() { Ok(()) } else { self.slab.backend().download(self.origin(), self.slab.ready(), out) }
    }

    /// Queues a copy to `address` on `stream`, without blocking.
    ///
    /// # Safety
    ///
    /// `address` must be [`byte_len`](Self::byte_len) writable bytes on the tensor's device, which nothing else uses
    /// until the copy has run.
    #[allow(unsafe_code)]
    pub unsafe fn copy_to_device(&self, address: u64, stream: Stream) -> Result<()> {
        if self.byte_len() == 0 {
            return Ok(());
        }
        self.ready_on(stream)?;
        self.slab.expose();
        let backend = self.slab.backend();
        // SAFETY: the caller vouches for the memory.
        let target = unsafe { Target::foreign(address as usize, self.byte_len(), backend.is_host()) };
        backend.copy(Queue::Caller(stream), self.origin(), target)
    }

    /// The address of the first element: a `CUdeviceptr` on a GPU, a host pointer on the CPU.
    ///
    /// Call [`ready_on`](Self::ready_on) or [`synchronize`](Self::synchronize) before using it. You may write through
    /// it, which affects no other bunch, and drop the tensor as soon as your work is queued.
    ///
    /// Slabs start at a multiple of 256 and their bunches follow without gaps, so the address is as aligned as a whole
    /// bunch's size is.
    pub fn device_ptr(&self) -> u64 {
        self.slab.expose();
        self.origin().address() as u64
    }

    /// Holds later work on `stream` back until the data is written, without blocking the host.
    pub fn ready_on(&self, stream: Stream) -> Result<()> {
        self.slab.ready_on(stream)
    }

    /// Keeps a stream's owner until the slab is dropped.
    #[cfg(feature = "cuda")]
    pub(crate) fn keep_alive(&self, owner: Arc<dyn Send + Sync>) {
        self.slab.keep_alive(owner);
    }

    /// Blocks until the data is written.
    pub fn synchronize(&self) -> Result<()> {
        self.slab.backend().block_on(self.slab.ready())
    }

    /// The whole slab, and the row of it at which this tensor starts.
    ///
    /// A binding can export the slab once and split it, which is cheaper than exporting each bunch. Where the column's
    /// shape [varies](Field::varies), the slab's rows are entries, and [`slab_bunches`](Self::slab_bunches) cuts it.
    pub fn slab(&self) -> (Tensor, usize) {
        (Self::new(0..self.slab.rows(), self.slab.clone()), self.rows.start)
    }

    /// For a column whose shape [varies](Field::varies), the tensors of all bunches in its slab. They lie end to end.
    pub fn slab_bunches(&self) -> impl ExactSizeIterator<Item = Tensor> {
        (0..self.slab.cuts.len()).map(|index| Self::of_cut(index, self.slab.clone()))
    }

    /// Views of `rows` rows each, without a copy. The last may be short, and there is at least one.
    pub fn split(&self, rows: usize) -> impl Iterator<Item = Tensor> {
        let (total, rows, width) = (self.rows(), rows.max(1), self.folded.map_or(1, |[_, width]| width));
        (0..total.max(1)).step_by(rows).map(move |at| {
            let (start, count) = (self.rows.start + at * width, rows.min(total - at));
            let folded = self.folded.map(|_| [count, width]);
            Self { slab: self.slab.clone(), rows: start..start + count * width, folded }
        })
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({:?}, {} {:?}, {})", self.field().name(), self.dtype(), self.shape(), self.device())
    }
}
