//! Polynomials with small coefficients: the secrets and the noise of Ring-LWE, each expanded from a seed.

use chacha20::cipher::StreamCipher;
use pyo3::prelude::*;
use zeroize::Zeroizing;

use super::DEGREE;
use crate::expand::{cipher, require_digest};
use crate::support::same_length;

/// A coefficient of noise is the number of ones among this many bits, less that among as many others.
const NOISE_BITS: u32 = 21;

#[pyclass(frozen, module = "triplemint.common._algebra")]
pub struct SmallPolynomial(pub Zeroizing<Vec<i8>>);

impl SmallPolynomial {
    /// All N coefficients, each from the next `WIDTH` bytes of the seed's stream.
    fn sample<const WIDTH: usize>(
        py: Python<'_>,
        context: &[u8],
        seed: &[u8],
        coefficient: impl Fn(&[u8; WIDTH]) -> i8 + Sync,
    ) -> PyResult<Self> {
        require_digest(context)?;
        same_length(seed.len(), 32)?;
        Ok(py.detach(|| {
            let mut stream = Zeroizing::new(vec![0; DEGREE * WIDTH]);
            cipher(context, seed).write_keystream(&mut stream);
            Self(Zeroizing::new(stream.as_chunks::<WIDTH>().0.iter().map(&coefficient).collect()))
        }))
    }
}

#[pymethods]
impl SmallPolynomial {
    /// ⌊3x/2^192⌋ − 1 for a number x of 192 bits is within 2^−191 of uniform, and needs no rejection.
    #[staticmethod]
    fn ternary(py: Python<'_>, context: &[u8], seed: &[u8]) -> PyResult<Self> {
        Self::sample::<24>(py, context, seed, |bytes| {
            let words = bytes.as_chunks::<8>().0.iter().map(|&word| u128::from(u64::from_le_bytes(word)));
            words.fold(0, |carry, word| (3 * word + carry) >> 64) as i8 - 1
        })
    }

    #[staticmethod]
    fn noise(py: Python<'_>, context: &[u8], seed: &[u8]) -> PyResult<Self> {
        Self::sample::<8>(py, context, seed, |&bytes| {
            let ones = |bits: u64| (bits & ((1 << NOISE_BITS) - 1)).count_ones() as i8;
            let bits = u64::from_le_bytes(bytes);
            ones(bits) - ones(bits >> NOISE_BITS)
        })
    }
}
