//! A loader's settings.

use super::state::State;
use super::supply::Weighing;
use crate::dataset::Dataset;
use crate::device::Device;
use crate::fill::Reuse;
use crate::order::Tail;
use crate::transform::Col;

#[derive(Clone, Copy, Debug)]
pub(super) enum CacheSize {
    Bytes(u64),
    Rows(u64),
}

/// Where the rank and the world size come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ranking {
    Default,
    Given,
    Launcher,
}

/// The settings of a [`Loader`](crate::Loader).
#[derive(Clone, Debug)]
#[must_use]
pub struct LoaderBuilder {
    pub(super) data: Dataset,
    pub(super) columns: Option<Vec<Col>>,
    pub(super) narrowing: Option<String>,
    pub(super) bunch_size: usize,
    pub(super) shuffle: bool,
    pub(super) seed: u64,
    pub(super) weights: Option<(String, Weighing)>,
    pub(super) draws: Option<u64>,
    pub(super) bucket: Option<String>,
    pub(super) tail: Option<Tail>,
    pub(super) cache: Option<CacheSize>,
    pub(super) block_rows: u64,
    pub(super) device: Device,
    pub(super) threads: Option<usize>,
    pub(super) ranking: Ranking,
    pub(super) rank: usize,
    pub(super) world_size: usize,
    pub(super) reuse: Reuse,
    pub(super) slab_bunches: usize,
    pub(super) direct: Option<bool>,
    pub(super) resume: Option<State>,
}

impl LoaderBuilder {
    pub(super) fn new(data: Dataset) -> Self {
        Self {
            data,
            columns: None,
            narrowing: None,
            bunch_size: 256,
            shuffle: true,
            seed: 0,
            weights: None,
            draws: None,
            bucket: None,
            tail: None,
            cache: None,
            block_rows: 1,
            device: Device::Auto,
            threads: None,
            ranking: Ranking::Default,
            rank: 0,
            world_size: 1,
            reuse: Reuse::default(),
            slab_bunches: usize::MAX,
            direct: None,
            resume: None,
        }
    }

