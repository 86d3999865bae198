//! Which way each column of a loader takes, and why.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::direct::{Allowance, Direct, read_head};
use super::extents::Extents;
use super::pins::{MOST_PINS, Pin};
use crate::device::{Backend, Queue, Target};
use crate::error::{Error, Result};
use crate::fork::OnceBox;
use crate::loader::route::Route;
use crate::loader::supply::{Portion, Supply};
use crate::source::Source;
use crate::{host, memory};

/// On an H100, a kernel fetches blocks of 784 bytes at about half of the link's rate, and of 4 KiB at all of it.
const DIRECT_BLOCK_BYTES: u64 = 2 << 10;
/// A read past the page cache takes in whole pages, and shorter blocks are better served by those that it keeps.
const UNCACHED_BLOCK_BYTES: u64 = 32 << 10;

pub(in crate::loader) enum Way {
    Plain,
    Direct(Direct),
    Uncached(Extents),
}

/// A column that is copied into the cache, as its first fill shows it.
struct Column<'a> {
    index: usize,
    source: &'a dyn Source,
    has_checksums: bool,
    first_block: Range<u64>,
    block_bytes: u64,
    /// About what all its rows take.
    bytes: u64,
}

impl<'a> Column<'a> {
    fn of(index: usize, supply: &'a Supply, fill: &Portion, rows: u64) -> Option<Self> {
        let blocks = || supply.byte_runs(fill).filter(|block| !block.is_empty());
        let (source, first_block) = (supply.source()?, blocks().next()?);
        let (count, bytes) = blocks().fold((0, 0), |(count, bytes), it| (count + 1, bytes + it.end - it.start));
        let all = (bytes as f64 / fill.len() as f64 * rows as f64) as u64;
        let has_checksums = supply.has_checksums();
        Some(Self { index, source, has_checksums, first_block, block_bytes: bytes / count, bytes: all })
    }
}

pub(in crate::loader) struct Uploads {
    backend: Arc<dyn Backend>,
    ways: Vec<Way>,
    /// Why no column is direct. That is known from the start, or turns out on the way.
    refusal: OnceBox<String>,
    /// Whether the one fill is all the data.
    resident: bool,
    /// The fills that have been loaded. The first streamed one spends no time on those after it.
    fills: AtomicU64,
}

impl Uploads {
    /// With a plain read for every column.
    pub fn new(backend: Arc<dyn Backend>, columns: usize, resident: bool) -> Self {
        let ways = (0..columns).map(|_| Way::Plain).collect();
        Self { backend, ways, refusal: OnceBox::new(), resident, fills: 0.into() }
    }

    /// Chooses for the `copied` columns, by a `fill` of the data's `rows`. `direct` is the user's wish.
    pub fn choose<'a>(
        &mut self,
        copied: impl Iterator<Item = (usize, &'a Supply)>,
        fill: &Portion,
        rows: u64,
        direct: Option<bool>,
    ) -> Result<()> {
        let columns = Vec::from_iter(copied.filter_map(|(index, supply)| Column::of(index, supply, fill, rows)));
        match self.find_direct(&columns, direct)? {
            Ok(found) => found.into_iter().for_each(|(index, direct)| self.ways[index] = Way::Direct(direct)),
            Err(reason) => {
                self.refuse(reason);
                self.choose_uncached(&columns)?;
            }
        }
        Ok(())
    }

    /// The columns to upload directly, or why there is none.
    fn find_direct(&self, columns: &[Column], wish: Option<bool>) -> Result<Result<Vec<(usize, Direct)>, String>> {
        let refused = |reason: &str| Ok(Err(reason.into()));
        let long = Vec::from_iter(columns.iter().filter(|column| column.block_bytes >= DIRECT_BLOCK_BYTES));
        if wish == Some(false) {
            return refused("direct is off");
        } else if self.backend.direct().is_none() {
            return refused("this GPU or its driver cannot read a file's pages");
        } else if self.resident && wish.is_none() {
            return refused("resident rows are uploaded only once");
        } else if long.is_empty() {
            return refused("the blocks are under 2 KiB");
        }
        // Pages that are pinned cannot make room for others, so even a wish must leave the host some.
        let (share, room) = match wish {
            None => ("half of this rank's share", host::usable_bytes() / crate::launcher::local_ranks() / 2),
            Some(_) => ("nine tenths", host::usable_bytes() / 10 * 9),
        };
        let too_large = format!("the data needs over {share} of the host's available memory, {} MiB", room >> 20);
        if long.iter().any(|column| column.bytes > room) {
            return refused(&too_large);
        }
        let (mut found, mut reason) = (Vec::new(), "the rows are decoded or picked as they are read");
        for column in long {
            let Some(extents) = Extents::of(column.source)? else { continue };
            if !extents.all.iter().all(|extent| extent.file.has_windows()) {
                reason = "the rows are not in a local file";
            } else if extents.mean_bytes() < DIRECT_BLOCK_BYTES {
                reason = "the rows are stored in runs of under 2 KiB";
            } else {
                found.push((column.index, Direct::new(extents, self.backend.device())?));
            }
        }
        // These count the other loaders' too, whose pages the system takes for available.
        match Pin::totals() {
            _ if found.is_empty() => refused(reason),
            (_, bytes) if bytes > room => refused(&too_large),
            (count, _) if count > MOST_PINS => refused("the files are too many or too large to be mapped again"),
            _ => Ok(Ok(found)),
        }
    }

