//! The primes q_i whose product is q, and the conversions between Z_p and residues modulo them.

use std::array::from_fn;
use std::sync::LazyLock;

use crate::element::{Element, limbs};

pub const PRIME_COUNT: usize = 12;
pub const PRIME_BITS: usize = 50;
/// The largest primes below 2^50 that are 1 mod 4N, so that transforms of length N and 2N exist. q has 600 bits.
pub const MODULI: [u64; PRIME_COUNT] = [
    0x3_ffff_ffd2_0001,
    0x3_ffff_ffb8_0001,
    0x3_ffff_fed6_0001,
    0x3_ffff_fec8_0001,
    0x3_ffff_febe_0001,
    0x3_ffff_fea6_0001,
    0x3_ffff_fea4_0001,
    0x3_ffff_fe9e_0001,
    0x3_ffff_fe9a_0001,
    0x3_ffff_fe94_0001,
    0x3_ffff_fe62_0001,
    0x3_ffff_fe46_0001,
];

/// An element of Z_p is cut into digits of this many bits, so that a sum of their products with residues stays small.
const DIGIT_BITS: usize = 52;
const DIGITS: usize = 5;
/// Multiples of p are at least −`BIAS`, and are made non-negative by adding it.
const BIAS: u64 = 128;
/// Fractions y/q_i are computed with this many bits after the point.
const FRACTION_BITS: u32 = 113;

/// One prime q_i, with its constants. Those that `reduce` multiplies carry a factor of 2^64, which it removes.
pub struct Prime {
    modulus: u64,
    /// −1/q_i mod 2^64.
    negated_inverse: u64,
    /// 2^64, by which a product gets back the factor that `reduce` took from it.
    radix: u64,
    /// The weight of each digit.
    digit_weights: [u64; DIGITS],
    p: u64,
    /// −BIAS·p.
    unbias: u64,
    /// The inverse of q/q_i mod q_i.
    cofactor_inverse: u64,
    /// q/q_i mod p.
    cofactor: [u64; 4],
    /// ⌊2^(FRACTION_BITS + 64)/q_i⌋.
    reciprocal: u128,
}

pub static PRIMES: LazyLock<[Prime; PRIME_COUNT]> = LazyLock::new(|| MODULI.map(Prime::new));
/// −q mod p.
static MINUS_Q: LazyLock<[u64; 4]> = LazyLock::new(|| limbs(&(-product_mod_p(MODULI.iter())).to_bytes()));

fn product_mod_p<'a>(factors: impl Iterator<Item = &'a u64>) -> Element {
    factors.fold(Element::ONE, |product, &factor| product * Element::from_i64(factor as i64))
}

/// a·b mod `modulus`, for public numbers.
pub fn vartime_product(a: u64, b: u64, modulus: u64) -> u64 {
    (u128::from(a) * u128::from(b) % u128::from(modulus)) as u64
}

pub fn vartime_power(base: u64, exponent: u64, modulus: u64) -> u64 {
    (0..64).rev().fold(1, |x, bit| {
        vartime_product(vartime_product(x, x, modulus), if exponent >> bit & 1 == 1 { base } else { 1 }, modulus)
    })
}

/// x mod `modulus`, for x below twice that.
#[inline(always)]
pub fn reduce_once(x: u64, modulus: u64) -> u64 {
    let less = x.wrapping_sub(modulus);
    less.wrapping_add(modulus & ((less as i64 >> 63) as u64))
}

