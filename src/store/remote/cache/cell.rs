//! A file of the disk cache. It has room for 16 MiB of one object, and holes where nothing has been fetched.
//!
//! It starts with a checksum for each page, which is 0 until the page is there. A checksum also depends on the object's
//! version and the page's place, and is compared at every read. So a cell needs no lock, no rename and no sync: whatever
//! a kill or a crash leaves of a page is just a page that is missing.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IoSliceMut};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_64;

use crate::store::fetched::{SHELVES, shelf_path};
use crate::store::ranges::Request;

/// The least that is fetched, kept and checked. An object's last page may be shorter.
pub(super) const PAGE_BYTES: u64 = 4 << 10;
pub(super) const CELL_BYTES: u64 = 16 << 20;
const PAGE: usize = PAGE_BYTES as usize;

/// Of an object of `length`, the whole pages that `bytes` touch.
pub(super) fn pages_around(bytes: &Range<u64>, length: u64) -> Range<u64> {
    bytes.start - bytes.start % PAGE_BYTES..bytes.end.next_multiple_of(PAGE_BYTES).min(length)
}

/// Cuts `bytes` at each multiple of `step`.
pub(super) fn cut(Range { mut start, end }: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let stop = end.min((start / step + 1) * step);
        (start < end).then(|| std::mem::replace(&mut start, stop)..stop)
    })
}

/// A name that gives nothing away of what it is made from.
pub(super) fn key_of(text: &[u8]) -> [u64; 2] {
    [1, 2].map(|seed| XxHash3_64::oneshot_with_seed(seed, text))
}

/// All ranges are the object's, and lie within [`bytes`](Self::bytes).
pub(super) struct Cell {
    pub key: [u64; 2],
    pub bytes: Range<u64>,
    path: PathBuf,
}

impl Cell {
    /// The one that has the byte at `offset`, of the object with this key and `length`.
    pub fn new(fetched: &Path, object: [u64; 2], length: u64, offset: u64) -> Self {
        let start = offset - offset % CELL_BYTES;
        let key = key_of(bytemuck::bytes_of(&[object[0], object[1], length, start]));
        let path = shelf_path(fetched, key[1] as usize % SHELVES).join(format!("{:016x}{:016x}", key[0], key[1]));
        Self { key, bytes: start..length.min(start + CELL_BYTES), path }
    }

    pub fn shelf(&self) -> usize {
        self.key[1] as usize % SHELVES
    }

    /// None is as good as a cell with no page.
    pub fn open(&self) -> Option<File> {
        options().open(&self.path).ok()
    }

    fn sum_place(&self, offset: u64) -> u64 {
        (offset - self.bytes.start).div_ceil(PAGE_BYTES) * 8
    }

    fn place(&self, offset: u64) -> u64 {
        self.sum_place(self.bytes.end).next_multiple_of(PAGE_BYTES) + (offset - self.bytes.start)
    }

    fn sum(&self, offset: u64, page: &[u8]) -> u64 {
        (XxHash3_64::oneshot(page) ^ self.key[0].wrapping_add(offset)).max(1)
    }

    fn sums(&self, file: Option<&File>, pages: &Range<u64>) -> Vec<u64> {
        let mut sums = vec![0; (pages.end - pages.start).div_ceil(PAGE_BYTES) as usize];
        let _ = file.map(|file| file.read_at(bytemuck::cast_slice_mut(&mut sums), self.sum_place(pages.start)));
        sums
    }

    /// The runs of `pages` that have not been written.
    pub fn missing(&self, file: Option<&File>, pages: Range<u64>) -> Vec<Range<u64>> {
        zero_runs(&self.sums(file, &pages), pages)
    }

