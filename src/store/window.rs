//! A second mapping of some pages of a file, for a device to register.
//!
//! A driver changes how the addresses that it is given behave: a copy cannot span two registrations, and a fork may
//! leave them out. So it never gets those through which everything else reads the file.

#![allow(unsafe_code)]

use std::io;
use std::ptr::with_exposed_provenance_mut;

/// Whole pages, shared and read-only.
pub(crate) struct Window {
    address: usize,
    bytes: usize,
    process: u32,
}

impl Window {
    /// `mapped` starts on a page of a read-only mapping. The kernel refuses to repeat a private one.
    #[cfg(target_os = "linux")]
    pub(super) fn of(mapped: &[u8]) -> io::Result<Self> {
        let bytes = mapped.len().next_multiple_of(rustix::param::page_size());
        // SAFETY: an old size of 0 leaves the mapping as it is, and maps the same pages at a new address.
        match unsafe { libc::mremap(mapped.as_ptr().cast_mut().cast(), 0, bytes, libc::MREMAP_MAYMOVE) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { address: start.expose_provenance(), bytes, process: std::process::id() }),
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn of(_mapped: &[u8]) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// As [`Mapping::bytes`](crate::store::file::Mapping::bytes), and on to the end of the last page.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the pages are mapped until this is dropped.
        unsafe { std::slice::from_raw_parts(with_exposed_provenance_mut(self.address), self.bytes) }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // A child may have something else at this address.
        if self.process == std::process::id() {
            // SAFETY: the mapping is ours, and nothing borrows from it.
            let _ = unsafe { rustix::mm::munmap(with_exposed_provenance_mut(self.address), self.bytes) };
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn only_a_shared_mapping_has_windows() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(b"rows").unwrap();
        let options = memmap2::MmapOptions::new();
        // SAFETY: nothing changes the file.
        let [shared, private] = unsafe { [options.map(&file), options.map_copy_read_only(&file)].map(Result::unwrap) };
        let window = Window::of(&shared).unwrap();
        drop(shared);
        assert_eq!(&window.bytes()[..5], b"rows\0");
        assert!(Window::of(&private).is_err());
    }
}
