//! Vectors of 64-bit words. Each lane works on a row of its own, so no value ever crosses between lanes.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod emulated;
#[cfg(target_arch = "x86_64")]
mod ifma;
mod portable;

use std::slice;

use zeroize::DefaultIsZeroes;

use crate::table::{self, STRIP};

/// What the arithmetic needs from an instruction set. Sums wrap, and nothing branches on a word.
///
/// The implementing types are private to this module and leave it only through [`dispatch`], so code that holds one
/// is running on a processor that has its instructions.
///
/// # Safety
///
/// The type must consist of exactly `COUNT` words, with no padding and at least the alignment of `u64`.
pub unsafe trait Lanes: DefaultIsZeroes + Send + Sync + 'static {
    const COUNT: usize;
    /// A limb is a word below 2^BITS.
    const BITS: usize;
    const LIMB_MASK: u64 = (1 << Self::BITS) - 1;
    /// The bits of an index into a comb. More mean fewer products but longer lookups, and the two balance about here.
    const TEETH: usize = 6;
    /// `look_up` takes a multiple of this many entries.
    const ENTRIES_TOGETHER: usize = 1;

    /// Run `work` in a function compiled for these instructions. Only what is inlined into that function benefits,
    /// so mark the closure and all that it calls `#[inline(always)]`.
    fn vectorised<T>(work: impl FnOnce() -> T) -> T;

    fn splat(word: u64) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    /// `self >> BITS`.
    fn carry(self) -> Self;

    /// `self + low`, where the limbs `a` and `b` have the product `low + high·2^BITS`. `low` need not be a limb.
    ///
    /// For any words `a` and `b`, `low` is still their product modulo 2^BITS.
    fn add_low(self, a: Self, b: Self) -> Self;
    /// `self + high`, as above.
    fn add_high(self, a: Self, b: Self) -> Self;

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0)
    }

    /// `self mod 2^BITS`.
    #[inline(always)]
    fn limb(self) -> Self {
        self.and(Self::splat(Self::LIMB_MASK))
    }

    /// `self >> bits`. The compiler makes one instruction of it.
    #[inline(always)]
    fn shift_right(mut self, bits: usize) -> Self {
        for word in self.words_mut() {
            *word >>= bits;
        }
        self
    }

    /// The bit of a table's strip at which `look_up` expects a limb of an entry.
    fn place(entry: usize, limb: usize) -> usize {
        64 * (entry * STRIP + limb)
    }

    /// Set `out` to entry `index` of a table's `words`, reading them all.
    #[inline(always)]
    fn look_up(words: &[u64], entries: usize, index: Self, out: &mut [Self]) {
        table::scan(words, entries, index, out);
    }

    /// `2^BITS − 1 − self`, of a limb.
    #[inline(always)]
    fn complement(self) -> Self {
        Self::splat(Self::LIMB_MASK).sub(self)
    }

    #[inline(always)]
    fn words(&self) -> &[u64] {
        // SAFETY: the trait's contract gives `Self` the layout of `COUNT` words.
        unsafe { slice::from_raw_parts((&raw const *self).cast(), Self::COUNT) }
    }

    #[inline(always)]
    fn words_mut(&mut self) -> &mut [u64] {
        // SAFETY: as for `words`, and every bit pattern is a valid vector.
        unsafe { slice::from_raw_parts_mut((&raw mut *self).cast(), Self::COUNT) }
    }
}

/// A closure that is generic over the lanes, and over the `N` limbs that they need for a coordinate of the curve.
pub trait WithLanes {
    type Output;

    fn call<L: Lanes, const N: usize>(self) -> Self::Output;
}

/// Call `work` with the lanes of the named kernel, if this processor has them.
pub fn dispatch<W: WithLanes>(kernel: &str, work: W) -> Option<W::Output> {
    match kernel {
        #[cfg(target_arch = "x86_64")]
        "ifma" if is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512ifma") => {
            Some(work.call::<ifma::Ifma, 5>())
        }
        #[cfg(target_arch = "x86_64")]
        "avx2" if is_x86_feature_detected!("avx2") => Some(work.call::<avx2::Avx2, 10>()),
        "portable" => Some(work.call::<portable::Portable, 5>()),
        "emulated" => Some(work.call::<emulated::Emulated, 5>()),
        _ => None,
    }
}
