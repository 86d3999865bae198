//! Reads of up to 16 requests that follow each other without a gap. Any fault is left for a plain read to name.

use std::fs::File;
use std::io::IoSliceMut;

use crate::store::ranges::Request;

fn read_with(
    requests: &mut [Request],
    read: impl FnOnce(&mut [IoSliceMut], u64) -> rustix::io::Result<usize>,
) -> rustix::io::Result<bool> {
    let (offset, count, bytes) =
        (requests[0].offset, requests.len(), requests.iter().map(|it| it.out.len()).sum::<usize>());
    let mut outs = requests.iter_mut().map(|request| &mut *request.out);
    let mut slices: [_; 16] = std::array::from_fn(|_| IoSliceMut::new(outs.next().unwrap_or_default()));
    read(&mut slices[..count], offset).map(|read| read == bytes)
}

/// Whether they were all read.
pub fn read_adjacent(file: &File, requests: &mut [Request]) -> bool {
    read_with(requests, |slices, offset| rustix::io::preadv(file, slices, offset)) == Ok(true)
}

/// Whether they were all in the page cache, and so were read. None where the system cannot tell.
#[cfg(target_os = "linux")]
pub fn read_warm(file: &File, requests: &mut [Request]) -> Option<bool> {
    use rustix::io::{Errno, ReadWriteFlags, preadv2};
    match read_with(requests, |slices, offset| preadv2(file, slices, offset, ReadWriteFlags::NOWAIT)) {
        Err(Errno::AGAIN) => Some(false),
        other => other.ok(),
    }
}

#[cfg(not(target_os = "linux"))]
pub fn read_warm(_file: &File, _requests: &mut [Request]) -> Option<bool> {
    None
}
