//! A count of the multiplications that have been made, by which tests compare methods without timing them.
//!
//! One multiplication is the product of two limbs in every lane, both its low and its high part.

use std::sync::atomic::{AtomicUsize, Ordering};

static MULTIPLICATIONS: AtomicUsize = AtomicUsize::new(0);

/// One thread's count, which is added to the process's when it is dropped.
#[derive(Default)]
pub struct Counter(pub usize);

impl Drop for Counter {
    fn drop(&mut self) {
        MULTIPLICATIONS.fetch_add(self.0, Ordering::Relaxed);
    }
}

pub fn multiplications() -> usize {
    MULTIPLICATIONS.load(Ordering::Relaxed)
}
