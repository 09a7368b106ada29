//! AVX-512 IFMA: eight lanes in radix 2^52.
//!
//! Each method is one instruction. `emulated` mirrors them, so that any processor can test the code above them.

use std::arch::x86_64::*;

use zeroize::DefaultIsZeroes;

use super::Lanes;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Ifma(__m512i);

impl Default for Ifma {
    #[inline(always)]
    fn default() -> Self {
        // SAFETY: every bit pattern is a valid vector.
        unsafe { std::mem::zeroed() }
    }
}

impl DefaultIsZeroes for Ifma {}

// SAFETY: `__m512i` is eight words. Every block below needs only AVX-512 IFMA, which `dispatch` has detected.
unsafe impl Lanes for Ifma {
    const COUNT: usize = 8;
    const BITS: usize = 52;

    #[inline(always)]
    fn vectorised<T>(work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512ifma")]
        fn enter<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: AVX-512 IFMA was detected.
        unsafe { enter(work) }
    }

    #[inline(always)]
    fn splat(word: u64) -> Self {
        // SAFETY: AVX-512 IFMA was detected.
        Self(unsafe { _mm512_set1_epi64(word as i64) })
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        // SAFETY: AVX-512 IFMA was detected.
        Self(unsafe { _mm512_add_epi64(self.0, other.0) })
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        // SAFETY: AVX-512 IFMA was detected.
        Self(unsafe { _mm512_sub_epi64(self.0, other.0) })
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        // SAFETY: AVX-512 IFMA was detected.
        Self(unsafe { _mm512_and_si512(self.0, other.0) })
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        // SAFETY: AVX-512 IFMA was detected.
        Self(unsafe { _mm512_or_si512(self.0, other.0) })
    }

    #[inline(always)]
    fn carry(self) -> Self {
        // SAFETY: AVX-512 IFMA was detected.
        Self(unsafe { _mm512_srli_epi64::<52>(self.0) })
    }

    #[inline(always)]
    fn add_low(self, a: Self, b: Self) -> Self {
        // SAFETY: AVX-512 IFMA was detected.
        Self(unsafe { _mm512_madd52lo_epu64(self.0, a.0, b.0) })
    }

    #[inline(always)]
    fn add_high(self, a: Self, b: Self) -> Self {
        // SAFETY: AVX-512 IFMA was detected.
        Self(unsafe { _mm512_madd52hi_epu64(self.0, a.0, b.0) })
    }
}
