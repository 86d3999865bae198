//! One column of a push.

use std::fmt;
use std::ops::Range;

use crate::device::{Backend, Origin, Queue, Stream, Target};
use crate::dtype::{DType, Element, Field};
use crate::error::{Error, Result};

/// Whole rows of one column, contiguous and row-major, for [`Cache::push`](crate::Cache::push).
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    dtype: DType,
    side: Side<'a>,
}

#[derive(Clone, Copy)]
enum Side<'a> {
    Host(&'a [u8]),
    Gpu(Origin<'a>, Stream),
}

impl<'a> Rows<'a> {
    /// Elements in host memory. A bool column takes `u8`.
    pub fn host<T: Element>(elements: &'a [T]) -> Self {
        Self::host_bytes(T::DTYPE, bytemuck::cast_slice(elements))
    }

    /// Little-endian elements of `dtype` in host memory, at any alignment.
    pub fn host_bytes(dtype: DType, bytes: &'a [u8]) -> Self {
        Self { dtype, side: Side::Host(bytes) }
    }

    /// `bytes` bytes of `dtype` elements in GPU memory, which work on `stream` may still be writing.
    ///
    /// The push copies in order with `stream`, so later work on that stream may overwrite or free them.
    ///
    /// # Safety
    ///
    /// The bytes at `address` must be on the cache's GPU, and stay allocated until the stream has passed the push.
    #[allow(unsafe_code)]
    pub unsafe fn device(dtype: DType, address: u64, bytes: usize, stream: Stream) -> Self {
        // SAFETY: the caller vouches for the memory.
        Self { dtype, side: Side::Gpu(unsafe { Origin::foreign(address as usize, bytes, false) }, stream) }
    }

    fn byte_len(&self) -> usize {
        match self.side {
            Side::Host(bytes) => bytes.len(),
            Side::Gpu(origin, _) => origin.len(),
        }
    }

    pub(super) fn stream(&self) -> Option<Stream> {
        match self.side {
            Side::Host(_) => None,
            Side::Gpu(_, stream) => Some(stream),
        }
    }

    pub(super) fn on_device(&self) -> Option<Origin<'a>> {
        match self.side {
            Side::Host(_) => None,
            Side::Gpu(origin, _) => Some(origin),
        }
    }

    /// The number of rows, unless `field`'s have no bytes to count them by.
    pub(super) fn count(&self, field: &Field, backend: &dyn Backend) -> Result<Option<usize>> {
        let fail = |reason: String| Err(Error::column(field.name(), reason));
        if self.dtype != field.dtype() && (self.dtype, field.dtype()) != (DType::U8, DType::Bool) {
            return fail(format!("it holds {}, but {} was pushed", field.dtype(), self.dtype));
        }
        if self.stream().is_some() && backend.is_host() {
            return fail("GPU memory was pushed, but the cache is on the CPU".into());
        }
        let (bytes, row_bytes) = (self.byte_len(), field.row_bytes());
        if !bytes.is_multiple_of(row_bytes) {
            return fail(format!("{bytes} bytes were pushed, which is not whole rows of {row_bytes} bytes"));
        }
        Ok(bytes.checked_div(row_bytes))
    }

    /// Queues a copy of `bytes` on the upload queue.
    pub(super) fn send(&self, backend: &dyn Backend, bytes: Range<usize>, target: Target) -> Result<()> {
        match self.side {
            _ if bytes.is_empty() => Ok(()),
            Side::Host(all) => backend.upload_bytes(target, &all[bytes]),
            Side::Gpu(all, _) => backend.copy(Queue::Upload, all.part(bytes), target),
        }
    }
}

impl fmt::Debug for Rows<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = if self.stream().is_some() { "device" } else { "host" };
        write!(f, "Rows({} bytes of {} on the {side})", self.byte_len(), self.dtype)
    }
}
