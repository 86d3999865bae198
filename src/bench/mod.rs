//! Measures what this machine can feed: each stage from file to bunch, beside its ceiling.
//!
//! Rates are in GB/s (10^9 bytes), each the median of three timed runs after a warm-up. A ceiling is the best of them.

mod ceilings;
#[cfg(feature = "cuda")]
mod gpu;
mod report;
mod sample;
mod stages;
mod timing;

use std::path::PathBuf;
use std::time::Duration;

pub use report::{Bottleneck, DeviceReport, Gather, Pci, Report, Streaming, Threads, Together, Transfer};
use sample::Sample;
use stages::Stages;

use crate::device::{self, Device};
use crate::error::{Error, Result};

/// A run of the benchmark.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bench {
    /// The device to measure, or `None` for every GPU, alone and then together. Default: [`Device::Auto`].
    pub device: Option<Device>,
    /// The size of the temporary file that is fed, 1 MiB or more. Default: 2 GiB, but at most an eighth of the memory,
    /// and on the CPU 256 MiB for each thread.
    pub bytes: Option<u64>,
    /// Where that file is made. Default: the system's temporary folder.
    pub folder: PathBuf,
    /// The least time for each timed run. Default: 50 ms.
    pub duration: Duration,
}

impl Default for Bench {
    fn default() -> Self {
        Self {
            device: Some(Device::Auto),
            bytes: None,
            folder: std::env::temp_dir(),
            duration: Duration::from_millis(50),
        }
    }
}

impl Bench {
    /// Runs it. `progress` gets the name of each stage as it starts.
    pub fn run(&self, progress: &(dyn Fn(&str) + Sync)) -> Result<Report> {
        let devices = self.device.map_or_else(all_gpus, |device| Ok(vec![device]))?;
        let opened: Vec<_> = devices.into_iter().map(device::open).collect::<Result<_>>()?;
        let memory = opened.iter().map(|(backend, _)| backend.total_bytes()).fold(crate::host::total_bytes(), u64::min);
        let hosts = opened.iter().filter(|(backend, _)| backend.is_host());
        let quick = hosts.map(|(backend, _)| backend.policy().default_threads() as u64 * (256 << 20));
        let bytes = self.bytes.unwrap_or(quick.fold((memory / 8).min(2 << 30), u64::min));
        if !(1 << 20..=memory / 2).contains(&bytes) {
            return Err(Error::usage(format!(
                "the size is {bytes} bytes; it must be from 1 MiB to {} bytes",
                memory / 2
            )));
        }
        progress("writing the sample file");
        let sample = Sample::new(&self.folder, bytes)?;
        let stages = |backend| Stages { backend, sample: &sample, duration: self.duration, progress };
        let stages: Vec<_> = opened.iter().map(|(backend, _)| stages(&**backend)).collect();
        #[cfg(feature = "cuda")]
        let measure = |stages: &Stages| stages.measure(gpu::measure_link);
        #[cfg(not(feature = "cuda"))]
        let measure = |stages: &Stages| stages.measure(|_, _, _| Ok(()));
        let devices = stages.iter().map(measure).collect::<Result<_>>()?;
        #[cfg(feature = "cuda")]
        let together = self.device.is_none().then(|| gpu::together(&stages)).transpose()?;
        #[cfg(not(feature = "cuda"))]
        let together = None;
        let mut notes: Vec<_> = opened.iter().filter_map(|(_, fallback)| fallback.clone()).collect();
        if opened.iter().any(|(backend, _)| backend.is_host()) {
            notes.push("no GPU was measured: these are the host's stages only".into());
        }
        Ok(Report { sample_bytes: sample.bytes(), devices, together, notes })
    }
}

fn all_gpus() -> Result<Vec<Device>> {
    // With no GPU, opening the first one says why.
    device::open(Device::Cuda(0))?;
    #[cfg(feature = "cuda")]
    return Ok((0..device::cuda::probe::device_count()?).map(Device::Cuda).collect());
    #[cfg(not(feature = "cuda"))]
    Ok(Vec::new())
}
