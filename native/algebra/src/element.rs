//! Z_p, for the order p = 2^252 + 27742317777372353535851937790883648493 of ristretto255.
//!
//! An element x is held as x·2^256 mod p, fully reduced, so equal elements have equal limbs. The arithmetic is
//! fiat-crypto's, which is machine-checked and has no branch or index that depends on a value.

use std::ops::{Add, Mul, Neg, Sub};

use curve25519_dalek::Scalar;
use fiat_crypto::curve25519_scalar_64::{
    fiat_25519_scalar_add as add, fiat_25519_scalar_from_montgomery as from_montgomery,
    fiat_25519_scalar_montgomery_domain_field_element as Montgomery, fiat_25519_scalar_mul as mul,
    fiat_25519_scalar_non_montgomery_domain_field_element as Plain, fiat_25519_scalar_sub as sub,
    fiat_25519_scalar_to_montgomery as to_montgomery,
};
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};
use zeroize::DefaultIsZeroes;

const P: [u64; 4] = [0x5812_631a_5cf5_d3ed, 0x14de_f9de_a2f7_9cd6, 0, 1 << 60];
const P_MINUS_2: [u64; 4] = [P[0] - 2, P[1], P[2], P[3]];
/// (p − 5)/8, which is p shifted right by three bits.
const ROOT_EXPONENT: [u64; 4] = [P[0] >> 3 | P[1] << 61, P[1] >> 3, 0, P[3] >> 3];
/// A digit of this many bytes is always below p.
const DIGIT_BYTES: usize = 31;
const RADIX: Element = Element::from_limbs([0, 0, 0, 1 << 56]);

#[derive(Clone, Copy, Default)]
pub struct Element([u64; 4]);

impl DefaultIsZeroes for Element {}

fn limbs(bytes: &[u8; 32]) -> [u64; 4] {
    let words = bytes.as_chunks::<8>().0;
    std::array::from_fn(|i| u64::from_le_bytes(words[i]))
}

fn is_below(value: [u64; 4], bound: [u64; 4]) -> bool {
    let mut borrow = false;
    for (limb, bound) in value.iter().zip(bound) {
        let (difference, first) = limb.overflowing_sub(bound);
        borrow = first | difference.overflowing_sub(u64::from(borrow)).1;
    }
    borrow
}

/// k·(p − 2^252), for k below 16.
const fn excess(k: u64) -> [u64; 4] {
    let low = P[0] as u128 * k as u128;
    let high = P[1] as u128 * k as u128 + (low >> 64);
    [low as u64, high as u64, (high >> 64) as u64, 0]
}

impl Element {
    pub const ZERO: Self = Self([0; 4]);
    pub const ONE: Self = Self::from_limbs([1, 0, 0, 0]);

    /// `value` must be below p.
    const fn from_limbs(value: [u64; 4]) -> Self {
        let mut out = Montgomery([0; 4]);
        to_montgomery(&mut out, &Plain(value));
        Self(out.0)
    }

    pub fn from_i64(value: i64) -> Self {
        // Two's complement: the low 63 bits, less 2^63 if the sign bit is set.
        let bits = value as u64;
        Self::from_limbs([bits & (u64::MAX >> 1), 0, 0, 0]) - Self::from_limbs([bits & (1 << 63), 0, 0, 0])
    }

    /// Little-endian; `None` unless below p.
    pub fn from_canonical(bytes: &[u8; 32]) -> Option<Self> {
        let value = limbs(bytes);
        is_below(value, P).then(|| Self::from_limbs(value))
    }

    /// A uniform element from uniform bytes, or `None` one time in 16, which says nothing of the elements kept.
    ///
    /// A number x below 15p is uniform mod p. It is taken as the Montgomery form, of x/2^256, which saves a product.
    #[inline(always)]
    pub fn from_uniform(bytes: &[u8; 32]) -> Option<Self> {
        const LIMIT: [u64; 4] = [excess(15)[0], excess(15)[1], excess(15)[2], 15 << 60];
        let x = limbs(bytes);
        is_below(x, LIMIT).then(|| Self([x[0], x[1], x[2], x[3] & (P[3] - 1)]) - Self(excess(x[3] >> 60)))
    }

    /// A little-endian number of any length, mod p.
    pub fn reduce(bytes: &[u8]) -> Self {
        let digits = bytes.chunks(DIGIT_BYTES).rev().map(|digit| {
            let mut padded = [0; 32];
            padded[..digit.len()].copy_from_slice(digit);
            Self::from_limbs(limbs(&padded))
        });
        digits.reduce(|high, digit| high * RADIX + digit).unwrap_or_default()
    }

    pub fn to_bytes(self) -> [u8; 32] {
        let mut plain = Plain([0; 4]);
        from_montgomery(&mut plain, &Montgomery(self.0));
        let mut bytes = [0; 32];
        for (word, limb) in bytes.as_chunks_mut::<8>().0.iter_mut().zip(plain.0) {
            *word = limb.to_le_bytes();
        }
        bytes
    }

    pub fn to_scalar(self) -> Scalar {
        Scalar::from_bytes_mod_order(self.to_bytes())
    }

    /// The exponent is a public constant.
    fn pow(self, exponent: [u64; 4]) -> Self {
        (0..253).rev().fold(Self::ONE, |power, bit| {
            let square = power * power;
            if exponent[bit / 64] >> (bit % 64) & 1 == 1 { square * self } else { square }
        })
    }

    /// Zero for zero.
    pub fn inverse(self) -> Self {
        self.pow(P_MINUS_2)
    }

    /// The even one of the two roots, by Atkin's method for p ≡ 5 mod 8; `None` for a non-square.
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
                let mut out = Montgomery([0; 4]);
                $method(&mut out, &Montgomery(self.0), &Montgomery(other.0));
                Self(out.0)
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);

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
