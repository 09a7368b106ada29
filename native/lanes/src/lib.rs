//! Vectors of 64-bit words, with one interface over AVX-512 IFMA, AVX2 and plain Rust.
//!
//! Both extensions write their arithmetic once, over [`Lanes`], and give each lane an independent number to work on.
//! All of their unsafe code is in this crate.

/// Implement methods of `Lanes` that are one instruction on two vectors.
#[cfg(target_arch = "x86_64")]
macro_rules! instructions {
    ($($method:ident => $instruction:ident,)*) => {$(
        #[inline(always)]
        fn $method(self, other: Self) -> Self {
            // SAFETY: `dispatch` has detected the instruction set.
            Self(unsafe { $instruction(self.0, other.0) })
        }
    )*};
}

/// Implement the same methods in plain Rust, for a type whose `zip` applies an operation to each pair of words.
macro_rules! word_operations {
    () => {
        word_operations!(add => wrapping_add, sub => wrapping_sub, and => bitand, or => bitor, xor => bitxor);
        word_operations!(shift_left_each => shl, shift_right_each => shr);
    };
    ($($method:ident => $operation:ident),+) => {$(
        #[inline(always)]
        fn $method(self, other: Self) -> Self {
            self.zip(other, |a, b| a.$operation(b))
        }
    )+};
}

#[cfg(target_arch = "x86_64")]
mod avx2;
mod emulated;
#[cfg(target_arch = "x86_64")]
mod ifma;
mod portable;
pub mod table;

use std::slice;

use zeroize::DefaultIsZeroes;

use table::STRIP;

/// No kernel has more lanes than this.
pub const MAX_LANES: usize = 8;

/// Evaluate an expression in a function that is compiled for the instructions of the lanes `L`.
///
/// Only code that is inlined into that function benefits, so mark whatever the expression calls `#[inline(always)]`.
#[macro_export]
macro_rules! vectorised {
    ($lanes:ty, $work:expr) => {
        <$lanes>::vectorised(
            #[inline(always)]
            || $work,
        )
    };
}

/// What the arithmetic needs from an instruction set. Sums wrap, and nothing branches on a word.
///
/// The implementing types are private to this crate and leave it only through [`dispatch`], so code that holds one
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
    /// `look_up` takes a multiple of this many entries.
    const ENTRIES_TOGETHER: usize = 1;

    /// Run `work` in a function compiled for these instructions. See [`vectorised!`].
    fn vectorised<T>(work: impl FnOnce() -> T) -> T;

    fn splat(word: u64) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// Shift each word left by the word in the same lane of `bits`, which must be below 64.
    fn shift_left_each(self, bits: Self) -> Self;
    fn shift_right_each(self, bits: Self) -> Self;

    /// Return `self + low`, where the limbs `a` and `b` have the product `low + high·2^BITS`.
    ///
    /// `low` need not be a limb. For any words `a` and `b`, it is still their product modulo 2^BITS.
    fn add_low(self, a: Self, b: Self) -> Self;
    /// Return `self + high`, as above.
    fn add_high(self, a: Self, b: Self) -> Self;

    /// Multiply whole words. Only AVX-512 has an instruction for this.
    #[inline(always)]
    fn wrapping_mul(mut self, other: Self) -> Self {
        self.words_mut().iter_mut().zip(other.words()).for_each(|(a, &b)| *a = a.wrapping_mul(b));
        self
    }

    /// Return the same words, but hide their values from the optimiser, so that it cannot turn a mask into a branch.
    #[inline(always)]
    fn opaque(self) -> Self {
        std::hint::black_box(self)
    }

    /// Transpose a matrix of `COUNT` vectors.
    #[inline(always)]
    fn transpose(rows: &mut [Self]) {
        for (i, j) in (0..Self::COUNT).flat_map(|i| (0..i).map(move |j| (i, j))) {
            (rows[i].words_mut()[j], rows[j].words_mut()[i]) = (rows[j].words()[i], rows[i].words()[j]);
        }
    }

    /// Return the bit of a table's strip at which `look_up` expects a limb of an entry.
    fn place(entry: usize, limb: usize) -> usize {
        64 * (entry * STRIP + limb)
    }

    /// Set `out` to entry `index` of a table's `words`, reading them all.
    #[inline(always)]
    fn look_up(words: &[u64], entries: usize, index: Self, out: &mut [Self]) {
        table::scan(words, entries, index, out);
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0)
    }

    #[inline(always)]
    fn shift_left(self, bits: usize) -> Self {
        self.shift_left_each(Self::splat(bits as u64))
    }

    #[inline(always)]
    fn shift_right(self, bits: usize) -> Self {
        self.shift_right_each(Self::splat(bits as u64))
    }

    #[inline(always)]
    fn low_bits(self, bits: usize) -> Self {
        self.and(Self::splat((1 << bits) - 1))
    }

    #[inline(always)]
    fn limb(self) -> Self {
        self.low_bits(Self::BITS)
    }

    #[inline(always)]
    fn carry(self) -> Self {
        self.shift_right(Self::BITS)
    }

    /// Return `2^BITS − 1 − self`, for a limb.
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

/// Ask the processor to bring `items` into its cache.
#[inline(always)]
pub fn prefetch<T>(items: &[T]) {
    for _line in (0..size_of_val(items)).step_by(64).map(|offset| items.as_ptr().cast::<i8>().wrapping_add(offset)) {
        // SAFETY: a prefetch reads nothing and cannot fault.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line)
        }
    }
}

/// A closure that is generic over the lanes.
pub trait WithLanes {
    type Output;

    fn call<L: Lanes>(self) -> Self::Output;
}

/// Call `work` with the lanes of the named kernel. Return `None` if this processor lacks its instructions.
pub fn dispatch<W: WithLanes>(kernel: &str, work: W) -> Option<W::Output> {
    match kernel {
        #[cfg(target_arch = "x86_64")]
        "ifma" if is_x86_feature_detected!("avx512dq") && is_x86_feature_detected!("avx512ifma") => {
            Some(work.call::<ifma::Ifma>())
        }
        #[cfg(target_arch = "x86_64")]
        "avx2" if is_x86_feature_detected!("avx2") => Some(work.call::<avx2::Avx2>()),
        "portable" => Some(work.call::<portable::Portable>()),
        "emulated" => Some(work.call::<emulated::Emulated>()),
        _ => None,
    }
}
