//! Immutable vectors over Z_p, wiped when dropped. Lengths and indices are public; values may be secret.

use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use subtle::{ConditionallySelectable, ConstantTimeEq};
use zeroize::Zeroizing;

use crate::element::{Element, sum_of_products};
use crate::support::{compute, int64s, rows, same_length, select};

const NOT_CANONICAL: &str = "a field element is not below p";

#[pyclass(frozen, module = "triplemint.common._algebra")]
pub struct Vector(pub Zeroizing<Vec<Element>>);

impl From<Vec<Element>> for Vector {
    fn from(elements: Vec<Element>) -> Self {
        Self(Zeroizing::new(elements))
    }
}

impl FromIterator<Element> for Vector {
    fn from_iter<I: IntoIterator<Item = Element>>(elements: I) -> Self {
        Vec::from_iter(elements).into()
    }
}

impl Vector {
    /// Apply `op` element by element. A vector of one element stands for any length.
    fn zip(&self, py: Python<'_>, other: &Self, op: impl Fn(Element, Element) -> Element + Sync) -> PyResult<Self> {
        compute(py, self.0.len().max(other.0.len()), || match (self.0.as_slice(), other.0.as_slice()) {
            (&[a], right) => Ok(right.iter().map(|&b| op(a, b)).collect()),
            (left, &[b]) => Ok(left.iter().map(|&a| op(a, b)).collect()),
            (left, right) => {
                same_length(left.len(), right.len())?;
                Ok(left.iter().zip(right).map(|(&a, &b)| op(a, b)).collect())
            }
        })
    }

    /// Convert every item. This allocates only once, since growing would leave copies of secrets behind.
    fn try_map<T>(items: &[T], convert: impl Fn(&T) -> Option<Element>, problem: &'static str) -> PyResult<Self> {
        let mut out = Self::from(Vec::with_capacity(items.len()));
        for item in items {
            out.0.push(convert(item).ok_or_else(|| PyValueError::new_err(problem))?);
        }
        Ok(out)
    }
}

fn dot(left: &[Element], right: &[Element]) -> Element {
    sum_of_products(left.iter().zip(right))
}

#[pymethods]
impl Vector {
    #[staticmethod]
    fn zeros(length: usize) -> Self {
        vec![Element::ZERO; length].into()
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: &[u8]) -> PyResult<Self> {
        let length = rows(data.len(), 32)?;
        compute(py, length, || Self::try_map(data.as_chunks::<32>().0, Element::from_canonical, NOT_CANONICAL))
    }

    #[staticmethod]
    fn columns(py: Python<'_>, data: &[u8], width: usize, chosen: Vec<usize>) -> PyResult<Vec<Self>> {
        let height = rows(rows(data.len(), 32)?, width)?;
        if chosen.iter().any(|&column| column >= width) {
            return Err(PyIndexError::new_err(format!("a column is outside 0..{width}")));
        }
        compute(py, height * chosen.len(), || {
            let mut out: Vec<Self> = chosen.iter().map(|_| Vec::with_capacity(height).into()).collect();
            for row in data.as_chunks::<32>().0.chunks_exact(width) {
                for (vector, &column) in out.iter_mut().zip(&chosen) {
                    let element = Element::from_canonical(&row[column]);
                    vector.0.push(element.ok_or_else(|| PyValueError::new_err(NOT_CANONICAL))?);
                }
            }
            Ok(out)
        })
    }

    #[staticmethod]
    fn from_int64(array: &Bound<'_, PyAny>) -> PyResult<Self> {
        let values = Zeroizing::new(int64s(array)?);
        Ok(compute(array.py(), values.len(), || values.iter().map(|&value| Element::from_i64(value)).collect()))
    }

    #[staticmethod]
    fn reduce(py: Python<'_>, data: &[u8], width: usize) -> PyResult<Self> {
        let length = rows(data.len(), width)?;
        Ok(compute(py, length, || data.chunks_exact(width).map(Element::reduce).collect()))
    }

