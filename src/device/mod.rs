//! Memory, uploads, gathers and events, behind one small trait.

#[cfg(feature = "cpu")]
mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod memory;
mod place;
mod stream;

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

pub(crate) use memory::{Memory, Origin, Span, Spans, Target};
pub(crate) use place::Place;
pub use stream::Stream;

use crate::error::{Error, Result};
use crate::host;
use crate::order::Bijection;
use crate::transform::Transform;

/// The size of a pinned staging buffer, and so of the reads that fill one.
pub(crate) const STAGING_BYTES: usize = 4 << 20;
/// The remedy where a device has too little memory, unless the caller knows a better one.
const SMALLER_CACHE: &str = "choose a smaller cache";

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

/// Opens a device. Where `Auto` fell back to the CPU, the text says why.
pub(crate) fn open(device: Device) -> Result<(Arc<dyn Backend>, Option<String>)> {
    let device = match std::env::var_os("BUNCHLINE_DEVICE").filter(|name| device == Device::Auto && !name.is_empty()) {
        Some(name) => name.to_string_lossy().parse().map_err(|e| Error::usage(format!("BUNCHLINE_DEVICE: {e}")))?,
        None => device,
    };
    match device {
        #[cfg(feature = "cpu")]
        Device::Cpu => Ok((Arc::new(cpu::Cpu), None)),
        #[cfg(feature = "cuda")]
        Device::Cuda(ordinal) => Ok((Arc::new(cuda::Cuda::open(ordinal)?), None)),
        Device::Auto => match open(Device::Cuda(0)) {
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

/// Threads for a loader. Beyond these, the host's memory or the link is the limit.
pub(crate) fn default_threads(backend: &dyn Backend) -> usize {
    host::cores().min(if backend.is_host() { 8 } else { 16 })
}

/// A line of device work. Work on one queue runs in order; only events order two queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) enum Queue {
    Upload,
    Gather,
    Caller(Stream),
}

/// A point on a queue. The CPU does its work at once, so there it holds nothing.
#[derive(Default)]
pub(crate) struct Event {
    #[cfg(feature = "cuda")]
    cuda: Option<cuda::Event>,
}

/// A run of cache rows, from `first_row` up to the next segment's.
pub(crate) struct Segment {
    #[cfg_attr(not(feature = "cpu"), allow(dead_code))]
    pub first_row: u64,
    pub memory: Memory,
}

/// What a gather reads for one column.
#[derive(Clone, Copy)]
pub(crate) enum Cached<'a> {
    /// Only the CPU takes more than one segment.
    Dense(&'a [Segment]),
    /// `ends` holds a u64 for each row: the number of entries up to its end.
    Sparse { ends: &'a Memory, entries: &'a Memory },
    /// `places` holds a [`Place`] for each row. The segments count frames.
    Windows { places: &'a Memory, frames: &'a [Segment], frame_bytes: usize },
    /// Nothing: each row is its own number.
    Numbers,
}

/// How a position becomes a cache row.
#[derive(Clone, Copy)]
pub(crate) enum Order<'a> {
    Permuted(&'a Bijection),
    /// By weight, from a table with a u64 for each of `rows`.
    Drawn {
        key: u64,
        rows: u64,
        table: &'a Memory,
    },
}

/// One column of a gather.
pub(crate) struct GatherColumn<'a> {
    pub source: Cached<'a>,
    pub transform: &'a Transform,
    /// The transform's means and then its scales, where it has one for each element.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub tables: Option<&'a Memory>,
    pub target: Target<'a>,
}

/// Fills a piece of an upload: it gets the piece's offset in the target, and the bytes to write.
pub(crate) type Reader<'a> = &'a mut dyn FnMut(usize, &mut [u8]) -> Result<()>;

/// What the layers above need from a device. Many threads call it at once.
///
/// The defaults suit a device whose work is done when the call returns.
pub(crate) trait Backend: Send + Sync {
    fn device(&self) -> Device;

    /// The memory that this process may count on.
    fn total_bytes(&self) -> u64;

    /// Memory aligned to 256 bytes. `purpose` names it if there is too little.
    fn allocate(&self, bytes: usize, purpose: &str) -> Result<Memory>;

    /// Queues on [`Queue::Upload`] what `read` writes. Pieces start at multiples of 8 bytes.
    fn upload(&self, target: Target, read: Reader) -> Result<()>;

    /// Waits for `after`, then copies to the host.
    fn download(&self, origin: Origin, after: &Event, out: &mut [u8]) -> Result<()>;

    /// Queues a copy within the device.
    fn copy(&self, queue: Queue, origin: Origin, target: Target) -> Result<()>;

    /// Queues on [`Queue::Gather`] the rows that `order` puts at `positions`.
    fn gather(&self, order: Order, positions: Range<u64>, columns: &mut [GatherColumn]) -> Result<()>;

    /// Queues on [`Queue::Gather`] a write of `byte` to all of `target`.
    fn set(&self, target: Target, byte: u8) -> Result<()>;

    /// Marks the work queued so far.
    fn record(&self, _queue: Queue) -> Result<Event> {
        Ok(Event::default())
    }

    /// Holds later work on `queue` back until `event`, without blocking the host.
    fn wait(&self, _queue: Queue, _event: &Event) -> Result<()> {
        Ok(())
    }

    /// Blocks until `event`.
    fn block_on(&self, _event: &Event) -> Result<()> {
        Ok(())
    }

    /// Blocks until all work on the device is done, other people's too.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    /// Prepares one of our own threads for calls that must not disturb the caller's.
    fn adopt_thread(&self) {}

    /// Holds later work on `then` back until the work now on `first` is done.
    fn sequence(&self, first: Queue, then: Queue) -> Result<()> {
        self.wait(then, &self.record(first)?)
    }

    fn is_host(&self) -> bool {
        self.device() == Device::Cpu
    }

    /// [`upload`](Self::upload) from a slice.
    fn upload_bytes(&self, target: Target, bytes: &[u8]) -> Result<()> {
        self.upload(target, &mut |offset, piece| {
            piece.copy_from_slice(&bytes[offset..][..piece.len()]);
            Ok(())
        })
    }
}
