//! One number modulo q = 2^255 − 19 in each lane, as five limbs of 51 bits, or as ten of 26 and 25 bits in turn.
//!
//! Sums are not carried, so callers track the *size* of a number. A product or a carried number has size 1, `a + b` has
//! the sum of the two sizes, and `a − b` has 2 more than `a`, where `b` must have size 1. In `a * b`, `a` may have size
//! 5 and `b` size 3. `multiply` shows that no kernel overflows within those bounds.
//!
//! Nothing branches on a value. A *mask* has all ones or all zeros in each lane.

use std::ops::{Add, Neg, Sub};

use lanes::{Lanes, vectorised};
use zeroize::{DefaultIsZeroes, Zeroizing};

use super::Encoded;
use crate::element;

const Q: [u64; 4] = [u64::MAX - 18, u64::MAX, u64::MAX, u64::MAX >> 1];
pub const SQRT_MINUS_ONE: [u64; 4] =
    [0xc4ee_1b27_4a0e_a0b0, 0x2f43_1806_ad2f_e478, 0x2b4d_0099_3dfb_d7a7, 0x2b83_2480_4fc1_df0b];

/// Repeat a block for each index below `N`, unrolled, so that every condition on the index is resolved when compiling.
macro_rules! each_limb {
    ($i:ident, $body:block) => { each_limb!($i, $body, 0 1 2 3 4 5 6 7 8 9) };
    ($i:ident, $body:block, $($index:literal)*) => { $(if const { $index < N } { let $i: usize = $index; $body })* };
}
pub(super) use each_limb;

/// Put the four words of a 256-bit number in each lane. Lanes without a number get zero.
#[inline(always)]
pub fn load_words<L: Lanes>(numbers: impl Iterator<Item = [u64; 4]>) -> [L; 4] {
    let mut words = [L::default(); 4];
    for (lane, number) in numbers.enumerate() {
        for k in 0..4 {
            words[k].words_mut()[lane] = number[k];
        }
    }
    words
}

/// Return `count` bits of each lane's 256-bit number, from bit `start` on.
#[inline(always)]
pub fn bits<L: Lanes>(words: &[L; 4], start: usize, count: usize) -> L {
    let (word, shift) = (start / 64, start % 64);
    let above = if word < 3 && shift + count > 64 { words[word + 1].shift_left(64 - shift) } else { L::zero() };
    words[word].shift_right(shift).or(above).low_bits(count)
}

#[derive(Clone, Copy)]
pub struct Coordinate<L, const N: usize>(pub [L; N]);

impl<L: Lanes, const N: usize> Default for Coordinate<L, N> {
    #[inline(always)]
    fn default() -> Self {
        Self([L::default(); N])
    }
}

impl<L: Lanes, const N: usize> DefaultIsZeroes for Coordinate<L, N> {}

impl<L: Lanes, const N: usize> Coordinate<L, N> {
    const fn position(limb: usize) -> usize {
        (255 * limb).div_ceil(N)
    }

    pub const fn width(limb: usize) -> usize {
        Self::position(limb + 1) - Self::position(limb)
    }

    /// Read the low 255 bits of each lane's number.
    #[inline(always)]
    pub fn from_words(words: &[L; 4]) -> Self {
        let mut out = Self::default();
        each_limb!(i, { out.0[i] = bits(words, Self::position(i), Self::width(i)) });
        out
    }

    #[inline(always)]
    pub fn constant([a, b, c, d]: [u64; 4]) -> Self {
        Self::from_words(&[L::splat(a), L::splat(b), L::splat(c), L::splat(d)])
    }

    #[inline(always)]
    pub fn one() -> Self {
        let mut one = Self::default();
        one.0[0].words_mut().fill(1);
        one
    }

    /// Write the canonical bytes of the first lanes, one lane to each element of `out`.
    #[inline(always)]
    pub fn write(self, out: &mut [Encoded]) {
        let (limbs, mut words) = (self.canonical().0, [L::zero(); 5]);
        each_limb!(i, {
            let (word, shift) = (Self::position(i) / 64, Self::position(i) % 64);
            words[word] = words[word].or(limbs[i].shift_left(shift));
            words[word + 1] = words[word + 1].or(limbs[i].shift_right(1).shift_right(63 - shift));
        });
        for (lane, out) in out.iter_mut().enumerate() {
            *out = element::bytes([0, 1, 2, 3].map(|k| words[k].words()[lane]));
        }
    }

    /// Return five limbs in radix 2^51, which is how every kernel stores a number. The size must be 1.
    #[inline(always)]
    pub fn pack(&self, out: &mut [L]) {
        for k in 0..5 {
            out[k] = if N == 5 { self.0[k] } else { self.0[2 * k].add(self.0[2 * k + 1].shift_left(26)) };
        }
    }

    #[inline(always)]
    pub fn unpack(packed: &[L]) -> Self {
        let mut out = Self::default();
        each_limb!(i, {
            let word = packed[i * 5 / N];
            out.0[i] = if N == 5 { word } else { [word.low_bits(26), word.shift_right(26)][i % 2] };
        });
        out
    }

