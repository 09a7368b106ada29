//! Four numbers mod q = 2^255 − 19, one in each lane, as ten limbs of 26 and 25 bits in turn.
//!
//! Sums are not carried. Say that a number has *size* k if no limb is above k times its radix, give or take a
//! thousandth. A product has size 1, `a + b` has the sum of the sizes, and `a − b` has 2 more than `a`, where `b` must
//! have size 1. In `a * b`, `a` may have size 5 and `b` size 3: then 19 times a limb of `b` fits 32 bits, and a column
//! stays below 125·15·2^52 < 2^63. `square` takes size 3.

use std::ops::{Add, Mul, Neg, Sub};

use super::words::{Words, vectorised};

pub const LIMBS: usize = 10;
const ZERO: Words = Words::splat(0);

/// Repeat a block for each limb. With the index a constant, every condition on it is settled when compiling.
macro_rules! each_limb {
    ($i:ident, $body:block) => { each_limb!($i, $body, 0 1 2 3 4 5 6 7 8 9) };
    ($i:ident, $body:block, $($index:literal)*) => { $({ let $i: usize = $index; $body })* };
}
pub(super) use each_limb;

const fn width(limb: usize) -> usize {
    26 - limb % 2
}

const fn position(limb: usize) -> usize {
    (51 * limb).div_ceil(2)
}

/// The limbs of the low 255 bits of a number.
const fn limbs(words: [u64; 4]) -> [u64; LIMBS] {
    let mut out = [0; LIMBS];
    each_limb!(i, {
        let (word, shift) = (position(i) / 64, position(i) % 64);
        let next = if word < 3 { words[(word + 1) % 4] } else { 0 };
        out[i] = (((next as u128) << 64 | words[word] as u128) >> shift) as u64 & ((1 << width(i)) - 1);
    });
    out
}

#[derive(Clone, Copy)]
pub struct Coordinate(pub [Words; LIMBS]);

impl Coordinate {
    pub const ZERO: Self = Self::constant([0; 4]);
    pub const ONE: Self = Self::constant([1, 0, 0, 0]);
    pub const SQRT_MINUS_ONE: Self =
        Self::constant([0xc4ee_1b27_4a0e_a0b0, 0x2f43_1806_ad2f_e478, 0x2b4d_0099_3dfb_d7a7, 0x2b83_2480_4fc1_df0b]);
    const Q: Self = Self::constant([u64::MAX - 18, u64::MAX, u64::MAX, u64::MAX >> 1]);

    pub const fn constant(words: [u64; 4]) -> Self {
        let (limbs, mut out) = (limbs(words), [ZERO; LIMBS]);
        each_limb!(i, { out[i] = Words::splat(limbs[i]) });
        Self(out)
    }

    /// Little-endian. The top bit is ignored.
    #[inline(always)]
    pub fn from_bytes(bytes: &[[u8; 32]; 4]) -> Self {
        let [a, b, c, d] = bytes.each_ref().map(|bytes| limbs(crate::element::limbs(bytes)));
        let mut out = Self::ZERO;
        each_limb!(i, { out.0[i] = Words::new([a[i], b[i], c[i], d[i]]) });
        out
    }

    #[inline(always)]
    pub fn to_bytes(self) -> [[u8; 32]; 4] {
        let (limbs, mut words) = (self.canonical().0, [ZERO; 5]);
        each_limb!(i, {
            let (word, shift) = (position(i) / 64, position(i) % 64);
            words[word] = words[word] | limbs[i].shift_left(shift);
            words[word + 1] = words[word + 1] | limbs[i].shift_right(64 - shift);
        });
        Words::transpose([words[0], words[1], words[2], words[3]]).map(|number| crate::element::bytes(number.get()))
    }

    /// The same numbers at size 1, from limbs of up to 63 bits. Two chains of carries run side by side.
    #[inline(always)]
    pub fn carried(self) -> Self {
        let mut z = self.0;
        each_limb!(
            i,
            {
                let carry = z[i].shift_right(width(i));
                z[i] = z[i].low_bits(width(i));
                let carry = if i == 9 { (carry + carry + carry).opaque() + carry.shift_left(4) } else { carry };
                z[(i + 1) % LIMBS] = z[(i + 1) % LIMBS] + carry;
            },
            0 4 1 5 2 6 3 7 4 8 9 0
        );
        Self(z)
    }

    /// The representatives below q. A carried number is below 2q, and is at least q if adding 19 reaches 2^255.
    #[inline(always)]
    fn canonical(self) -> Self {
        let (mut z, mut carry) = (self.carried().0, Words::splat(19));
        each_limb!(i, { carry = (z[i] + carry).shift_right(width(i)) });
        carry = carry.times(Words::splat(19));
        each_limb!(i, {
            let sum = z[i] + carry;
            (z[i], carry) = (sum.low_bits(width(i)), sum.shift_right(width(i)));
        });
        let _ = carry;
        Self(z)
    }

    #[inline(always)]
    pub fn is_zero(self) -> Words {
        let (z, mut any) = (self.canonical().0, ZERO);
        each_limb!(i, { any = any | z[i] });
        any.equals(ZERO)
    }

    /// RFC 9496 calls the odd representatives negative.
    #[inline(always)]
    pub fn is_negative(self) -> Words {
        ZERO - self.canonical().0[0].low_bits(1)
    }

