//! Big numbers as little-endian limbs, one number a lane, and the operations that take linear time.

use std::hint::black_box;

use lanes::Lanes;
use zeroize::Zeroizing;

/// Limbs are grouped so that a product of two groups stays in AVX2's sixteen registers.
pub const TILE: usize = 4;
pub type Tile<L> = [L; TILE];
pub type Number<L> = Zeroizing<Vec<Tile<L>>>;

pub fn zeros<L: Lanes>(tiles: usize) -> Number<L> {
    Zeroizing::new(vec![[L::default(); TILE]; tiles])
}

pub fn copy_lane<L: Lanes>(to: &mut [Tile<L>], from: &[Tile<L>], lane: usize) {
    for (to, from) in to.as_flattened_mut().iter_mut().zip(from.as_flattened()) {
        to.words_mut()[lane] = from.words()[lane];
    }
}

/// Set `x += y`, where the sum must fit. `y` may be the shorter.
#[inline(always)]
pub fn add<L: Lanes>(x: &mut [Tile<L>], y: &[Tile<L>]) {
    let mut carry = L::zero();
    let (low, high) = x.split_at_mut(y.len());
    for (x, y) in low.as_flattened_mut().iter_mut().zip(y.as_flattened()) {
        let sum = x.add(*y).add(carry);
        (*x, carry) = (sum.limb(), sum.carry());
    }
    for x in high.as_flattened_mut() {
        let sum = x.add(carry);
        (*x, carry) = (sum.limb(), sum.carry());
    }
}

/// Set `x = 2x + carry`, where the result must fit.
#[inline(always)]
pub fn double<L: Lanes>(x: &mut [Tile<L>], mut carry: L) {
    for x in x.as_flattened_mut() {
        let sum = x.add(*x).add(carry);
        (*x, carry) = (sum.limb(), sum.carry());
    }
}

/// Subtract `m` in the lanes where `x ≥ m`. Return 1 in those lanes and 0 in the others.
#[inline(always)]
pub fn subtract_if_possible<L: Lanes>(x: &mut [Tile<L>], m: &[Tile<L>]) -> L {
    let (x, m) = (x.as_flattened_mut(), m.as_flattened());

    // x + complement(m) + 1 carries out of the top limb just when x ≥ m, and is then x − m.
    let mut possible = L::splat(1);
    for (x, m) in x.iter().zip(m) {
        possible = x.add(m.complement()).add(possible).carry();
    }

    let mask = black_box(L::zero().sub(possible));
    let mut carry = possible;
    for (x, m) in x.iter_mut().zip(m) {
        let sum = x.add(m.complement().and(mask)).add(carry);
        (*x, carry) = (sum.limb(), sum.carry());
    }
    possible
}
