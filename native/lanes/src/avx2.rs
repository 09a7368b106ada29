//! AVX2: four lanes in radix 2^27.
//!
//! `add_low` adds the whole product of two 32-bit operands, so there is no high part. With limbs of 27 bits, a word
//! holds the sum of 1,024 products.

use std::arch::asm;
use std::arch::x86_64::*;

use zeroize::DefaultIsZeroes;

use crate::Lanes;
use crate::table::STRIP;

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
    const ENTRIES_TOGETHER: usize = 4;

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

    instructions! {
        add => _mm256_add_epi64,
        sub => _mm256_sub_epi64,
        and => _mm256_and_si256,
        or => _mm256_or_si256,
        xor => _mm256_xor_si256,
        shift_left_each => _mm256_sllv_epi64,
        shift_right_each => _mm256_srlv_epi64,
    }

    #[inline(always)]
    fn opaque(self) -> Self {
        #[target_feature(enable = "avx2")]
        #[inline]
        fn hide(mut words: __m256i) -> __m256i {
            // SAFETY: the assembly is empty.
            unsafe { asm!("/* {0} */", inout(ymm_reg) words, options(pure, nomem, nostack, preserves_flags)) };
            words
        }
        // SAFETY: AVX2 was detected.
        Self(unsafe { hide(self.0) })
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

    #[inline(always)]
    fn transpose(rows: &mut [Self]) {
        let [a, b, c, d] = [rows[0].0, rows[1].0, rows[2].0, rows[3].0];
        // SAFETY: AVX2 was detected.
        unsafe {
            let (even_ab, odd_ab) = (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
            let (even_cd, odd_cd) = (_mm256_unpacklo_epi64(c, d), _mm256_unpackhi_epi64(c, d));
            rows[0].0 = _mm256_permute2x128_si256::<0x20>(even_ab, even_cd);
            rows[1].0 = _mm256_permute2x128_si256::<0x20>(odd_ab, odd_cd);
            rows[2].0 = _mm256_permute2x128_si256::<0x31>(even_ab, even_cd);
            rows[3].0 = _mm256_permute2x128_si256::<0x31>(odd_ab, odd_cd);
        }
    }

    /// Half a vector holds the same limb of four entries, in 32 bits each.
    fn place(entry: usize, limb: usize) -> usize {
        32 * ((entry / 4 * 2 * STRIP + limb) * 4 + entry % 4)
    }

    /// One shuffle gives all four lanes two limbs from among four entries, or zeros where the index is not among them.
    #[inline(always)]
    fn look_up(words: &[u64], entries: usize, index: Self, out: &mut [Self]) {
        // SAFETY: AVX2 was detected, and each load is of a chunk of four words.
        unsafe {
            let index = _mm256_permutevar8x32_epi32(index.0, _mm256_setr_epi32(0, 2, 4, 6, 0, 2, 4, 6));
            let first_byte = _mm256_slli_epi32::<2>(_mm256_and_si256(index, _mm256_set1_epi32(3)));
            let bytes = _mm256_mullo_epi32(first_byte, _mm256_set1_epi32(0x0101_0101));
            // A set top bit makes the shuffle give zero.
            let nothing = _mm256_add_epi32(bytes, _mm256_set1_epi32(0x8382_8180_u32 as i32));

            let fours = words.as_chunks::<4>().0.as_chunks::<STRIP>().0;
            for (out, strip) in out.chunks_mut(2 * STRIP).zip(fours.chunks_exact(entries / 4)) {
                let mut chosen = [_mm256_setzero_si256(); STRIP];
                let mut ahead = _mm256_srli_epi32::<2>(index);
                for four in strip {
                    let here = _mm256_cmpeq_epi32(ahead, _mm256_setzero_si256());
                    let control = _mm256_xor_si256(nothing, _mm256_and_si256(here, _mm256_set1_epi8(i8::MIN)));
                    for (chosen, limbs) in chosen.iter_mut().zip(four) {
                        let limbs = _mm256_loadu_si256(limbs.as_ptr().cast());
                        *chosen = _mm256_or_si256(*chosen, _mm256_shuffle_epi8(limbs, control));
                    }
                    ahead = _mm256_sub_epi32(ahead, _mm256_set1_epi32(1));
                }
                for (out, chosen) in out.chunks_exact_mut(2).zip(chosen) {
                    out[0] = Self(_mm256_cvtepu32_epi64(_mm256_castsi256_si128(chosen)));
                    out[1] = Self(_mm256_cvtepu32_epi64(_mm256_extracti128_si256::<1>(chosen)));
                }
            }
        }
    }
}
