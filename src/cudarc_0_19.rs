//! Tensors as the types of cudarc 0.19. Each cudarc version has a module of its own, so the rest stays stable.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::sync::Arc;

pub use cudarc;
use cudarc::driver::{CudaSlice, CudaStream, CudaView, DevicePtrMut, DeviceRepr};

use crate::{Device, Element, Error, Result, Stream, Tensor};

/// A tensor that cudarc can read. It may be dropped as soon as the work on it is queued.
pub struct View<T> {
    slice: ManuallyDrop<CudaSlice<T>>,
    _tensor: Tensor,
}

impl<T: Element> View<T> {
    /// Views `tensor` for work on `stream`, which waits for the data without blocking the host.
    ///
    /// Fails if the tensor has another type, or is on another device than the stream.
    pub fn new(tensor: &Tensor, stream: &Arc<CudaStream>) -> Result<Self> {
        tensor.ready_on(reader::<T>(tensor, stream)?)?;
        // SAFETY: the tensor keeps these elements alive, and the slice is leaked rather than freed.
        let slice = unsafe { stream.upgrade_device_ptr(tensor.device_ptr(), tensor.byte_len() / size_of::<T>()) };
        Ok(Self { slice: ManuallyDrop::new(slice), _tensor: tensor.clone() })
    }

    /// The elements, for `launch_builder(..).arg(..)` and cudarc's copies.
    pub fn as_view(&self) -> CudaView<'_, T> {
        self.slice.as_view()
    }
}

impl<T> Drop for View<T> {
    fn drop(&mut self) {
        // SAFETY: the slice is not used again.
        unsafe { ManuallyDrop::take(&mut self.slice) }.leak();
    }
}

/// Copies `tensor` into new memory, in the order of `stream` and without blocking the host.
///
/// The tensor may be dropped at once. Fails as [`View::new`] does, and when the device has no room.
pub fn to_slice<T: Element + DeviceRepr>(tensor: &Tensor, stream: &Arc<CudaStream>) -> Result<CudaSlice<T>> {
    let reader = reader::<T>(tensor, stream)?;
    // SAFETY: the copy below writes every element before anything else on the stream can read one.
    let mut slice = unsafe { stream.alloc::<T>(tensor.byte_len() / size_of::<T>()) }.map_err(|error| {
        let reason = format!("no copy of {} bytes could be made on {}: {error}", tensor.byte_len(), tensor.device());
        Error::column(tensor.field().name(), reason)
    })?;
    // Dropping `written` tells cudarc of the write, so that its other streams wait for it.
    let (address, written) = slice.device_ptr_mut(stream);
    // SAFETY: the slice has the tensor's size and device, and nothing else knows of it yet.
    unsafe { tensor.copy_to_device(address, reader) }?;
    drop(written);
    Ok(slice)
}

/// The handle of `stream`, if it can read `tensor` as `T`.
fn reader<T: Element>(tensor: &Tensor, stream: &Arc<CudaStream>) -> Result<Stream> {
    tensor.check_type::<T>()?;
    let device = Device::Cuda(stream.context().ordinal());
    if tensor.device() != device || !stream.context().is_primary() {
        let reason = format!("it is on {}, which is not the context of this stream on {device}", tensor.device());
        return Err(Error::column(tensor.field().name(), reason));
    }
    tensor.keep_alive(stream.clone());
    // SAFETY: the stream is of the primary context, and the slab keeps it alive for as long as it knows the handle.
    Ok(unsafe { Stream::from_raw(stream.cu_stream().cast()) })
}
