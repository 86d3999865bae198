//! What a user calls a device.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// Where bunches are delivered. Parses from `auto`, `cpu`, `cuda` and `cuda:N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// What the variable `BUNCHLINE_DEVICE` names; without it, the first GPU if CUDA works, or else the CPU.
    #[default]
    Auto,
    /// Host memory.
    Cpu,
    /// The GPU with this ordinal. It never falls back to the CPU.
    Cuda(usize),
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::Cpu => f.pad("cpu"),
            Self::Cuda(ordinal) => f.pad(&format!("cuda:{ordinal}")),
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(0)),
            other => other.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok()).map(Self::Cuda),
        }
        .ok_or_else(|| Error::usage(format!("unknown device {text:?}; use auto, cpu, cuda or cuda:N")))
    }
}
