//! AVX-512 IFMA: eight lanes in radix 2^52.
//!
//! `emulated` mirrors the arithmetic instructions, so that any processor can test the code that is built on them.

use std::arch::asm;
use std::arch::x86_64::*;

use zeroize::DefaultIsZeroes;

use crate::Lanes;
use crate::table::STRIP;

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
    const ENTRIES_TOGETHER: usize = 16;

    #[inline(always)]
    fn vectorised<T>(work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512dq,avx512ifma")]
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

    instructions! {
        add => _mm512_add_epi64,
        sub => _mm512_sub_epi64,
        and => _mm512_and_si512,
        or => _mm512_or_si512,
        wrapping_mul => _mm512_mullo_epi64,
        xor => _mm512_xor_si512,
        shift_left_each => _mm512_sllv_epi64,
        shift_right_each => _mm512_srlv_epi64,
    }

    #[inline(always)]
    fn opaque(self) -> Self {
        #[target_feature(enable = "avx512f")]
        #[inline]
        fn hide(mut words: __m512i) -> __m512i {
            // SAFETY: the assembly is empty.
            unsafe { asm!("/* {0} */", inout(zmm_reg) words, options(pure, nomem, nostack, preserves_flags)) };
            words
        }
        // SAFETY: AVX-512 IFMA was detected.
        Self(unsafe { hide(self.0) })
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

    /// Each round collects the even words of each pair of rows, and then the odd words. Three rounds transpose.
    #[inline(always)]
    fn transpose(rows: &mut [Self]) {
        // SAFETY: AVX-512 IFMA was detected.
        unsafe {
            let (even, odd) =
                (_mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15));
            for _ in 0..3 {
                let old: [Self; 8] = rows[..8].try_into().expect("there are eight rows");
                for i in 0..4 {
                    rows[i].0 = _mm512_permutex2var_epi64(old[2 * i].0, even, old[2 * i + 1].0);
                    rows[i + 4].0 = _mm512_permutex2var_epi64(old[2 * i].0, odd, old[2 * i + 1].0);
                }
            }
        }
    }

    /// Two vectors hold the same limb of sixteen entries.
    fn place(entry: usize, limb: usize) -> usize {
        64 * ((entry / 16 * STRIP + limb) * 16 + entry % 16)
    }

    /// One permutation of registers gives every lane a limb from among sixteen entries.
    #[inline(always)]
    fn look_up(words: &[u64], entries: usize, index: Self, out: &mut [Self]) {
        let groups = words.as_chunks::<16>().0.as_chunks::<STRIP>().0;
        out.fill(Self::zero());
        for number in 0..entries / 16 {
            // With a mask register, the compiler would make masked stores, whose time may depend on the mask.
            let matches = index.shift_right(4).xor(Self::splat(number as u64)).sub(Self::splat(1)).shift_right(63);
            let here = Self::zero().sub(matches).opaque();
            for (limb, out) in out.iter_mut().enumerate() {
                let (low, high) = groups[limb / STRIP * (entries / 16) + number][limb % STRIP].split_at(8);
                // SAFETY: AVX-512 IFMA was detected, and each load is of eight words.
                let chosen = unsafe {
                    let (low, high) =
                        (_mm512_loadu_si512(low.as_ptr().cast()), _mm512_loadu_si512(high.as_ptr().cast()));
                    Self(_mm512_permutex2var_epi64(low, index.0, high))
                };
                *out = out.or(chosen.and(here));
            }
        }
    }
}
