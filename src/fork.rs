//! Shared state that a forked child can use.
//!
//! A fork copies memory as the other threads left it: a lock that one of them held is never released, and a descriptor
//! that one was closing may name another file. So whatever a dataset or the whole process shares between threads is
//! either set once without a lock, or belongs to the process that made it. `clippy.toml` refuses std's `OnceLock`.

#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use once_cell::race::OnceBox;

use crate::error::Result;

/// Locks `mutex`. Nothing that we guard is left half changed by a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// This process's id, as `std::process::id` gives it. On Linux, asking again takes no system call.
pub(crate) fn process() -> u32 {
    static KEPT: OnceBox<Option<&AtomicU32>> = OnceBox::new();

    let Some(kept) = KEPT.get_or_init(|| Box::new(wiped_by_forks())) else { return std::process::id() };
    match kept.load(Ordering::Relaxed) {
        0 => {
            let id = std::process::id();
            kept.store(id, Ordering::Relaxed);
            id
        }
        id => id,
    }
}

/// A number that every child finds to be 0. Unlike a handler for forks, this leaves the process alone.
#[cfg(target_os = "linux")]
fn wiped_by_forks() -> Option<&'static AtomicU32> {
    let page = memmap2::MmapMut::map_anon(size_of::<AtomicU32>()).ok()?;
    // SAFETY: the page is ours, and all that a child may find in it is zeros.
    let is_taken = |advice| unsafe { libc::madvise(page.as_ptr().cast_mut().cast(), page.len(), advice) == 0 };
    // Some versions of QEMU take any advice, even such as does not exist, and follow none.
    let is_wiped = !is_taken(-1) && is_taken(libc::MADV_WIPEONFORK);
    // SAFETY: the page is aligned, is never unmapped, and is used for nothing else.
    is_wiped.then(|| unsafe { AtomicU32::from_ptr(std::mem::ManuallyDrop::new(page).as_mut_ptr().cast()) })
}

#[cfg(not(target_os = "linux"))]
fn wiped_by_forks() -> Option<&'static AtomicU32> {
    None
}

/// A value of which each process has its own. A child starts from the default, and neither uses nor drops its parent's.
pub(crate) struct PerProcess<T>(AtomicPtr<(u32, T)>, PhantomData<T>);

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()), PhantomData)
    }
}

impl<T: Default + Send + Sync> PerProcess<T> {
    pub fn get(&self) -> &T {
        let process = process();
        loop {
            let current = self.0.load(Ordering::Acquire);
            // SAFETY: the pointer is null or comes from the box below, which only `drop` frees.
            if let Some((_, value)) = unsafe { current.as_ref() }.filter(|(owner, _)| *owner == process) {
                return value;
            }
            let new = Box::into_raw(Box::new((process, T::default())));
            if self.0.compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: no other thread has seen it.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.0.get_mut();
        // SAFETY: the pointer is null or comes from a box, and nothing borrows from it any more.
        unsafe {
            if current.as_ref().is_some_and(|(owner, _)| *owner == process()) {
                drop(Box::from_raw(current));
            }
        }
    }
}

impl<T> fmt::Debug for PerProcess<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PerProcess")
    }
}

/// A value that is slow to make, and is made when it is first needed. Other threads wait for the one that makes it.
/// A child keeps a value that was finished before the fork, and otherwise makes its own.
pub(crate) struct Lazy<T> {
    value: OnceBox<T>,
    making: PerProcess<Mutex<()>>,
}

impl<T> Lazy<T> {
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// After an error, the next call tries again.
    pub fn get_or_make(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(value) = self.get() {
            return Ok(value);
        }
        let _making = lock(self.making.get());
        self.value.get_or_try_init(|| make().map(Box::new))
    }
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self { value: OnceBox::new(), making: PerProcess::new() }
    }
}

impl<T> fmt::Debug for Lazy<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lazy").field("made", &self.get().is_some()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::error::Error;

    /// What a child finds: a value that another process made.
    fn inherited<T>(value: T) -> PerProcess<T> {
        PerProcess(AtomicPtr::new(Box::into_raw(Box::new((std::process::id() + 1, value)))), PhantomData)
    }

    #[test]
    fn a_child_knows_its_own_id() {
        assert_eq!([process(), process()], [std::process::id(); 2]);
        // SAFETY: the child makes only system calls, and ends without returning. The pointer is valid.
        let status = unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::_exit(i32::from([process(), process()] != [std::process::id(); 2]));
            }
            libc::waitpid(child, &mut status, 0);
            status
        };
        assert_eq!((status, process()), (0, std::process::id()));
    }

    #[test]
    fn a_parents_value_is_neither_used_nor_dropped() {
        let value = Arc::new(7);
        assert_eq!(**inherited(value.clone()).get(), 0);
        drop(inherited(value.clone()));
        assert_eq!(Arc::strong_count(&value), 3);

        let own = PerProcess::<Mutex<Option<Arc<i32>>>>::new();
        *lock(own.get()) = Some(value.clone());
        drop(own);
        assert_eq!(Arc::strong_count(&value), 3);
    }

    #[test]
    fn a_child_makes_what_its_parent_had_not_finished() {
        let held = Mutex::new(());
        std::mem::forget(lock(&held));
        let lazy = Lazy { value: OnceBox::new(), making: inherited(held) };
        assert!(lazy.get_or_make(|| Err(Error::usage("not yet"))).is_err());
        assert_eq!([1, 2].map(|value| *lazy.get_or_make(|| Ok(value)).unwrap()), [1, 1]);
    }
}
