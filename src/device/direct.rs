//! Uploads straight from host memory that the device has been given, with no copy by the host.

#![cfg_attr(not(feature = "cuda"), allow(dead_code))]

use std::ops::Range;

use super::memory::{Memory, Target};
use crate::error::Result;

/// Host pages that a device reads by itself. They stay in memory until this is dropped.
pub(crate) struct Registered {
    pub(super) host_address: usize,
    /// Where a kernel finds them, which need not be where the host does.
    pub(super) device_address: u64,
    pub(super) bytes: usize,
    pub(super) _owner: Box<dyn Send + Sync>,
}

/// Some bytes of registered pages.
pub(crate) type Piece<'a> = (&'a Registered, Range<usize>);

/// What a device that can do so offers. Many threads call it at once.
pub(crate) trait DirectUploads {
    /// `pages` are whole pages of a shared, read-only mapping. Registering a private one never returns.
    fn register(&self, pages: Memory) -> Result<Registered>;

    /// Queues on [`Queue::Upload`](super::Queue::Upload) a copy of `pieces`, which fill `target` end to end. They must
    /// stay registered until that is done.
    ///
    /// Each way of copying is checked at its first use against what `head` gives as the target's first bytes. False
    /// means that it failed that check, and that the target must be written in another way.
    fn upload(&self, target: Target, pieces: &[Piece], head: &dyn Fn(&mut [u8]) -> Result<()>) -> Result<bool>;
}
