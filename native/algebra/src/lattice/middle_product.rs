//! The middle product over Z_p: the inner products of one vector with every window of a longer, fixed one.
//!
//! It is one product of polynomials over the integers. Each coefficient is below 2^16·(p/2)², which is far below q/2,
//! so it can be computed mod q. The terms that wrap around X^n + 1 fall only on coefficients that are not returned.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::ntt::MAX_LENGTH;
use super::primes::residues_of;
use super::transformed::Transformed;
use crate::vector::Vector;

#[pyclass(frozen, module = "triplemint.common._algebra")]
pub struct MiddleProduct {
    fixed: Transformed,
    length: usize,
}

#[pymethods]
impl MiddleProduct {
    #[new]
    fn new(py: Python<'_>, fixed: &Vector) -> PyResult<Self> {
        let length = fixed.0.len();
        if length > MAX_LENGTH {
            return Err(PyValueError::new_err(format!("the fixed vector may have at most {MAX_LENGTH} elements")));
        }
        let residues = fixed.0.iter().map(|&value| residues_of(value, 0));
        Ok(Self { fixed: py.detach(|| Transformed::of(length.next_power_of_two(), residues)), length })
    }

    fn apply(&self, py: Python<'_>, values: &Vector) -> PyResult<Vector> {
        let width = values.0.len();
        if width == 0 || width > self.length {
            return Err(PyValueError::new_err(format!("the vector must have 1 to {} elements", self.length)));
        }
        Ok(py.detach(|| {
            let mut reversed =
                Transformed::of(self.fixed.length(), values.0.iter().rev().map(|&value| residues_of(value, 0)));
            reversed.multiply(&self.fixed);
            reversed.centred_mod_p(width - 1, self.length - width + 1)
        }))
    }
}
