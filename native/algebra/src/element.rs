//! Z_p, for the order p = 2^252 + 27742317777372353535851937790883648493 of ristretto255.
//!
//! An element is held as its representative below p, so that reading and writing it cost no product. Sums are
//! fiat-crypto's. Products are reduced by 2^252 ≡ −δ, where δ = p − 2^252 has 125 bits. Nothing branches on a value or
//! indexes by one.

use std::ops::{Add, Mul, Neg, Sub};

use curve25519_dalek::Scalar;
use fiat_crypto::curve25519_scalar_64::{
    fiat_25519_scalar_add as add, fiat_25519_scalar_montgomery_domain_field_element as Residue,
    fiat_25519_scalar_sub as sub,
};
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};
use zeroize::DefaultIsZeroes;

const P: [u64; 4] = [0x5812_631a_5cf5_d3ed, 0x14de_f9de_a2f7_9cd6, 0, 1 << 60];
const P_MINUS_2: [u64; 4] = [P[0] - 2, P[1], P[2], P[3]];
/// (p − 5)/8, which is p shifted right by three bits.
const ROOT_EXPONENT: [u64; 4] = [P[0] >> 3 | P[1] << 61, P[1] >> 3, 0, P[3] >> 3];
const DELTA: [u64; 2] = [P[0], P[1]];
/// A digit of this many bytes is always below p.
const DIGIT_BYTES: usize = 31;
const RADIX: Element = Element([0, 0, 0, 1 << 56]);
/// This many products can be added up before they are reduced.
const LAZY_TERMS: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Element([u64; 4]);

impl DefaultIsZeroes for Element {}

pub fn limbs(bytes: &[u8; 32]) -> [u64; 4] {
    let words = bytes.as_chunks::<8>().0;
    std::array::from_fn(|i| u64::from_le_bytes(words[i]))
}

pub fn bytes(limbs: [u64; 4]) -> [u8; 32] {
    let mut bytes = [0; 32];
    for (word, limb) in bytes.as_chunks_mut::<8>().0.iter_mut().zip(limbs) {
        *word = limb.to_le_bytes();
    }
    bytes
}

/// Return a·b, where N = A + B.
#[inline(always)]
fn product<const A: usize, const B: usize, const N: usize>(a: [u64; A], b: [u64; B]) -> [u64; N] {
    let mut out = [0; N];
    for i in 0..A {
        let mut carry = 0;
        for j in 0..B {
            let sum = u128::from(a[i]) * u128::from(b[j]) + u128::from(out[i + j]) + u128::from(carry);
            (out[i + j], carry) = (sum as u64, (sum >> 64) as u64);
        }
        out[i + B] = carry;
    }
    out
}

/// Return x mod 2^252, and the lowest H limbs of what is above.
#[inline(always)]
fn split<const N: usize, const H: usize>(x: [u64; N]) -> (Element, [u64; H]) {
    (Element([x[0], x[1], x[2], x[3] & (P[3] - 1)]), std::array::from_fn(|i| x[i + 3] >> 60 | x[i + 4] << 4))
}

/// Reduce an x of up to 8p². The part above 2^252 is below 2^256 at first, below 2^127.4 after one step, and then zero.
#[inline(always)]
fn reduced(x: [u64; 8]) -> Element {
    let (first, above) = split::<8, 4>(x);
    let (second, above) = split::<6, 2>(product(DELTA, above));
    first - second + Element(product(DELTA, above))
}

/// Return Σ a·b.
#[inline(always)]
pub fn sum_of_products<'a>(mut pairs: impl ExactSizeIterator<Item = (&'a Element, &'a Element)>) -> Element {
    let mut total = Element::ZERO;
    while pairs.len() > 0 {
        let mut sum = [0u64; 8];
        for (a, b) in pairs.by_ref().take(LAZY_TERMS) {
            let mut carry = 0;
            for (limb, term) in sum.iter_mut().zip(product::<4, 4, 8>(a.0, b.0)) {
                let wide = u128::from(*limb) + u128::from(term) + carry;
                (*limb, carry) = (wide as u64, wide >> 64);
            }
        }
        total = total + reduced(sum);
    }
    total
}

