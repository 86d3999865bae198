//! The benchmark's results. The field names are the keys of `bunchline bench --json`.

use serde::Serialize;

/// All that a [`Bench`](super::Bench) measured.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The size of the file that was fed. It was in the page cache, so no disk was measured.
    pub sample_bytes: u64,
    /// Each device, measured alone.
    pub devices: Vec<DeviceReport>,
    /// All GPUs at once, if all were asked for.
    pub together: Option<Together>,
    /// What a reader should know, such as that there was no GPU.
    pub notes: Vec<String>,
}

/// One device's stages.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceReport {
    /// `cpu` or `cuda:N`.
    pub device: String,
    /// A GPU's model.
    pub name: Option<String>,
    /// Where a GPU sits.
    pub pci: Option<Pci>,
    /// A GPU's best upload rate from pinned memory: the link's ceiling.
    pub h2d_gb_per_s: Option<f64>,
    /// A GPU's upload rates, by transfer size.
    pub transfers: Vec<Transfer>,
    /// Reading and uploading the file, by thread count.
    pub threads: Vec<Threads>,
    /// The fewest threads whose uploads reach 90% of the link's ceiling, if any do.
    pub threads_to_fill_link: Option<usize>,
    /// A plain copy within the device, counting bytes read and written. On a GPU it is the gather's ceiling.
    pub copy_gb_per_s: f64,
    /// Shuffled epochs of resident data.
    pub gathers: Vec<Gather>,
    /// The whole pipeline: shuffled epochs through a cache of a tenth of the rows, which the host's threads copy.
    pub streaming: Vec<Streaming>,
    /// The same, with [`direct`](crate::LoaderBuilder::direct) asked for.
    pub direct_streaming: Vec<Streaming>,
    /// The slowest stage for wide rows.
    pub bottleneck: Bottleneck,
}

/// A GPU's place on the bus. What the system does not tell is `None`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pci {
    /// Such as `0000:17:00.0`.
    pub address: String,
    /// The NUMA node nearest to it.
    pub numa_node: Option<u32>,
    /// The rate of a lane just after uploading, in GT/s.
    pub current_link_gt_per_s: Option<f64>,
    /// The lanes in use.
    pub current_link_lanes: Option<u32>,
    /// The card's highest rate of a lane, in GT/s.
    pub max_link_gt_per_s: Option<f64>,
    /// The card's lanes.
    pub max_link_lanes: Option<u32>,
}

/// Upload rates for transfers of one size.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Transfer {
    /// The size.
    pub bytes: usize,
    /// From ordinary memory.
    pub pageable_gb_per_s: f64,
    /// From pinned memory: the ceiling of the other two.
    pub pinned_gb_per_s: f64,
    /// From the file through the pinned ring, which cuts transfers at 4 MiB, with the best thread count.
    pub ring_gb_per_s: f64,
}

/// Rates with one number of threads.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Threads {
    /// The number.
    pub threads: usize,
    /// From the file into staging buffers, and no further.
    pub read_gb_per_s: f64,
    /// From the file into the device's cache.
    pub upload_gb_per_s: f64,
}

/// A resident loader's rate.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Gather {
    /// `narrow` (28 f32), `images` (784 u8, normalised to f32) or `wide` (1,024 f32), each with i64 labels.
    pub workload: String,
    /// Rows delivered.
    pub rows_per_s: f64,
    /// Bytes read and written.
    pub gb_per_s: f64,
    /// On a GPU, the plain copy's rate. On the CPU, the rate if only loading the rows in order or only storing them
    /// counted, whichever is slower.
    pub ceiling_gb_per_s: f64,
}

/// A streaming loader's rate.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Streaming {
    /// As in [`Gather::workload`].
    pub workload: String,
    /// Rows delivered.
    pub rows_per_s: f64,
    /// Stored bytes delivered.
    pub gb_per_s: f64,
    /// A GPU's pinned upload rate. On the CPU, the gather's ceiling, or for copied rows the rate of reading the file in
    /// order if that is less.
    pub ceiling_gb_per_s: f64,
    /// The cores that were kept busy, the consumer's included.
    pub cores: f64,
    /// Whether the [`Route`](crate::Route) was direct.
    pub direct: bool,
    /// Why it was, or was not.
    pub reason: String,
}

/// The stage that limits streaming.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bottleneck {
    /// Copying from the page cache: more cores or faster memory would help.
    HostRead,
    /// The link to the GPU.
    Link,
    /// The gather.
    Gather,
    /// On the CPU, reading and gathering take turns on the same cores, and neither takes nearly all their time.
    Cores,
}

/// Upload rates while every GPU is uploading.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Together {
    /// From pinned memory, for each GPU.
    pub pinned_gb_per_s: Vec<f64>,
    /// From the file through the ring, for each GPU, with the cores shared among them.
    pub ring_gb_per_s: Vec<f64>,
}
