//! Products and carries modulo q = 2^255 − 19, for each of the three kinds of multiplier.
//!
//! | Multiplier | Limbs | A limb at size 1 | Why factors of sizes 5 and 3 do not overflow |
//! |---|---|---|---|
//! | 32 bits (AVX2) | 10 | about its radix | 19 times a limb of size 3 fits 32 bits; a column is below 125·15·2^52 |
//! | 52 bits (IFMA) | 5 | below 2^61 | factors are carried to 52 bits first; a column is then below 267·2^52 |
//! | 64 bits (portable) | 5 | about its radix | 19 times a limb fits 64 bits; a column is below 77·15·2^102 |

use std::ops::Mul;

use lanes::{Lanes, vectorised};

use super::coordinate::{Coordinate, each_limb};

impl<L: Lanes, const N: usize> Coordinate<L, N> {
    /// IFMA has no room for an uncarried sum in a factor, so it carries before each product instead of after it.
    pub const CARRIES_FACTORS: bool = N == 5 && L::COUNT > 1;

    /// Return the same number with each limb at most a thousandth above its radix.
    #[inline(always)]
    pub fn carried(self) -> Self {
        let mut z = self.0;
        if const { N == 5 } {
            each_limb!(i, {
                let (limb, carry) = (self.0[i].low_bits(51), self.0[(i + 4) % 5].shift_right(51));
                z[i] = if i == 0 { limb.add_low(carry, L::splat(19)) } else { limb.add(carry) };
            });
        } else {
            // Two chains of carries run side by side.
            each_limb!(
                i,
                {
                    let carry = z[i].shift_right(Self::width(i));
                    z[i] = z[i].low_bits(Self::width(i));
                    z[(i + 1) % N] = z[(i + 1) % N].add(if i == 9 { times_19(carry) } else { carry });
                },
                0 4 1 5 2 6 3 7 4 8 9 0
            );
        }
        Self(z)
    }

    /// Make the number fit for `times`. A carried number already is.
    #[inline(always)]
    pub fn factor(self) -> Self {
        if Self::CARRIES_FACTORS { self.carried() } else { self }
    }

    /// Multiply two results of `factor`. Inner loops use this instead of `*`, to prepare each factor only once.
    #[inline(always)]
    pub fn times(&self, other: &Self) -> Self {
        if const { N == 10 } {
            self.times_32(other)
        } else if const { L::COUNT == 1 } {
            self.times_64::<false>(other)
        } else {
            self.times_52::<false>(other)
        }
    }

    /// Square each value `times` times. The values may have size 3.
    pub fn square_each(values: &mut [Self], times: usize) {
        vectorised!(L, {
            for _ in 0..times {
                for x in &mut *values {
                    let factor = x.factor();
                    *x = if const { N == 10 } {
                        factor.square_32()
                    } else if const { L::COUNT == 1 } {
                        factor.times_64::<true>(&factor)
                    } else {
                        factor.times_52::<true>(&factor)
                    };
                }
            }
        })
    }

    /// The high part of a product starts at bit 52, so it counts twice in the next column. In a square, each product of
    /// two different limbs counts twice as well. A column takes its terms from the heaviest down, doubling in between.
    #[inline(always)]
    fn times_52<const SQUARE: bool>(&self, other: &Self) -> Self {
        let (mut z, mut out) = ([L::zero(); 10], *self);
        for weight in [4, 2, 1] {
            for k in 0..10 {
                z[k] = z[k].add(z[k]);
            }
            each_limb!(i, {
                each_limb!(j, {
                    let copies = if SQUARE { usize::from(i <= j) + usize::from(i < j) } else { 1 };
                    if copies == weight {
                        z[(i + j) % 10] = z[(i + j) % 10].add_low(self.0[i], other.0[j]);
                    } else if 2 * copies == weight {
                        z[(i + j + 1) % 10] = z[(i + j + 1) % 10].add_high(self.0[i], other.0[j]);
                    }
                });
            });
        }
        each_limb!(k, { out.0[k] = z[k].add(z[k % 5 + 5].wrapping_mul(L::splat(19).opaque())) });
        out
    }

