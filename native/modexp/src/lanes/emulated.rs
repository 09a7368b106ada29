//! AVX-512 IFMA in plain Rust: the same radix and lanes, for testing on processors that lack it.

use std::array;

use zeroize::DefaultIsZeroes;

use super::Lanes;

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

    fn splat(word: u64) -> Self {
        Self([word; 8])
    }

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::wrapping_add)
    }

    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::wrapping_sub)
    }

    fn and(self, other: Self) -> Self {
        self.zip(other, |a, b| a & b)
    }

    fn or(self, other: Self) -> Self {
        self.zip(other, |a, b| a | b)
    }

    fn carry(self) -> Self {
        Self(self.0.map(|word| word >> Self::BITS))
    }

    fn add_low(self, a: Self, b: Self) -> Self {
        self.add(a.zip(b, |a, b| product(a, b) as u64 & Self::LIMB_MASK))
    }

    fn add_high(self, a: Self, b: Self) -> Self {
        self.add(a.zip(b, |a, b| (product(a, b) >> Self::BITS) as u64))
    }
}
