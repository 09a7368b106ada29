//! Polynomial arithmetic for the lattice generator, in R_q = Z_q[X]/(X^N + 1) and in Z_p[X].
//!
//! q is a product of twelve primes, and a polynomial is held by its residues modulo each (a residue number system).
//! This is portable code, the same on every processor, because the curve costs a batch far more than it does.
//! (`tfhe-ntt` has vector transforms, but its licence grants its makers' patents only for non-commercial use.)
//!
//! Nothing here branches on a secret or indexes by one, and secrets are wiped when they are dropped.

mod middle_product;
mod ntt;
mod primes;
mod ring;
mod sampling;
mod transformed;

pub use middle_product::MiddleProduct;
pub use ring::RingElement;
pub use sampling::SmallPolynomial;

/// The degree N of the ring.
const DEGREE: usize = 32_768;
