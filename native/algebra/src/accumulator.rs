//! A vector that is added to in place, so that k terms cost k operations however long it is.

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use zeroize::Zeroizing;

use crate::element::Element;
use crate::support::{compute, indices, same_length};
use crate::vector::Vector;

#[pyclass(module = "triplemint.common._algebra")]
pub struct Accumulator(Zeroizing<Vec<Element>>);

#[pymethods]
impl Accumulator {
    #[new]
    fn new(length: usize) -> Self {
        Self(Zeroizing::new(vec![Element::ZERO; length]))
    }

    #[pyo3(signature = (terms, start = 0))]
    fn add(&mut self, py: Python<'_>, terms: &Vector, start: usize) -> PyResult<()> {
        let sums = self.0.get_mut(start..).and_then(|rest| rest.get_mut(..terms.0.len()));
        let sums = sums.ok_or_else(|| PyIndexError::new_err("the terms reach past the end"))?;
        compute(py, sums.len(), || sums.iter_mut().zip(terms.0.iter()).for_each(|(sum, &term)| *sum = *sum + term));
        Ok(())
    }

    fn add_at(&mut self, py: Python<'_>, terms: &Vector, places: &Bound<'_, PyAny>) -> PyResult<()> {
        let places = indices(places, self.0.len())?;
        same_length(places.len(), terms.0.len())?;
        compute(py, places.len(), || {
            for (&place, &term) in places.iter().zip(terms.0.iter()) {
                self.0[place] = self.0[place] + term;
            }
        });
        Ok(())
    }

    fn finish(&mut self) -> Vector {
        Vector(std::mem::take(&mut self.0))
    }
}