    /// Has the system start to read `pages` from the disk.
    #[cfg(target_os = "linux")]
    pub fn warm(&self, file: &File, pages: Range<u64>) {
        /// The kernel cuts each request down to the device's read-ahead window, by default this size.
        const STEP_BYTES: u64 = 128 << 10;

        for start in pages.clone().step_by(STEP_BYTES as usize) {
            let bytes = STEP_BYTES.min(pages.end - start).try_into().ok();
            let _ = rustix::fs::fadvise(file, self.place(start), bytes, rustix::fs::Advice::WillNeed);
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn warm(&self, _file: &File, _pages: Range<u64>) {}

    /// Fills what it can of `request`, and gives the runs of pages that are missing or damaged.
    pub fn read(&self, file: Option<&File>, mut request: Request) -> Vec<Range<u64>> {
        /// What is read at once is still in the processor's cache when it is checked.
        const STEP_BYTES: u64 = 256 << 10;

        let pages = pages_around(&request.bytes(), self.bytes.end);
        let mut sums = self.sums(file, &pages);
        let mut start = pages.start;
        for sums in sums.chunks_mut((STEP_BYTES / PAGE_BYTES) as usize) {
            start += STEP_BYTES;
            let part = request.split_off(start - request.offset);
            if let Some(file) = file.filter(|_| sums.iter().any(|&sum| sum != 0)) {
                self.read_checked(file, part, sums);
            }
        }
        zero_runs(&sums, pages)
    }

    /// Sets to 0 the sums of the pages that do not match them.
    fn read_checked(&self, file: &File, mut request: Request, sums: &mut [u64]) {
        // A first or last page that is wanted only in part is read aside, for its checksum covers all of it.
        let pages = pages_around(&request.bytes(), self.bytes.end);
        let head_end = request.offset.next_multiple_of(PAGE_BYTES).min(pages.end);
        let tail_start = (request.end() - request.end() % PAGE_BYTES).max(head_end);
        let (mut head, mut tail) = ([0; PAGE], [0; PAGE]);
        let head = &mut head[..(head_end - pages.start) as usize];
        let tail = &mut tail[..(pages.end - tail_start) as usize];
        let mut first = request.split_off(head_end - request.offset);
        let middle = request.split_off(tail_start - head_end).out;
        let mut parts = [&mut *head, &mut *middle, &mut *tail].map(IoSliceMut::new);
        let mut left = rustix::io::preadv(file, &mut parts, self.place(pages.start)).unwrap_or(0);
        let read = [&*head, &*middle, &*tail].into_iter().flat_map(|part| part.chunks(PAGE));
        for ((page, offset), sum) in read.zip(pages.clone().step_by(PAGE)).zip(sums) {
            if left < page.len() || (*sum != 0 && self.sum(offset, page) != *sum) {
                *sum = 0;
            }
            left = left.saturating_sub(page.len());
        }
        for (request, start, page) in [(&mut first, pages.start, head), (&mut request, tail_start, tail)] {
            if !request.out.is_empty() {
                request.copy_from(start, page);
            }
        }
    }

    /// The room that a [`write`](Self::write) of `pages` takes: theirs, and that of the pages of checksums that are new.
    pub fn room_for(&self, pages: &Range<u64>) -> u64 {
        const SUMS: u64 = PAGE_BYTES / 8;

        let covered = SUMS * PAGE_BYTES;
        let around = pages.start - pages.start % covered..pages.end.next_multiple_of(covered).min(self.bytes.end);
        let sums = self.sums(self.open().as_ref(), &around);
        let new = sums.chunks(SUMS as usize).filter(|sums| sums.iter().all(|&sum| sum == 0)).count();
        (pages.end - pages.start).next_multiple_of(PAGE_BYTES) + new as u64 * PAGE_BYTES
    }

    /// Writes whole pages.
    pub fn write(&self, offset: u64, pages: &[u8]) -> io::Result<()> {
        let create = || options().write(true).create(true).open(&self.path);
        let file = match create() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                let _ = self.path.parent().map(fs::create_dir);
                create()
            }
            other => other,
        }?;
        let sums = Vec::from_iter(pages.chunks(PAGE).zip((offset..).step_by(PAGE)).map(|(it, at)| self.sum(at, it)));
        file.write_all_at(pages, self.place(offset))?;
        file.write_all_at(bytemuck::cast_slice(&sums), self.sum_place(offset))
    }
}

/// Others may share the folder, so no link is followed, and no pipe is waited for.
pub(super) fn options() -> fs::OpenOptions {
    let mut options = File::options();
    options.read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

/// Those of `pages` whose sums are 0.
fn zero_runs(sums: &[u64], pages: Range<u64>) -> Vec<Range<u64>> {
    let mut next = pages.start;
    let missing = |run: &[u64]| {
        let end = pages.end.min(next + run.len() as u64 * PAGE_BYTES);
        Some(std::mem::replace(&mut next, end)..end).filter(|_| run[0] == 0)
    };
    sums.chunk_by(|a, b| (*a == 0) == (*b == 0)).filter_map(missing).collect()
}
