//! Elements of R_q = Z_q[X]/(X^N + 1).

use std::iter::repeat;

use chacha20::cipher::StreamCipher;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::DEGREE;
use super::primes::{MODULI, PRIME_BITS, PRIME_COUNT, reduce_once, residues_of};
use super::sampling::SmallPolynomial;
use super::transformed::Transformed;
use crate::element::Element;
use crate::expand::{cipher, require_digest};
use crate::support::same_length;
use crate::vector::Vector;

/// Four residues of 50 bits fill this many bytes, least significant bit first.
const GROUP_BYTES: usize = 4 * PRIME_BITS / 8;
const ROW_BYTES: usize = DEGREE / 4 * GROUP_BYTES;
const RESIDUE_MASK: u64 = (1 << PRIME_BITS) - 1;

#[pyclass(frozen, module = "triplemint.common._algebra")]
pub struct RingElement(Transformed);

impl RingElement {
    /// Residue by residue. `operation` is given the prime too, and must return less than twice it.
    fn zip(&self, py: Python<'_>, other: &Self, operation: impl Fn(u64, u64, u64) -> u64 + Sync) -> Self {
        py.detach(|| {
            let mut out = self.0.clone();
            for ((row, others), modulus) in out.rows_mut().zip(other.0.rows()).zip(MODULI) {
                for (a, &b) in row.iter_mut().zip(others) {
                    *a = reduce_once(operation(*a, b, modulus), modulus);
                }
            }
            Self(out)
        })
    }
}

fn require_at_most_degree(length: usize) -> PyResult<()> {
    if length <= DEGREE { Ok(()) } else { Err(PyValueError::new_err(format!("the ring has {DEGREE} coefficients"))) }
}

fn pack([a, b, c, d]: [u64; 4]) -> [u8; GROUP_BYTES] {
    let mut bytes = [0; GROUP_BYTES];
    for (word, bits) in bytes.as_chunks_mut::<8>().0.iter_mut().zip([a | b << 50, b >> 14 | c << 36, c >> 28 | d << 22])
    {
        *word = bits.to_le_bytes();
    }
    bytes[24] = (d >> 42) as u8;
    bytes
}

fn unpack(bytes: &[u8; GROUP_BYTES]) -> [u64; 4] {
    let [a, b, c] = std::array::from_fn(|k| u64::from_le_bytes(bytes.as_chunks::<8>().0[k]));
    [a, a >> 50 | b << 14, b >> 36 | c << 28, c >> 22 | u64::from(bytes[24]) << 42].map(|bits| bits & RESIDUE_MASK)
}

#[pymethods]
impl RingElement {
    #[classattr]
    const DEGREE: usize = DEGREE;
    #[classattr]
    const BYTES: usize = PRIME_COUNT * ROW_BYTES;

    /// The transform of a uniform element is uniform, so it is sampled directly. The seed must be public.
    #[staticmethod]
    fn vartime_uniform(py: Python<'_>, context: &[u8], seed: &[u8]) -> PyResult<Self> {
        require_digest(context)?;
        same_length(seed.len(), 32)?;
        Ok(py.detach(|| {
            let (mut out, mut cipher) = (Transformed::zero(DEGREE), cipher(context, seed));
            let mut candidates = std::iter::repeat_with(|| {
                let mut words = [[0; 8]; 128];
                cipher.write_keystream(words.as_flattened_mut());
                words.map(|word| u64::from_le_bytes(word) & RESIDUE_MASK)
            })
            .flatten();
            for (row, modulus) in out.rows_mut().zip(MODULI) {
                row.fill_with(|| candidates.find(|&candidate| candidate < modulus).expect("the stream has no end"));
            }
            Self(out)
        }))
    }

    #[staticmethod]
    fn of(py: Python<'_>, small: &SmallPolynomial) -> Self {
        // The transform reduces these. Reducing them here compiles to a branch on the sign of the secret.
        let residues = |&value: &i8| MODULI.map(|modulus| modulus.wrapping_add(value as u64));
        py.detach(|| Self(Transformed::of(DEGREE, small.0.iter().map(residues))))
    }

    #[staticmethod]
    fn lift(py: Python<'_>, coefficients: &Vector, multiples: &SmallPolynomial) -> PyResult<Self> {
        require_at_most_degree(coefficients.0.len())?;
        Ok(py.detach(|| {
            let padded = coefficients.0.iter().copied().chain(repeat(Element::ZERO));
            let residues = padded.zip(multiples.0.iter()).map(|(value, &multiple)| residues_of(value, multiple));
            Self(Transformed::of(DEGREE, residues))
        }))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: &[u8]) -> PyResult<Self> {
        same_length(data.len(), Self::BYTES)?;
        py.detach(|| {
            let mut out = Transformed::zero(DEGREE);
            for ((row, bytes), modulus) in out.rows_mut().zip(data.chunks_exact(ROW_BYTES)).zip(MODULI) {
                for (residues, group) in row.as_chunks_mut::<4>().0.iter_mut().zip(bytes.as_chunks().0) {
                    *residues = unpack(group);
                }
                if row.iter().any(|&residue| residue >= modulus) {
                    return Err(PyValueError::new_err("a residue is not below its prime"));
                }
            }
            Ok(Self(out))
        })
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        PyBytes::new_with(py, Self::BYTES, |data| {
            py.detach(|| {
                let groups = self.0.rows().flat_map(|row| row.as_chunks::<4>().0);
                data.as_chunks_mut().0.iter_mut().zip(groups).for_each(|(bytes, &group)| *bytes = pack(group));
            });
            Ok(())
        })
    }

    fn centred_mod_p(&self, py: Python<'_>, count: usize) -> PyResult<Vector> {
        require_at_most_degree(count)?;
        Ok(py.detach(|| self.0.clone().centred_mod_p(0, count)))
    }

    fn __add__(&self, py: Python<'_>, other: &Self) -> Self {
        self.zip(py, other, |a, b, _| a + b)
    }

    fn __sub__(&self, py: Python<'_>, other: &Self) -> Self {
        self.zip(py, other, |a, b, modulus| a + modulus - b)
    }

    fn __mul__(&self, py: Python<'_>, other: &Self) -> Self {
        py.detach(|| {
            let mut out = self.0.clone();
            out.multiply(&other.0);
            Self(out)
        })
    }
}