    #[inline(always)]
    pub fn choose(mask: Words, set: &Self, clear: &Self) -> Self {
        let mut out = Self::ZERO;
        each_limb!(i, { out.0[i] = mask.choose(set.0[i], clear.0[i]) });
        out
    }

    /// Size 2, from size 1.
    #[inline(always)]
    pub fn negated_where(&self, mask: Words) -> Self {
        Self::choose(mask, &-self, self)
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.negated_where(self.is_negative()).carried()
    }

    #[inline(always)]
    pub fn square(&self) -> Self {
        self.squared(1)
    }

    /// To the power 2^times.
    #[inline(always)]
    fn squared(&self, times: usize) -> Self {
        vectorised(
            #[inline(always)]
            || {
                let mut x = self.0;
                for _ in 0..times {
                    let (mut doubled, mut wrapped, mut z) = (x, x, [ZERO; LIMBS]);
                    each_limb!(i, {
                        x[i] = x[i].opaque();
                        doubled[i] = (x[i] + x[i]).opaque();
                        wrapped[i] = x[i].times(Words::splat(19 << (i % 2)).opaque()).opaque();
                    });
                    each_limb!(k, {
                        each_limb!(i, {
                            let j = (k + LIMBS - i) % LIMBS;
                            // Twice for i ≠ j, twice again for two odd limbs, and 19 times past the top. An odd limb is
                            // short enough for `wrapped` to hold one of the twos.
                            let twos = usize::from(i != j) + i * j % 2;
                            let (right, twos) = match (i + j >= LIMBS, twos) {
                                (true, _) => (wrapped[j], twos - j % 2),
                                (false, 2) => (doubled[j], 1),
                                (false, _) => (x[j], twos),
                            };
                            if i <= j {
                                z[k] = (z[k] + right.times(if twos == 1 { doubled[i] } else { x[i] })).opaque();
                            }
                        });
                    });
                    x = Self(z).carried().0;
                }
                Self(x)
            },
        )
    }

    /// 1/√x of either sign, and the mask of the lanes where x is a square other than zero. Zero gives zero.
    #[inline(always)]
    pub fn inverse_sqrt(&self) -> (Self, Words) {
        let cube = &self.square() * self;
        let root = &cube * &(&cube.square() * self).power_q_minus_5_over_8();
        let check = &root.square() * self;
        let (right, flipped) = ((&check - &Self::ONE).is_zero(), (&check + &Self::ONE).is_zero());
        (Self::choose(flipped, &(&root * &Self::SQRT_MINUS_ONE), &root), right | flipped)
    }

    /// The exponent is 2^252 − 3. `ones_k` is x to the power 2^k − 1.
    #[inline(always)]
    fn power_q_minus_5_over_8(&self) -> Self {
        let ones_2 = &self.square() * self;
        let ones_4 = &ones_2.squared(2) * &ones_2;
        let ones_5 = &ones_4.square() * self;
        let ones_10 = &ones_5.squared(5) * &ones_5;
        let ones_20 = &ones_10.squared(10) * &ones_10;
        let ones_25 = &ones_20.squared(5) * &ones_5;
        let ones_50 = &ones_25.squared(25) * &ones_25;
        let ones_100 = &ones_50.squared(50) * &ones_50;
        let ones_125 = &ones_100.squared(25) * &ones_25;
        let ones_250 = &ones_125.squared(125) * &ones_125;
        &ones_250.squared(2) * self
    }
}

impl Add for &Coordinate {
    type Output = Coordinate;

    #[inline(always)]
    fn add(self, other: Self) -> Coordinate {
        let mut out = Coordinate::ZERO;
        each_limb!(i, { out.0[i] = self.0[i] + other.0[i] });
        out
    }
}

impl Neg for &Coordinate {
    type Output = Coordinate;

    #[inline(always)]
    fn neg(self) -> Coordinate {
        let mut out = &Coordinate::Q + &Coordinate::Q;
        each_limb!(i, { out.0[i] = out.0[i] - self.0[i] });
        out
    }
}

impl Sub for &Coordinate {
    type Output = Coordinate;

    #[inline(always)]
    fn sub(self, other: Self) -> Coordinate {
        self + &-other
    }
}

impl Mul for &Coordinate {
    type Output = Coordinate;

    #[inline(always)]
    fn mul(self, other: Self) -> Coordinate {
        vectorised(
            #[inline(always)]
            || {
                let (mut wrapped, mut z) = (other.0, [ZERO; LIMBS]);
                each_limb!(j, { wrapped[j] = other.0[j].times(Words::splat(19).opaque()).opaque() });
                each_limb!(i, {
                    let (x, doubled) = (self.0[i], (self.0[i] + self.0[i]).opaque());
                    each_limb!(j, {
                        // Two odd limbs meet one bit above a limb's position, and 2^255 is 19.
                        let left = if i * j % 2 == 1 { doubled } else { x };
                        let product = left.times(if i + j >= LIMBS { wrapped[j] } else { other.0[j] });
                        z[(i + j) % LIMBS] = (z[(i + j) % LIMBS] + product).opaque();
                    });
                });
                Coordinate(z).carried()
            },
        )
    }
}
