//! An allocation on either device, and the borrows that let safe code name parts of it.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::{NonNull, with_exposed_provenance_mut};
use std::sync::Arc;

/// Bytes at an address. Unlike a slice it can lie on a GPU.
#[derive(Clone, Copy)]
struct Region {
    address: usize,
    bytes: usize,
    on_host: bool,
}

impl Region {
    fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.bytes, "{range:?} is outside {} bytes", self.bytes);
        Self { address: self.address + range.start, bytes: range.len(), ..self }
    }

    fn host_pointer(self) -> *mut u8 {
        assert!(self.on_host, "device memory was used as host memory");
        if self.bytes == 0 {
            NonNull::<u64>::dangling().as_ptr().cast()
        } else {
            with_exposed_provenance_mut(self.address)
        }
    }
}

/// Like a `Box<[u8]>` on either device.
pub(crate) struct Memory {
    region: Region,
    writable: bool,
    /// The bytes at its start that are dealt out in spans.
    dealt: usize,
    /// Shared only with those spans.
    owner: Arc<dyn Send + Sync>,
}

impl Default for Memory {
    /// No bytes.
    fn default() -> Self {
        Self { region: Region { address: 0, bytes: 0, on_host: true }, writable: true, dealt: 0, owner: Arc::new(()) }
    }
}

impl Memory {
    /// # Safety
    ///
    /// `owner` must keep the `bytes` at `address` valid, and theirs alone, until it is dropped. On the host they must
    /// be initialised.
    pub unsafe fn owned(address: usize, bytes: usize, on_host: bool, owner: impl Send + Sync + 'static) -> Self {
        Self { region: Region { address, bytes, on_host }, writable: true, dealt: 0, owner: Arc::new(owner) }
    }

    /// Host bytes that can only be read, such as a mapped file's.
    pub fn lent<T: Send + Sync + 'static>(owner: T, bytes: fn(&T) -> &[u8]) -> Self {
        let owner = Arc::new(owner);
        let slice = bytes(&owner);
        let region = Region { address: slice.as_ptr().expose_provenance(), bytes: slice.len(), on_host: true };
        Self { region, writable: false, dealt: 0, owner }
    }

    pub fn len(&self) -> usize {
        self.region.bytes
    }

    #[inline(always)]
    pub fn origin(&self, range: Range<usize>) -> Origin<'_> {
        assert!(self.dealt == 0);
        Origin(self.region.part(range), PhantomData)
    }

    #[inline(always)]
    pub fn all(&self) -> Origin<'_> {
        self.origin(0..self.len())
    }

    pub fn target(&mut self, range: Range<usize>) -> Target<'_> {
        assert!(self.writable && self.dealt == 0);
        Target(self.region.part(range), PhantomData)
    }

    /// Deals out the next `bytes`, so that several threads can write at once. Any other use of the memory panics until
    /// it is [rejoined](Self::rejoin).
    pub fn deal(&mut self, bytes: usize) -> Span {
        assert!(self.writable);
        let offset = self.dealt;
        let region = self.region.part(offset..offset + bytes);
        self.dealt += bytes;
        Span { region, offset, _owner: self.owner.clone() }
    }

    /// Makes it whole again. Panics while a span lives.
    pub fn rejoin(&mut self) {
        assert!(Arc::get_mut(&mut self.owner).is_some(), "a span of the memory is still in use");
        self.dealt = 0;
    }
}

/// Like a `&[u8]` on either device.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a>(Region, PhantomData<&'a [u8]>);

impl<'a> Origin<'a> {
    /// # Safety
    ///
    /// The bytes must be readable where `on_host` says, and stay unchanged, for `'a`.
    pub unsafe fn foreign(address: usize, bytes: usize, on_host: bool) -> Self {
        Self(Region { address, bytes, on_host }, PhantomData)
    }

    pub fn address(self) -> usize {
        self.0.address
    }

    pub fn len(self) -> usize {
        self.0.bytes
    }

    pub fn part(self, range: Range<usize>) -> Self {
        Self(self.0.part(range), PhantomData)
    }

    /// Panics for GPU memory.
    pub fn host(self) -> &'a [u8] {
        // SAFETY: the region is initialised host memory, borrowed for 'a.
        unsafe { std::slice::from_raw_parts(self.0.host_pointer(), self.0.bytes) }
    }
}

/// Like a `&mut [u8]` on either device.
pub(crate) struct Target<'a>(Region, PhantomData<&'a mut [u8]>);

impl Target<'_> {
    /// # Safety
    ///
    /// The bytes must be writable where `on_host` says, and used by nothing else while the target lives.
    pub unsafe fn foreign(address: usize, bytes: usize, on_host: bool) -> Self {
        Self(Region { address, bytes, on_host }, PhantomData)
    }

    #[cfg(feature = "cuda")]
    pub fn address(&self) -> usize {
        self.0.address
    }

    #[cfg(feature = "cuda")]
    pub fn len(&self) -> usize {
        self.0.bytes
    }

    /// Panics for GPU memory.
    #[cfg(feature = "cpu")]
    pub fn host(&mut self) -> &mut [u8] {
        // SAFETY: the region is writable host memory, and this target is the only way to it.
        unsafe { std::slice::from_raw_parts_mut(self.0.host_pointer(), self.0.bytes) }
    }
}

/// A part of a memory that nothing else can reach.
pub(crate) struct Span {
    region: Region,
    offset: usize,
    _owner: Arc<dyn Send + Sync>,
}

impl Span {
    /// Where it starts in its memory.
    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn target(&mut self) -> Target<'_> {
        Target(self.region, PhantomData)
    }
}
