//! Loops over vectors of field elements and of ristretto255 points. The protocols themselves are in Python.

#![deny(unsafe_code)]

mod accumulator;
mod differences;
mod element;
mod expand;
#[cfg(target_arch = "x86_64")]
mod lanes;
mod points;
mod streams;
mod support;
mod vector;

use pyo3::prelude::*;

#[pymodule]
mod _algebra {
    #[pymodule_export]
    use super::differences::extrapolate;
    #[pymodule_export]
    use super::streams::{stream, stream_sum};
    #[pymodule_export]
    use super::{accumulator::Accumulator, expand::expand, points::Points, vector::Vector};
    use pyo3::prelude::*;

    /// `Points` can do all that `Bases` can, on any processor.
    #[pymodule_init]
    fn choose_bases(module: &Bound<'_, PyModule>) -> PyResult<()> {
        #[cfg(target_arch = "x86_64")]
        if let Some(class) = super::lanes::class(module.py()) {
            return module.add("Bases", class);
        }
        module.add("Bases", module.py().get_type::<Points>())
    }
}
