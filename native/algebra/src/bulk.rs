//! The Python interface to `backend`: operations on many encoded points, on the kernel that this process has chosen.

use std::sync::{Arc, LazyLock, RwLock};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::backend::{self, Backend, Base, Encoded};
use crate::points::{Points, not_a_point};
use crate::support::{rows, same_length, select};
use crate::vector::Vector;

static CHOSEN: LazyLock<RwLock<Arc<dyn Backend>>> =
    LazyLock::new(|| RwLock::new(backend::named("auto").expect("every processor has the portable kernel")));

fn chosen() -> Arc<dyn Backend> {
    CHOSEN.read().expect("nothing panics under the lock").clone()
}

fn encodings(data: &[u8]) -> PyResult<&[Encoded]> {
    rows(data.len(), 32).map(|_| data.as_chunks().0)
}

#[pyfunction]
pub fn use_kernel(kernel: &str) -> PyResult<()> {
    let missing = || PyValueError::new_err(format!("this processor has no {kernel} kernel"));
    *CHOSEN.write().expect("nothing panics under the lock") = backend::named(kernel).ok_or_else(missing)?;
    Ok(())
}

#[pyfunction]
pub fn commit_encoded<'py>(py: Python<'py>, x: &Vector, rho1: &Vector, rho2: &Vector) -> PyResult<Bound<'py, PyBytes>> {
    same_length(x.0.len(), rho1.0.len())?;
    same_length(x.0.len(), rho2.0.len())?;
    let backend = chosen();
    Ok(PyBytes::new(py, py.detach(|| backend.commit([&x.0, &rho1.0, &rho2.0])).as_flattened()))
}

#[pyfunction]
pub fn add_encoded(py: Python<'_>, terms: Vec<PyBackedBytes>) -> PyResult<Bound<'_, PyBytes>> {
    let terms = terms.iter().map(|term| encodings(term)).collect::<PyResult<Vec<_>>>()?;
    terms.iter().try_for_each(|term| same_length(terms[0].len(), term.len()))?;
    let backend = chosen();
    Ok(PyBytes::new(py, py.detach(|| backend.add(&terms)).ok_or_else(not_a_point)?.as_flattened()))
}

/// The points of all the pieces, in order. A decoded point takes 120 bytes, so joining shares the pieces.
#[pyclass(frozen, module = "triplemint.common._algebra")]
pub struct Bases(Vec<Arc<Vec<Base>>>);

impl From<Vec<Base>> for Bases {
    fn from(bases: Vec<Base>) -> Self {
        Self(vec![Arc::new(bases)])
    }
}

impl Bases {
    fn pieces(&self) -> Vec<&[Base]> {
        self.0.iter().map(|piece| piece.as_slice()).collect()
    }
}

#[pymethods]
impl Bases {
    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: &[u8]) -> PyResult<Self> {
        let (backend, encoded) = (chosen(), encodings(data)?);
        py.detach(|| backend.decode(encoded)).map(Self::from).ok_or_else(not_a_point)
    }

    #[staticmethod]
    fn concatenate(parts: Vec<Bound<'_, Self>>) -> Self {
        Self(parts.iter().flat_map(|part| part.get().0.iter().cloned()).collect())
    }

    fn __len__(&self) -> usize {
        self.0.iter().map(|piece| piece.len()).sum()
    }

    fn __getitem__(&self, key: &Bound<'_, PyAny>) -> PyResult<Self> {
        match self.pieces().as_slice() {
            [only] => select(only, key).map(Self::from),
            pieces => select(&pieces.concat(), key).map(Self::from),
        }
    }

    fn vartime_dot(&self, py: Python<'_>, scalars: &Vector) -> PyResult<Points> {
        same_length(self.__len__(), scalars.0.len())?;
        let backend = chosen();
        Ok(Points(vec![py.detach(|| backend.vartime_dot(&self.pieces(), &scalars.0))]))
    }
}
