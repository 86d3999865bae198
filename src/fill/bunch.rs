//! What the trainer receives.

use std::fmt;
use std::ops::{Index, Range};
use std::sync::{Arc, Weak};

use super::pool::Slab;
use super::shapes::Cut;
use crate::device::{Device, Origin, Queue, Stream, Target};
use crate::dtype::{DType, Element, Field, views_as};
use crate::error::{Error, Result};
use crate::memory;

/// A minibatch: one [`Tensor`] for each column, all with the same rows.
///
/// Index it by name or position. It is never overwritten while you hold it, and may outlive its loader.
#[derive(Clone, Debug)]
pub struct Bunch {
    tensors: Vec<Tensor>,
    rows: usize,
    real_rows: usize,
}

impl Bunch {
    /// Its rows, padding and repeats included.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Rows that are neither padding nor repeats. They come first.
    pub fn real_rows(&self) -> usize {
        self.real_rows
    }

    /// The first column of this name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.tensors.iter().find(|tensor| tensor.field().name() == name)
    }

    /// The columns, in the order in which they were asked for.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// The columns as values. Keeping one does not keep the others' memory.
    pub fn into_tensors(self) -> Vec<Tensor> {
        self.tensors
    }
}

impl Index<&str> for Bunch {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        self.get(name).unwrap_or_else(|| panic!("the bunch has no column {name:?}, only {:?}", self.tensors))
    }
}

impl Index<usize> for Bunch {
    type Output = Tensor;

    fn index(&self, index: usize) -> &Tensor {
        &self.tensors[index]
    }
}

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
    fn new(rows: Range<usize>, slab: Arc<Slab>) -> Self {
        Self { slab, rows, folded: None }
    }

    fn of_cut(index: usize, slab: Arc<Slab>) -> Self {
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

/// The bunches of one finished slab per column. Taking one only makes views.
#[derive(Default)]
pub(crate) struct Bunches {
    slabs: Vec<Arc<Slab>>,
    bunch_size: usize,
    rows: usize,
    real_rows: usize,
    left: Range<usize>,
}

impl Bunches {
    pub(super) fn new(slabs: Vec<Arc<Slab>>, bunch_size: usize, rows: usize, real_rows: usize, bunches: usize) -> Self {
        Self { slabs, bunch_size, rows, real_rows, left: 0..bunches }
    }

    fn view(&mut self, index: usize) -> Bunch {
        let start = index * self.bunch_size;
        let end = self.rows.min(start + self.bunch_size);
        let view = |slab: Arc<Slab>| match slab.cuts.is_empty() {
            true => Tensor::new(start..end, slab),
            false => Tensor::of_cut(index, slab),
        };
        // The last bunch takes the slabs along, so that they go back as soon as the user is done.
        let tensors = match self.left.is_empty() {
            true => self.slabs.drain(..).map(view).collect(),
            false => self.slabs.iter().cloned().map(view).collect(),
        };
        Bunch { tensors, rows: end - start, real_rows: self.bunch_size.min(self.real_rows - start) }
    }

    pub fn downgrade(&self) -> WeakBunches {
        let Self { bunch_size, rows, real_rows, .. } = *self;
        WeakBunches {
            slabs: self.slabs.iter().map(Arc::downgrade).collect(),
            bunch_size,
            rows,
            real_rows,
            end: self.left.end,
        }
    }
}

/// A way to look at [`Bunches`] that keeps none of their memory.
#[derive(Default)]
pub(crate) struct WeakBunches {
    slabs: Vec<Weak<Slab>>,
    bunch_size: usize,
    rows: usize,
    real_rows: usize,
    end: usize,
}

impl WeakBunches {
    /// The slab's bunch at `index`, while the slab lives.
    pub fn get(&self, index: usize) -> Option<Bunch> {
        let slabs = self.slabs.iter().map(Weak::upgrade).collect::<Option<_>>()?;
        let Self { bunch_size, rows, real_rows, end, .. } = *self;
        (index < end).then(|| Bunches { slabs, bunch_size, rows, real_rows, left: index..index + 1 }.view(index))
    }
}

impl Iterator for Bunches {
    type Item = Bunch;

    fn next(&mut self) -> Option<Bunch> {
        let index = self.left.next()?;
        if index == 0 {
            self.slabs.iter().for_each(|slab| slab.hand_over());
        }
        Some(self.view(index))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl ExactSizeIterator for Bunches {}
