//! An open file of any store.

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, fs, io};

use super::held::Held;
use super::ranges::{Request, merge, read_merged};
use super::window::Window;
use crate::error::{Error, FormatKind, Result};
use crate::memory;

/// What a store does for an open file. Many threads call it at once, with ranges that lie within the file.
pub(crate) trait Contents: Send + Sync {
    /// Fills `requests`, which are sorted where a call has a cost. Fails with [`Error::Changed`] where the file has turned out to be another.
    fn read(&self, requests: &mut [Request]) -> Result<()>;

    /// What could be read in the time that one more request takes.
    fn call_bytes(&self) -> u64;

    /// Whether a read of this byte would not have to wait. A few such answers spare a whole [`fetch`](Self::fetch), so
    /// a store for which that costs little beside a missed range says no.
    fn is_at_hand(&self, offset: u64) -> bool;

    /// Starts bringing the sorted `ranges` to hand, without waiting for them. Faults are left for the reads.
    fn fetch(&self, ranges: &[Range<u64>]);

    /// Fails if the file has changed since it was opened.
    fn check(&self) -> Result<()>;

    fn mapping(&self) -> Option<&dyn Mapping>;

    /// None where there is nothing to know it by once it is closed.
    fn version(&self) -> Option<Version>;

    /// None unless the file is on this machine, and its mapping is a shared one of the page cache.
    fn paged(&self) -> Option<&dyn Paged> {
        None
    }

    /// None unless its bytes come from a server.
    fn remote(&self) -> Option<&dyn RemoteFile> {
        None
    }
}

/// A file whose reads wait for a server, unless they are announced long before.
pub(crate) trait RemoteFile {
    /// As [`Contents::fetch`], and what is fetched stays in memory for as long as `held` does.
    fn hold(&self, ranges: &[Range<u64>], held: &mut Held);
}

/// A file that the system reads through its page cache.
pub(crate) trait Paged {
    /// Whether the page cache is known to have both ends of `bytes`. Asking starts no read.
    fn is_cached(&self, bytes: Range<u64>) -> bool;

    /// A descriptor whose reads pass the page cache by, if the file system has such.
    fn open_uncached(&self) -> Option<fs::File>;
}

/// What tells the contents that a file was opened with from any others at its path, even in another process.
#[derive(Clone, Debug)]
pub(crate) struct Version {
    /// As an ETag.
    pub tag: String,
    /// Until then, a coarse clock may leave the tag the same after a write.
    pub settled: SystemTime,
}

/// A whole file in our address space.
pub(crate) trait Mapping: Send + Sync {
    /// Touching the bytes of a file that has been cut ends the process, so check it first.
    fn bytes(&self) -> &[u8];

    /// Fills many small `requests` with no system call for each. A file that was cut gives false, as does a system
    /// that cannot do this safely.
    fn gather(&self, requests: &mut [Request]) -> bool;

    /// Readies `bytes` for reads at random, a step at a time while `go_on`.
    fn populate(&self, bytes: Range<usize>, go_on: &dyn Fn() -> bool);

    /// Takes the pages around `bytes` out of our resident set. They come back when they are touched.
    fn release(&self, bytes: Range<usize>);

    /// Whether touching its bytes adds them to our resident set. Memory that is lent is there already.
    fn is_paged(&self) -> bool {
        true
    }
}

pub(crate) struct File {
    path: PathBuf,
    length: u64,
    contents: Arc<dyn Contents>,
    further_check: Option<Box<dyn Fn() -> Result<()> + Send + Sync>>,
}

impl File {
    /// Messages call it `path`.
    pub fn new(path: PathBuf, length: u64, contents: impl Contents + 'static) -> Arc<Self> {
        Arc::new(Self { path, length, contents: Arc::new(contents), further_check: None })
    }

