//! For benchmarks: how many multiplications the rings have made, and how fast the multiplier can go.
//!
//! A multiplication is that of two limbs in every lane, with its low and its high part.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::lanes::Lanes;

static MULTIPLICATIONS: AtomicUsize = AtomicUsize::new(0);

/// One thread's count, which joins the process's when it is dropped.
#[derive(Default)]
pub struct Tally(pub usize);

impl Drop for Tally {
    fn drop(&mut self) {
        MULTIPLICATIONS.fetch_add(self.0, Ordering::Relaxed);
    }
}

pub fn multiplications() -> usize {
    MULTIPLICATIONS.load(Ordering::Relaxed)
}

/// Multiply and add about `count` times, with no carry or reduction, and in enough separate sums that none waits.
pub fn saturate<L: Lanes>(count: usize) {
    const SUMS: usize = 6;
    const STEPS: usize = 96;
    L::vectorised(
        #[inline(always)]
        || {
            let operands = [L::splat(L::LIMB_MASK); STEPS];
            let (mut low, mut high) = ([L::zero(); SUMS], [L::zero(); SUMS]);
            for _ in 0..count / STEPS {
                let operands = black_box(&operands);
                for others in operands.as_chunks::<SUMS>().0 {
                    for i in 0..SUMS {
                        low[i] = low[i].add_low(others[0], others[i]);
                        high[i] = high[i].add_high(others[0], others[i]);
                    }
                }
            }
            black_box((low, high));
        },
    )
}
