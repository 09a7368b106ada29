//! Montgomery reduction by an odd m, with R = 2^(limbs·BITS) ≥ 16m.
//!
//! For any t there is one q < R that makes z = (t + q·m)/R whole, and then z < t/R + m. The spare bits of R keep z
//! in range from one product to the next, so there is no conditional subtraction.

use lanes::Lanes;
use zeroize::Zeroize;

use crate::columns::{Columns, MAX_BITS};
use crate::limbs::{self, Number, TILE, Tile};
use crate::rows::Rows;

const SPARE_BITS: usize = 4;

pub struct Montgomery<L: Lanes> {
    /// The same in every lane.
    pub m: Number<L>,
    minus_inverse: u64,
}

impl<L: Lanes> Montgomery<L> {
    pub fn new(modulus: &[u8]) -> Self {
        let modulus = Rows::single(modulus);
        assert!(modulus.bits() <= MAX_BITS);
        let mut m = limbs::zeros::<L>((modulus.bits() + SPARE_BITS).div_ceil(TILE * L::BITS));
        modulus.read(0, &mut m);

        // An odd number is its own inverse modulo 8, and each of Newton's steps doubles the correct bits.
        let low = m[0][0].words()[0];
        let inverse = (0..5).fold(low, |x, _| x.wrapping_mul(2u64.wrapping_sub(low.wrapping_mul(x))));
        Self { m, minus_inverse: inverse.wrapping_neg() & L::LIMB_MASK }
    }

    pub fn tiles(&self) -> usize {
        self.m.len()
    }

    /// Return log₂ R.
    pub fn radix_bits(&self) -> usize {
        self.tiles() * TILE * L::BITS
    }

    /// Set `z` and `q` for the t whose diagonals `add_diagonal` adds. t is at most two products, and z must be below R.
    #[inline(always)]
    pub fn reduce(&self, z: &mut [Tile<L>], q: &mut [Tile<L>], add_diagonal: impl Fn(usize, &mut Columns<L>)) {
        L::vectorised(
            #[inline(always)]
            move || {
                let (m, tiles) = (&self.m[..], self.tiles());
                let (z, q) = (&mut z[..tiles], &mut q[..tiles]);
                let minus_inverse = L::splat(self.minus_inverse);
                let mut columns = Columns::new();
                for k in 0..tiles {
                    add_diagonal(k, &mut columns);
                    columns.add_crosswise(&q[..k], &m[1..k + 1]);
                    q[k] = columns.cancel(&m[0], minus_inverse);
                }
                for (k, z) in z.iter_mut().enumerate() {
                    add_diagonal(tiles + k, &mut columns);
                    columns.add_crosswise(&q[k + 1..], &m[k + 1..]);
                    *z = columns.take();
                }
            },
        )
    }
}

impl<L: Lanes> Drop for Montgomery<L> {
    fn drop(&mut self) {
        self.minus_inverse.zeroize();
    }
}
