//! The integers modulo m or m², in Montgomery form: x is held as x·R.
//!
//! Modulo m² an element is two digits, x0 + x1·m, and is only ever reduced by m. If x0·y0 + q·m = z0·R, then
//!
//! ```text
//! x·y/R = z0 + m·(x0·y1 + x1·y0 − q)/R   (mod m²)
//! ```
//!
//! and the second digit matters only modulo m. In products of m's length, a product costs 5 and a square 3.5, where
//! reducing by m² would cost 8 and 6. To stay positive, −q is added as (R − 1 − q) + (1 − R mod m), at most R + m.
//!
//! # Range
//!
//! Every digit of an element is below 4m. When the digits of one operand are below X and those of the other below Y,
//! a product has z0 < XY/R + m and z1 < 2XY/R + m + 1 + m/R. With R ≥ 16m, both digits are below:
//!
//! | X  | Y  |          | used for                                |
//! |----|----|----------|-----------------------------------------|
//! | 4m | 4m | 3m + 2   | two elements                            |
//! | 8m | m  | 2m + 2   | a sum of two elements, times a constant |
//!
//! `load` multiplies a first digit below R and a second below 4m by a constant, which gives less than 2.25m + 2.

use std::mem;

use lanes::{Lanes, vectorised};

use crate::columns::{self, Columns};
use crate::limbs::{self, Number, TILE, Tile};
use crate::meter::Counter;
use crate::montgomery::Montgomery;
use crate::rows::{self, Rows};

pub struct Ring<L: Lanes> {
    montgomery: Montgomery<L>,
    /// m², if that is the modulus.
    square: Option<Number<L>>,
    /// A number congruent to 1 − R modulo m, and at most m. Its lowest word may be 2^BITS.
    offset: Number<L>,
    /// The constants 1, R, R²/2 and R², with digits below m. They stand for 1/R, 1, R/2 and R.
    unit: Number<L>,
    one: Number<L>,
    half_radix: Number<L>,
    radix: Number<L>,
}

/// Working memory for one thread's products.
pub struct Scratch<L: Lanes> {
    product: Number<L>,
    quotients: Number<L>,
    counter: Counter,
}

impl<L: Lanes> Ring<L> {
    /// The caller must ensure that `modulus` is odd and at least 3.
    pub fn new(modulus: &[u8], squared: bool) -> Self {
        let montgomery = Montgomery::<L>::new(modulus);
        let (m, tiles) = (&montgomery.m, montgomery.tiles());

        let square = squared.then(|| {
            let mut square = limbs::zeros(2 * tiles);
            columns::multiply_add(&mut square, m, m, &[]);
            square
        });

        let mut unit = limbs::zeros::<L>(if squared { 2 * tiles } else { tiles });
        unit[0][0].words_mut().fill(1);
        let bits = montgomery.radix_bits();
        let one = doubled(&montgomery, &unit, bits);
        let half_radix = doubled(&montgomery, &one, bits - 1);
        let radix = doubled(&montgomery, &half_radix, 1);

        let mut minus_one = m.clone();
        minus_one[0][0].words_mut().iter_mut().for_each(|word| *word -= 1);
        let mut offset = doubled(&montgomery, &minus_one, bits);
        offset[0][0].words_mut().iter_mut().for_each(|word| *word += 1);

        Self { montgomery, square, offset, unit, one, half_radix, radix }
    }

    /// Return the length of an element.
    pub fn tiles(&self) -> usize {
        self.one.len()
    }

    pub fn digit_tiles(&self) -> usize {
        self.montgomery.tiles()
    }

    pub fn is_squared(&self) -> bool {
        self.square.is_some()
    }

    pub fn one(&self) -> &Number<L> {
        &self.one
    }

    pub fn scratch(&self) -> Scratch<L> {
        Scratch {
            product: limbs::zeros(self.tiles()),
            quotients: limbs::zeros(self.tiles()),
            counter: Counter::default(),
        }
    }