    /// Return the representative below q. A carried number is below 2q, and is at least q if adding 19 reaches 2^255.
    #[inline(always)]
    pub fn canonical(self) -> Self {
        let (mut z, mut carry) = (self.carried().0, L::splat(19));
        each_limb!(i, { carry = z[i].add(carry).shift_right(Self::width(i)) });
        carry = L::zero().add_low(carry.opaque(), L::splat(19));
        for i in 0..N {
            let sum = z[i].add(carry);
            (z[i], carry) = (sum.low_bits(Self::width(i)), sum.shift_right(Self::width(i)));
        }
        Self(z)
    }

    #[inline(always)]
    pub fn is_zero(self) -> L {
        let (z, mut any) = (self.canonical().0, L::zero());
        each_limb!(i, { any = any.or(z[i]) });
        L::zero().sub(any.sub(L::splat(1)).shift_right(63))
    }

    /// RFC 9496 calls the odd representatives negative.
    #[inline(always)]
    pub fn is_negative(self) -> L {
        L::zero().sub(self.canonical().0[0].low_bits(1))
    }

    /// Take `other` in the lanes where `mask` is set.
    #[inline(always)]
    pub fn replaced(mut self, mask: L, other: Self) -> Self {
        let mask = mask.opaque();
        each_limb!(i, { self.0[i] = self.0[i].xor(self.0[i].xor(other.0[i]).and(mask)) });
        self
    }

    /// Return 2^shift·q − self.
    #[inline(always)]
    pub fn subtracted_from_q(mut self, shift: usize) -> Self {
        let q = Self::constant(Q);
        each_limb!(i, { self.0[i] = q.0[i].shift_left(shift).sub(self.0[i]) });
        self
    }

    /// Negate a number of size 1 in the lanes where `mask` is set. The result has size 1.
    #[inline(always)]
    pub fn negated_where(self, mask: L) -> Self {
        self.replaced(mask, -self).carried()
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.negated_where(self.is_negative())
    }

    /// Raise each value to the power (q − 5)/8 = 2^252 − 3.
    fn root_powers(values: &[Self]) -> Vec<Self> {
        // Each step squares the last result so many times, and multiplies it by the result of an earlier step. Until
        // the last step, the exponents are runs of 1, 2, 4, 5, 10, 20, 25, 50, 100, 125 and 250 ones.
        const STEPS: [(usize, usize); 11] =
            [(1, 0), (2, 1), (1, 0), (5, 3), (10, 4), (5, 3), (25, 6), (50, 7), (25, 6), (125, 9), (2, 0)];
        let mut history = Zeroizing::new(Vec::with_capacity(STEPS.len() * values.len()));
        let mut powers = values.to_vec();
        for (squarings, step) in STEPS {
            history.extend_from_slice(&powers);
            Self::square_each(&mut powers, squarings);
            powers.iter_mut().zip(&history[step * values.len()..]).for_each(|(power, &by)| *power = *power * by);
        }
        powers
    }

    /// Return 1/√v, of either sign, for each value v of size 1, with the mask of the non-zero squares. Zero gives zero.
    pub fn inverse_square_roots(values: &[Self]) -> Vec<(Self, L)> {
        let corrected = |(root, &value): (Self, &Self)| {
            vectorised!(L, {
                let check = root * root * value;
                let (right, flipped) = ((check - Self::one()).is_zero(), (check + Self::one()).is_zero());
                (root.replaced(flipped, root * Self::constant(SQRT_MINUS_ONE)), right.or(flipped))
            })
        };
        Self::root_powers(values).into_iter().zip(values).map(corrected).collect()
    }

    /// Invert values of size 1, none of them zero, by Montgomery's trick.
    pub fn invert_each(values: &mut [Self]) {
        let (mut product, mut prefixes) = (Self::one(), Zeroizing::new(values.to_vec()));
        for (prefix, &value) in prefixes.iter_mut().zip(&*values) {
            (*prefix, product) = (product, product * value);
        }
        // q − 2 = 8·(q − 5)/8 + 3.
        let mut power = Zeroizing::new(Self::root_powers(&[product]));
        Self::square_each(&mut power, 3);
        let mut inverse = power[0] * product * product * product;
        for (value, &prefix) in values.iter_mut().zip(prefixes.iter()).rev() {
            (*value, inverse) = (inverse * prefix, inverse * *value);
        }
    }
}

impl<L: Lanes, const N: usize> Add for Coordinate<L, N> {
    type Output = Self;

    #[inline(always)]
    fn add(mut self, other: Self) -> Self {
        each_limb!(i, { self.0[i] = self.0[i].add(other.0[i]) });
        self
    }
}

impl<L: Lanes, const N: usize> Neg for Coordinate<L, N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.subtracted_from_q(if Self::CARRIES_FACTORS { 10 } else { 1 })
    }
}

impl<L: Lanes, const N: usize> Sub for Coordinate<L, N> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}