fn is_below(value: [u64; 4], bound: [u64; 4]) -> bool {
    let mut borrow = false;
    for (limb, bound) in value.iter().zip(bound) {
        let (difference, first) = limb.overflowing_sub(bound);
        borrow = first | difference.overflowing_sub(u64::from(borrow)).1;
    }
    borrow
}

/// Return k·(p − 2^252), for k below 16.
const fn excess(k: u64) -> [u64; 4] {
    let low = P[0] as u128 * k as u128;
    let high = P[1] as u128 * k as u128 + (low >> 64);
    [low as u64, high as u64, (high >> 64) as u64, 0]
}

impl Element {
    pub const ZERO: Self = Self([0; 4]);
    pub const ONE: Self = Self([1, 0, 0, 0]);

    pub fn words(self) -> [u64; 4] {
        self.0
    }

    pub fn from_i64(value: i64) -> Self {
        // Two's complement: the low 63 bits, less 2^63 if the sign bit is set.
        let bits = value as u64;
        Self([bits & (u64::MAX >> 1), 0, 0, 0]) - Self([bits & (1 << 63), 0, 0, 0])
    }

    /// Read a little-endian number. Return `None` unless it is below p.
    pub fn from_canonical(bytes: &[u8; 32]) -> Option<Self> {
        let value = limbs(bytes);
        is_below(value, P).then_some(Self(value))
    }

    /// Turn uniform bytes into a uniform element. One draw in 16 gives `None`, which leaks nothing about the others.
    ///
    /// A number x below 15p is uniform mod p.
    #[inline(always)]
    pub fn from_uniform(bytes: &[u8; 32]) -> Option<Self> {
        const LIMIT: [u64; 4] = [excess(15)[0], excess(15)[1], excess(15)[2], 15 << 60];
        let x = limbs(bytes);
        is_below(x, LIMIT).then(|| Self([x[0], x[1], x[2], x[3] & (P[3] - 1)]) - Self(excess(x[3] >> 60)))
    }

    /// Reduce a little-endian number of any length mod p.
    pub fn reduce(bytes: &[u8]) -> Self {
        let digits = bytes.chunks(DIGIT_BYTES).rev().map(|digit| {
            let mut padded = [0; 32];
            padded[..digit.len()].copy_from_slice(digit);
            Self(limbs(&padded))
        });
        digits.reduce(|high, digit| high * RADIX + digit).unwrap_or_default()
    }

    pub fn to_bytes(self) -> [u8; 32] {
        bytes(self.0)
    }

    pub fn to_scalar(self) -> Scalar {
        Scalar::from_bytes_mod_order(self.to_bytes())
    }

    /// Raise to a power. The exponent must be public.
    fn pow(self, exponent: [u64; 4]) -> Self {
        (0..253).rev().fold(Self::ONE, |power, bit| {
            let square = power * power;
            if exponent[bit / 64] >> (bit % 64) & 1 == 1 { square * self } else { square }
        })
    }

    /// Return the inverse, or zero for zero.
    pub fn inverse(self) -> Self {
        self.pow(P_MINUS_2)
    }

    /// Return the even square root, by Atkin's method for p ≡ 5 mod 8, or `None` for a non-square.
    pub fn vartime_sqrt(self) -> Option<Self> {
        let double = self + self;
        let t = double.pow(ROOT_EXPONENT);
        let root = self * t * (double * t * t - Self::ONE);
        bool::from((root * root).ct_eq(&self)).then(|| if root.to_bytes()[0] & 1 == 0 { root } else { -root })
    }
}

macro_rules! operator {
    ($name:ident, $method:ident) => {
        impl $name for Element {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                let mut out = Residue([0; 4]);
                $method(&mut out, &Residue(self.0), &Residue(other.0));
                Self(out.0)
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);

impl Mul for Element {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        reduced(product(self.0, other.0))
    }
}

impl Neg for Element {
    type Output = Self;

    fn neg(self) -> Self {
        Self::ZERO - self
    }
}

impl ConstantTimeEq for Element {
    fn ct_eq(&self, other: &Self) -> Choice {
        self.0.iter().zip(other.0).fold(0, |difference, (a, b)| difference | (a ^ b)).ct_eq(&0)
    }
}

impl ConditionallySelectable for Element {
    fn conditional_select(a: &Self, b: &Self, choice: Choice) -> Self {
        Self(std::array::from_fn(|i| u64::conditional_select(&a.0[i], &b.0[i], choice)))
    }
}
