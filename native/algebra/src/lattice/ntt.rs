//! The negacyclic number-theoretic transform modulo one prime, with Harvey's lazy butterflies.
//!
//! Let ψ be the first of 2^e, 3^e, … with order 4N, for e = (q_i − 1)/4N. Place k of a transform of length n holds the
//! polynomial's value at ψ^((2N/n)·(2·rev(k) + 1)), where rev reverses the log₂ n bits of k. Transforms of length N go
//! on the wire, so this choice is part of the protocol.

use std::sync::LazyLock;

use super::DEGREE;
use super::primes::{MODULI, PRIME_COUNT, reduce_once, vartime_power, vartime_product};

pub const MAX_LENGTH: usize = 2 * DEGREE;

pub static TRANSFORMS: LazyLock<[Transform; PRIME_COUNT]> = LazyLock::new(|| MODULI.map(Transform::new));

/// A public factor w with ⌊w·2^64/q_i⌋, by which Shoup's method multiplies without dividing.
#[derive(Clone, Copy)]
struct Factor(u64, u64);

impl Factor {
    fn new(value: u64, modulus: u64) -> Self {
        Self(value, ((u128::from(value) << 64) / u128::from(modulus)) as u64)
    }

    /// A number below 2·q_i that is x·w mod q_i, for any x.
    #[inline(always)]
    fn times(self, x: u64, modulus: u64) -> u64 {
        let quotient = ((u128::from(x) * u128::from(self.1)) >> 64) as u64;
        x.wrapping_mul(self.0).wrapping_sub(quotient.wrapping_mul(modulus))
    }
}

/// Transforms of every length that is a power of two up to `MAX_LENGTH`. Inputs are below 2·q_i, and outputs below q_i.
pub struct Transform {
    modulus: u64,
    /// ψ^rev(k). A shorter transform uses the start of this table.
    twiddles: Vec<Factor>,
}

impl Transform {
    fn new(modulus: u64) -> Self {
        let psi = (2..)
            .map(|base| vartime_power(base, (modulus - 1) / (2 * MAX_LENGTH as u64), modulus))
            .find(|&root| vartime_power(root, MAX_LENGTH as u64, modulus) == modulus - 1)
            .expect("each prime is 1 mod 4N");
        let (mut twiddles, mut power) = (vec![Factor(0, 0); MAX_LENGTH], 1);
        for k in 0..MAX_LENGTH {
            twiddles[k.reverse_bits() >> (usize::BITS - MAX_LENGTH.ilog2())] = Factor::new(power, modulus);
            power = vartime_product(power, psi, modulus);
        }
        Self { modulus, twiddles }
    }

    pub fn forward(&self, values: &mut [u64]) {
        let modulus = self.modulus;
        // Each stage adds at most 2·q_i to a value, so all stay below 2^56 without being reduced.
        for stage in 0..values.len().ilog2() {
            let width = values.len() >> stage;
            for (group, twiddle) in values.chunks_exact_mut(width).zip(&self.twiddles[1 << stage..]) {
                let (low, high) = group.split_at_mut(width / 2);
                for (x, y) in low.iter_mut().zip(high) {
                    let product = twiddle.times(*y, modulus);
                    (*x, *y) = (*x + product, *x + 2 * modulus - product);
                }
            }
        }
        self.scale(values, 1);
    }

    pub fn inverse(&self, values: &mut [u64]) {
        let modulus = self.modulus;
        // Values stay below 2·q_i. Read backwards, a stage's twiddles are the negated inverses of themselves.
        for stage in (0..values.len().ilog2()).rev() {
            let (width, twiddles) = (values.len() >> stage, &self.twiddles[1 << stage..2 << stage]);
            for (group, twiddle) in values.chunks_exact_mut(width).zip(twiddles.iter().rev()) {
                let (low, high) = group.split_at_mut(width / 2);
                for (x, y) in low.iter_mut().zip(high) {
                    (*x, *y) = (reduce_once(*x + *y, 2 * modulus), twiddle.times(*y + 2 * modulus - *x, modulus));
                }
            }
        }
        self.scale(values, vartime_power(values.len() as u64, modulus - 2, modulus));
    }

    fn scale(&self, values: &mut [u64], factor: u64) {
        let factor = Factor::new(factor, self.modulus);
        for value in values {
            *value = reduce_once(factor.times(*value, self.modulus), self.modulus);
        }
    }
}
