//! Four points of edwards25519 at a time, and their ristretto255 encodings as in RFC 9496, section 4.3.
//!
//! The additions are those of Hisil, Wong, Carter and Dawson for a = −1. They are complete: equal points, opposite
//! points and the identity need no care. Every stored coordinate has size 1.

use super::coordinate::{Coordinate, LIMBS, each_limb};
use super::words::{Words, vectorised};

const D: Coordinate =
    Coordinate::constant([0x75eb_4dca_1359_78a3, 0x0070_0a4d_4141_d8ab, 0x8cc7_4079_7779_e898, 0x5203_6cee_2b6f_fe73]);
const TWICE_D: Coordinate =
    Coordinate::constant([0xebd6_9b94_26b2_f159, 0x00e0_149a_8283_b156, 0x198e_80f2_eef3_d130, 0x2406_d9dc_56df_fce7]);
const INVSQRT_A_MINUS_D: Coordinate =
    Coordinate::constant([0x99c8_fdaa_805d_40ea, 0x9d2f_1617_5a41_72be, 0x16c2_7b91_fe01_d840, 0x786c_8905_cfaf_fca2]);

/// One point, ready to be added: the limbs of y + x, y − x and 2dxy.
#[derive(Clone, Copy)]
pub struct Base([[u32; LIMBS]; 3]);

/// Four `Base`s.
pub struct Addends([Coordinate; 3]);

/// Four points (X : Y : Z : T), with x = X/Z, y = Y/Z and xy = T/Z.
#[derive(Clone, Copy)]
pub struct Extended([Coordinate; 4]);

/// One lane of an `Extended`, two limbs to a word.
#[derive(Clone, Copy)]
pub struct Bucket([Words; 5]);

impl Base {
    pub const IDENTITY: Self = {
        let mut limbs = [[0; LIMBS]; 3];
        (limbs[0][0], limbs[1][0]) = (1, 1);
        Self(limbs)
    };

    /// `None` unless all four are canonical encodings of points.
    pub fn decode(encoded: &[[u8; 32]; 4]) -> Option<[Self; 4]> {
        vectorised(
            #[inline(always)]
            || {
                let s = Coordinate::from_bytes(encoded);
                let s_squared = s.square();
                let (u1, u2) = (&Coordinate::ONE - &s_squared, &Coordinate::ONE + &s_squared);
                let u2_squared = u2.square();
                let v = &-&(&D * &u1.square()) - &u2_squared;
                let (inverse_root, is_square) = (&v * &u2_squared).inverse_sqrt();

                // The root's sign is lost in x's absolute value, and cancels in y.
                let x_denominator = &inverse_root * &u2;
                let x = (&(&s + &s) * &x_denominator).abs();
                let y = &(&v * &(&inverse_root * &x_denominator)) * &u1;
                let t = &x * &y;

                let refused = s.is_negative() | t.is_negative() | y.is_zero();
                if s.to_bytes() != *encoded || is_square.get().contains(&0) || refused.get() != [0; 4] {
                    return None;
                }
                let mut bases = [Self::IDENTITY; 4];
                for (k, part) in [(&y + &x).carried(), (&y - &x).carried(), &t * &TWICE_D].iter().enumerate() {
                    for (i, limbs) in part.0.iter().enumerate() {
                        bases.iter_mut().zip(limbs.get()).for_each(|(base, limb)| base.0[k][i] = limb as u32);
                    }
                }
                Some(bases)
            },
        )
    }
}

impl Addends {
    #[inline(always)]
    pub fn of(bases: [&Base; 4]) -> Self {
        let mut out = [Coordinate::ZERO; 3];
        for (k, part) in out.iter_mut().enumerate() {
            let [a, b, c, d] = [&bases[0].0[k], &bases[1].0[k], &bases[2].0[k], &bases[3].0[k]];
            each_limb!(i, { part.0[i] = Words::new([a[i].into(), b[i].into(), c[i].into(), d[i].into()]) });
        }
        Self(out)
    }

