//! Polynomials mod X^n + 1 and mod q, held as their number-theoretic transforms, in which products are element-wise.

use std::array::from_fn;

use zeroize::Zeroizing;

use super::ntt::TRANSFORMS;
use super::primes::{PRIME_COUNT, PRIMES, centred_mod_p};
use crate::vector::Vector;

/// One row of residues for each prime. Every residue is below its prime.
#[derive(Clone)]
pub struct Transformed(Zeroizing<Vec<u64>>);

impl Transformed {
    pub fn zero(length: usize) -> Self {
        Self(Zeroizing::new(vec![0; PRIME_COUNT * length]))
    }

    /// Transforms the polynomial whose coefficients have the given residues. Any that are missing are zero.
    pub fn of(length: usize, coefficients: impl Iterator<Item = [u64; PRIME_COUNT]>) -> Self {
        let mut out = Self::zero(length);
        for (k, residues) in coefficients.enumerate() {
            for (row, residue) in residues.into_iter().enumerate() {
                out.0[row * length + k] = residue;
            }
        }
        TRANSFORMS.iter().zip(out.rows_mut()).for_each(|(transform, row)| transform.forward(row));
        out
    }

    pub fn length(&self) -> usize {
        self.0.len() / PRIME_COUNT
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u64]> {
        self.0.chunks_exact(self.length())
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [u64]> {
        let length = self.length();
        self.0.chunks_exact_mut(length)
    }

    pub fn multiply(&mut self, other: &Self) {
        for ((row, others), prime) in self.rows_mut().zip(other.rows()).zip(PRIMES.iter()) {
            row.iter_mut().zip(others).for_each(|(a, &b)| *a = prime.product(*a, b));
        }
    }

    /// `count` coefficients from `start` on, each taken in (−q/2, q/2) and then reduced mod p.
    pub fn centred_mod_p(mut self, start: usize, count: usize) -> Vector {
        let length = self.length();
        TRANSFORMS.iter().zip(self.rows_mut()).for_each(|(transform, row)| transform.inverse(row));
        (start..start + count).map(|k| centred_mod_p(from_fn(|row| self.0[row * length + k]))).collect()
    }
}
