//! A file's read-only mapping.

#![allow(unsafe_code)]

use std::fs;
use std::io::{self, ErrorKind};
use std::ops::Range;

use memmap2::{Advice, Mmap, UncheckedAdvice};

use crate::store::file::Mapping;
use crate::store::ranges::{Request, copy_all};

pub(super) struct Pages {
    map: Mmap,
    /// Whether the file has no name, so that no other program can cut it.
    nameless: bool,
}

impl Pages {
    pub fn map(file: &fs::File, bytes: u64, nameless: bool) -> io::Result<Self> {
        // SAFETY: the mapping is read-only, and its bytes are only ever treated as plain numbers or parsed with
        // checked indexing. No program can stop another from changing a mapped file; `Dataset` documents that
        // files must be left alone while open, and `check` reports those that were not.
        let map = unsafe { Mmap::map(file) }.map_err(|cause| {
            let hint = match cause.kind() {
                ErrorKind::OutOfMemory => "; raise `ulimit -v` or vm.max_map_count, or use fewer files",
                _ => "",
            };
            io::Error::new(cause.kind(), format!("cannot map its {bytes} bytes: {cause}{hint}"))
        })?;
        Ok(Self { map, nameless })
    }

    pub fn is_nameless(&self) -> bool {
        self.nameless
    }

    /// Whether the system says that it has the byte at `offset` in memory.
    pub fn is_cached(&self, offset: usize) -> bool {
        let (page, mut state) = (&self.map[offset - offset % rustix::param::page_size()..], 0);
        // SAFETY: this asks about one page of the mapping without touching it, and gets one byte.
        unsafe { libc::mincore(page.as_ptr().cast_mut().cast(), 1, &mut state) == 0 && state & 1 == 1 }
    }

    /// Starts reading `bytes` into the page cache.
    pub fn fetch(&self, bytes: Range<usize>) {
        let _ = self.map.advise_range(Advice::WillNeed, bytes.start, bytes.len());
    }

    /// Has the kernel copy the pieces, since for it a page that has gone is an error and not a `SIGBUS`. It is quick
    /// only where the pieces are its input and the output is one buffer, so it writes them to our own process.
    #[cfg(target_os = "linux")]
    fn gather_in_kernel(&self, requests: &mut [Request]) -> bool {
        /// Few enough that their lines stay in the processor's cache from the hint to the copy.
        const PIECES: usize = 128;

        let (process, mut pieces) = (crate::fork::process() as libc::pid_t, Vec::with_capacity(PIECES));
        for requests in requests.chunks_mut(PIECES) {
            let total = requests.iter().map(|request| request.out.len()).sum();
            let Ok(mut joined) = crate::memory::Scratch::new(total, "scattered rows") else { return false };
            pieces.clear();
            for request in &*requests {
                request.announce(&self.map);
                let piece = &self.map[request.offset as usize..request.end() as usize];
                pieces.push(libc::iovec { iov_base: piece.as_ptr().cast_mut().cast(), iov_len: piece.len() });
            }
            let target = libc::iovec { iov_base: joined.as_mut_ptr().cast(), iov_len: total };
            // SAFETY: the kernel only reads the pieces, and writes `joined`, which is borrowed here and has their length.
            if unsafe { libc::process_vm_writev(process, pieces.as_ptr(), pieces.len() as _, &target, 1, 0) }
                != total as isize
            {
                return false;
            }
            let mut rest = &joined[..];
            for request in requests {
                request.out.copy_from_slice(rest.split_off(..request.out.len()).expect("they were joined"));
            }
        }
        true
    }

    #[cfg(not(target_os = "linux"))]
    fn gather_in_kernel(&self, _requests: &mut [Request]) -> bool {
        false
    }
}

impl Mapping for Pages {
    fn bytes(&self) -> &[u8] {
        &self.map
    }

    fn gather(&self, requests: &mut [Request]) -> bool {
        if self.nameless {
            copy_all(&self.map, requests);
        }
        self.nameless || self.gather_in_kernel(requests)
    }

    /// What is read now gets huge pages where the file system has them, which spares a shuffle most of its TLB misses.
    fn populate(&self, bytes: Range<usize>, go_on: &dyn Fn() -> bool) {
        const STEP_BYTES: usize = 4 << 20;

        #[cfg(target_os = "linux")]
        let _ = self.map.advise(Advice::HugePage);
        for start in bytes.clone().step_by(STEP_BYTES).take_while(|_| go_on()) {
            let end = bytes.end.min(start + STEP_BYTES);
            #[cfg(target_os = "linux")]
            if self.map.advise_range(Advice::PopulateRead, start, end - start).is_ok() {
                continue;
            }
            self.fetch(start..end);
        }
    }

    fn release(&self, bytes: Range<usize>) {
        /// A fault maps its neighbours too, at most to the borders of a huge page.
        const HUGE_PAGE_BYTES: usize = 2 << 20;

        let base = self.map.as_ptr().addr();
        let start = ((base + bytes.start) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES).saturating_sub(base);
        let end = ((base + bytes.end).next_multiple_of(HUGE_PAGE_BYTES) - base).min(self.map.len());
        if start < end {
            // SAFETY: the range lies within a shared mapping of a file, so its pages come back with the same bytes.
            let _ = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, start, end - start) };
        }
    }
}
