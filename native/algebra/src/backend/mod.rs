//! ristretto255 with one point in each vector lane.
//!
//! Making, adding and checking commitments is much of what a party computes, and it comes as thousands of independent
//! operations. curve25519-dalek works on one point at a time and keeps its field arithmetic private, so it cannot fill
//! the lanes with them. This module therefore implements those operations again, once for all kernels. Every kernel
//! gives dalek's bytes, and the tests compare each with dalek.
//!
//! From the bottom up: `multiply` has each kernel's field product, `coordinate` the rest of the field, `point` the
//! group law, `encoding` the conversion from and to bytes, `fixed_base` the commitments, and `pippenger` the
//! multi-scalar product. Only `pippenger` branches on a scalar or indexes by one.

// Indices name the limbs, and iterator adaptors might not be inlined into vectorised code.
#![allow(clippy::needless_range_loop)]

mod coordinate;
mod encoding;
mod fixed_base;
mod multiply;
mod pippenger;
mod point;

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use curve25519_dalek::RistrettoPoint;
use lanes::{Lanes, WithLanes};

use crate::element::Element;
use fixed_base::Tables;
pub use point::Base;
use point::Point;

pub type Encoded = [u8; 32];

/// The number of vectors that are worked on together. Their chains of products overlap in the processor, and they
/// share table reads and inversions.
const BLOCK: usize = 16;

/// A kernel, with the type of its lanes hidden. The slices that a method takes must have equal lengths.
pub trait Backend: Send + Sync {
    /// Return `None` unless every encoding is the canonical one of a point.
    fn decode(&self, encoded: &[Encoded]) -> Option<Vec<Base>>;

    /// Add the terms row by row. Return `None` as `decode` does.
    fn add(&self, terms: &[&[Encoded]]) -> Option<Vec<Encoded>>;

    /// Return x·g + ρ1·h1 + ρ2·h2 row by row, in constant time.
    fn commit(&self, scalars: [&[Element]; 3]) -> Vec<Encoded>;

    /// Return Σ scalar·base. The bases come in pieces, which together are as long as `scalars`.
    fn vartime_dot(&self, bases: &[&[Base]], scalars: &[Element]) -> RistrettoPoint;
}

/// Return the named kernel, or the fastest for "auto". Return `None` if this processor lacks its instructions.
pub fn named(kernel: &str) -> Option<Arc<dyn Backend>> {
    struct New;

    impl WithLanes for New {
        type Output = Arc<dyn Backend>;

        fn call<L: Lanes>(self) -> Self::Output {
            if const { L::BITS < 51 } {
                Arc::new(Kernel::<L, 10>::default())
            } else {
                Arc::new(Kernel::<L, 5>::default())
            }
        }
    }

    match kernel {
        "auto" => ["ifma", "avx2", "portable"].into_iter().find_map(named),
        _ => lanes::dispatch(kernel, New),
    }
}

/// The lanes `L`, on which a coordinate has `N` limbs. The tables are built for the first commitment.
#[derive(Default)]
struct Kernel<L, const N: usize>(OnceLock<Tables>, PhantomData<L>);

impl<L: Lanes, const N: usize> Backend for Kernel<L, N> {
    fn decode(&self, encoded: &[Encoded]) -> Option<Vec<Base>> {
        let mut bases = Vec::with_capacity(encoded.len().next_multiple_of(L::COUNT));
        for block in encoded.chunks(BLOCK * L::COUNT) {
            encoding::decode::<L, N>(block)?.iter().for_each(|addend| addend.store(&mut bases));
        }
        bases.truncate(encoded.len());
        Some(bases)
    }

    fn add(&self, terms: &[&[Encoded]]) -> Option<Vec<Encoded>> {
        let length = terms.first().map_or(0, |term| term.len());
        let mut out = vec![[0; 32]; length];
        for (start, out) in (0..).step_by(BLOCK * L::COUNT).zip(out.chunks_mut(BLOCK * L::COUNT)) {
            let mut sums = vec![Point::<L, N>::identity(); out.len().div_ceil(L::COUNT)];
            for term in terms {
                let addends = encoding::decode(&term[start..start + out.len()])?;
                sums.iter_mut().zip(&addends).for_each(|(sum, addend)| sum.add(addend));
            }
            encoding::encode(&sums, out);
        }
        Some(out)
    }

    fn commit(&self, scalars: [&[Element]; 3]) -> Vec<Encoded> {
        let tables = self.0.get_or_init(Tables::new::<L, N>);
        let mut out = vec![[0; 32]; scalars[0].len()];
        for (start, out) in (0..).step_by(BLOCK * L::COUNT).zip(out.chunks_mut(BLOCK * L::COUNT)) {
            tables.commit::<L, N>(scalars.map(|scalars| &scalars[start..start + out.len()]), out);
        }
        out
    }

    fn vartime_dot(&self, bases: &[&[Base]], scalars: &[Element]) -> RistrettoPoint {
        pippenger::vartime_dot::<L, N>(bases, scalars)
    }
}
