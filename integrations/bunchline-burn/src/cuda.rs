//! A column on a GPU, copied there into a buffer of Burn's.

#![allow(unsafe_code)]

use bunchline::cudarc_0_19::cudarc::driver::CudaContext;
use bunchline::{BoxError, Stream};
use burn_core::backend::tensor::FloatTensor;
use burn_core::backend::{Backend, DispatchDevice};
use burn_core::tensor::kind::Autodiff;
use burn_core::tensor::{DType, Device, Int, Tensor};
use burn_cubecl::ops::numeric::empty_device_contiguous_dtype;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{Cube, CubeBackend, CubeDevice};
use burn_fusion::stream::StreamId;
use burn_fusion::{Fusion, FusionBackend, FusionRuntime, NoOp, get_client};
use burn_ir::{InitOperationIr, OperationIr, OperationOutput};
use cubecl::cuda::CudaRuntime;
use cubecl_runtime::runtime::Runtime;

/// The stream of Burn's that owns the buffers. Burn keeps its streams' handles private, so the host has to wait for the
/// owner, and one that runs no kernels is waited for at once. Threads get their streams from 0 up.
const OWNER: StreamId = StreamId { value: u64::MAX };

/// The GPU that Burn's `device` is, if it runs on CUDA.
pub(crate) fn ordinal(device: &Device) -> Option<usize> {
    match device.clone().without_autodiff().as_dispatch() {
        DispatchDevice::Cube(CubeDevice::Cuda(gpu)) => Some(gpu.index),
        _ => None,
    }
}

/// Copies `column` to `device`, which is the GPU `ordinal` that the column is on. `dtype` is the column's, of kind `K`.
pub(crate) fn copy<const D: usize, K: Autodiff>(
    column: &bunchline::Tensor,
    dtype: DType,
    device: &Device,
    ordinal: usize,
) -> Result<Tensor<D, K>, BoxError> {
    let fill = |dtype| OWNER.executes(|| fill(column, dtype, ordinal)).map(Cube::adopt);
    let integers = |dtype| fill(dtype).map(Tensor::<D, Int>::from_primitive::<Cube>);
    let plain = Tensor::<D, K>::from_dispatch(match dtype {
        _ if dtype.is_float() => Tensor::<D>::from_primitive::<Cube>(fill(dtype)?).into_dispatch(),
        // A file's true may be any byte but 0, and how Burn stores one is the backend's choice.
        _ if dtype.is_bool() => integers(DType::U8)?.not_equal_elem(0).into_dispatch(),
        _ => integers(dtype)?.into_dispatch(),
    });
    if !device.is_autodiff() {
        return Ok(plain);
    }
    // A tensor that Burn makes itself shows the device's checkpointing strategy, which all operands must share.
    let mut tracked = plain.autodiff().into_dispatch();
    tracked.autodiff = Tensor::<1, Int>::empty([0], device).into_dispatch().autodiff;
    Ok(Tensor::from_dispatch(tracked))
}

/// A new buffer that holds the column's elements by the time it is returned.
fn fill(column: &bunchline::Tensor, dtype: DType, ordinal: usize) -> Result<CubeTensor, BoxError> {
    let device = CubeDevice::Cuda(cubecl::cuda::CudaDevice::new(ordinal));
    let client = device.client();
    // Burn's usual layout pads the rows.
    let tensor = empty_device_contiguous_dtype(client.clone(), device, column.shape().into(), dtype);
    if column.byte_len() == 0 {
        return Ok(tensor);
    }
    // While this is held, Burn neither moves the buffer nor hands it out again.
    let buffer = client.get_resource::<<CudaRuntime as Runtime>::Server>(tensor.handle.clone())?;
    // The memory is ours in the owner's order only: its allocation, or its last user's work, may still be queued there.
    cubecl::future::block_on(client.sync())?;

    let stream = CudaContext::new(ordinal)?.per_thread_stream();
    // SAFETY: the buffer has the column's size and device, and nothing else uses it until the stream is waited for.
    let queued = unsafe { column.copy_to_device(buffer.resource().ptr, Stream::PER_THREAD) };
    stream.synchronize()?;
    queued?;
    Ok(tensor)
}

/// What `Cube` is depends on whether any crate of the build turns on Burn's fusion, so both have this.
trait Adopt: Backend {
    /// Tensors of integers have the same primitive.
    fn adopt(tensor: CubeTensor) -> FloatTensor<Self>;
}

impl Adopt for CubeBackend {
    fn adopt(tensor: CubeTensor) -> CubeTensor {
        tensor
    }
}

impl<B> Adopt for Fusion<B>
where
    B: FusionBackend<FloatTensorPrimitive = CubeTensor, FusionRuntime: FusionRuntime<FusionDevice = CubeDevice>>,
{
    fn adopt(tensor: CubeTensor) -> FloatTensor<Self> {
        let (client, shape, dtype) = (get_client::<B>(&tensor.device), tensor.meta.shape().clone(), tensor.dtype);
        let handle = B::float_tensor_handle(tensor);
        let init = InitOperationIr::create(shape, dtype, || client.register_tensor_handle(handle));
        client.register(StreamId::current(), OperationIr::Init(init), NoOp::<B>::new()).output()
    }
}