    /// Data that is larger than memory would only push everything else out of the page cache, itself included.
    fn choose_uncached(&mut self, columns: &[Column]) -> Result<()> {
        let bytes = columns.iter().fold(0, |sum, column| column.bytes.saturating_add(sum));
        let long = Vec::from_iter(columns.iter().filter(|column| column.block_bytes >= UNCACHED_BLOCK_BYTES));
        if self.resident || long.is_empty() || bytes <= host::usable_bytes() {
            return Ok(());
        }
        // Where headers lie among the rows, finding the extents would read them all. A read of a packed file takes more
        // than it is asked for too, but only to the borders of its checksums.
        let is_bare =
            |column: &&Column| column.has_checksums || column.source.is_stored_bare(column.first_block.clone());
        for column in long.into_iter().filter(is_bare) {
            let suits = |extents: &Extents| {
                extents.mean_bytes() >= UNCACHED_BLOCK_BYTES
                    && extents.all.iter().all(|extent| extent.checks.is_none() || extent.copy_checks().is_some())
                    && extents.all[0].file.open_uncached().is_some()
            };
            self.ways[column.index] = Extents::of(column.source)?.filter(suits).map_or(Way::Plain, Way::Uncached);
        }
        Ok(())
    }

    fn refuse(&self, reason: String) {
        let _ = self.refusal.set(Box::new(reason));
    }

    pub fn route(&self) -> Route {
        match self.refusal.get() {
            Some(reason) => Route::copied(reason),
            None if self.has_direct() => Route::direct("the GPU reads the files' pages"),
            None => Route::copied("this rank has no rows"),
        }
    }

    /// Whether a column is read past the page cache.
    pub fn has_uncached(&self) -> bool {
        self.ways.iter().any(|way| matches!(way, Way::Uncached(_)))
    }

    /// Whether the device may read the files after a task has ended.
    pub fn has_direct(&self) -> bool {
        self.ways.iter().any(|way| matches!(way, Way::Direct(_)))
    }

    pub fn way(&self, column: usize) -> &Way {
        &self.ways[column]
    }

    pub fn fill_is_loaded(&self) {
        self.fills.fetch_add(1, Relaxed);
    }

    /// Queues a direct upload of `portion`. If this gives false, a plain read must write `target`.
    pub fn try_direct(&self, column: usize, supply: &Supply, portion: &Portion, target: Target) -> Result<bool> {
        let (Way::Direct(direct), None) = (self.way(column), self.refusal.get()) else { return Ok(false) };
        let (Some(device), Some(source)) = (self.backend.direct(), supply.source()) else { return Ok(false) };
        let runs = memory::collect(supply.byte_runs(portion).filter(|run| !run.is_empty()), "the blocks to upload")?;
        let fill = self.fills.load(Relaxed);
        let allowance = match fill {
            _ if self.resident => Allowance::ANY,
            1.. => Allowance::of(runs.iter().map(|run| run.end - run.start).sum()),
            0 => Allowance::NONE,
        };
        let reason = match direct.pieces(&runs, device, fill, allowance) {
            Ok(None) => return Ok(false),
            Ok(Some(pieces)) if pieces.is_empty() => return Ok(true),
            Ok(Some(pieces)) => match device.upload(target, &pieces, &|out| read_head(source, &runs, out)) {
                Ok(true) => return Ok(true),
                Ok(false) => "a direct upload gave wrong bytes when it was checked".into(),
                // If the fault is the whole device's, the ring meets it too.
                Err(Error::Device(cause)) => format!("a direct upload was refused: {cause}"),
                Err(error) => return Err(error),
            },
            Err(error) => format!("the files' pages could not be registered: {error}"),
        };
        // A file that changed would explain any of these.
        source.check_ranges(&runs)?;
        log::info!("rows are copied by the host from now on, because {reason}");
        self.refuse(reason);
        Ok(false)
    }
}

impl Drop for Uploads {
    fn drop(&mut self) {
        let backend = &self.backend;
        let drain = || backend.record(Queue::Upload).and_then(|done| backend.block_on(&done));
        // Pages that a queued copy may still read must stay registered.
        if self.has_direct() && drain().or_else(|_| backend.synchronize()).is_err() {
            std::mem::forget(std::mem::take(&mut self.ways));
        }
    }
}
