//! Expansion of seeds into byte streams, by ChaCha20 under the key SHA-256(context ‖ seed), with a zero nonce.

use chacha20::ChaCha20;
use chacha20::cipher::{KeyIvInit, StreamCipher};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::support::rows;

pub fn require_digest(context: &[u8]) -> PyResult<()> {
    if context.len() == 32 { Ok(()) } else { Err(PyValueError::new_err("the context must be a digest of 32 bytes")) }
}

pub fn cipher(context: &[u8], seed: &[u8]) -> ChaCha20 {
    let key: Zeroizing<[u8; 32]> =
        Zeroizing::new(Sha256::new().chain_update(context).chain_update(seed).finalize().into());
    ChaCha20::new((&*key).into(), &[0; 12].into())
}

#[pyfunction]
pub fn expand<'py>(py: Python<'py>, context: &[u8], seeds: &[u8], width: usize) -> PyResult<Bound<'py, PyBytes>> {
    require_digest(context)?;
    PyBytes::new_with(py, rows(seeds.len(), 32)? * width, |buffer| {
        py.detach(|| {
            for (row, seed) in buffer.chunks_exact_mut(width.max(1)).zip(seeds.chunks_exact(32)) {
                cipher(context, seed).apply_keystream(row);
            }
        });
        Ok(())
    })
}
