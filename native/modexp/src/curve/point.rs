//! ristretto255 as RFC 9496 defines it, on the curve −x² + y² = 1 + d·x²·y². Nothing branches on a point.

use super::field::Element;
use crate::lanes::Lanes;
use crate::rows::{self, Rows};

pub const ENCODED_BYTES: usize = 32;

// Low half first. No encoding depends on which of the two roots is taken.
const D: [u128; 2] = [0x00700a4d4141d8ab75eb4dca135978a3, 0x52036cee2b6ffe738cc740797779e898];
const ROOT_OF_MINUS_ONE: [u128; 2] = [0x2f431806ad2fe478c4ee1b274a0ea0b0, 0x2b8324804fc1df0b2b4d00993dfbd7a7];
/// 1/√(−1 − d).
const ROTATION: [u128; 2] = [0x9d2f16175a4172be99c8fdaa805d40ea, 0x786c8905cfaffca216c27b91fe01d840];

/// Extended coordinates: the point (x/z, y/z), with x·y = z·t.
#[derive(Clone, Copy)]
pub struct Point<L, const N: usize> {
    x: Element<L, N>,
    y: Element<L, N>,
    z: Element<L, N>,
    t: Element<L, N>,
}

/// A point with z = 1, ready to be added: the limbs of y + x, y − x and 2d·x·y.
#[derive(Clone, Copy)]
pub struct Addend<L, const N: usize>(pub [[L; N]; 3]);

impl<L: Lanes, const N: usize> Addend<L, N> {
    /// The negative, in the lanes where `flag` is set.
    #[inline(always)]
    pub fn negated(self, flag: L) -> Self {
        let [sum, difference, product] = self.0.map(Element);
        Self([sum.replaced(flag, difference).0, difference.replaced(flag, sum).0, product.replaced(flag, -product).0])
    }
}

impl<L: Lanes, const N: usize> Point<L, N> {
    pub fn identity() -> Self {
        let (zero, one) = (Element::small(0), Element::small(1));
        Self { x: zero, y: one, z: one, t: zero }
    }

    /// Hisil, Wong, Carter and Dawson's addition, which on this curve has no exceptional case.
    pub fn add(&mut self, other: &Addend<L, N>) {
        L::vectorised(
            #[inline(always)]
            || {
                let [sum, difference, product] = other.0.map(Element);
                let (a, b) = ((self.y - self.x) * difference, (self.y + self.x) * sum);
                let (c, d) = (self.t * product, self.z + self.z);
                let (e, f, g, h) = (b - a, d - c, d + c, b + a);
                *self = Self { x: e * f, y: g * h, z: f * g, t: e * h };
            },
        )
    }

    /// Write each lane's encoding to a row of `out`, as `rows::write` does.
    pub fn encode(&self, out: &mut [u8]) {
        let (i, rotation) = (constant(ROOT_OF_MINUS_ONE), constant(ROTATION));
        let s = L::vectorised(
            #[inline(always)]
            || {
                let Self { x, y, z, t } = *self;
                let (u1, u2) = ((z + y) * (z - y), x * y);
                let (root, _) = inverse_root(u1 * u2.square());
                let (over_1, over_2) = (root * u1, root * u2);
                let over_z = over_1 * over_2 * t;

                let rotate = (t * over_z).is_negative();
                let (x, y) = (x.replaced(rotate, y * i), y.replaced(rotate, x * i));
                let y = y.replaced((x * over_z).is_negative(), -y);
                (over_2.replaced(rotate, over_1 * rotation) * (z - y)).absolute().canonical()
            },
        );
        rows::write(&s.0, out, ENCODED_BYTES);
    }
}

/// One point a lane, or `None` if any of those rows is not the encoding of a point.
pub fn decode<L: Lanes, const N: usize>(rows: Rows) -> Option<Addend<L, N>> {
    let (s, d) = (Element::<L, N>::read(rows), constant(D));
    let (zero, one) = (Element::small(0), Element::small(1));
    L::vectorised(
        #[inline(always)]
        || {
            let square = s.square();
            let (u1, u2) = (one - square, one + square);
            let v = -(d * u1.square()) - u2.square();
            let (root, is_square) = inverse_root(v * u2.square());
            let over_x = root * u2;
            let (x, y) = (((s + s) * over_x).absolute(), u1 * root * over_x * v);
            let t = x * y;

            let mut faults = rows.field::<L>(255, 1).or(s.is_negative()).or(is_square.add(L::splat(1)));
            faults = faults.or(t.is_negative()).or(y.equals(zero));
            for (given, least) in s.0.into_iter().zip(s.canonical().0) {
                faults = faults.or(given.sub(least));
            }
            let addend = Addend([(y + x).0, (y - x).0, ((d + d) * t).0]);
            faults.words().iter().all(|&word| word == 0).then_some(addend)
        },
    )
}

/// ±1/√v, and a flag for a v that is a square other than zero. Zero gives zero.
#[inline(always)]
fn inverse_root<L: Lanes, const N: usize>(v: Element<L, N>) -> (Element<L, N>, L) {
    let one = Element::small(1);
    let root = v.root_power();
    let check = v * root.square();
    let flipped = check.equals(-one);
    (root.replaced(flipped, root * constant(ROOT_OF_MINUS_ONE)), check.equals(one).or(flipped))
}

fn constant<L: Lanes, const N: usize>(halves: [u128; 2]) -> Element<L, N> {
    Element::read(Rows::single(halves.map(u128::to_le_bytes).as_flattened()))
}
