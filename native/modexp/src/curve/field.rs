//! The integers modulo p = 2^255 − 19, in the `N` limbs that make at least 260 bits.
//!
//! Between operations every word is a limb, and the value is below 2^255 + 2^250, so below 2p. Nothing branches on a
//! value. A flag is a word of all ones or of zeros in each lane.

// Indices name the columns, and constant bounds let every loop unroll.
#![allow(clippy::needless_range_loop)]

use std::array;
use std::hint::black_box;
use std::ops::{Add, Mul, Neg, Sub};

use crate::lanes::Lanes;
use crate::rows::Rows;

#[derive(Clone, Copy)]
pub struct Element<L, const N: usize>(pub [L; N]);

impl<L: Lanes, const N: usize> Element<L, N> {
    /// How many of the 255 bits the top limb holds.
    const TOP_BITS: usize = 255 - (N - 1) * L::BITS;
    /// 2^(N·BITS) modulo p.
    const WRAP: u64 = 19 << (L::BITS - Self::TOP_BITS);

    pub fn small(limb: u64) -> Self {
        let mut limbs = [L::default(); N];
        limbs[0].words_mut().fill(limb);
        Self(limbs)
    }

    /// The low 255 bits of each row.
    pub fn read(rows: Rows) -> Self {
        Self(array::from_fn(|i| rows.field(i * L::BITS, if i < N - 1 { L::BITS } else { Self::TOP_BITS })))
    }

    pub fn square(self) -> Self {
        self.square_repeatedly(1)
    }

    /// The power with the exponent (p − 5)/8 = 2^252 − 3. `ones_k` has an exponent of k ones.
    pub fn root_power(self) -> Self {
        let ones_2 = self.square() * self;
        let ones_4 = ones_2.square_repeatedly(2) * ones_2;
        let ones_5 = ones_4.square() * self;
        let ones_10 = ones_5.square_repeatedly(5) * ones_5;
        let ones_20 = ones_10.square_repeatedly(10) * ones_10;
        let ones_25 = ones_20.square_repeatedly(5) * ones_5;
        let ones_50 = ones_25.square_repeatedly(25) * ones_25;
        let ones_100 = ones_50.square_repeatedly(50) * ones_50;
        let ones_125 = ones_100.square_repeatedly(25) * ones_25;
        (ones_125.square_repeatedly(125) * ones_125).square_repeatedly(2) * self
    }

    /// The least residue.
    #[inline(always)]
    pub fn canonical(self) -> Self {
        // Adding 19 reaches bit 255 just when the value is p or more.
        let mut trial = self.0;
        trial[0] = trial[0].add(L::splat(19));
        let excess = carried(trial)[N - 1].shift_right(Self::TOP_BITS);

        let mut limbs = self.0;
        limbs[0] = limbs[0].add(times_19(excess));
        limbs = carried(limbs);
        limbs[N - 1] = limbs[N - 1].and(L::splat((1 << Self::TOP_BITS) - 1));
        Self(limbs)
    }

    /// A flag for an odd least residue.
    #[inline(always)]
    pub fn is_negative(self) -> L {
        L::zero().sub(self.canonical().0[0].and(L::splat(1)))
    }

    /// A flag for equal residues.
    #[inline(always)]
    pub fn equals(self, other: Self) -> L {
        let mut any = L::zero();
        for limb in (self - other).canonical().0 {
            any = any.or(limb);
        }
        any.add(L::splat(L::LIMB_MASK)).carry().sub(L::splat(1))
    }

    /// `other` in the lanes where `flag` is set.
    #[inline(always)]
    pub fn replaced(mut self, flag: L, other: Self) -> Self {
        let flag = black_box(flag);
        for i in 0..N {
            self.0[i] = self.0[i].add(other.0[i].sub(self.0[i]).and(flag));
        }
        self
    }

    #[inline(always)]
    pub fn absolute(self) -> Self {
        self.replaced(self.is_negative(), -self)
    }

    fn square_repeatedly(self, times: usize) -> Self {
        L::vectorised(
            #[inline(always)]
            || {
                let mut x = self.0;
                for _ in 0..times {
                    // Of limbs carried round a loop, the compiler forgets the length, and multiplies whole words.
                    black_box(&mut x);
                    let mut columns = [[L::zero(); N]; 2];
                    let sums = columns.as_flattened_mut();
                    unrolled::<N>(
                        #[inline(always)]
                        |i| add_row(sums, i, x[i], &x, i + 1..N),
                    );
                    for sum in &mut *sums {
                        *sum = sum.add(*sum);
                    }
                    for i in 0..N {
                        add_row(sums, i, x[i], &x, i..i + 1);
                    }
                    x = Self::from_columns(columns).0;
                }
                Self(x)
            },
        )
    }

