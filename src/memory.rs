//! Host buffers whose size comes from data or settings. Asking for too much is an error, where `vec!` would abort.
//!
//! `purpose` names the buffer in that error, as in "the rows of a tile".
//!
//! Small allocations are everywhere, and abort where they fail. So under a limit on the process's memory, these
//! buffers leave a margin for them.

use std::cell::{Cell, RefCell};
use std::ops::{Deref, DerefMut};

use crate::error::{Error, RAISE_LIMIT, Result};
use crate::host;

const MARGIN_BYTES: u64 = 4 << 20;
/// A thread looks at the limit again after it has taken this much.
const STEP_BYTES: usize = 128 << 10;
/// glibc reserves 128 MiB at once for a thread's heap, which must not take what the others count on.
const THREAD_BYTES: u64 = 256 << 20;
/// What a parser makes of a header, as a multiple of its bytes.
const PARSED_RATIO: usize = 16;

/// What a limit on this process leaves beyond the margin.
fn spare_bytes() -> Option<u64> {
    host::allowance().map(|it| it.left_bytes.saturating_sub(MARGIN_BYTES))
}

/// Whether `bytes` more leave the margin.
pub(crate) fn has_room(bytes: usize) -> bool {
    thread_local!(static TAKEN: Cell<usize> = const { Cell::new(0) });
    let taken = TAKEN.get().saturating_add(bytes);
    let fits = taken < STEP_BYTES || spare_bytes().is_none_or(|spare| bytes as u64 <= spare);
    if fits {
        TAKEN.set(if taken < STEP_BYTES { taken } else { 0 });
    }
    fits
}

/// The error for host memory that could not be had.
pub(crate) fn out_of_memory(bytes: usize, purpose: &str) -> Error {
    let (bytes, total_bytes) = (bytes as u64, host::total_bytes());
    let free = |limit: host::Allowance| (limit.left_bytes.saturating_sub(MARGIN_BYTES), limit.total_bytes, RAISE_LIMIT);
    let machine = (host::available_bytes().min(total_bytes), total_bytes, "free some memory");
    let (free_bytes, total_bytes, remedy) =
        host::allowance().map(free).filter(|it| it.0 < machine.0).unwrap_or(machine);
    let (device, purpose, remedy) = ("cpu".into(), purpose.into(), remedy.into());
    Error::OutOfMemory { device, purpose, bytes, free_bytes, total_bytes, remedy }
}

/// Fails unless `bytes` can be had now. It goes before code that cannot fail, and whose needs are about that.
pub(crate) fn require(bytes: usize, purpose: &str) -> Result<()> {
    // The compiler may remove an allocation that is never used.
    let granted = || bytes < STEP_BYTES || std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok();
    if has_room(bytes) && granted() { Ok(()) } else { Err(out_of_memory(bytes, purpose)) }
}

/// As [`require`], before `bytes` of a file's header are parsed.
pub(crate) fn require_for_header(bytes: usize) -> Result<()> {
    require(bytes.saturating_mul(PARSED_RATIO), "a file's header")
}

/// As [`require`], before work that makes only small allocations.
pub(crate) fn require_margin(purpose: &str) -> Result<()> {
    require(STEP_BYTES, purpose)
}

/// Up to `most` threads, the caller among them. A thread that starts near the limit can abort the process.
pub(crate) fn threads(most: usize) -> usize {
    spare_bytes().map_or(most, |spare| most.min(1 + (spare / THREAD_BYTES) as usize))
}

/// Makes room for `more` items, and like `Vec::reserve` for some beyond them where that can be had.
#[inline]
pub(crate) fn reserve<T>(items: &mut Vec<T>, more: usize, purpose: &str) -> Result<()> {
    if more <= items.capacity() - items.len() { Ok(()) } else { grow(items, more, purpose) }
}

#[cold]
fn grow<T>(items: &mut Vec<T>, more: usize, purpose: &str) -> Result<()> {
    let (needed, bytes) = (items.len().saturating_add(more), |count: usize| count.saturating_mul(size_of::<T>()));
    for capacity in [needed.max(items.capacity().saturating_mul(2)), needed] {
        if has_room(bytes(capacity - items.capacity())) && items.try_reserve_exact(capacity - items.len()).is_ok() {
            return Ok(());
        }
    }
    Err(out_of_memory(bytes(needed), purpose))
}

/// As `Vec::extend_from_slice`.
#[inline]
pub(crate) fn extend<T: Clone>(items: &mut Vec<T>, more: &[T], purpose: &str) -> Result<()> {
    reserve(items, more.len(), purpose).map(|()| items.extend_from_slice(more))
}

/// As `concat` of slices.
pub(crate) fn concat<T: Clone>(parts: &[impl AsRef<[T]>], purpose: &str) -> Result<Vec<T>> {
    let mut all = Vec::new();
    reserve(&mut all, parts.iter().map(|part| part.as_ref().len()).sum(), purpose)?;
    parts.iter().for_each(|part| all.extend_from_slice(part.as_ref()));
    Ok(all)
}

/// As `Vec::resize`.
pub(crate) fn resize<T: Clone>(items: &mut Vec<T>, length: usize, value: T, purpose: &str) -> Result<()> {
    reserve(items, length.saturating_sub(items.len()), purpose)?;
    items.resize(length, value);
    Ok(())
}

/// As `vec![value; length]`.
pub(crate) fn filled<T: Clone>(length: usize, value: T, purpose: &str) -> Result<Vec<T>> {
    let mut items = Vec::new();
    resize(&mut items, length, value, purpose).map(|()| items)
}

/// As `Vec::push`.
#[inline]
pub(crate) fn push<T>(items: &mut Vec<T>, item: T, purpose: &str) -> Result<()> {
    if items.len() == items.capacity() {
        reserve(items, items.len().max(4), purpose)?;
    }
    items.push(item);
    Ok(())
}

/// As `Vec::from_iter`.
pub(crate) fn collect<T>(items: impl IntoIterator<Item = T>, purpose: &str) -> Result<Vec<T>> {
    let (mut items, mut all) = (items.into_iter(), Vec::new());
    reserve(&mut all, items.size_hint().0, purpose)?;
    items.try_for_each(|item| push(&mut all, item, purpose)).map(|()| all)
}

thread_local! {
    /// The buffers of this thread's earlier scratches. The last is the likeliest to be in the processor's cache.
    static SPARE: RefCell<Vec<Vec<u64>>> = const { RefCell::new(Vec::new()) };
}

/// Bytes to work in for a while, aligned for any element. They hold whatever the thread last left there.
pub(crate) struct Scratch {
    words: Vec<u64>,
    bytes: usize,
}

impl Scratch {
    pub fn new(bytes: usize, purpose: &str) -> Result<Self> {
        let mut words = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_default();
        let length = words.len().max(bytes.div_ceil(8));
        resize(&mut words, length, 0, purpose).map(|()| Self { words, bytes })
    }
}

impl Deref for Scratch {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.bytes]
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.bytes]
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        /// A thread keeps no larger buffer.
        const KEPT_BYTES: usize = 4 << 20;

        if size_of_val(&self.words[..]) <= KEPT_BYTES {
            let _ = SPARE.try_with(|spare| spare.borrow_mut().push(std::mem::take(&mut self.words)));
        }
    }
}
