//! An entry's stream as a source. Every read is checked, and damage is mended from the file that was converted.

use std::fmt::Debug;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::entry::{CHUNK_BYTES, Entry, STEP_BYTES, unless_faulty};
use super::lock::Lock;
use crate::error::{Error, Result};
use crate::fork::Lazy;
use crate::format::notes;
use crate::memory::Scratch;
use crate::source::{Backing, Checks, Chunked, Chunks, Extent, Request, Source};

/// What converts some files, each known by its index.
pub(super) trait Maker: Debug + Send + Sync {
    fn origin(&self, index: usize) -> &Path;

    /// Waits until nobody else converts these files.
    fn lock(&self) -> Result<Lock>;

    /// The bytes that a file's entry should hold, converted anew, and how many they are.
    fn fresh_stream(&self, index: usize) -> Result<(Arc<dyn Source>, u64)>;
}

#[derive(Debug)]
pub(super) struct Stream {
    chunked: Chunked<Arc<Checked>>,
    extent: Extent,
}

#[derive(Debug)]
struct Checked {
    entry: Entry,
    job: Arc<dyn Maker>,
    index: usize,
    /// The stream as it should be, once damage has been met.
    fresh: Lazy<Arc<dyn Source>>,
    /// The stamp of the entry when it was opened, or last found sound.
    sound_at: AtomicU64,
    /// Whether it was damaged while open.
    spoilt: AtomicBool,
}

impl Stream {
    /// `entry` is that of the file at `index` in `job`.
    pub fn source(entry: Entry, job: Arc<dyn Maker>, index: usize) -> Arc<dyn Source> {
        let sound_at = entry.first_stamp.into();
        let checked = Arc::new(Checked { entry, job, index, fresh: Lazy::default(), sound_at, spoilt: false.into() });
        let again = checked.clone();
        let file = checked.entry.stream.file.checked_by(move || again.check_writes());
        let extent = Extent { file, checks: Some(checked.clone()), ..checked.entry.stream.clone() };
        Arc::new(Self { chunked: Chunked::new(checked), extent })
    }
}

impl Source for Stream {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        self.chunked.read(requests)
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        self.chunked.backing(ranges, found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(Some(vec![self.extent.clone()]))
    }
}

impl Checked {
    /// For those who verify rows once and then take them from the mapping. Another process's mending is no change, but
    /// damage is, since rows may have been taken from it.
    fn check_writes(&self) -> Result<()> {
        let is_written = || self.entry.stamp().filter(|&now| now != self.sound_at.load(Relaxed));
        if !self.spoilt.load(Relaxed) && is_written().is_some() {
            // This waits for a mending that is under way.
            let _lock = unless_faulty(self.job.lock())?;
            if let Some(now) = is_written() {
                match self.all_steps(0..self.entry.stream.len(), |offset, out| self.entry.read(offset, out))? {
                    true => self.sound_at.store(now, Relaxed),
                    false => self.spoilt.store(true, Relaxed),
                }
            }
        }
        let change = || "this cache entry was damaged while in use, and is mended when the data is opened again".into();
        if self.spoilt.load(Relaxed) {
            Err(Error::Changed { path: self.entry.path.clone(), change: change() })
        } else {
            Ok(())
        }
    }

    /// Whether `read` finds each step of these whole chunks sound.
    fn all_steps(
        &self,
        Range { start, end }: Range<u64>,
        read: impl Fn(u64, &mut [u8]) -> Result<bool>,
    ) -> Result<bool> {
        let mut buffer = Scratch::new(STEP_BYTES.min(end - start) as usize, "a step of a cache entry")?;
        for offset in (start..end).step_by(STEP_BYTES as usize) {
            if !read(offset, &mut buffer[..STEP_BYTES.min(end - offset) as usize])? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Reads whole chunks, and tells whether the entry itself now holds them.
    fn read(&self, offset: u64, out: &mut [u8]) -> Result<bool> {
        if self.entry.read(offset, out)? {
            return Ok(true);
        }
        // Of the processes that meet the damage, one mends it.
        let _lock = unless_faulty(self.job.lock())?;
        if self.entry.read(offset, out)? {
            return Ok(true);
        }
        let fresh = self.fresh.get_or_make(|| self.convert_again())?;
        unless_faulty(self.entry.mend(&**fresh))?;
        if self.entry.read(offset, out)? {
            return Ok(true);
        }
        fresh.read_at(offset, out).map(|()| false)
    }

    fn convert_again(&self) -> Result<Arc<dyn Source>> {
        let (origin, path) = (self.job.origin(self.index), &self.entry.path);
        log::warn!("{origin:?} is converted again, because its cache entry {path:?} is damaged");
        let (fresh, bytes) = notes::record(&mut Vec::new(), || self.job.fresh_stream(self.index))?;
        if bytes != self.entry.stream.len() {
            return Err(self.beyond_mending());
        }
        Ok(fresh)
    }

    fn beyond_mending(&self) -> Error {
        let (origin, path) = (self.job.origin(self.index), &self.entry.path);
        let remedy = match fs::remove_file(path) {
            Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
                "have it removed, or use another cache folder"
            }
            _ => "open the data again",
        };
        Error::format(origin, format!("its cache entry {path:?} is damaged, and cannot be written to; {remedy}"))
    }
}

impl Chunks for Arc<Checked> {
    fn holding(&self, offset: u64) -> u64 {
        offset / CHUNK_BYTES
    }

    fn start(&self, chunk: u64) -> u64 {
        (chunk * CHUNK_BYTES).min(self.entry.stream.len())
    }

    fn decode(&self, chunks: Range<u64>, out: &mut [u8]) -> Result<()> {
        // A step is hashed while it is still in the processor's cache.
        let mut steps =
            (self.start(chunks.start)..).step_by(STEP_BYTES as usize).zip(out.chunks_mut(STEP_BYTES as usize));
        steps.try_for_each(|(offset, step)| self.read(offset, step).map(drop))
    }

    fn backing<'a>(&'a self, runs: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let (stream, start) = (&self.entry.stream, self.entry.stream.bytes.start);
        for bytes in runs.iter().map(|chunks| self.start(chunks.start)..self.start(chunks.end)) {
            found.add(&stream.file, [self.entry.checksums_of(bytes.clone()), start + bytes.start..start + bytes.end]);
        }
        Ok(())
    }
}

impl Checks for Checked {
    fn verify(&self, bytes: Range<u64>) -> Result<()> {
        let stream = &self.entry.stream;
        let start = (bytes.start - stream.bytes.start) / CHUNK_BYTES * CHUNK_BYTES;
        let end = (bytes.end - stream.bytes.start).next_multiple_of(CHUNK_BYTES).min(stream.len());
        let is_sound = self.all_steps(start..end, |offset, out| self.read(offset, out))?;
        if is_sound { Ok(()) } else { Err(self.beyond_mending()) }
    }
}