    /// Set `x *= y`.
    pub fn multiply(&self, x: &mut Number<L>, y: &[Tile<L>], scratch: &mut Scratch<L>) {
        let tiles = self.montgomery.tiles();
        let ((x0, x1), (y0, y1)) = (x.split_at(tiles), y.split_at(tiles));
        self.count(scratch, if self.is_squared() { 10 } else { 4 });
        self.reduce(
            scratch,
            #[inline(always)]
            move |k, columns| columns.add_product(k, x0, y0),
            #[inline(always)]
            move |k, columns| {
                columns.add_product(k, x0, y1);
                columns.add_product(k, x1, y0);
            },
        );
        mem::swap(x, &mut scratch.product);
    }

    /// Set `x *= y0`, where the second digit of the factor is zero. That costs 4 products of m's length.
    pub fn multiply_by_digit(&self, x: &mut Number<L>, y0: &[Tile<L>], scratch: &mut Scratch<L>) {
        let (x0, x1) = x.split_at(self.digit_tiles());
        self.count(scratch, if self.is_squared() { 8 } else { 4 });
        self.reduce(
            scratch,
            #[inline(always)]
            move |k, columns| columns.add_product(k, x0, y0),
            #[inline(always)]
            move |k, columns| columns.add_product(k, x1, y0),
        );
        mem::swap(x, &mut scratch.product);
    }

    /// Set `x *= x`.
    pub fn square(&self, x: &mut Number<L>, scratch: &mut Scratch<L>) {
        let (x0, x1) = x.split_at(self.digit_tiles());
        self.count(scratch, if self.is_squared() { 7 } else { 3 });
        self.reduce(
            scratch,
            #[inline(always)]
            move |k, columns| columns.add_square(k, x0),
            #[inline(always)]
            move |k, columns| columns.add_double_product(k, x0, x1),
        );
        mem::swap(x, &mut scratch.product);
    }

    /// Set `x += y`. It costs a product, which brings the sum back into range.
    pub fn add(&self, x: &mut Number<L>, y: &[Tile<L>], scratch: &mut Scratch<L>) {
        add_digits(x, y);
        self.multiply(x, &self.one, scratch);
    }

    /// Convert numbers of any width to elements, by Horner's rule in base R/2. The last step multiplies by R instead.
    pub fn load(&self, rows: Rows, scratch: &mut Scratch<L>) -> Number<L> {
        let step = self.montgomery.radix_bits() - 1;
        let (mut x, mut chunk) = (limbs::zeros(self.tiles()), limbs::zeros::<L>(self.digit_tiles()));
        for index in (0..rows.bits().div_ceil(step)).rev() {
            rows.read(index * step, &mut chunk);
            chunk[self.digit_tiles() - 1][TILE - 1].words_mut().iter_mut().for_each(|word| *word &= L::LIMB_MASK >> 1);
            add_digits(&mut x, &chunk);
            self.multiply(&mut x, if index == 0 { &self.radix } else { &self.half_radix }, scratch);
        }
        x
    }

    /// Return a·b/R modulo m, of the first digits alone.
    pub fn digit_product(&self, a: &[Tile<L>], b: &[Tile<L>], scratch: &mut Scratch<L>) -> Number<L> {
        let tiles = self.digit_tiles();
        let (mut z, a, b) = (limbs::zeros(tiles), &a[..tiles], &b[..tiles]);
        self.count(scratch, 4);
        self.montgomery.reduce(
            &mut z,
            &mut scratch.quotients,
            #[inline(always)]
            move |k, columns| columns.add_product(k, a, b),
        );
        z
    }

    /// Replace x1 by the shift x1/x0 modulo m, given an element whose first digit is the inverse of `x` modulo m.
    pub fn split(&self, x: &mut [Tile<L>], inverse: &[Tile<L>], scratch: &mut Scratch<L>) {
        let x1 = &mut x[self.digit_tiles()..];
        let shift = self.digit_product(&self.digit_product(x1, inverse, scratch), &self.unit, scratch);
        x1.copy_from_slice(&shift);
    }

