//! Streams of exactly uniform field elements, by rejection sampling from the ChaCha20 stream that `expand` gives.

use chacha20::cipher::StreamCipher;
use pyo3::prelude::*;
use zeroize::Zeroizing;

use crate::element::Element;
use crate::expand::{cipher, require_digest};
use crate::support::{compute, rows, same_length};
use crate::vector::Vector;

const BUFFER_BYTES: usize = 4096;

/// Call `put` with each of `places` and the stream's next element.
fn fill(context: &[u8], key: &[u8], places: &mut [Element], put: impl Fn(&mut Element, Element)) {
    let mut cipher = cipher(context, key);
    let mut buffer = Zeroizing::new([0; BUFFER_BYTES]);
    let mut places = places.iter_mut();
    while places.len() > 0 {
        cipher.write_keystream(&mut *buffer);
        for element in buffer.as_chunks::<32>().0.iter().filter_map(Element::from_uniform) {
            let Some(place) = places.next() else { return };
            put(place, element);
        }
    }
}

#[pyfunction]
pub fn stream(py: Python<'_>, context: &[u8], key: &[u8], length: usize) -> PyResult<Vector> {
    require_digest(context)?;
    same_length(key.len(), 32)?;
    let mut out = Vector::from(vec![Element::ZERO; length]);
    compute(py, length, || fill(context, key, &mut out.0, |place, element| *place = element));
    Ok(out)
}

#[pyfunction]
pub fn stream_sum(py: Python<'_>, context: &[u8], keys: &[u8], weights: &Vector, length: usize) -> PyResult<Vector> {
    require_digest(context)?;
    same_length(rows(keys.len(), 32)?, weights.0.len())?;
    let mut sums = Vector::from(vec![Element::ZERO; length]);
    py.detach(|| {
        for (key, &weight) in keys.chunks_exact(32).zip(weights.0.iter()) {
            fill(context, key, &mut sums.0, |sum, element| *sum = *sum + element * weight);
        }
    });
    Ok(sums)
}