    /// Reduce a product. A column is below 2^58 in either radix, and the upper half fits N limbs.
    #[inline(always)]
    fn from_columns([mut low, high]: [[L; N]; 2]) -> Self {
        let (high, wrap) = (carried(high), L::splat(Self::WRAP));
        for i in 0..N {
            low[i] = low[i].add_low(high[i], wrap);
        }
        for i in 1..N {
            low[i] = low[i].add_high(high[i - 1], wrap);
        }
        // What passes the top a second time is below WRAP, so its product has no high part.
        low[0] = low[0].add_low(L::zero().add_high(high[N - 1], wrap), wrap);
        // Left to the end, this carry could swamp the few bits of the top limb.
        (low[N - 2], low[N - 1]) = (low[N - 2].limb(), low[N - 1].add(low[N - 2].carry()));
        Self::from_words(low)
    }

    /// Wrap the bits from 255 up, and carry. The lower words must add less than 2^250 to the top.
    #[inline(always)]
    fn from_words(mut words: [L; N]) -> Self {
        words[0] = words[0].add(times_19(words[N - 1].shift_right(Self::TOP_BITS)));
        words[N - 1] = words[N - 1].and(L::splat((1 << Self::TOP_BITS) - 1));
        Self(carried(words))
    }
}

impl<L: Lanes, const N: usize> Add for Element<L, N> {
    type Output = Self;

    #[inline(always)]
    fn add(mut self, other: Self) -> Self {
        for i in 0..N {
            self.0[i] = self.0[i].add(other.0[i]);
        }
        Self::from_words(self.0)
    }
}

impl<L: Lanes, const N: usize> Sub for Element<L, N> {
    type Output = Self;

    /// Adding each limb of p twice keeps every word positive.
    #[inline(always)]
    fn sub(mut self, other: Self) -> Self {
        let mut p = [L::LIMB_MASK; N];
        (p[0], p[N - 1]) = (L::LIMB_MASK - 18, (1 << Self::TOP_BITS) - 1);
        for i in 0..N {
            self.0[i] = self.0[i].add(L::splat(2 * p[i])).sub(other.0[i]);
        }
        Self::from_words(self.0)
    }
}

impl<L: Lanes, const N: usize> Neg for Element<L, N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self([L::zero(); N]) - self
    }
}

impl<L: Lanes, const N: usize> Mul for Element<L, N> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        L::vectorised(
            #[inline(always)]
            || {
                let mut columns = [[L::zero(); N]; 2];
                unrolled::<N>(
                    #[inline(always)]
                    |i| add_row(columns.as_flattened_mut(), i, self.0[i], &other.0, 0..N),
                );
                Self::from_columns(columns)
            },
        )
    }
}

/// Add the products of limb `i` of one number with some limbs of another.
#[inline(always)]
fn add_row<L: Lanes>(sums: &mut [L], i: usize, limb: L, other: &[L], which: std::ops::Range<usize>) {
    for j in which {
        sums[i + j] = sums[i + j].add_low(limb, other[j]);
        sums[i + j + 1] = sums[i + j + 1].add_high(limb, other[j]);
    }
}

/// `for i in 0..N`, written out: as a loop it would keep the columns in memory.
#[inline(always)]
fn unrolled<const N: usize>(mut step: impl FnMut(usize)) {
    const { assert!(N <= 10) }
    macro_rules! steps {
        ($($i:literal)*) => { $(if $i < N { step($i) })* };
    }
    steps!(0 1 2 3 4 5 6 7 8 9);
}

/// The same value with every word but the last a limb.
#[inline(always)]
fn carried<L: Lanes, const N: usize>(mut words: [L; N]) -> [L; N] {
    for i in 1..N {
        (words[i - 1], words[i]) = (words[i - 1].limb(), words[i].add(words[i - 1].carry()));
    }
    words
}

/// By sums, as the word may be wider than the multiplier.
#[inline(always)]
fn times_19<L: Lanes>(x: L) -> L {
    let twice = x.add(x);
    let eight = twice.add(twice).add(twice.add(twice));
    eight.add(eight).add(twice).add(x)
}
