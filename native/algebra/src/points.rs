//! Vectors of ristretto255 points on curve25519-dalek, and the commitment Com(x, ρ1, ρ2) = x·g + ρ1·h1 + ρ2·h2.
//!
//! Points are public. The scalars of a commitment are secret, and reach only constant-time code. `bulk` has faster
//! versions of the operations that protocols need by the thousand.

use std::sync::LazyLock;

use curve25519_dalek::constants::RISTRETTO_BASEPOINT_POINT;
use curve25519_dalek::ristretto::{CompressedRistretto, RistrettoBasepointTable};
use curve25519_dalek::traits::{Identity, VartimeMultiscalarMul};
use curve25519_dalek::{RistrettoPoint, Scalar};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use sha2::{Digest, Sha512};
use zeroize::Zeroizing;

use crate::element::Element;
use crate::support::{indices, rows, same_length, select};
use crate::vector::Vector;

static H1: LazyLock<RistrettoBasepointTable> = LazyLock::new(|| RistrettoBasepointTable::create(&generators()[1]));
static H2: LazyLock<RistrettoBasepointTable> = LazyLock::new(|| RistrettoBasepointTable::create(&generators()[2]));

/// Pippenger's method gains nothing past this many points, and its working set would leave the cache.
const MULTISCALAR_BLOCK: usize = 8192;

/// Return g, h1 and h2. The last two are labels hashed to the group, so nobody knows their discrete logarithms.
pub fn generators() -> [RistrettoPoint; 3] {
    let hash = |label: &[u8]| RistrettoPoint::from_uniform_bytes(&Sha512::digest(label).into());
    [RISTRETTO_BASEPOINT_POINT, hash(b"triplemint/v1/commitment/h1"), hash(b"triplemint/v1/commitment/h2")]
}

fn commit(x: Element, rho1: Element, rho2: Element) -> RistrettoPoint {
    let scalars = Zeroizing::new([x, rho1, rho2].map(Element::to_scalar));
    RistrettoPoint::mul_base(&scalars[0]) + &*H1 * &scalars[1] + &*H2 * &scalars[2]
}

pub fn not_a_point() -> PyErr {
    PyValueError::new_err("a point is not in ristretto255")
}

fn vartime_dot(points: &[RistrettoPoint], scalars: &[Element]) -> RistrettoPoint {
    let blocks = scalars.chunks(MULTISCALAR_BLOCK).zip(points.chunks(MULTISCALAR_BLOCK));
    let sums = blocks.map(|(scalars, points)| {
        RistrettoPoint::vartime_multiscalar_mul(scalars.iter().map(|scalar| scalar.to_scalar()), points)
    });
    sums.sum()
}

#[pyclass(frozen, module = "triplemint.common._algebra")]
pub struct Points(pub Vec<RistrettoPoint>);

#[pymethods]
impl Points {
    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: &[u8]) -> PyResult<Self> {
        let mut points = Vec::with_capacity(rows(data.len(), 32)?);
        py.detach(|| {
            for &bytes in data.as_chunks::<32>().0 {
                let point = CompressedRistretto(bytes).decompress();
                points.push(point.ok_or_else(not_a_point)?);
            }
            Ok(Self(points))
        })
    }

    #[staticmethod]
    fn from_uniform_bytes(py: Python<'_>, data: &[u8]) -> PyResult<Self> {
        rows(data.len(), 64)?;
        Ok(py.detach(|| Self(data.as_chunks::<64>().0.iter().map(RistrettoPoint::from_uniform_bytes).collect())))
    }

    #[staticmethod]
    fn commit(py: Python<'_>, x: &Vector, rho1: &Vector, rho2: &Vector) -> PyResult<Self> {
        same_length(x.0.len(), rho1.0.len())?;
        same_length(x.0.len(), rho2.0.len())?;
        Ok(py.detach(|| Self((0..x.0.len()).map(|i| commit(x.0[i], rho1.0[i], rho2.0[i])).collect())))
    }

    #[staticmethod]
    fn concatenate(parts: Vec<Bound<'_, Self>>) -> Self {
        Self(parts.iter().map(|part| part.get().0.as_slice()).collect::<Vec<_>>().concat())
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        let encoded: Vec<_> = py.detach(|| self.0.iter().map(|point| point.compress().to_bytes()).collect());
        PyBytes::new(py, encoded.as_flattened())
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __repr__(&self) -> String {
        format!("<Points of {}>", self.0.len())
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    fn __getitem__(&self, key: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(select(&self.0, key)?))
    }

    fn __add__(&self, py: Python<'_>, other: &Self) -> PyResult<Self> {
        same_length(self.0.len(), other.0.len())?;
        Ok(py.detach(|| Self(self.0.iter().zip(&other.0).map(|(a, b)| a + b).collect())))
    }

    fn __neg__(&self, py: Python<'_>) -> Self {
        py.detach(|| Self(self.0.iter().map(|point| -point).collect()))
    }

    fn scatter_add(&self, py: Python<'_>, places: &Bound<'_, PyAny>, length: usize) -> PyResult<Self> {
        let places = indices(places, length)?;
        same_length(places.len(), self.0.len())?;
        let mut sums = vec![RistrettoPoint::identity(); length];
        py.detach(|| places.iter().zip(&self.0).for_each(|(&place, point)| sums[place] += point));
        Ok(Self(sums))
    }

    fn vartime_scale(&self, py: Python<'_>, scalars: &Vector) -> PyResult<Self> {
        if scalars.0.len() != 1 {
            same_length(self.0.len(), scalars.0.len())?;
        }
        // This product skips a scalar's leading zeros, and most factors in a program are small.
        let scale = |(point, scalar): (&RistrettoPoint, &Element)| {
            RistrettoPoint::vartime_double_scalar_mul_basepoint(&scalar.to_scalar(), point, &Scalar::ZERO)
        };
        Ok(py.detach(|| Self(self.0.iter().zip(scalars.0.iter().cycle()).map(scale).collect())))
    }

    fn vartime_row_products(&self, py: Python<'_>, matrix: &Vector, width: usize) -> PyResult<Self> {
        let mut out = Vec::with_capacity(rows(self.0.len(), width)? * rows(matrix.0.len(), width)?);
        py.detach(|| {
            for row in self.0.chunks_exact(width) {
                out.extend(matrix.0.chunks_exact(width).map(|column| vartime_dot(row, column)));
            }
        });
        Ok(Self(out))
    }

    fn vartime_dot(&self, py: Python<'_>, scalars: &Vector) -> PyResult<Self> {
        same_length(self.0.len(), scalars.0.len())?;
        Ok(Self(vec![py.detach(|| vartime_dot(&self.0, &scalars.0))]))
    }
}
