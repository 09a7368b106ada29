//! AVX2: four lanes in radix 2^27.
//!
//! The multiplier takes 32 bits, but at 27 a whole product fits a word with room for 1,023 more: there is no high part.

use std::arch::x86_64::*;

use zeroize::DefaultIsZeroes;

use super::Lanes;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Avx2(__m256i);

impl Default for Avx2 {
    #[inline(always)]
    fn default() -> Self {
        // SAFETY: every bit pattern is a valid vector.
        unsafe { std::mem::zeroed() }
    }
}

impl DefaultIsZeroes for Avx2 {}

// SAFETY: `__m256i` is four words. Every block below needs only AVX2, which `dispatch` has detected.
unsafe impl Lanes for Avx2 {
    const COUNT: usize = 4;
    const BITS: usize = 27;

    #[inline(always)]
    fn vectorised<T>(work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2")]
        fn enter<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: AVX2 was detected.
        unsafe { enter(work) }
    }

    #[inline(always)]
    fn splat(word: u64) -> Self {
        // SAFETY: AVX2 was detected.
        Self(unsafe { _mm256_set1_epi64x(word as i64) })
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        // SAFETY: AVX2 was detected.
        Self(unsafe { _mm256_add_epi64(self.0, other.0) })
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        // SAFETY: AVX2 was detected.
        Self(unsafe { _mm256_sub_epi64(self.0, other.0) })
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        // SAFETY: AVX2 was detected.
        Self(unsafe { _mm256_and_si256(self.0, other.0) })
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        // SAFETY: AVX2 was detected.
        Self(unsafe { _mm256_or_si256(self.0, other.0) })
    }

    #[inline(always)]
    fn carry(self) -> Self {
        // SAFETY: AVX2 was detected.
        Self(unsafe { _mm256_srli_epi64::<27>(self.0) })
    }

    #[inline(always)]
    fn add_low(self, a: Self, b: Self) -> Self {
        // SAFETY: AVX2 was detected.
        Self(unsafe { _mm256_add_epi64(self.0, _mm256_mul_epu32(a.0, b.0)) })
    }

    #[inline(always)]
    fn add_high(self, _: Self, _: Self) -> Self {
        self
    }
}
