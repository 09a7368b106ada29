//! Decoding commitments and taking their multi-scalar product, four lanes at a time. That is most of a check's work.
//!
//! Only public values come here. Results leave as encodings, which curve25519-dalek decodes, and the tests hold both
//! operations to its answers.

mod coordinate;
mod curve;
mod pippenger;
mod words;

use curve25519_dalek::RistrettoPoint;
use curve25519_dalek::ristretto::CompressedRistretto;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::element::Element;
use crate::points::{Points, not_a_point, vartime_dot};
use crate::support::{rows, same_length, select};
use crate::vector::Vector;
use curve::{Base, Extended};

/// From this length on, a run of points with one scalar is added up first.
const WORTH_ADDING: usize = 48;

/// The class, if this processor can run it.
pub fn class(py: Python<'_>) -> Option<Bound<'_, PyType>> {
    is_x86_feature_detected!("avx2").then(|| py.get_type::<Bases>())
}

#[pyclass(frozen, module = "triplemint.common._algebra")]
struct Bases(Vec<Base>);

fn handed_over(points: &Extended) -> [RistrettoPoint; 4] {
    points.encode().map(|bytes| CompressedRistretto(bytes).decompress().expect("a sum of points is a point"))
}

#[pymethods]
impl Bases {
    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: &[u8]) -> PyResult<Self> {
        let mut bases = Vec::with_capacity(rows(data.len(), 32)?);
        py.detach(|| {
            for some in data.as_chunks::<32>().0.chunks(4) {
                // Zeros encode the identity.
                let mut four = [[0; 32]; 4];
                four[..some.len()].copy_from_slice(some);
                bases.extend_from_slice(&Base::decode(&four).ok_or_else(not_a_point)?[..some.len()]);
            }
            Ok(Self(bases))
        })
    }

    #[staticmethod]
    fn concatenate(parts: Vec<Bound<'_, Self>>) -> Self {
        Self(parts.iter().map(|part| part.get().0.as_slice()).collect::<Vec<_>>().concat())
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __getitem__(&self, key: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(select(&self.0, key)?))
    }

    fn vartime_dot(&self, py: Python<'_>, scalars: &Vector) -> PyResult<Points> {
        same_length(self.0.len(), scalars.0.len())?;
        Ok(py.detach(|| {
            let (mut points, mut factors, mut terms) = (Vec::new(), Vec::new(), Vec::new());
            let mut rest = self.0.as_slice();
            for run in scalars.0.chunk_by(|a, b| a.words() == b.words()) {
                let (bases, scalar) = (rest.split_off(..run.len()).expect("the lengths are equal"), run[0]);
                if scalar.words() == [0; 4] {
                    continue;
                }
                if bases.len() < WORTH_ADDING {
                    terms.extend(bases.iter().map(|base| (base, scalar.words())));
                } else {
                    points.push(handed_over(&pippenger::partial_sums(bases)).iter().sum());
                    factors.push(scalar);
                }
            }
            points.extend(handed_over(&pippenger::vartime_word_sums(terms)));
            factors.extend(Element::WORD_WEIGHTS);
            Points(vec![vartime_dot(&points, &factors)])
        }))
    }
}
