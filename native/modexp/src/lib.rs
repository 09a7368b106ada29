//! Constant-time modular arithmetic on batches, one row to a vector lane.
//!
//! From the bottom up: `columns` multiplies, `montgomery` reduces, `ring` works modulo m or m², `window` and `comb`
//! look up powers, and `batch` runs them over rows. This file checks the arguments that come from Python.

#![forbid(unsafe_code)]

mod batch;
mod columns;
mod comb;
mod limbs;
mod meter;
mod montgomery;
mod ring;
mod rows;
mod window;

use pyo3::prelude::*;

#[pymodule]
mod _modexp {
    use std::sync::Arc;

    use lanes::{Lanes, MAX_LANES, WithLanes};
    use pyo3::exceptions::PyValueError;
    use pyo3::prelude::*;
    use pyo3::pybacked::PyBackedBytes;
    use pyo3::types::PyByteArray;
    use zeroize::Zeroizing;

    use crate::batch::{Batch, Pair, Powers};
    use crate::columns::MAX_BITS;
    use crate::rows::Rows;
    use crate::{comb, meter, ring};

    /// Bytes and the width of a row.
    type PyRows = (PyBackedBytes, usize);

    /// Return whether this processor has the instructions of `kernel`.
    #[pyfunction]
    fn supports(kernel: &str) -> bool {
        struct Nothing;

        impl WithLanes for Nothing {
            type Output = ();

            fn call<L: Lanes>(self) {}
        }

        lanes::dispatch(kernel, Nothing).is_some()
    }

    #[pyfunction]
    fn multiplications() -> usize {
        meter::multiplications()
    }

    #[pyclass(frozen)]
    struct Ring {
        batch: Arc<dyn Batch>,
        width: usize,
    }

    struct NewRing<'a> {
        modulus: &'a [u8],
        squared: bool,
    }

    impl WithLanes for NewRing<'_> {
        type Output = Arc<dyn Batch>;

        fn call<L: Lanes>(self) -> Self::Output {
            Arc::new(ring::Ring::<L>::new(self.modulus, self.squared))
        }
    }

    #[pymethods]
    impl Ring {
        #[new]
        fn new(py: Python<'_>, kernel: &str, modulus: &[u8], squared: bool, width: usize) -> PyResult<Self> {
            let odd = modulus.first().is_some_and(|low| low & 1 == 1);
            let above_one = modulus.last().is_some_and(|&top| top != 0) && modulus != [1];
            if !odd || !above_one || modulus.len() > MAX_BITS / 8 || !(1..=MAX_BITS / 8).contains(&width) {
                return Err(PyValueError::new_err("the modulus or the width is out of range"));
            }
            let batch = py.detach(|| lanes::dispatch(kernel, NewRing { modulus, squared }));
            Ok(Self { batch: batch.ok_or_else(|| no_kernel(kernel))?, width })
        }

        fn dot<'py>(&self, py: Python<'py>, count: usize, terms: Vec<(PyRows, PyRows)>) -> Output<'py> {
            let terms = pairs(&terms, count)?;
            self.output(py, count, |out| self.batch.dot(&terms, out, self.width))
        }

        fn partial_products<'py>(&self, py: Python<'py>, count: usize, factors: PyRows) -> Output<'py> {
            let (factors, mut out) = (rows(&factors, count)?, Zeroizing::new(vec![0; MAX_LANES * self.width]));
            let written = py.detach(|| self.batch.product(factors, count, &mut out, self.width));
            Ok(PyByteArray::new(py, &out[..written * self.width]))
        }

        #[pyo3(signature = (count, factor, powers, shift=None))]
        fn power_product<'py>(
            &self,
            py: Python<'py>,
            count: usize,
            factor: Option<PyRows>,
            powers: Vec<(PyRows, PyRows)>,
            shift: Option<PyRows>,
        ) -> Output<'py> {
            let terms = terms(count, &factor, &powers, &shift)?;
            self.output(py, count, |out| self.batch.power_product(&terms, out, self.width))
        }

        #[pyo3(signature = (base, exponent_width, inverse=None))]
        fn comb(&self, py: Python<'_>, base: &[u8], exponent_width: u32, inverse: Option<&[u8]>) -> Comb {
            let bits = 8 * exponent_width as usize;
            let comb = py.detach(|| self.batch.comb(Rows::single(base), inverse.map(Rows::single), bits));
            Comb { ring: Self { batch: self.batch.clone(), width: self.width }, comb, bits }
        }
    }

    type Output<'py> = PyResult<Bound<'py, PyByteArray>>;

    impl Ring {
        /// Return `count` rows, which `fill` writes while other Python threads run.
        fn output<'py>(&self, py: Python<'py>, count: usize, fill: impl FnOnce(&mut [u8]) + Send) -> Output<'py> {
            let length = count.checked_mul(self.width).ok_or_else(|| PyValueError::new_err("too many rows"))?;
            let mut out = Zeroizing::new(vec![0; length]);
            if count > 0 {
                py.detach(|| fill(&mut out));
            }
            Ok(PyByteArray::new(py, &out))
        }
    }

    /// A fixed base's tables, with the ring that they were made in.
    #[pyclass(frozen)]
    struct Comb {
        ring: Ring,
        comb: comb::Comb,
        bits: usize,
    }

    #[pymethods]
    impl Comb {
        #[pyo3(signature = (count, factor, powers, exponents, shift=None))]
        fn power_product<'py>(
            &self,
            py: Python<'py>,
            count: usize,
            factor: Option<PyRows>,
            powers: Vec<(PyRows, PyRows)>,
            exponents: PyRows,
            shift: Option<PyRows>,
        ) -> Output<'py> {
            let exponents = rows(&exponents, count)?;
            if exponents.bits() > self.bits {
                return Err(PyValueError::new_err("the exponents are wider than the comb"));
            }
            let terms = Powers { fixed: Some((&self.comb, exponents)), ..terms(count, &factor, &powers, &shift)? };
            self.ring.output(py, count, |out| self.ring.batch.power_product(&terms, out, self.ring.width))
        }
    }

    fn no_kernel(kernel: &str) -> PyErr {
        PyValueError::new_err(format!("this processor has no {kernel} kernel"))
    }

    fn wrong_count() -> PyErr {
        PyValueError::new_err("an operand has the wrong number of rows")
    }

    fn terms<'a>(
        count: usize,
        factor: &'a Option<PyRows>,
        powers: &'a [(PyRows, PyRows)],
        shift: &'a Option<PyRows>,
    ) -> PyResult<Powers<'a>> {
        let optional = |operand: &'a Option<PyRows>| operand.as_ref().map(|operand| rows(operand, count)).transpose();
        Ok(Powers { factor: optional(factor)?, shift: optional(shift)?, powers: pairs(powers, count)?, fixed: None })
    }

    fn rows((data, width): &PyRows, count: usize) -> PyResult<Rows<'_>> {
        Rows::new(data, *width, count).ok_or_else(wrong_count)
    }

    fn pairs(pairs: &[(PyRows, PyRows)], count: usize) -> PyResult<Vec<Pair<'_>>> {
        pairs.iter().map(|(a, b)| Ok((rows(a, count)?, rows(b, count)?))).collect()
    }
}