    /// Return the digits (1, s mod m), for a plain number s of any length, by Horner's rule in base R.
    fn shifted_unit(&self, shift: &[Tile<L>], scratch: &mut Scratch<L>) -> Number<L> {
        let tiles = self.digit_tiles();
        let mut unit = self.unit.clone();
        for chunk in shift.chunks(tiles).rev() {
            let mut padded = limbs::zeros(tiles);
            padded[..chunk.len()].copy_from_slice(chunk);
            let mut sum = self.digit_product(&padded, &self.one, scratch);
            add_digits(&mut sum, &self.digit_product(&unit[tiles..], &self.radix, scratch));
            unit[tiles..].copy_from_slice(&sum);
        }
        unit
    }

    /// Write the least residues of x·(1 + shift·m) to `rows`, as `rows::write` does. Modulo m, `shift` is empty.
    pub fn store(&self, mut x: Number<L>, shift: &[Tile<L>], rows: &mut [u8], width: usize, scratch: &mut Scratch<L>) {
        // The shift's digit is below 3.25m, which leaves x0 ≤ m and x1 < 1.82m + 2, or x1 ≤ m + 1 if m is below 2^50.
        // Then x0 + x1·m < 2m², so one subtraction is enough.
        let unit = self.shifted_unit(shift, scratch);
        self.multiply(&mut x, &unit, scratch);
        let m = &self.montgomery.m;
        if self.square.is_some() {
            let (x0, x1) = x.split_at(m.len());
            columns::multiply_add(&mut scratch.product, x1, m, x0);
            self.count(scratch, 2);
            mem::swap(&mut x, &mut scratch.product);
        }
        vectorised!(L, limbs::subtract_if_possible(&mut x, self.square.as_ref().unwrap_or(m)));
        rows::write(x.as_flattened(), rows, width);
    }

    /// Count half-products of m's length.
    fn count(&self, scratch: &mut Scratch<L>, halves: usize) {
        scratch.counter.0 += halves * (self.digit_tiles() * TILE).pow(2) / 2;
    }

    /// Set `scratch.product`, given the diagonals of x0·y0 and of x0·y1 + x1·y0.
    #[inline(always)]
    fn reduce(
        &self,
        scratch: &mut Scratch<L>,
        low: impl Fn(usize, &mut Columns<L>),
        cross: impl Fn(usize, &mut Columns<L>),
    ) {
        let tiles = self.montgomery.tiles();
        let ((z0, z1), (q0, q1)) = (scratch.product.split_at_mut(tiles), scratch.quotients.split_at_mut(tiles));
        self.montgomery.reduce(z0, q0, low);
        if self.square.is_some() {
            let (q0, offset) = (&q0[..], &self.offset[..]);
            self.montgomery.reduce(
                z1,
                q1,
                #[inline(always)]
                move |k, columns| {
                    cross(k, columns);
                    if let Some([a, b, c, d]) = q0.get(k) {
                        columns.add_words(&[a.complement(), b.complement(), c.complement(), d.complement()]);
                        columns.add_words(&offset[k]);
                    }
                },
            );
        }
    }
}

/// Set `x += y`. Each digit's sum must be below R, so that no carry passes from one digit to the next.
pub fn add_digits<L: Lanes>(x: &mut [Tile<L>], y: &[Tile<L>]) {
    vectorised!(L, limbs::add(x, y))
}

/// Return `x·2^times`, for one or two digits in base m. The digits are below m before and after.
fn doubled<L: Lanes>(montgomery: &Montgomery<L>, x: &Number<L>, times: usize) -> Number<L> {
    let mut x = x.clone();
    vectorised!(L, {
        for _ in 0..times {
            let mut carry = L::zero();
            for digit in x.chunks_exact_mut(montgomery.tiles()) {
                limbs::double(digit, carry);
                carry = limbs::subtract_if_possible(digit, &montgomery.m);
            }
        }
    });
    x
}
