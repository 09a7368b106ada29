//! Extrapolation of polynomials by finite differences, which takes only additions where Lagrange's takes products.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use zeroize::Zeroizing;

use crate::element::Element;
use crate::support::{compute, same_length};
use crate::vector::Vector;

/// This many polynomials are worked on together, so that their table of differences stays in the cache.
const BLOCK: usize = 32;

#[pyfunction]
pub fn extrapolate(py: Python<'_>, values: Vec<Bound<'_, Vector>>, count: usize) -> PyResult<Vec<Vector>> {
    let values: Vec<&[Element]> = values.iter().map(|value| value.get().0.as_slice()).collect();
    let length = values.first().ok_or_else(|| PyValueError::new_err("there are no values to extrapolate"))?.len();
    values.iter().try_for_each(|value| same_length(length, value.len()))?;
    let last = values.len() - 1;

    Ok(compute(py, length * values.len() * count, || {
        let mut out: Vec<Vector> = (0..count).map(|_| Vec::with_capacity(length).into()).collect();
        let mut table = Zeroizing::new(vec![Element::ZERO; values.len() * BLOCK]);
        for start in (0..length).step_by(BLOCK) {
            let width = BLOCK.min(length - start);
            let rows = table.as_chunks_mut::<BLOCK>().0;
            for (row, value) in rows.iter_mut().zip(&values) {
                row[..width].copy_from_slice(&value[start..start + width]);
            }
            // Afterwards row `last − k` is the k-th backward difference at the last point.
            for end in (1..=last).rev() {
                for k in 0..end {
                    let (low, high) = rows.split_at_mut(k + 1);
                    low[k][..width].iter_mut().zip(&high[0]).for_each(|(a, &b)| *a = b - *a);
                }
            }
            for next in &mut out {
                for k in 0..last {
                    let (low, high) = rows.split_at_mut(k + 1);
                    high[0][..width].iter_mut().zip(&low[k]).for_each(|(a, &b)| *a = *a + b);
                }
                next.0.extend_from_slice(&rows[last][..width]);
            }
        }
        out
    }))
}