    /// The same file, for which [`check`](Self::check) also calls `check`.
    pub fn checked_by(&self, check: impl Fn() -> Result<()> + Send + Sync + 'static) -> Arc<Self> {
        let (path, contents) = (self.path.clone(), self.contents.clone());
        Arc::new(Self { path, length: self.length, contents, further_check: Some(Box::new(check)) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its length when it was opened.
    pub fn len(&self) -> u64 {
        self.length
    }

    pub fn mapping(&self) -> Option<&dyn Mapping> {
        self.contents.mapping()
    }

    /// Whether each request to it is a long wait, so that many must be in flight.
    pub fn is_far(&self) -> bool {
        self.mapping().is_none()
    }

    pub fn version(&self) -> Option<Version> {
        self.contents.version()
    }

    /// Whether it can give a [`window`](Self::window). Lent memory cannot, for it may be a private mapping.
    pub fn has_windows(&self) -> bool {
        cfg!(target_os = "linux") && self.contents.paged().is_some()
    }

    /// Maps `bytes`, which start on a page, once more.
    pub fn window(&self, bytes: Range<u64>) -> io::Result<Window> {
        let mapping = self.mapping().filter(|_| self.has_windows()).ok_or(io::ErrorKind::Unsupported)?;
        Window::of(&mapping.bytes()[bytes.start as usize..bytes.end as usize])
    }

    /// As [`Paged::is_cached`].
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn is_cached(&self, bytes: Range<u64>) -> bool {
        bytes.is_empty() || self.contents.paged().is_some_and(|paged| paged.is_cached(bytes))
    }

    /// As [`Paged::open_uncached`].
    pub fn open_uncached(&self) -> Option<fs::File> {
        self.contents.paged()?.open_uncached()
    }

    /// The range of `bytes` from `offset`, if the file has it.
    pub fn range(&self, offset: u64, bytes: u64) -> Result<Range<u64>> {
        let overrun = || {
            FormatKind::CutOff.because(format!("{bytes} bytes at offset {offset} overrun its {} bytes", self.length))
        };
        let end = offset.checked_add(bytes).filter(|&end| end <= self.length);
        end.map(|end| offset..end).ok_or_else(|| Error::format(&self.path, overrun()))
    }

    /// Fills `requests`, which may come in any order and overlap. It may reorder them.
    pub fn read(&self, requests: &mut [Request]) -> Result<()> {
        requests.iter().try_for_each(|request| self.range(request.offset, request.out.len() as u64).map(drop))?;
        read_merged(requests, self.contents.call_bytes(), |merged| self.contents.read(merged))
    }

    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.read_parts(offset, [out])
    }

    /// Reads from `offset` on into several buffers in turn.
    pub fn read_parts<const N: usize>(&self, offset: u64, parts: [&mut [u8]; N]) -> Result<()> {
        let mut next = self.range(offset, parts.iter().map(|part| part.len() as u64).sum())?.start;
        self.contents.read(&mut parts.map(|out| {
            next += out.len() as u64;
            Request { offset: next - out.len() as u64, out }
        }))
    }

    /// A header, an index or the like, while the file is being opened. It ends early where the file does.
    pub fn bytes(&self, range: Range<u64>) -> Result<Cow<'_, [u8]>> {
        let end = range.end.min(self.length);
        let range = range.start.min(end) as usize..end as usize;
        if let Some(mapping) = self.mapping() {
            return Ok(mapping.bytes()[range].into());
        }
        let mut bytes = memory::filled(range.len(), 0, "a file's header")?;
        self.read_at(range.start as u64, &mut bytes).map(|()| bytes.into())
    }

    /// Whether a read of the byte at `offset` would not have to wait.
    pub fn is_at_hand(&self, offset: u64) -> bool {
        offset >= self.length || self.contents.is_at_hand(offset)
    }

    /// Starts fetching `ranges`, which may come in any order, without waiting for them.
    pub fn fetch(&self, mut ranges: Vec<Range<u64>>) {
        ranges.iter_mut().for_each(|range| range.end = range.end.min(self.length));
        // A device takes far longer over one more request than the page cache does.
        merge(&mut ranges, 8 * self.contents.call_bytes());
        self.contents.fetch(&ranges);
    }

    pub fn fetch_range(&self, bytes: Range<u64>) {
        self.fetch(vec![bytes]);
    }

    /// As [`fetch`](Self::fetch), for `ranges` that are sure to be read. What comes from a server waits in `held`.
    pub fn hold(&self, mut ranges: Vec<Range<u64>>, held: &mut Held) {
        /// Sources read across gaps of up to this much.
        const GAP_BYTES: u64 = 8 << 10;

        let Some(remote) = self.contents.remote() else { return self.fetch(ranges) };
        ranges.iter_mut().for_each(|range| range.end = range.end.min(self.length));
        merge(&mut ranges, GAP_BYTES);
        remote.hold(&ranges, held);
    }

    /// Whether its bytes come from a server, and can be [held](Self::hold) for a later read. Such a file is also far.
    pub fn is_remote(&self) -> bool {
        self.contents.remote().is_some()
    }

    /// For a reader that goes from front to back, since the kernel's own read-ahead is off for our files.
    pub fn read_ahead(&self, bytes: Range<u64>) {
        if !bytes.is_empty() && !self.is_at_hand(bytes.end.min(self.length) - 1) {
            self.fetch(vec![bytes]);
        }
    }

    /// Fails if it has changed since it was opened.
    pub fn check(&self) -> Result<()> {
        self.contents.check()?;
        self.further_check.as_ref().map_or(Ok(()), |check| check())
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File").field("path", &self.path).field("length", &self.length).finish_non_exhaustive()
    }
}
