//! The hint that memory will soon be needed.

#![allow(unsafe_code)]

/// The bytes of a cache line.
#[cfg(feature = "cpu")]
pub(crate) const LINE: usize = 64;

/// Starts loading the cache line at `address`, which need not be valid. It goes to the second-level cache, which has
/// room for more loads in flight than the first.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes nothing.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
