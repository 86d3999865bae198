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

    /// Whether [`shuffle`](Self::shuffle) is an instruction.
    pub fn shuffles(self) -> bool {
        self.avx2
    }

    /// Takes the 16 bytes at each of `offsets`, puts them in the order of their `picks`, and merges the results by OR. A
    /// pick is below 16, or 0x80 for a zero.
    #[inline(always)]
    pub fn shuffle<const N: usize>(self, bytes: &[u8], offsets: [usize; N], picks: &[[u8; 16]; N]) -> [u8; 16] {
        let lane = |nth: usize| *bytes[offsets[nth]..].first_chunk::<16>().expect("the lane is within the bytes");
        #[cfg(target_arch = "x86_64")]
        if self.avx2 {
            use std::arch::x86_64::{_mm_or_si128, _mm_shuffle_epi8};

            let mut merged = bytemuck::cast([0u8; 16]);
            for (nth, &picks) in picks.iter().enumerate() {
                // SAFETY: only `detect` sets the flag, and only where the processor has AVX2, which includes these.
                merged =
                    unsafe { _mm_or_si128(merged, _mm_shuffle_epi8(bytemuck::cast(lane(nth)), bytemuck::cast(picks))) };
            }
            return bytemuck::cast(merged);
        }
        std::array::from_fn(|at| {
            (0..N).filter_map(|nth| lane(nth).get(usize::from(picks[nth][at])).copied()).fold(0, |a, b| a | b)
        })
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
