//! AVX-512 IFMA in plain Rust: the same radix and lanes, for testing on processors that lack it.

use std::array;
use std::ops::{BitAnd, BitOr, BitXor, Shl, Shr};

use zeroize::DefaultIsZeroes;

use crate::Lanes;

#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Emulated([u64; 8]);

impl DefaultIsZeroes for Emulated {}

impl Emulated {
    #[inline(always)]
    fn zip(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self(array::from_fn(|lane| operation(self.0[lane], other.0[lane])))
    }
}

/// Like the instructions, this ignores all but the low 52 bits of each operand.
#[inline(always)]
fn product(a: u64, b: u64) -> u128 {
    u128::from(a & Emulated::LIMB_MASK) * u128::from(b & Emulated::LIMB_MASK)
}

// SAFETY: the type is an array of eight words.
unsafe impl Lanes for Emulated {
    const COUNT: usize = 8;
    const BITS: usize = 52;

    #[inline(never)]
    fn vectorised<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn splat(word: u64) -> Self {
        Self([word; 8])
    }

    word_operations!();

    #[inline]
    fn add_low(self, a: Self, b: Self) -> Self {
        self.add(a.zip(b, |a, b| product(a, b) as u64 & Self::LIMB_MASK))
    }

    #[inline]
    fn add_high(self, a: Self, b: Self) -> Self {
        self.add(a.zip(b, |a, b| (product(a, b) >> Self::BITS) as u64))
    }
}
