//! The instruction set, chosen at run time.

#![allow(unsafe_code)]

/// Proof of which instructions this processor has.
#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    avx2: bool,
}

impl Level {
    pub const PORTABLE: Self = Self { avx2: false };

    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            return Self { avx2: true };
        }
        Self::PORTABLE
    }

    /// Whether it can [`shuffle`](Self::shuffle).
    pub fn shuffles(self) -> bool {
        self.avx2
    }

    /// Puts `bytes` in the order of `picks`, and merges them into `merged` by OR. A pick is below 16, or 0x80 for a zero.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub fn shuffle(self, bytes: [u8; 16], picks: [u8; 16], merged: &mut [u8; 16]) {
        assert!(self.avx2, "this processor has no shuffle");
        // SAFETY: only `detect` sets the flag, and only where the processor has AVX2, which includes these.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            use std::arch::x86_64::{_mm_or_si128, _mm_shuffle_epi8};

            use bytemuck::cast;
            *merged = cast(_mm_or_si128(cast(*merged), _mm_shuffle_epi8(cast(bytes), cast(picks))));
        }
    }

    /// Runs `work`, compiled for this level as far as it is `#[inline(always)]`.
    #[inline(always)]
    pub fn run(self, work: impl FnOnce()) {
        #[cfg(target_arch = "x86_64")]
        if self.avx2 {
            #[target_feature(enable = "avx2")]
            fn with_avx2(work: impl FnOnce()) {
                work();
            }
            // SAFETY: only `detect` sets the flag, and only where the processor has AVX2.
            return unsafe { with_avx2(work) };
        }
        work();
    }
}
