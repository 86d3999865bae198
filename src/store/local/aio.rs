//! Many reads in flight from one thread, by Linux's own asynchronous calls. Containers often forbid io_uring.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::ptr::null;

use memmap2::{Advice, MmapMut};

use crate::fork;

/// The reads that can be in flight.
pub(super) const SLOTS: usize = 32;
/// The most that one of them takes.
pub(super) const SLOT_BYTES: usize = 256 << 10;

/// `struct iocb` of linux/aio_abi.h. Its zeros ask for a plain read.
#[derive(Default)]
#[repr(C)]
struct Submission {
    slot: u64,
    key_and_flags: u64,
    opcode_and_priority: u32,
    descriptor: u32,
    buffer: u64,
    bytes: u64,
    offset: u64,
    unused: [u64; 2],
}

/// `struct io_event` of linux/aio_abi.h.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Completion {
    slot: u64,
    submission: u64,
    result: i64,
    unused: i64,
}

/// A buffer for each slot, on a page. One takes memory only once it has been used.
pub(super) struct Reads {
    context: libc::c_ulong,
    buffers: ManuallyDrop<MmapMut>,
    /// A bit for each slot whose buffer the kernel may be writing.
    busy: u64,
    process: u32,
}

impl Reads {
    pub fn new() -> io::Result<Self> {
        let (buffers, mut context) = (MmapMut::map_anon(SLOTS * SLOT_BYTES)?, 0);
        // After a fork, a read in flight could land in the child's copy.
        buffers.advise(Advice::DontFork)?;
        // The disk then gets a few long runs of memory instead of many pages.
        let _ = buffers.advise(Advice::HugePage);
        // SAFETY: the pointer is valid.
        if unsafe { libc::syscall(libc::SYS_io_setup, SLOTS, &raw mut context) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { context, buffers: ManuallyDrop::new(buffers), busy: 0, process: fork::process() })
    }

    /// A forked child cannot use its parent's.
    pub fn is_ours(&self) -> bool {
        self.process == fork::process()
    }

    pub fn is_idle(&self) -> bool {
        self.busy == 0
    }

    pub fn free_slot(&self) -> Option<usize> {
        Some(self.busy.trailing_ones() as usize).filter(|&slot| slot < SLOTS)
    }

    /// Starts a read into a free slot, and tells whether the system took it.
    pub fn start(&mut self, slot: usize, file: &File, offset: u64, bytes: usize) -> bool {
        assert!(slot < SLOTS && self.busy & 1 << slot == 0 && bytes <= SLOT_BYTES);
        let buffer = (self.buffers.as_mut_ptr().expose_provenance() + slot * SLOT_BYTES) as u64;
        let (descriptor, bytes) = (file.as_raw_fd() as u32, bytes as u64);
        let mut read = Submission { slot: slot as u64, descriptor, buffer, bytes, offset, ..Default::default() };
        // SAFETY: the kernel copies the submission and holds the file. Nothing uses the buffer while its slot is busy.
        let taken = unsafe { libc::syscall(libc::SYS_io_submit, self.context, 1usize, &[&raw mut read]) } == 1;
        self.busy |= u64::from(taken) << slot;
        taken
    }

    /// Sleeps until some reads end, and visits the slot of each with the bytes that it got. A failed one got none.
    pub fn finish_some(&mut self, mut visit: impl FnMut(usize, &[u8])) -> io::Result<()> {
        let (mut ended, forever) = ([Completion::default(); SLOTS], null::<libc::timespec>());
        // SAFETY: there is room for this many completions.
        let count = unsafe { libc::syscall(libc::SYS_io_getevents, self.context, 1usize, SLOTS, &mut ended, forever) };
        let Ok(count) = usize::try_from(count) else {
            let cause = io::Error::last_os_error();
            return if cause.kind() == io::ErrorKind::Interrupted { Ok(()) } else { Err(cause) };
        };
        for &Completion { slot, result, .. } in &ended[..count] {
            self.busy &= !(1 << slot);
            // SAFETY: the kernel is done with this buffer, and wrote no more than it holds. The others are not borrowed.
            visit(slot as usize, unsafe {
                std::slice::from_raw_parts(
                    self.buffers.as_ptr().add(slot as usize * SLOT_BYTES),
                    result.max(0) as usize,
                )
            });
        }
        Ok(())
    }
}

impl Drop for Reads {
    fn drop(&mut self) {
        // SAFETY: the context is ours. Destroying it waits for its reads, after which nothing uses the buffers.
        unsafe {
            if self.is_ours() && libc::syscall(libc::SYS_io_destroy, self.context) == 0 {
                ManuallyDrop::drop(&mut self.buffers);
            }
        }
    }
}