    #[staticmethod]
    fn concatenate(parts: Vec<Bound<'_, Self>>) -> Self {
        parts.iter().map(|part| part.get().0.as_slice()).collect::<Vec<_>>().concat().into()
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        PyBytes::new_with(py, 32 * self.0.len(), |buffer| {
            compute(py, self.0.len(), || {
                for (bytes, element) in buffer.as_chunks_mut::<32>().0.iter_mut().zip(self.0.iter()) {
                    *bytes = element.to_bytes();
                }
            });
            Ok(())
        })
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __repr__(&self) -> String {
        format!("<Vector of {}>", self.0.len())
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.0.as_slice().ct_eq(other.0.as_slice()).into()
    }

    fn __getitem__(&self, key: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(select(&self.0, key)?.into())
    }

    fn __add__(&self, py: Python<'_>, other: &Self) -> PyResult<Self> {
        self.zip(py, other, |a, b| a + b)
    }

    fn __sub__(&self, py: Python<'_>, other: &Self) -> PyResult<Self> {
        self.zip(py, other, |a, b| a - b)
    }

    fn __mul__(&self, py: Python<'_>, other: &Self) -> PyResult<Self> {
        self.zip(py, other, |a, b| a * b)
    }

    fn __neg__(&self, py: Python<'_>) -> Self {
        compute(py, self.0.len(), || self.0.iter().map(|&a| -a).collect())
    }

    fn dot(&self, py: Python<'_>, other: &Self) -> PyResult<Self> {
        same_length(self.0.len(), other.0.len())?;
        Ok(vec![compute(py, self.0.len(), || dot(&self.0, &other.0))].into())
    }

    fn row_dots(&self, py: Python<'_>, row: &Self) -> PyResult<Self> {
        rows(0, row.0.len())?;
        Ok(compute(py, self.0.len(), || self.0.chunks(row.0.len()).map(|part| dot(part, &row.0)).collect()))
    }

    #[staticmethod]
    fn sum_of_products(py: Python<'_>, pairs: Vec<(Bound<'_, Self>, Bound<'_, Self>)>) -> PyResult<Self> {
        let pairs: Vec<_> = pairs.iter().map(|(a, b)| (a.get().0.as_slice(), b.get().0.as_slice())).collect();
        let length = pairs.first().ok_or_else(|| PyValueError::new_err("there are no products to add"))?.0.len();
        for (a, b) in &pairs {
            same_length(length, a.len())?;
            if b.len() != 1 {
                same_length(length, b.len())?;
            }
        }
        Ok(compute(py, length * pairs.len(), || {
            let terms = |k: usize| pairs.iter().map(move |(a, b)| (&a[k], &b[k.min(b.len() - 1)]));
            (0..length).map(|k| sum_of_products(terms(k))).collect()
        }))
    }

    fn row_products(&self, py: Python<'_>, other: &Self, width: usize) -> PyResult<Self> {
        let (left, right) = (rows(self.0.len(), width)?, rows(other.0.len(), width)?);
        Ok(compute(py, left * right * width, || {
            let mut out = Vec::with_capacity(left * right);
            for row in self.0.chunks_exact(width) {
                out.extend(other.0.chunks_exact(width).map(|column| dot(row, column)));
            }
            out.into()
        }))
    }

    /// Invert by Montgomery's trick, with one inversion in all and three products for each element.
    fn inverse(&self, py: Python<'_>) -> Self {
        py.detach(|| {
            let nonzero = |a: &Element| Element::conditional_select(a, &Element::ONE, a.ct_eq(&Element::ZERO));
            let mut out = Self::from(Vec::with_capacity(self.0.len()));
            let mut product = Element::ONE;
            for a in self.0.iter() {
                out.0.push(product);
                product = product * nonzero(a);
            }
            let mut inverse = product.inverse();
            for (prefix, a) in out.0.iter_mut().zip(self.0.iter()).rev() {
                *prefix = Element::conditional_select(&(inverse * *prefix), a, a.ct_eq(&Element::ZERO));
                inverse = inverse * nonzero(a);
            }
            out
        })
    }

    fn vartime_sqrt(&self, py: Python<'_>) -> PyResult<Self> {
        py.detach(|| Self::try_map(&self.0, |a| a.vartime_sqrt(), "an element is not a square"))
    }
}
