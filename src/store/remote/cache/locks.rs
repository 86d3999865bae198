//! Locks on ranges of one file, by which processes take turns.
//!
//! They are POSIX record locks, which end with their process however it dies, and do not live on in a forked child.
//! They do not tell threads apart.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::Arc;

pub(super) struct RangeLock(Arc<File>, Range<u64>);

impl RangeLock {
    /// None if another process has any of `bytes`. On a file system without locks, every process gets them.
    pub fn attempt(file: &Arc<File>, bytes: Range<u64>) -> Option<Self> {
        match set(file, &bytes, libc::F_WRLCK as _).map_err(|cause| cause.raw_os_error()) {
            Err(Some(libc::EAGAIN | libc::EACCES | libc::EINTR)) => None,
            _ => Some(Self(file.clone(), bytes)),
        }
    }
}

impl Drop for RangeLock {
    fn drop(&mut self) {
        let _ = set(&self.0, &self.1, libc::F_UNLCK as _);
    }
}

fn set(file: &File, bytes: &Range<u64>, kind: libc::c_short) -> io::Result<()> {
    // SAFETY: it is a struct of integers, whose fields differ between systems.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_whence) = (kind, libc::SEEK_SET as _);
    (lock.l_start, lock.l_len) = (bytes.start as _, (bytes.end - bytes.start) as _);
    // SAFETY: the descriptor is open, and this command only reads the struct.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLK, &raw const lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