    /// The point in every lane, negated where the mask is set.
    #[inline(always)]
    pub fn signed(base: &Base, negative: Words) -> Self {
        let [sum, difference, product] = &Self::of([base; 4]).0;
        Self([
            Coordinate::choose(negative, difference, sum),
            Coordinate::choose(negative, sum, difference),
            product.negated_where(negative),
        ])
    }
}

impl Extended {
    pub const IDENTITY: Self = Self([Coordinate::ZERO, Coordinate::ONE, Coordinate::ONE, Coordinate::ZERO]);

    /// Seven products.
    #[inline(always)]
    pub fn plus_addends(&self, Addends([sum, difference, product]): &Addends) -> Self {
        let [x, y, z, t] = &self.0;
        Self::completed(&(&(y - x) * difference), &(&(y + x) * sum), &(t * product), &(z + z))
    }

    /// Ten products.
    pub fn plus(&self, other: &Self) -> Self {
        vectorised(
            #[inline(always)]
            || {
                let ([x1, y1, z1, t1], [x2, y2, z2, t2]) = (&self.0, &other.0);
                let (a, b) = (&(y1 - x1) * &(y2 - x2), &(y1 + x1) * &(y2 + x2));
                Self::completed(&a, &b, &(&(t1 * t2) * &TWICE_D), &(&(z1 + z1) * z2))
            },
        )
    }

    /// `d` may have size 2. Then e, f, g and h have sizes 3, 4, 3 and 2, and f is never a right-hand factor.
    #[inline(always)]
    fn completed(a: &Coordinate, b: &Coordinate, c: &Coordinate, d: &Coordinate) -> Self {
        let (e, f, g, h) = (b - a, d - c, d + c, b + a);
        Self([&f * &e, &g * &h, &f * &g, &e * &h])
    }

    pub fn encode(&self) -> [[u8; 32]; 4] {
        vectorised(
            #[inline(always)]
            || {
                let [x, y, z, t] = &self.0;
                let (u1, u2) = (&(z + y) * &(z - y), x * y);
                let (inverse_root, _) = (&u1 * &u2.square()).inverse_sqrt();
                let (denominator1, denominator2) = (&inverse_root * &u1, &inverse_root * &u2);
                let z_inverse = &(&denominator1 * &denominator2) * t;

                let rotate = (t * &z_inverse).is_negative();
                let rotated_x = Coordinate::choose(rotate, &(y * &Coordinate::SQRT_MINUS_ONE), x);
                let rotated_y = Coordinate::choose(rotate, &(x * &Coordinate::SQRT_MINUS_ONE), y);
                let denominator = Coordinate::choose(rotate, &(&denominator1 * &INVSQRT_A_MINUS_D), &denominator2);
                let y = rotated_y.negated_where((&rotated_x * &z_inverse).is_negative()).carried();
                (&denominator * &(z - &y)).abs().to_bytes()
            },
        )
    }

    #[inline(always)]
    pub fn gather([a, b, c, d]: [&Bucket; 4]) -> Self {
        let mut out = Self::IDENTITY;
        each_limb!(
            k,
            {
                let pairs = Words::transpose([a.0[k], b.0[k], c.0[k], d.0[k]]);
                for (part, pair) in out.0.iter_mut().zip(pairs) {
                    (part.0[2 * k], part.0[2 * k + 1]) = (pair.low_bits(32), pair.shift_right(32));
                }
            },
            0 1 2 3 4
        );
        out
    }

    #[inline(always)]
    pub fn scatter(&self, [a, b, c, d]: [&mut Bucket; 4]) {
        each_limb!(
            k,
            {
                let mut pairs = [Words::splat(0); 4];
                for (pair, part) in pairs.iter_mut().zip(&self.0) {
                    *pair = part.0[2 * k] | part.0[2 * k + 1].shift_left(32);
                }
                [a.0[k], b.0[k], c.0[k], d.0[k]] = Words::transpose(pairs);
            },
            0 1 2 3 4
        );
    }
}

impl Bucket {
    pub const EMPTY: Self = {
        let mut words = [Words::splat(0); 5];
        words[0] = Words::new([0, 1, 1, 0]);
        Self(words)
    };
}
