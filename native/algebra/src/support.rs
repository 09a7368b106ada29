//! Helpers for the boundary with Python, which check lengths and indices and release the GIL.

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::marker::Ungil;
use pyo3::prelude::*;
use pyo3::types::PySlice;

/// Below this many field operations, releasing the GIL costs more than the work.
const MIN_DETACHED: usize = 2048;

/// Run `work`, and release the GIL meanwhile if it is long enough.
pub fn compute<T: Ungil>(py: Python<'_>, operations: usize, work: impl Ungil + FnOnce() -> T) -> T {
    if operations < MIN_DETACHED { work() } else { py.detach(work) }
}

pub fn same_length(left: usize, right: usize) -> PyResult<()> {
    if left == right { Ok(()) } else { Err(PyValueError::new_err(format!("lengths {left} and {right} differ"))) }
}

/// Return how many rows of `width` there are in `length`.
pub fn rows(length: usize, width: usize) -> PyResult<usize> {
    if width > 0 && length.is_multiple_of(width) {
        Ok(length / width)
    } else {
        Err(PyValueError::new_err(format!("length {length} is not a multiple of {width}")))
    }
}

/// Read an int64 array, whose entries must all be in `0..bound`.
pub fn indices(array: &Bound<'_, PyAny>, bound: usize) -> PyResult<Vec<usize>> {
    int64s(array)?
        .into_iter()
        .map(|index| usize::try_from(index).ok().filter(|&index| index < bound))
        .collect::<Option<_>>()
        .ok_or_else(|| PyIndexError::new_err(format!("an index is outside 0..{bound}")))
}

pub fn int64s(array: &Bound<'_, PyAny>) -> PyResult<Vec<i64>> {
    PyBuffer::<i64>::get(array)?.to_vec(array.py())
}

/// Return `items[key]`, for a slice or an int64 array.
pub fn select<T: Copy>(items: &[T], key: &Bound<'_, PyAny>) -> PyResult<Vec<T>> {
    if let Ok(slice) = key.cast::<PySlice>() {
        let range = slice.indices(items.len() as isize)?;
        Ok((0..range.slicelength).map(|i| items[(range.start + i as isize * range.step) as usize]).collect())
    } else {
        Ok(indices(key, items.len())?.into_iter().map(|index| items[index]).collect())
    }
}
