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
//! | 4m | m  | 1.5m + 2 | an element times a constant             |
//! | R  | m  | 2m + 2   | one raw digit (so XY counts only once)  |
//!
//! `load` adds the last two, which is below 4m if m ≥ 8. For a smaller m, R ≥ 2^108 makes the third m + 2 and the
//! sum at most 3m + 2.

use std::mem;

use crate::columns::{self, Columns};
use crate::lanes::Lanes;
use crate::limbs::{self, Number, Tile};
use crate::montgomery::Montgomery;
use crate::rows::{self, Rows};

pub struct Ring<L: Lanes> {
    montgomery: Montgomery<L>,
    /// m², if that is the modulus.
    square: Option<Number<L>>,
    /// A number congruent to 1 − R modulo m, and at most m. Its lowest word may be 2^BITS.
    offset: Number<L>,
    /// The constants 1, R and R², with digits below m. They stand for 1/R, 1 and R.
    unit: Number<L>,
    one: Number<L>,
    radix: Number<L>,
}

/// Room for one thread's products.
pub struct Scratch<L: Lanes> {
    product: Number<L>,
    quotients: Number<L>,
}

impl<L: Lanes> Ring<L> {
    /// `modulus` is odd and at least 3.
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
        let one = times_radix(&montgomery, &unit);
        let radix = times_radix(&montgomery, &one);

        let mut minus_one = m.clone();
        minus_one[0][0].words_mut().iter_mut().for_each(|word| *word -= 1);
        let mut offset = times_radix(&montgomery, &minus_one);
        offset[0][0].words_mut().iter_mut().for_each(|word| *word += 1);

        Self { montgomery, square, offset, unit, one, radix }
    }

    /// The length of an element.
    pub fn tiles(&self) -> usize {
        self.one.len()
    }

    pub fn one(&self) -> &Number<L> {
        &self.one
    }

    pub fn scratch(&self) -> Scratch<L> {
        Scratch { product: limbs::zeros(self.tiles()), quotients: limbs::zeros(self.tiles()) }
    }

    /// `x *= y`.
    pub fn multiply(&self, x: &mut Number<L>, y: &[Tile<L>], scratch: &mut Scratch<L>) {
        let tiles = self.montgomery.tiles();
        let ((x0, x1), (y0, y1)) = (x.split_at(tiles), y.split_at(tiles));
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

    /// `x *= x`.
    pub fn square(&self, x: &mut Number<L>, scratch: &mut Scratch<L>) {
        let (x0, x1) = x.split_at(self.montgomery.tiles());
        self.reduce(
            scratch,
            #[inline(always)]
            move |k, columns| columns.add_square(k, x0),
            #[inline(always)]
            move |k, columns| columns.add_double_product(k, x0, x1),
        );
        mem::swap(x, &mut scratch.product);
    }

    /// `x += y`. It costs a product, which brings the sum back into range.
    pub fn add(&self, x: &mut Number<L>, y: &[Tile<L>], scratch: &mut Scratch<L>) {
        add_digits(x, y);
        self.multiply(x, &self.one, scratch);
    }

    /// The elements for numbers of any width, by Horner's rule in base R.
    pub fn load(&self, rows: Rows, scratch: &mut Scratch<L>) -> Number<L> {
        let step = self.montgomery.radix_bits();
        let load_chunk = |index: usize, scratch: &mut Scratch<L>| {
            let mut chunk = limbs::zeros(self.tiles());
            rows.read(index * step, &mut chunk[..self.montgomery.tiles()]);
            self.multiply(&mut chunk, &self.radix, scratch);
            chunk
        };

        let top = rows.bits().saturating_sub(1) / step;
        let mut x = load_chunk(top, scratch);
        for index in (0..top).rev() {
            self.multiply(&mut x, &self.radix, scratch);
            add_digits(&mut x, &load_chunk(index, scratch));
        }
        x
    }

    /// Write the least residues of `x` to `rows`, as `rows::write` does.
    pub fn store(&self, mut x: Number<L>, rows: &mut [u8], width: usize, scratch: &mut Scratch<L>) {
        // This leaves x0 ≤ m and x1 ≤ m + 1. Then x0 + x1·m ≤ m² + 2m < 2m², so one subtraction is enough.
        self.multiply(&mut x, &self.unit, scratch);
        let m = &self.montgomery.m;
        if self.square.is_some() {
            let (x0, x1) = x.split_at(m.len());
            columns::multiply_add(&mut scratch.product, x1, m, x0);
            mem::swap(&mut x, &mut scratch.product);
        }
        L::vectorised(
            #[inline(always)]
            || limbs::subtract_if_possible(&mut x, self.square.as_ref().unwrap_or(m)),
        );
        rows::write(&x, rows, width);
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

/// Each digit's sum is below R, so no carry passes from one digit to the next.
fn add_digits<L: Lanes>(x: &mut [Tile<L>], y: &[Tile<L>]) {
    L::vectorised(
        #[inline(always)]
        || limbs::add(x, y),
    )
}

/// `x·R` by doubling, for one or two digits in base m. The digits are below m before and after.
fn times_radix<L: Lanes>(montgomery: &Montgomery<L>, x: &Number<L>) -> Number<L> {
    let mut x = x.clone();
    L::vectorised(
        #[inline(always)]
        || {
            for _ in 0..montgomery.radix_bits() {
                let mut carry = L::zero();
                for digit in x.chunks_exact_mut(montgomery.tiles()) {
                    limbs::double(digit, carry);
                    carry = limbs::subtract_if_possible(digit, &montgomery.m);
                }
            }
        },
    );
    x
}
