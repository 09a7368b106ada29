//! Constant-time modular arithmetic on batches, one row to a vector lane.
//!
//! From the bottom up: `lanes` wraps the instructions, `columns` multiplies, `montgomery` reduces, `ring` works modulo
//! m or m², `window` and `comb` look up powers, and `batch` runs them over rows. `curve` puts ristretto255 on
//! the same lanes. This file checks Python's arguments.

mod batch;
mod columns;
mod comb;
mod curve;
mod lanes;
mod limbs;
mod meter;
mod montgomery;
mod ring;
mod rows;
mod table;
mod window;

use pyo3::prelude::*;

#[pymodule]
mod _modexp {
    use std::sync::Arc;

    use pyo3::exceptions::PyValueError;
    use pyo3::prelude::*;
    use pyo3::pybacked::PyBackedBytes;
    use pyo3::types::{PyByteArray, PyBytes};
    use zeroize::Zeroizing;

    use crate::batch::{Batch, MAX_LANES, Pair, Powers};
    use crate::columns::MAX_BITS;
    use crate::curve::{self, ENCODED_BYTES, Group, MULTIPLES_BYTES};
    use crate::lanes::{self, Lanes, WithLanes};
    use crate::rows::Rows;
    use crate::{comb, meter, ring};

    /// Bytes and the width of a row.
    type PyRows = (PyBackedBytes, usize);

    /// Whether this processor has the instructions of `kernel`.
    #[pyfunction]
    fn supports(kernel: &str) -> bool {
        struct Nothing;

        impl WithLanes for Nothing {
            type Output = ();

            fn call<L: Lanes, const N: usize>(self) {}
        }

        lanes::dispatch(kernel, Nothing).is_some()
    }

    #[pyfunction]
    fn multiplications() -> usize {
        meter::multiplications()
    }

    #[pyfunction]
    fn saturate(py: Python<'_>, kernel: &str, count: usize) -> PyResult<()> {
        struct Saturate(usize);

        impl WithLanes for Saturate {
            type Output = ();

            fn call<L: Lanes, const N: usize>(self) {
                meter::saturate::<L>(self.0);
            }
        }

        py.detach(|| lanes::dispatch(kernel, Saturate(count))).ok_or_else(|| no_kernel(kernel))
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

        fn call<L: Lanes, const N: usize>(self) -> Self::Output {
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

    #[pymodule_export]
    const DIGIT_BITS: usize = curve::DIGIT_BITS;
    #[pymodule_export]
    const PLACES: usize = curve::PLACES;

    /// Tables of some points of ristretto255.
    #[pyclass(frozen)]
    struct Generators {
        group: Box<dyn Group>,
        count: usize,
    }

    struct NewGroup<'a>(&'a [Rows<'a>]);

    impl WithLanes for NewGroup<'_> {
        type Output = Option<Box<dyn Group>>;

        fn call<L: Lanes, const N: usize>(self) -> Self::Output {
            Some(Box::new(curve::Tables::<L, N>::new(self.0)?))
        }
    }

    #[pymethods]
    impl Generators {
        #[new]
        fn new(py: Python<'_>, kernel: &str, multiples: Vec<PyBackedBytes>) -> PyResult<Self> {
            let rows = encoded_rows(&multiples, MULTIPLES_BYTES)?;
            let group = py.detach(|| lanes::dispatch(kernel, NewGroup(&rows))).ok_or_else(|| no_kernel(kernel))?;
            let group = group.ok_or_else(|| PyValueError::new_err("a multiple is not in ristretto255"))?;
            Ok(Self { group, count: rows.len() })
        }

        fn combine<'py>(&self, py: Python<'py>, scalars: Vec<PyBackedBytes>) -> PyResult<Bound<'py, PyBytes>> {
            if scalars.len() != self.count {
                return Err(PyValueError::new_err("each generator needs its scalars"));
            }
            let mut out = vec![0; scalars.first().map_or(0, |first| first.len())];
            let scalars = encoded_rows(&scalars, out.len())?;
            py.detach(|| self.group.combine(&scalars, &mut out));
            Ok(PyBytes::new(py, &out))
        }

        fn sum<'py>(&self, py: Python<'py>, terms: Vec<PyBackedBytes>) -> PyResult<Option<Bound<'py, PyBytes>>> {
            let mut out = vec![0; terms.first().map_or(0, |first| first.len())];
            let terms = encoded_rows(&terms, out.len())?;
            Ok(py.detach(|| self.group.sum(&terms, &mut out)).map(|()| PyBytes::new(py, &out)))
        }
    }

    /// Strings of points or scalars, each of `length` bytes.
    fn encoded_rows(strings: &[PyBackedBytes], length: usize) -> PyResult<Vec<Rows<'_>>> {
        let count = length / ENCODED_BYTES;
        let rows = strings.iter().map(|data| Rows::new(data, ENCODED_BYTES, count).filter(|_| data.len() == length));
        rows.collect::<Option<_>>().ok_or_else(wrong_count)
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