    /// The columns to deliver, as names or as [`col`](crate::col)s. Default: all that can be fed, as they are stored.
    pub fn columns(self, columns: impl IntoIterator<Item = impl Into<Col>>) -> Self {
        Self { columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Delivers f64, i64 and u64 in 32 bits, for a framework that has no wider types. Unlike a cast, it never changes
    /// the order. An integer that does not fit is an error that ends with `remedy`.
    ///
    /// `@row` stays wide, as do integers that are made from floats or read by your own source. See
    /// [`Loader::fields`](crate::Loader::fields).
    pub fn narrow(self, remedy: impl Into<String>) -> Self {
        Self { narrowing: Some(remedy.into()), ..self }
    }

    /// Rows in a bunch, on each rank. Default: 256.
    #[doc(alias = "batch_size")]
    pub fn bunch_size(self, bunch_size: usize) -> Self {
        Self { bunch_size, ..self }
    }

    /// Whether each epoch has a new random order. Default: true.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// The seed of the order, the same on every rank. Default: 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Draws rows at random, with replacement, in proportion to the numbers in `column`.
    ///
    /// A negative or NaN weight is an error, as are all zeros. Replaces [`balance`](Self::balance).
    pub fn weights(self, column: impl Into<String>) -> Self {
        Self { weights: Some((column.into(), Weighing::AsTheyAre)), ..self }
    }

    /// Draws rows at random, with replacement, so that every label in `column` comes equally often.
    ///
    /// Replaces [`weights`](Self::weights).
    pub fn balance(self, column: impl Into<String>) -> Self {
        Self { weights: Some((column.into(), Weighing::Balanced)), ..self }
    }

    /// The rows in an epoch, over all ranks, with [`weights`](Self::weights), [`balance`](Self::balance) or a
    /// [`mix`](Dataset::mix). Default: as many as the data has.
    pub fn draws(self, draws: u64) -> Self {
        Self { draws: Some(draws), ..self }
    }

    /// Puts rows of like length in `column` in one bunch, so that less is padding, and shuffles the bunches.
    ///
    /// Each row still comes once, or with weights as often as it is drawn. Ranks get like lengths at the same step. It
    /// needs shuffling.
    pub fn bucket(self, column: impl Into<String>) -> Self {
        Self { bucket: Some(column.into()), ..self }
    }

    /// What happens to an epoch's last rows. Default: drop when shuffling, otherwise short.
    pub fn tail(self, tail: Tail) -> Self {
        Self { tail: Some(tail), ..self }
    }

    /// A budget for all that the loader allocates on the device, apart from bunches that you hold. Data that does not
    /// fit is streamed.
    ///
    /// Default: a quarter of the device's memory, or 256 MiB without shuffling. On a GPU that has no room for that it
    /// is less, with a warning that names the size. Replaces [`cache_rows`](Self::cache_rows).
    #[doc(alias = "cache_bytes")]
    pub fn cache(self, bytes: u64) -> Self {
        Self { cache: Some(CacheSize::Bytes(bytes)), ..self }
    }

    #[doc(hidden)]
    pub fn cache_bytes(self, bytes: u64) -> Self {
        self.cache(bytes)
    }

    /// The rows in one fill, rounded down to whole bunches. Data with more rows is streamed, through two such fills.
    ///
    /// Replaces [`cache`](Self::cache).
    pub fn cache_rows(self, rows: u64) -> Self {
        Self { cache: Some(CacheSize::Rows(rows)), ..self }
    }

    /// Streams in blocks of at least this many rows. Larger blocks read faster from a slow disk, and mix less. The
    /// default, and the least, is what the storage needs, which for plain data is 1.
    pub fn block_rows(self, block_rows: u64) -> Self {
        Self { block_rows, ..self }
    }

    /// Where bunches are delivered. Default: [`Device::Auto`].
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// How many threads read and gather. On the CPU yours is one of them while it waits, and one more always works
    /// ahead. Default: this rank's share of the cores, up to 8 on the CPU and 16 with a GPU.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Delivers the share of `rank` among `world_size` ranks. Default: 0 of 1, with a warning if a launcher has started
    /// several processes.
    pub fn rank(self, rank: usize, world_size: usize) -> Self {
        Self { ranking: Ranking::Given, rank, world_size, ..self }
    }

    /// Takes the rank and the world size from torchrun, srun or mpirun, as [`Launch::detect`](crate::Launch::detect)
    /// does, and makes [`Device::Auto`] the GPU of the local rank. Without a launcher it is rank 0 of 1.
    ///
    /// Replaces [`rank`](Self::rank).
    pub fn rank_from_launcher(self) -> Self {
        Self { ranking: Ranking::Launcher, rank: 0, world_size: 1, ..self }
    }

    /// When a dropped bunch's GPU memory is written again. Default: [`Reuse::AfterDevice`].
    pub fn reuse(self, reuse: Reuse) -> Self {
        Self { reuse, ..self }
    }

    /// The most bunches in a slab. With 1, every tensor starts at a multiple of 256 bytes and keeps no other alive.
    /// Default: what is fastest. The order does not depend on it.
    pub fn slab_bunches(self, slab_bunches: usize) -> Self {
        Self { slab_bunches, ..self }
    }

    /// Whether rows are taken straight from the files' pages, with no copy by the host, wherever that can be done. The
    /// order and the bytes do not depend on it, and [`Loader::route`](crate::Loader::route) tells what came of it.
    ///
    /// Default: on a GPU, for streamed data that fits in half of this rank's share of the host's available memory, where
    /// it then stays pinned. On the CPU only resident rows are, because a file that is cut short under a gather in place ends the process.
    pub fn direct(self, direct: bool) -> Self {
        Self { direct: Some(direct), ..self }
    }

    /// Starts from `state`, as [`Loader::load_state`](crate::Loader::load_state) would, without first allocating a cache
    /// of the default size.
    pub fn resume(self, state: State) -> Self {
        Self { resume: Some(state), ..self }
    }
}
