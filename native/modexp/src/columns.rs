//! Product scanning, a tile at a time.
//!
//! The product of tiles `i` and `j` falls on the eight columns from `TILE·(i + j)` on. So a product is summed one
//! diagonal `k = i + j` after another, in a window of eight words that stays in registers, and carries are made only
//! as columns leave the window.
//!
//! # No overflow
//!
//! No caller sums more than three products of n-limb numbers (a doubled one counts twice), so a column gets at most
//! 3n low parts and 3n high parts, two further limbs, and one carry below 2^(64 − BITS). With [`MAX_BITS`]:
//!
//! - radix 2^27: n ≤ 304, a low part is below 2^54 and there is no high part: 912·2^54 + 2^28 + 2^37 < 2^64;
//! - radix 2^52: n ≤ 160, and each part is below 2^52: 962·2^52 + 2^12 < 2^64.

// Indices name the columns, and constant bounds let every loop over a tile unroll.
#![allow(clippy::needless_range_loop)]

use lanes::{Lanes, vectorised};

use crate::limbs::{TILE, Tile};

/// The longest modulus for which the bounds above hold.
pub const MAX_BITS: usize = 8192;

pub struct Columns<L>([L; 2 * TILE]);

impl<L: Lanes> Columns<L> {
    #[inline(always)]
    pub fn new() -> Self {
        Self([L::zero(); 2 * TILE])
    }

    /// Add `a[0]·b[last] + a[1]·b[last − 1] + …`, of slices that have one length.
    #[inline(always)]
    pub fn add_crosswise(&mut self, a: &[Tile<L>], b: &[Tile<L>]) {
        // Summing the high parts apart halves the chains of dependent multiplications.
        let mut high = [L::zero(); 2 * TILE];
        for (a, b) in a.iter().zip(b.iter().rev()) {
            for i in 0..TILE {
                for j in 0..TILE {
                    self.0[i + j] = self.0[i + j].add_low(a[i], b[j]);
                    high[i + j + 1] = high[i + j + 1].add_high(a[i], b[j]);
                }
            }
        }
        self.add_words(&high);
    }

    /// Add diagonal `k` of `a·b`.
    #[inline(always)]
    pub fn add_product(&mut self, k: usize, a: &[Tile<L>], b: &[Tile<L>]) {
        let (start, end) = diagonal(k, a.len());
        self.add_crosswise(&a[start..end], &b[start..end]);
    }

    /// Add diagonal `k` of `2·a·b`.
    #[inline(always)]
    pub fn add_double_product(&mut self, k: usize, a: &[Tile<L>], b: &[Tile<L>]) {
        let mut half = Self::new();
        half.add_product(k, a, b);
        self.add_twice(&half);
    }

    /// Add diagonal `k` of `a²`, working out each mirrored pair of tiles once.
    #[inline(always)]
    pub fn add_square(&mut self, k: usize, a: &[Tile<L>]) {
        let (start, end) = diagonal(k, a.len());
        let pairs = (end - start) / 2;
        let mut half = Self::new();
        half.add_crosswise(&a[start..start + pairs], &a[end - pairs..end]);
        self.add_twice(&half);
        if k.is_multiple_of(2) {
            let middle = &a[k / 2..=k / 2];
            self.add_crosswise(middle, middle);
        }
    }

    /// Add `words` to the lowest columns.
    #[inline(always)]
    pub fn add_words<const N: usize>(&mut self, words: &[L; N]) {
        for i in 0..N {
            self.0[i] = self.0[i].add(words[i]);
        }
    }

    /// Add `q·m` for the tile `q` that makes the lowest tile zero, move on by a tile, and return `q`.
    ///
    /// `minus_inverse` is −1/m[0] modulo 2^BITS.
    #[inline(always)]
    pub fn cancel(&mut self, m: &Tile<L>, minus_inverse: L) -> Tile<L> {
        let mut q = [L::zero(); TILE];
        for i in 0..TILE {
            q[i] = L::zero().add_low(self.0[i], minus_inverse).limb();
            for j in 0..TILE {
                self.0[i + j] = self.0[i + j].add_low(q[i], m[j]);
                self.0[i + j + 1] = self.0[i + j + 1].add(L::zero().add_high(q[i], m[j]));
            }
            self.0[i + 1] = self.0[i + 1].add(self.0[i].carry());
        }
        self.advance();
        q
    }

    /// Carry out of the lowest tile, move on by a tile, and return its limbs.
    #[inline(always)]
    pub fn take(&mut self) -> Tile<L> {
        let mut limbs = [L::zero(); TILE];
        for i in 0..TILE {
            limbs[i] = self.0[i].limb();
            self.0[i + 1] = self.0[i + 1].add(self.0[i].carry());
        }
        self.advance();
        limbs
    }

    #[inline(always)]
    fn add_twice(&mut self, other: &Self) {
        self.add_words(&other.0);
        self.add_words(&other.0);
    }

    #[inline(always)]
    fn advance(&mut self) {
        for i in 0..TILE {
            (self.0[i], self.0[TILE + i]) = (self.0[TILE + i], L::zero());
        }
    }
}

/// Return the range of `i` with both `i` and `k − i` below `tiles`, for `k < 2·tiles`.
#[inline(always)]
fn diagonal(k: usize, tiles: usize) -> (usize, usize) {
    ((k + 1).saturating_sub(tiles), (k + 1).min(tiles))
}

/// Set `out = a·b + c`, with no reduction. `out` is twice as long as the others, so the result fits.
pub fn multiply_add<L: Lanes>(out: &mut [Tile<L>], a: &[Tile<L>], b: &[Tile<L>], c: &[Tile<L>]) {
    vectorised!(L, {
        let mut columns = Columns::new();
        for (k, out) in out.iter_mut().enumerate() {
            columns.add_product(k, a, b);
            if let Some(c) = c.get(k) {
                columns.add_words(c);
            }
            *out = columns.take();
        }
    })
}
