//! An open local file: a mapping, and a descriptor while the cache has room for one.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::descriptors::{self, Slot};
use super::pages::Pages;
use super::system;
use crate::error::{Error, FormatKind, Result};
use crate::store::file::{Contents, File, Mapping, Paged, Version};
use crate::store::ranges::{Request, copy_all};
use crate::store::url::is_url;

/// What tells a file from its replacement, or from itself after a write.
#[derive(Clone, Copy, Debug)]
struct Identity {
    device: u64,
    inode: u64,
    bytes: u64,
    modified: (i64, i64),
    /// Unlike `modified`, no program can set this back. But a rename or a new link moves it too.
    touched: (i64, i64),
}

impl Identity {
    fn of(file: &Metadata) -> Self {
        Self {
            device: file.dev(),
            inode: file.ino(),
            bytes: file.len(),
            modified: (file.mtime(), file.mtime_nsec()),
            touched: (file.ctime(), file.ctime_nsec()),
        }
    }

    /// The device's number is left out, since it differs between the machines that mount one file system.
    fn version(self) -> Option<Version> {
        let Self { device: _, inode, bytes, modified, touched } = self;
        let tick = Duration::from_millis(if touched.1 == 0 { 2000 } else { 20 });
        let settled =
            SystemTime::UNIX_EPOCH.checked_add(Duration::new(touched.0.max(0) as u64, touched.1 as u32) + tick)?;
        Some(Version { tag: format!("{inode} {bytes} {modified:?} {touched:?}"), settled })
    }
}

struct LocalFile {
    /// Absolute, since the program may change its working directory. For a nameless file, the one that it came from.
    path: PathBuf,
    identity: Identity,
    /// The user whose file it is.
    owner: u32,
    pages: Pages,
    descriptor: Slot,
}

pub(super) fn open(path: &Path) -> Result<Arc<File>> {
    let io = |cause| Error::io(path, cause);
    // Merely opening a pipe or a device can have effects, so look first.
    refuse_unmappable(path, &fs::metadata(path).map_err(io)?)?;
    let file = open_descriptor(path).map_err(io)?;
    let metadata = file.metadata().map_err(io)?;
    refuse_unmappable(path, &metadata)?;
    Ok(LocalFile::map(&file, &metadata, path, false).map_err(io)?.into_file())
}

pub(super) fn version(path: &Path) -> Option<Version> {
    Identity::of(&fs::metadata(path).ok()?).version()
}

impl File {
    /// Takes a nameless file, which may be empty, that was converted from the one at `origin`.
    pub fn nameless(file: fs::File, origin: &Path) -> Result<Arc<Self>> {
        /// A smaller one can stay in our resident set, and leave its descriptor to others.
        const SMALL_BYTES: u64 = 256 << 10;

        let local = file.metadata().and_then(|metadata| LocalFile::map(&file, &metadata, origin, true));
        let local = local.map_err(|cause| Error::io(origin, cause))?;
        if local.identity.bytes > SMALL_BYTES {
            local.keep(file);
        }
        Ok(local.into_file())
    }
}

impl LocalFile {
    fn map(file: &fs::File, metadata: &Metadata, path: &Path, nameless: bool) -> io::Result<Self> {
        // A converted copy goes by the name of its source, which may be a URL.
        let path = if nameless && is_url(path) { path.into() } else { path::absolute(path)? };
        let pages = Pages::map(file, metadata.len(), nameless)?;
        Ok(Self { path, identity: Identity::of(metadata), owner: metadata.uid(), pages, descriptor: Slot::default() })
    }

    fn into_file(self) -> Arc<File> {
        File::new(self.path.clone(), self.identity.bytes, self)
    }

    /// None where no path leads to the file any more. It then lives on in the mapping.
    fn descriptor(&self) -> Result<Option<Arc<fs::File>>> {
        let kept = self.descriptor.get();
        if kept.is_some() || self.pages.is_nameless() {
            return Ok(kept);
        }
        let file = match open_descriptor(&self.path) {
            Ok(file) => file,
            Err(cause) if is_gone(&cause) => return Ok(None),
            Err(cause) => return Err(Error::io(&self.path, cause)),
        };
        self.compare(&file.metadata().map_err(|cause| Error::io(&self.path, cause))?)?;
        Ok(Some(self.keep(file)))
    }

    fn keep(&self, file: fs::File) -> Arc<fs::File> {
        // Blocks are read in shuffled order, so the kernel's own read-ahead would fetch the wrong ones.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random);
        self.descriptor.fill(file)
    }

    fn read_one(&self, file: &fs::File, request: &mut Request) -> Result<()> {
        file.read_exact_at(request.out, request.offset).map_err(|cause| match cause.kind() {
            ErrorKind::UnexpectedEof => {
                self.changed(format!("it had {} bytes and now ends before byte {}", self.identity.bytes, request.end()))
            }
            _ => Error::io(&self.path, cause),
        })
    }

    /// For a file with no descriptor. Long pieces leave our resident set again. For short ones that would cost a
    /// hundred times the copy.
    fn read_mapped(&self, requests: &mut [Request]) {
        const LONG_BYTES: usize = 16 << 10;

        copy_all(self.pages.bytes(), requests);
        for request in requests.iter().filter(|request| request.out.len() >= LONG_BYTES) {
            self.pages.release(request.offset as usize..request.end() as usize);
        }
    }

