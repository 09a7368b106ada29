//! The ristretto255 encoding of RFC 9496, section 4.3, for a block of vectors at a time.
//!
//! Each function prepares all its vectors, takes their roots or inverses together, and then finishes each. No result
//! depends on which of the two square roots is taken.

use lanes::{Lanes, vectorised};
use zeroize::Zeroizing;

use super::Encoded;
use super::coordinate::{Coordinate, SQRT_MINUS_ONE, load_words};
use super::point::{Addend, D, Point};
use crate::element;

const INVSQRT_A_MINUS_D: [u64; 4] =
    [0x99c8_fdaa_805d_40ea, 0x9d2f_1617_5a41_72be, 0x16c2_7b91_fe01_d840, 0x786c_8905_cfaf_fca2];

/// Return `None` unless every encoding is the canonical one of a point. Spare lanes get the identity.
pub fn decode<L: Lanes, const N: usize>(encoded: &[Encoded]) -> Option<Vec<Addend<L, N>>> {
    vectorised!(L, {
        let count = encoded.len().div_ceil(L::COUNT);
        let (mut states, mut radicands) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let (one, mut invalid) = (Coordinate::<L, N>::one(), L::zero());
        for some in encoded.chunks(L::COUNT) {
            let words = load_words::<L>(some.iter().map(element::limbs));
            let s = Coordinate::from_words(&words);
            // The number must be even and below q. Reducing one from q to 2^255 would change its lowest limb.
            invalid = invalid.or(words[0].low_bits(1)).or(words[3].shift_right(63)).or(s.0[0].xor(s.canonical().0[0]));
            let s_squared = s * s;
            let (u1, u2) = (one - s_squared, one + s_squared);
            let u2_squared = u2 * u2;
            let v = -(u1 * u1 * Coordinate::constant(D)) - u2_squared;
            states.push((s, u1, u2, v));
            radicands.push(v * u2_squared);
        }

        let mut addends = Vec::with_capacity(count);
        for (&(s, u1, u2, v), (root, is_square)) in states.iter().zip(Coordinate::inverse_square_roots(&radicands)) {
            let x_denominator = root * u2;
            let (x, y) = (((s + s) * x_denominator).abs(), v * (root * x_denominator) * u1);
            let t = x * y;
            invalid = invalid.or(is_square.add(L::splat(1))).or(t.is_negative()).or(y.is_zero());
            addends.push(Addend::new(x, y, t));
        }
        invalid.words().iter().all(|&word| word == 0).then_some(addends)
    })
}

/// Encode the lanes of `points`, in order, until `out` is full.
pub fn encode<L: Lanes, const N: usize>(points: &[Point<L, N>], out: &mut [Encoded]) {
    vectorised!(L, {
        let (mut states, mut radicands) = (Vec::with_capacity(points.len()), Vec::with_capacity(points.len()));
        for &Point([x, y, z, _]) in points {
            let (u1, u2) = ((z + y) * (z - y), x * y);
            states.push((u1, u2));
            radicands.push(u1 * u2 * u2);
        }

        let (roots, i) = (Coordinate::inverse_square_roots(&radicands), Coordinate::constant(SQRT_MINUS_ONE));
        for (k, out) in out.chunks_mut(L::COUNT).enumerate() {
            let (Point([x, y, z, t]), (u1, u2), (root, _)) = (points[k], states[k], roots[k]);
            let (denominator1, denominator2) = (root * u1, root * u2);
            let z_inverse = denominator1 * denominator2 * t;
            let rotate = (t * z_inverse).is_negative();
            let (x, y) = (x.replaced(rotate, y * i), y.replaced(rotate, x * i));
            let denominator = denominator2.replaced(rotate, denominator1 * Coordinate::constant(INVSQRT_A_MINUS_D));
            (denominator * (z - y.negated_where((x * z_inverse).is_negative()))).abs().write(out);
        }
    })
}

/// Encode twice each point, which needs only a shared inversion and no square root.
///
/// The formulas are those of curve25519-dalek's `double_and_compress_batch`.
pub fn encode_doubled<L: Lanes, const N: usize>(points: &[Point<L, N>], out: &mut [Encoded]) {
    vectorised!(L, {
        let mut states = Zeroizing::new(Vec::with_capacity(points.len()));
        let mut inverses = Zeroizing::new(Vec::with_capacity(points.len()));
        for &Point([x, y, z, t]) in points {
            let (zz, dtt) = (z * z, t * t * Coordinate::constant(D));
            let (e, f, g, h) = (x * (y + y), zz + dtt, (y * y + x * x).carried(), zz - dtt);
            let (eg, fh) = (e * g, f * h);
            states.push([e, f, g, h, eg, fh]);
            // The identity has eg = 0, which would spoil the other inverses. Its own encoding is masked below.
            inverses.push((eg * fh).replaced(eg.is_zero(), Coordinate::one()));
        }

        Coordinate::invert_each(&mut inverses);
        let i = Coordinate::constant(SQRT_MINUS_ONE);
        for (k, out) in out.chunks_mut(L::COUNT).enumerate() {
            let [e, f, g, h, eg, fh] = states[k];
            let (z_inverse, t_inverse) = (eg * inverses[k], fh * inverses[k]);
            let rotate = (eg * z_inverse).is_negative();
            let (e, g, h) = (e.replaced(rotate, g), g.replaced(rotate, (-e).carried()), h.replaced(rotate, f * i));
            let g = g.negated_where((h * e * z_inverse).is_negative());
            let s = (h - g) * (Coordinate::constant(INVSQRT_A_MINUS_D).replaced(rotate, i) * g * t_inverse);
            s.abs().replaced(eg.is_zero(), Coordinate::default()).write(out);
        }
    })
}
