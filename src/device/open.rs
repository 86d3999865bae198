//! From a device's name to its backend.

use std::sync::Arc;

use super::backend::Backend;
#[cfg(feature = "cpu")]
use super::cpu;
#[cfg(feature = "cuda")]
use super::cuda;
use super::name::Device;
use crate::error::{Error, Result};

/// Opens a device. Where `Auto` fell back to the CPU, the text says why.
pub(crate) fn open(device: Device) -> Result<(Arc<dyn Backend>, Option<String>)> {
    open_for(device, 0)
}

/// As [`open`], where `Auto` deals the machine's GPUs out to its ranks in turn.
pub(crate) fn open_for(device: Device, local_rank: usize) -> Result<(Arc<dyn Backend>, Option<String>)> {
    let device = match std::env::var_os("BUNCHLINE_DEVICE").filter(|name| device == Device::Auto && !name.is_empty()) {
        Some(name) => name.to_string_lossy().parse().map_err(|e| Error::usage(format!("BUNCHLINE_DEVICE: {e}")))?,
        None => device,
    };
    match device {
        #[cfg(feature = "cpu")]
        Device::Cpu => Ok((Arc::new(cpu::Cpu), None)),
        #[cfg(feature = "cuda")]
        Device::Cuda(ordinal) => Ok((Arc::new(cuda::Cuda::open(ordinal)?), None)),
        Device::Auto => match gpu_of(local_rank).and_then(open) {
            Err(why) if cfg!(feature = "cpu") => Ok((open(Device::Cpu)?.0, Some(format!("using the CPU: {why}")))),
            opened => opened,
        },
        #[allow(unreachable_patterns)]
        missing => {
            let feature = if missing == Device::Cpu { "cpu" } else { "cuda" };
            Err(Error::Device(format!("bunchline was built without its `{feature}` feature")))
        }
    }
}

#[cfg(feature = "cuda")]
fn gpu_of(local_rank: usize) -> Result<Device> {
    Ok(Device::Cuda(local_rank % cuda::Cuda::count()?.max(1)))
}

#[cfg(not(feature = "cuda"))]
fn gpu_of(local_rank: usize) -> Result<Device> {
    Ok(Device::Cuda(local_rank))
}
