//! One lane in radix 2^52, on the 64-bit multiplier of any processor.

use std::ops::{BitAnd, BitOr, BitXor, Shl, Shr};

use zeroize::DefaultIsZeroes;

use crate::Lanes;

#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Portable(u64);

impl DefaultIsZeroes for Portable {}

impl Portable {
    #[inline(always)]
    fn zip(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self(operation(self.0, other.0))
    }
}

// SAFETY: the type is one word.
unsafe impl Lanes for Portable {
    const COUNT: usize = 1;
    const BITS: usize = 52;

    #[inline(never)]
    fn vectorised<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn splat(word: u64) -> Self {
        Self(word)
    }

    word_operations!();

    #[inline(always)]
    fn add_low(self, a: Self, b: Self) -> Self {
        self.add(Self(product(a, b) as u64 >> (64 - Self::BITS)))
    }

    #[inline(always)]
    fn add_high(self, a: Self, b: Self) -> Self {
        self.add(Self((product(a, b) >> 64) as u64))
    }
}

/// Return the product, shifted so that the high part is the upper word.
#[inline(always)]
fn product(a: Portable, b: Portable) -> u128 {
    u128::from(a.0 << (64 - Portable::BITS)) * u128::from(b.0)
}
