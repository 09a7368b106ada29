//! Constant-time modular arithmetic on batches, one row to a vector lane.
//!
//! From the bottom up: `lanes` wraps the instructions, `columns` multiplies, `montgomery` reduces, `ring` works modulo
//! m or m², `window` and `comb` look up powers, and `batch` runs them over rows. This file checks Python's arguments.

mod batch;
mod columns;
mod comb;
mod lanes;
mod limbs;
mod montgomery;
mod ring;
mod rows;
mod window;

use pyo3::prelude::*;

#[pymodule]
mod _modexp {
    use std::sync::Arc;

    use pyo3::exceptions::PyValueError;
    use pyo3::prelude::*;
    use pyo3::pybacked::PyBackedBytes;
    use pyo3::types::PyByteArray;
    use zeroize::Zeroizing;

    use crate::batch::{Batch, Pair};
    use crate::columns::MAX_BITS;
    use crate::lanes::{self, Lanes, WithLanes};
    use crate::rows::Rows;
    use crate::{comb, ring};

    /// Bytes and the width of a row.
    type PyRows = (PyBackedBytes, usize);

    /// Whether this processor has the instructions of `kernel`.
    #[pyfunction]
    fn supports(kernel: &str) -> bool {
        struct Nothing;

        impl WithLanes for Nothing {
            type Output = ();

            fn call<L: Lanes>(self) {}
        }

        lanes::dispatch(kernel, Nothing).is_some()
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
            let batch = batch.ok_or_else(|| PyValueError::new_err(format!("this processor has no {kernel} kernel")))?;
            Ok(Self { batch, width })
        }

        fn dot<'py>(&self, py: Python<'py>, count: usize, terms: Vec<(PyRows, PyRows)>) -> Output<'py> {
            let terms = pairs(&terms, count)?;
            self.output(py, count, |out| self.batch.dot(&terms, out, self.width))
        }

        fn power_product<'py>(
            &self,
            py: Python<'py>,
            count: usize,
            factor: PyRows,
            powers: Vec<(PyRows, PyRows)>,
        ) -> Output<'py> {
            let (factor, powers) = (rows(&factor, count)?, pairs(&powers, count)?);
            self.output(py, count, |out| self.batch.power_product(factor, &powers, None, out, self.width))
        }

        fn comb(&self, py: Python<'_>, base: &[u8], exponent_width: u32) -> Comb {
            let bits = 8 * exponent_width as usize;
            let comb = py.detach(|| self.batch.comb(Rows::single(base), bits));
            Comb { ring: Self { batch: self.batch.clone(), width: self.width }, comb, bits }
        }
    }

    type Output<'py> = PyResult<Bound<'py, PyByteArray>>;

    impl Ring {
        /// `count` rows, which `fill` writes while other Python threads run.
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
        fn power_product<'py>(
            &self,
            py: Python<'py>,
            count: usize,
            factor: PyRows,
            powers: Vec<(PyRows, PyRows)>,
            exponents: PyRows,
        ) -> Output<'py> {
            let (factor, powers, exponents) = (rows(&factor, count)?, pairs(&powers, count)?, rows(&exponents, count)?);
            if exponents.bits() > self.bits {
                return Err(PyValueError::new_err("the exponents are wider than the comb"));
            }
            let (ring, fixed) = (&self.ring, Some((&self.comb, exponents)));
            ring.output(py, count, |out| ring.batch.power_product(factor, &powers, fixed, out, ring.width))
        }
    }

    fn rows((data, width): &PyRows, count: usize) -> PyResult<Rows<'_>> {
        Rows::new(data, *width, count).ok_or_else(|| PyValueError::new_err("an operand has the wrong number of rows"))
    }

    fn pairs(pairs: &[(PyRows, PyRows)], count: usize) -> PyResult<Vec<Pair<'_>>> {
        pairs.iter().map(|(a, b)| Ok((rows(a, count)?, rows(b, count)?))).collect()
    }
}