impl Prime {
    /// Every value here is a public constant, so it may use division.
    fn new(modulus: u64) -> Self {
        let wide = u128::from(modulus);
        let times = |a: u64, b: u64| vartime_product(a, b, modulus);
        let power = |base: u64, exponent: u64| vartime_power(base, exponent, modulus);
        let radix = power(2, 64);
        let others = || MODULI.iter().filter(move |&&other| other != modulus);
        let p_minus_1 = limbs(&(-Element::ONE).to_bytes());
        let p = p_minus_1.iter().rev().fold(0, |high, &limb| (times(high, radix) + limb % modulus) % modulus) + 1;
        let inverse = (0..6).fold(1u64, |x, _| x.wrapping_mul(2u64.wrapping_sub(modulus.wrapping_mul(x))));
        let scaled_one = 1u128 << FRACTION_BITS;
        Self {
            modulus,
            negated_inverse: inverse.wrapping_neg(),
            radix: times(radix, radix),
            digit_weights: from_fn(|k| power(2, (64 + k * DIGIT_BITS) as u64)),
            p: times(p, radix),
            unbias: times(times(p, modulus - BIAS), radix),
            cofactor_inverse: times(power(others().fold(1, |x, &other| times(x, other)), modulus - 2), radix),
            cofactor: limbs(&product_mod_p(others()).to_bytes()),
            reciprocal: ((scaled_one / wide) << 64) + ((scaled_one % wide) << 64) / wide,
        }
    }

    #[inline(always)]
    pub fn product(&self, a: u64, b: u64) -> u64 {
        self.reduce(u128::from(self.reduce(u128::from(a) * u128::from(b))) * u128::from(self.radix))
    }

    /// Montgomery reduction: x/2^64 mod q_i, for x below 2^64·q_i.
    #[inline(always)]
    fn reduce(&self, x: u128) -> u64 {
        let multiple = u128::from((x as u64).wrapping_mul(self.negated_inverse)) * u128::from(self.modulus);
        reduce_once(((x + multiple) >> 64) as u64, self.modulus)
    }
}

/// The residues of the integer v + multiple·p, where v is `value` taken in (−p/2, p/2). `multiple` is above −128.
#[inline(always)]
pub fn residues_of(value: Element, multiple: i8) -> [u64; PRIME_COUNT] {
    // p is odd, so 2v mod p is odd exactly when v is above p/2.
    let is_negative = u64::from((value + value).to_bytes()[0] & 1);
    let biased = BIAS.wrapping_add(multiple as u64).wrapping_sub(is_negative);
    let [a, b, c, d] = limbs(&value.to_bytes());
    let digits = [a, a >> 52 | b << 12, b >> 40 | c << 24, c >> 28 | d << 36, d >> 16];
    PRIMES.each_ref().map(|prime| {
        let mut sum = u128::from(biased) * u128::from(prime.p) + u128::from(prime.unbias);
        for (digit, weight) in digits.iter().zip(prime.digit_weights) {
            sum += u128::from(digit & ((1 << DIGIT_BITS) - 1)) * u128::from(weight);
        }
        prime.reduce(sum)
    })
}

/// The integer in (−q/2, q/2) that has these residues, mod p.
///
/// With y_i = x_i/(q/q_i) mod q_i, that integer is Σ y_i·(q/q_i) − k·q, where k is the integer nearest to Σ y_i/q_i.
/// This sum is computed in fixed point, and comes out too low by less than 2^−112. So k is right unless the integer is
/// within 2^−112·q of −q/2, in which case the result is that of the integer plus q.
#[inline(always)]
pub fn centred_mod_p(residues: [u64; PRIME_COUNT]) -> Element {
    let (mut columns, mut high, mut low) = ([0u128; 4], 0u128, 0u128);
    let mut add = |factor: u128, limbs: [u64; 4]| {
        for (column, limb) in columns.iter_mut().zip(limbs) {
            *column += factor * u128::from(limb);
        }
    };
    for (prime, residue) in PRIMES.iter().zip(residues) {
        let y = u128::from(prime.reduce(u128::from(residue) * u128::from(prime.cofactor_inverse)));
        high += y * (prime.reciprocal >> 64);
        low += y * u128::from(prime.reciprocal as u64);
        add(y, prime.cofactor);
    }
    add((high + (low >> 64) + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS, *MINUS_Q);

    let (mut bytes, mut carry) = ([0; 40], 0);
    for (word, column) in bytes.as_chunks_mut::<8>().0.iter_mut().zip(columns.into_iter().chain([0])) {
        carry += column;
        *word = (carry as u64).to_le_bytes();
        carry >>= 64;
    }
    Element::reduce(&bytes)
}
