//! Loops over vectors of field elements and of ristretto255 points. The protocols themselves are in Python.

#![forbid(unsafe_code)]

mod accumulator;
mod backend;
mod bulk;
mod differences;
mod element;
mod expand;
mod lattice;
mod points;
mod streams;
mod support;
mod vector;

use pyo3::prelude::*;

#[pymodule]
mod _algebra {
    #[pymodule_export]
    use super::bulk::{Bases, add_encoded, commit_encoded, use_kernel};
    #[pymodule_export]
    use super::differences::extrapolate;
    #[pymodule_export]
    use super::lattice::{MiddleProduct, RingElement, SmallPolynomial};
    #[pymodule_export]
    use super::streams::{stream, stream_sum};
    #[pymodule_export]
    use super::{accumulator::Accumulator, expand::expand, points::Points, vector::Vector};
}