    fn compare(&self, now: &Metadata) -> Result<()> {
        let (then, now) = (self.identity, Identity::of(now));
        if (then.device, then.inode) != (now.device, now.inode) {
            Err(self.changed("another file took its place".into()))
        } else if then.bytes != now.bytes {
            Err(self.changed(format!("it had {} bytes and now has {}", then.bytes, now.bytes)))
        } else if then.modified != now.modified {
            Err(self.changed("its modification time differs".into()))
        } else {
            Ok(())
        }
    }

    fn changed(&self, change: String) -> Error {
        Error::Changed { path: self.path.clone(), change }
    }
}

impl Contents for LocalFile {
    /// Copies with `pread`, which keeps the pages out of our resident set and makes a cut file an error, not a
    /// `SIGBUS`. At the first request that the page cache lacks, all that are left are queued at the device.
    fn read(&self, mut requests: &mut [Request]) -> Result<()> {
        if requests.iter().all(|request| request.out.is_empty()) {
            return Ok(());
        }
        let Some(file) = self.descriptor()? else {
            self.read_mapped(requests);
            return Ok(());
        };
        let mut may_be_warm = true;
        while !requests.is_empty() {
            let count = 1 + requests.windows(2).take(15).take_while(|pair| pair[0].end() == pair[1].offset).count();
            let adjacent = requests.split_off_mut(..count).expect("within the requests");
            if may_be_warm && !requests.is_empty() {
                match system::read_warm(&file, adjacent) {
                    Some(true) => continue,
                    Some(false) => self.fetch(&Vec::from_iter(adjacent.iter().chain(&*requests).map(Request::bytes))),
                    None => {}
                }
                may_be_warm = false;
            }
            if count == 1 || !system::read_adjacent(&file, adjacent) {
                adjacent.iter_mut().try_for_each(|request| self.read_one(&file, request))?;
            }
        }
        Ok(())
    }

    fn call_bytes(&self) -> u64 {
        8 << 10
    }

    fn is_at_hand(&self, offset: u64) -> bool {
        let Ok(Some(file)) = self.descriptor() else { return true };
        system::read_warm(&file, &mut [Request { offset, out: &mut [0] }]) == Some(true)
    }

    fn fetch(&self, ranges: &[Range<u64>]) {
        /// The kernel cuts each request down to the device's read-ahead window, by default this size.
        const PIECE_BYTES: u64 = 128 << 10;

        for range in ranges {
            for start in range.clone().step_by(PIECE_BYTES as usize) {
                self.pages.fetch(start as usize..range.end.min(start + PIECE_BYTES) as usize);
            }
        }
    }

    /// Moving or deleting a file is no change. What happens to it afterwards is seen only while it has a descriptor.
    fn check(&self) -> Result<()> {
        if self.pages.is_nameless() {
            return Ok(());
        }
        match fs::metadata(&self.path) {
            Ok(now) => self.compare(&now),
            Err(cause) if is_gone(&cause) => {
                self.descriptor.get().and_then(|file| file.metadata().ok()).map_or(Ok(()), |now| self.compare(&now))
            }
            Err(cause) => Err(Error::io(&self.path, cause)),
        }
    }

    fn version(&self) -> Option<Version> {
        self.identity.version().filter(|_| !self.pages.is_nameless())
    }

    fn mapping(&self) -> Option<&dyn Mapping> {
        Some(&self.pages)
    }

    fn paged(&self) -> Option<&dyn Paged> {
        Some(self)
    }
}

impl Paged for LocalFile {
    fn is_cached(&self, bytes: Range<u64>) -> bool {
        // To anyone else, Linux says that it has every page.
        let is_told = || [self.owner, 0].contains(&rustix::process::geteuid().as_raw());
        [bytes.start, bytes.end - 1].into_iter().all(|offset| self.pages.is_cached(offset as usize)) && is_told()
    }

    #[cfg(target_os = "linux")]
    fn open_uncached(&self) -> Option<fs::File> {
        // The path of a nameless file is that of its origin.
        let file = open_descriptor(Some(&self.path).filter(|_| !self.pages.is_nameless())?).ok()?;
        self.compare(&file.metadata().ok()?).ok()?;
        rustix::fs::fcntl_setfl(&file, OFlags::DIRECT).ok().map(|()| file)
    }

    #[cfg(not(target_os = "linux"))]
    fn open_uncached(&self) -> Option<fs::File> {
        None
    }
}

/// Opens for reading, without waiting should the path have become a pipe.
fn open_descriptor(path: &Path) -> io::Result<fs::File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    let open = || rustix::io::retry_on_intr(|| rustix::fs::open(path, flags, Mode::empty()));
    let descriptor = match open() {
        Err(Errno::MFILE | Errno::NFILE) => {
            descriptors::shrink_to(0);
            open()
        }
        other => other,
    }?;
    // Some file systems in user space would honour the flag on reads too.
    rustix::fs::fcntl_setfl(&descriptor, OFlags::empty())?;
    Ok(descriptor.into())
}

fn is_gone(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn refuse_unmappable(path: &Path, metadata: &Metadata) -> Result<()> {
    let reason = match metadata.file_type() {
        kind if kind.is_file() && metadata.len() > 0 => return Ok(()),
        kind if kind.is_file() => {
            FormatKind::CutOff.because("the file is empty; its download or its writer may have failed")
        }
        kind if kind.is_dir() => FormatKind::Unsupported.because("this is a folder, not a file"),
        kind if kind.is_fifo() => {
            FormatKind::Unsupported.because("this is a pipe, which cannot be mapped; save its data to a file first")
        }
        _ => FormatKind::Unsupported.because("this is a device or a socket, not a regular file"),
    };
    Err(Error::format(path, reason))
}
