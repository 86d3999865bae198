//! A bunchline [`Loader`](bunchline::Loader)'s bunches as candle tensors.
//!
//! Build the loader on [`loader_device`], and give each column of a bunch to [`tensor`].

use bunchline::{DType, Element, Error, Result, bf16, f16};
#[cfg(feature = "cuda")]
use candle_core::cuda::{CudaDType, CudaStorage, cudarc::driver::DeviceRepr};
use candle_core::{Device, DeviceLocation, Tensor, WithDType};

/// Where a loader should keep its cache for candle's `device`: on that GPU for CUDA, and otherwise on the CPU.
pub fn loader_device(device: &Device) -> bunchline::Device {
    match device.location() {
        DeviceLocation::Cuda { gpu_id } => bunchline::Device::Cuda(gpu_id),
        DeviceLocation::Cpu | DeviceLocation::Metal { .. } => bunchline::Device::Cpu,
    }
}

/// Copies one column of a bunch to a tensor on `device`, with the column's type and shape. `bool` becomes `u8`.
///
/// A column on a GPU is copied there, in the order of the device's stream and without blocking. The bunch may be
/// dropped at once. Fails for a type that candle lacks, and for a column on another GPU than `device`.
pub fn tensor(column: &bunchline::Tensor, device: &Device) -> Result<Tensor> {
    let lacks = |remedy: &str| {
        let (name, dtype) = (column.field().name(), column.dtype());
        Err(fault(column, format!("candle has no type for {dtype}; ask for col({name:?}).cast(DType::{remedy})")))
    };
    match column.dtype() {
        DType::U8 => copy::<u8>(column, device),
        DType::U32 => copy::<u32>(column, device),
        DType::I16 => copy::<i16>(column, device),
        DType::I32 => copy::<i32>(column, device),
        DType::I64 => copy::<i64>(column, device),
        DType::F16 => copy::<f16>(column, device),
        DType::BF16 => copy::<bf16>(column, device),
        DType::F32 => copy::<f32>(column, device),
        DType::F64 => copy::<f64>(column, device),
        DType::Bool if column.byte_len() == 0 => copy::<u8>(column, device),
        DType::Bool => {
            // A file's true may be any byte but 0, and candle's is 1.
            let bytes = copy::<u8>(column, device)?;
            bytes.zeros_like().and_then(|zeros| bytes.ne(&zeros)).map_err(|error| refused(column, &error))
        }
        DType::U16 => lacks("U32"),
        // candle has few operations on its narrower signed types.
        _ => lacks("I64"),
    }
}

/// An element that candle has on each device of this build.
#[cfg(feature = "cuda")]
trait Shared: Element + WithDType + CudaDType + DeviceRepr {}
#[cfg(feature = "cuda")]
impl<T: Element + WithDType + CudaDType + DeviceRepr> Shared for T {}
#[cfg(not(feature = "cuda"))]
trait Shared: Element + WithDType {}
#[cfg(not(feature = "cuda"))]
impl<T: Element + WithDType> Shared for T {}

fn copy<T: Shared>(column: &bunchline::Tensor, device: &Device) -> Result<Tensor> {
    let (from, to) = (column.device(), loader_device(device));
    match device {
        _ if from == bunchline::Device::Cpu => {
            Tensor::from_slice(column.as_slice::<T>()?, column.shape(), device).map_err(|error| refused(column, &error))
        }
        _ if from != to => {
            let remedy = "build the loader with .device(loader_device(&device))";
            Err(fault(column, format!("it is on {from}, but candle's device is fed from {to}; {remedy}")))
        }
        #[cfg(feature = "cuda")]
        Device::Cuda(gpu) => {
            let slice = bunchline::cudarc_0_19::to_slice::<T>(column, &gpu.cuda_stream())?;
            let storage = candle_core::Storage::Cuda(CudaStorage::wrap_cuda_slice(slice, gpu.clone()));
            Ok(Tensor::from((storage, column.shape())))
        }
        _ => Err(fault(column, format!("it is on {from}; turn on the feature `cuda` of bunchline-candle"))),
    }
}

fn refused(column: &bunchline::Tensor, error: &candle_core::Error) -> Error {
    fault(column, format!("candle could not take it: {error}"))
}

fn fault(column: &bunchline::Tensor, reason: String) -> Error {
    Error::Data(format!("column {:?}: {reason}", column.field().name()))
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/candle.md")]
struct Guide;
