//! One point of the curve −x² + y² = 1 + d·x²·y² in each lane.
//!
//! The additions are those of Hisil, Wong, Carter and Dawson. They are complete: equal points, opposite points and the
//! identity need no special case. Every stored coordinate has size 1.

use lanes::{Lanes, vectorised};
use zeroize::DefaultIsZeroes;

use super::coordinate::Coordinate;

pub const D: [u64; 4] = [0x75eb_4dca_1359_78a3, 0x0070_0a4d_4141_d8ab, 0x8cc7_4079_7779_e898, 0x5203_6cee_2b6f_fe73];
const TWICE_D: [u64; 4] = [0xebd6_9b94_26b2_f159, 0x00e0_149a_8283_b156, 0x198e_80f2_eef3_d130, 0x2406_d9dc_56df_fce7];

/// Extended coordinates (X : Y : Z : T), with x = X/Z, y = Y/Z and xy = T/Z.
#[derive(Clone, Copy, Default)]
pub struct Point<L: Lanes, const N: usize>(pub [Coordinate<L, N>; 4]);

impl<L: Lanes, const N: usize> DefaultIsZeroes for Point<L, N> {}

/// Points that are ready to be added: y + x, y − x and 2dxy, each carried.
#[derive(Clone, Copy)]
pub struct Addend<L, const N: usize>(pub [Coordinate<L, N>; 3]);

/// One lane of an `Addend`, packed. Any kernel can read what another has stored.
pub type Base = [u64; 15];

impl<L: Lanes, const N: usize> Addend<L, N> {
    #[inline(always)]
    pub fn new(x: Coordinate<L, N>, y: Coordinate<L, N>, xy: Coordinate<L, N>) -> Self {
        Self([(y + x).carried(), (y - x).carried(), (xy * Coordinate::constant(TWICE_D)).carried()])
    }

    /// Convert points, at the cost of one inversion for all of them.
    pub fn from_points(points: &[Point<L, N>]) -> Vec<Self> {
        let mut inverses: Vec<_> = points.iter().map(|point| point.0[2]).collect();
        Coordinate::invert_each(&mut inverses);
        let pairs = points.iter().zip(inverses);
        pairs.map(|(&Point([x, y, _, t]), by)| vectorised!(L, Self::new(x * by, y * by, t * by))).collect()
    }

    /// Append every lane to `bases`.
    pub fn store(&self, bases: &mut Vec<Base>) {
        let mut words = [L::default(); 15];
        vectorised!(L, {
            for k in 0..3 {
                self.0[k].pack(&mut words[5 * k..]);
            }
        });
        bases.extend((0..L::COUNT).map(|lane| std::array::from_fn(|k| words[k].words()[lane])));
    }

    /// Load one base into each lane. Lanes without a base get the identity.
    #[inline(always)]
    pub fn load(bases: &[Base]) -> Self {
        const IDENTITY: Base = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        let mut words = [L::zero(); 15];
        for lane in 0..L::COUNT {
            let base = bases.get(lane).unwrap_or(&IDENTITY);
            for k in 0..15 {
                words[k].words_mut()[lane] = base[k];
            }
        }
        Self::unpack(&words)
    }

    /// Load the same base into every lane.
    #[inline(always)]
    pub fn splat(base: &Base) -> Self {
        let mut words = [L::zero(); 15];
        for k in 0..15 {
            words[k] = L::splat(base[k]);
        }
        Self::unpack(&words)
    }

    #[inline(always)]
    fn unpack(words: &[L; 15]) -> Self {
        Self([Coordinate::unpack(words), Coordinate::unpack(&words[5..]), Coordinate::unpack(&words[10..])])
    }

    /// Negate the points in the lanes where `mask` is set. The last coordinate stays a valid factor without a carry.
    #[inline(always)]
    pub fn negated_where(self, mask: L) -> Self {
        let [sum, difference, product] = self.0;
        let product = product.replaced(mask, product.subtracted_from_q(1));
        Self([sum.replaced(mask, difference), difference.replaced(mask, sum), product])
    }
}

impl<L: Lanes, const N: usize> Point<L, N> {
    #[inline(always)]
    pub fn identity() -> Self {
        Self([Coordinate::default(), Coordinate::one(), Coordinate::one(), Coordinate::default()])
    }

    /// Add in seven products. This is the inner loop of both commitments and multi-scalar products.
    #[inline(always)]
    pub fn plus_addend(&self, Addend([sum, difference, product]): &Addend<L, N>) -> Self {
        let [x, y, z, t] = &self.0;
        let (a, b) = ((*y - *x).factor().times(difference), (*y + *x).factor().times(sum));
        // Where `factor` does nothing, it would still copy.
        let c = if Coordinate::<L, N>::CARRIES_FACTORS { t.factor().times(product) } else { t.times(product) };
        Self::completed(&a, &b, &c, *z + *z)
    }

    /// Do as `plus_addend` does, in place and without being inlined.
    #[inline(never)]
    pub fn add(&mut self, addend: &Addend<L, N>) {
        vectorised!(L, *self = self.plus_addend(addend))
    }

    /// Add in ten products.
    #[inline(never)]
    pub fn plus(&self, other: &Self) -> Self {
        vectorised!(L, {
            let ([x1, y1, z1, t1], [x2, y2, z2, t2]) = (&self.0, &other.0);
            let c = (*t1 * *t2).factor().times(&Coordinate::constant(TWICE_D));
            let a = (*y1 - *x1).factor().times(&(*y2 - *x2).factor());
            let b = (*y1 + *x1).factor().times(&(*y2 + *x2).factor());
            Self::completed(&a, &b, &c, (*z1 + *z1).factor().times(&z2.factor()))
        })
    }

    /// `d` may have size 2. Then e, f, g and h have sizes 3, 4, 3 and 2, and f is never a right-hand factor.
    #[inline(always)]
    fn completed(&a: &Coordinate<L, N>, &b: &Coordinate<L, N>, &c: &Coordinate<L, N>, d: Coordinate<L, N>) -> Self {
        let (e, f, g, h) = ((b - a).factor(), (d - c).factor(), (d + c).factor(), (b + a).factor());
        Self([f.times(&e), g.times(&h), f.times(&g), e.times(&h)])
    }
}
