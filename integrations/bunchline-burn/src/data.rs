//! A bunch's column as Burn's `Tensor` or `TensorData`.

use std::any::TypeId;

use bunchline::{DType, Error, Result, Tensor};
use burn_core::tensor::kind::Autodiff;
use burn_core::tensor::{self as burn, AllocationProperty, Bytes, Device, TensorData};

/// Where a loader should keep its cache for Burn's `device`: on that GPU for CUDA, and otherwise on the CPU.
#[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
pub(crate) fn loader_device(device: &Device) -> bunchline::Device {
    #[cfg(feature = "cuda")]
    if let Some(ordinal) = crate::cuda::ordinal(device) {
        return bunchline::Device::Cuda(ordinal);
    }
    bunchline::Device::Cpu
}

/// One column of a bunch as a tensor on `device`, with the column's type and shape.
///
/// A column on a GPU is copied there, and one on the CPU goes through [`tensor_data`]. Fails if `D` or `K` does not fit
/// the column, and for a column on another GPU than `device`.
pub fn tensor<const D: usize, K: Autodiff + 'static>(column: &Tensor, device: &Device) -> Result<burn::Tensor<D, K>> {
    let (dtype, shape) = (burn_dtype(column)?, column.shape());
    let (kind, name) = match dtype {
        _ if dtype.is_bool() => (TypeId::of::<burn::Bool>(), "Bool"),
        _ if dtype.is_float() => (TypeId::of::<burn::Float>(), "Float"),
        _ => (TypeId::of::<burn::Int>(), "Int"),
    };
    if shape.len() != D || kind != TypeId::of::<K>() {
        let (held, axes) = (column.dtype(), shape.len());
        return Err(fault(column, format!("it holds {held} {shape:?}; ask for a Tensor<{axes}, {name}>, or cast it")));
    }
    match (column.device(), loader_device(device)) {
        // How a `bool` is stored is the backend's choice.
        (bunchline::Device::Cpu, _) if dtype.is_bool() => Ok(burn::Tensor::from_data(tensor_data(column)?, device)),
        (bunchline::Device::Cpu, _) => Ok(burn::Tensor::from_data(tensor_data(column)?, (device, dtype))),
        #[cfg(feature = "cuda")]
        (from @ bunchline::Device::Cuda(ordinal), to) if from == to => {
            crate::cuda::copy(column, dtype, device, ordinal)
                .map_err(|error| fault(column, format!("it could not be copied to Burn's buffer on {to}: {error}")))
        }
        (from, to) => {
            let remedy = "use BunchLoader::on_device, with the feature `cuda` of bunchline-burn";
            Err(fault(column, format!("it is on {from}, but Burn's device is fed from {to}; {remedy}")))
        }
    }
}

/// One column of a bunch, for Burn's `Tensor::from_data`. Fails if the bunch is on a GPU, where [`tensor`] serves.
///
/// The result shares the bunch's memory, and Burn copies it before writing to it. Only `bool` is copied at once.
pub fn tensor_data(tensor: &Tensor) -> Result<TensorData> {
    let (bytes, dtype) = (tensor.as_bytes()?, burn_dtype(tensor)?);
    if dtype.is_bool() {
        // A file's true may be any byte but 0, and Burn's is 1.
        return Ok(TensorData::new(bytes.iter().map(|&byte| byte != 0).collect(), tensor.shape()));
    }
    if bytes.is_empty() {
        // Shared bytes of no length have no alignment, which Burn's typed views need.
        return Ok(TensorData::from_bytes_vec(Vec::new(), tensor.shape(), dtype));
    }
    let shared = Bytes::from_shared(bytes::Bytes::from_owner(OnHost(tensor.clone())), AllocationProperty::Other);
    Ok(TensorData::from_bytes(shared, tensor.shape(), dtype))
}

fn burn_dtype(column: &Tensor) -> Result<burn::DType> {
    Ok(match column.dtype() {
        DType::Bool => burn::DType::Bool(burn::BoolStore::Native),
        DType::U8 => burn::DType::U8,
        DType::I8 => burn::DType::I8,
        DType::U16 => burn::DType::U16,
        DType::I16 => burn::DType::I16,
        DType::U32 => burn::DType::U32,
        DType::I32 => burn::DType::I32,
        DType::U64 => burn::DType::U64,
        DType::I64 => burn::DType::I64,
        DType::F16 => burn::DType::F16,
        DType::BF16 => burn::DType::BF16,
        DType::F32 => burn::DType::F32,
        DType::F64 => burn::DType::F64,
        other => return Err(fault(column, format!("Burn has no type for {other}"))),
    })
}

fn fault(column: &Tensor, reason: impl std::fmt::Display) -> Error {
    Error::Data(format!("column {:?}: {reason}", column.field().name()))
}

struct OnHost(Tensor);

impl AsRef<[u8]> for OnHost {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes().expect("the tensor is on the host")
    }
}
