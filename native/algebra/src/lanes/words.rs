//! Four 64-bit words in an AVX2 register. This is the crate's only unsafe code.
//!
//! Every block here needs AVX2 and nothing else. The one way into `lanes` is the class that `lanes::class` returns, and
//! it returns none on a processor without AVX2.

#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::ops::{Add, BitAnd, BitOr, Sub};

#[derive(Clone, Copy)]
pub struct Words(__m256i);

/// Run `work` in a function of its own that is compiled for AVX2. Only what is inlined into that function benefits, so
/// mark the closure and all that it calls `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx2")]
    #[inline(never)]
    fn enter<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    // SAFETY: AVX2 was detected.
    unsafe { enter(work) }
}

/// Ask for `item` to be brought into the cache.
#[inline(always)]
pub fn prefetch<T>(item: &T) {
    for offset in (0..size_of::<T>()).step_by(64) {
        // SAFETY: a prefetch reads nothing and cannot fault.
        unsafe { _mm_prefetch::<_MM_HINT_T0>((&raw const *item).cast::<i8>().wrapping_add(offset)) }
    }
}

impl Words {
    #[inline(always)]
    pub const fn new(words: [u64; 4]) -> Self {
        // SAFETY: both types are 32 bytes, of which every pattern is valid.
        Self(unsafe { std::mem::transmute::<[u64; 4], __m256i>(words) })
    }

    #[inline(always)]
    pub const fn splat(word: u64) -> Self {
        Self::new([word; 4])
    }

    #[inline(always)]
    pub fn get(self) -> [u64; 4] {
        // SAFETY: as for `new`.
        unsafe { std::mem::transmute::<__m256i, [u64; 4]>(self.0) }
    }

    /// The whole products of the words' low halves.
    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        // SAFETY: AVX2 was detected.
        Self(unsafe { _mm256_mul_epu32(self.0, other.0) })
    }

    /// The same words, of which the optimiser then knows nothing. Where it knows that high halves are zero it drops
    /// them from `times`, may forget why, and then multiplies whole words at three times the cost.
    #[inline(always)]
    pub fn opaque(self) -> Self {
        #[target_feature(enable = "avx2")]
        #[inline]
        fn hide(mut words: __m256i) -> __m256i {
            // SAFETY: there is no instruction.
            unsafe {
                std::arch::asm!("/* {0} */", inout(ymm_reg) words, options(pure, nomem, nostack, preserves_flags))
            };
            words
        }
        // SAFETY: AVX2 was detected.
        Self(unsafe { hide(self.0) })
    }

    #[inline(always)]
    pub fn shift_left(self, bits: usize) -> Self {
        // SAFETY: AVX2 was detected.
        Self(unsafe { _mm256_sllv_epi64(self.0, Self::splat(bits as u64).0) })
    }

    #[inline(always)]
    pub fn shift_right(self, bits: usize) -> Self {
        // SAFETY: AVX2 was detected.
        Self(unsafe { _mm256_srlv_epi64(self.0, Self::splat(bits as u64).0) })
    }

    #[inline(always)]
    pub fn low_bits(self, bits: usize) -> Self {
        self & Self::splat((1 << bits) - 1)
    }

    /// A mask: all ones in the lanes that are equal, and zero in the others.
    #[inline(always)]
    pub fn equals(self, other: Self) -> Self {
        // SAFETY: AVX2 was detected.
        Self(unsafe { _mm256_cmpeq_epi64(self.0, other.0) })
    }

    /// `set` in the lanes where this mask is set, and `clear` in the others.
    #[inline(always)]
    pub fn choose(self, set: Self, clear: Self) -> Self {
        // SAFETY: AVX2 was detected.
        Self(unsafe { _mm256_blendv_epi8(clear.0, set.0, self.0) })
    }

    #[inline(always)]
    pub fn transpose([a, b, c, d]: [Self; 4]) -> [Self; 4] {
        // SAFETY: AVX2 was detected.
        unsafe {
            let (even_ab, odd_ab) = (_mm256_unpacklo_epi64(a.0, b.0), _mm256_unpackhi_epi64(a.0, b.0));
            let (even_cd, odd_cd) = (_mm256_unpacklo_epi64(c.0, d.0), _mm256_unpackhi_epi64(c.0, d.0));
            [
                Self(_mm256_permute2x128_si256::<0x20>(even_ab, even_cd)),
                Self(_mm256_permute2x128_si256::<0x20>(odd_ab, odd_cd)),
                Self(_mm256_permute2x128_si256::<0x31>(even_ab, even_cd)),
                Self(_mm256_permute2x128_si256::<0x31>(odd_ab, odd_cd)),
            ]
        }
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $instruction:ident) => {
        impl $name for Words {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                // SAFETY: AVX2 was detected.
                Self(unsafe { $instruction(self.0, other.0) })
            }
        }
    };
}

operator!(Add, add, _mm256_add_epi64);
operator!(Sub, sub, _mm256_sub_epi64);
operator!(BitAnd, bitand, _mm256_and_si256);
operator!(BitOr, bitor, _mm256_or_si256);