    #[inline(always)]
    fn times_64<const SQUARE: bool>(&self, other: &Self) -> Self {
        let (mut z, mut out) = ([0; 5], *self);
        each_limb!(i, {
            each_limb!(j, {
                let copies = if SQUARE { u64::from(i <= j) + u64::from(i < j) } else { 1 };
                let right = other.0[j].words()[0] * if i + j >= 5 { 19 } else { 1 };
                z[(i + j) % 5] += u128::from(copies * self.0[i].words()[0]) * u128::from(right);
            });
        });
        each_limb!(k, {
            let carry = (z[(k + 4) % 5] >> 51) as u64 * if k == 0 { 19 } else { 1 };
            out.0[k] = L::splat(z[k % 5] as u64).low_bits(51).add(L::splat(carry));
        });
        out.carried()
    }

    /// Without `opaque`, the optimiser drops the masks that keep operands to 32 bits, may then forget that they are
    /// short, and multiplies whole words at three times the cost. Inlined copies would overflow the micro-op cache.
    #[inline(never)]
    fn times_32(&self, other: &Self) -> Self {
        vectorised!(L, {
            let (mut wrapped, mut z) = (other.0, [L::zero(); N]);
            each_limb!(j, { wrapped[j] = L::zero().add_low(other.0[j], L::splat(19).opaque()).opaque() });
            each_limb!(i, {
                let (x, doubled) = (self.0[i], self.0[i].add(self.0[i]).opaque());
                each_limb!(j, {
                    // Two odd limbs meet one bit above a limb's position, and 2^255 is 19.
                    let left = if i * j % 2 == 1 { doubled } else { x };
                    let right = if i + j >= N { wrapped[j] } else { other.0[j] };
                    z[(i + j) % N] = z[(i + j) % N].add_low(left, right).opaque();
                });
            });
            Self(z).carried()
        })
    }

    #[inline(always)]
    fn square_32(self) -> Self {
        let (mut x, mut doubled, mut wrapped, mut z) = (self.0, self.0, self.0, [L::zero(); N]);
        each_limb!(i, {
            x[i] = x[i].opaque();
            doubled[i] = x[i].add(x[i]).opaque();
            wrapped[i] = L::zero().add_low(x[i], L::splat(19 << (i % 2)).opaque()).opaque();
        });
        each_limb!(k, {
            each_limb!(i, {
                let j = (k + N - i) % N;
                // Twice for i ≠ j, twice again for two odd limbs, and 19 times past the top. An odd limb is short
                // enough for `wrapped` to hold one of the twos.
                let twos = usize::from(i != j) + i * j % 2;
                let (right, twos) = match (i + j >= N, twos) {
                    (true, _) => (wrapped[j], twos - j % 2),
                    (false, 2) => (doubled[j], 1),
                    (false, _) => (x[j], twos),
                };
                if i <= j {
                    z[k] = z[k].add_low(right, if twos == 1 { doubled[i] } else { x[i] }).opaque();
                }
            });
        });
        Self(z).carried()
    }
}

impl<L: Lanes, const N: usize> Mul for Coordinate<L, N> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        #[inline(never)]
        fn product<L: Lanes, const N: usize>(a: &Coordinate<L, N>, b: &Coordinate<L, N>) -> Coordinate<L, N> {
            vectorised!(L, a.factor().times(&b.factor()))
        }
        if const { N == 10 } { self.times_32(&other) } else { product(&self, &other) }
    }
}

/// Multiply by shifts and sums, as the word may be wider than the multiplier. `opaque` keeps them from being merged.
#[inline(always)]
fn times_19<L: Lanes>(x: L) -> L {
    x.add(x).opaque().add(x).add(x.shift_left(4).opaque())
}
