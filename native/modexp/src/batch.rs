//! Operations on whole batches, one vector of rows at a time.
//!
//! Which products are made, and which memory they touch, depends only on counts and widths.

use std::borrow::Cow;

use lanes::{Lanes, vectorised};

use crate::comb::Comb;
use crate::limbs::{self, Number, TILE};
use crate::ring::{self, Ring, Scratch};
use crate::rows::Rows;
use crate::window::Windows;

pub type Pair<'a> = (Rows<'a>, Rows<'a>);

/// The terms of factor · (1 + shift·m) · Π base^exponent over the powers, times a power of a comb's base.
pub struct Powers<'a> {
    pub factor: Option<Rows<'a>>,
    pub shift: Option<Rows<'a>>,
    pub powers: Vec<Pair<'a>>,
    pub fixed: Option<(&'a Comb, Rows<'a>)>,
}

/// A ring, with the type of its lanes hidden. `out` is zero on entry, and holds rows of `width` bytes.
pub trait Batch: Send + Sync {
    /// Write Σ a·b over the terms.
    fn dot(&self, terms: &[Pair], out: &mut [u8], width: usize);

    /// Write a few rows, at most `MAX_LANES`, whose product is that of `count` rows. Return how many.
    fn product(&self, rows: Rows, count: usize, out: &mut [u8], width: usize) -> usize;

    fn power_product(&self, terms: &Powers, out: &mut [u8], width: usize);

    fn comb(&self, base: Rows, inverse: Option<Rows>, exponent_bits: usize) -> Comb;
}

impl<L: Lanes> Batch for Ring<L> {
    fn dot(&self, terms: &[Pair], out: &mut [u8], width: usize) {
        let scratch = &mut self.scratch();
        let terms: Vec<_> =
            terms.iter().map(|&(a, b)| (Operand::new(self, a, scratch), Operand::new(self, b, scratch))).collect();

        for (group, out) in out.chunks_mut(L::COUNT * width).enumerate() {
            let mut sum: Option<Number<L>> = None;
            for (a, b) in &terms {
                let mut product = a.at(self, group, scratch).into_owned();
                self.multiply(&mut product, &b.at(self, group, scratch), scratch);
                if let Some(earlier) = &sum {
                    self.add(&mut product, earlier, scratch);
                }
                sum = Some(product);
            }
            if let Some(sum) = sum {
                self.store(sum, &[], out, width, scratch);
            }
        }
    }

    fn product(&self, rows: Rows, count: usize, out: &mut [u8], width: usize) -> usize {
        let scratch = &mut self.scratch();
        let mut product = self.one().clone();
        for row in (0..count).step_by(L::COUNT) {
            let mut factor = self.load(rows.skip(row), scratch);
            for spare in count - row..L::COUNT {
                limbs::copy_lane(&mut factor, self.one(), spare);
            }
            self.multiply(&mut product, &factor, scratch);
        }
        self.store(product, &[], &mut out[..L::COUNT * width], width, scratch);
        L::COUNT
    }

    fn power_product(&self, terms: &Powers, out: &mut [u8], width: usize) {
        let scratch = &mut self.scratch();
        let factor = terms.factor.map(|factor| Operand::new(self, factor, scratch));
        for (group, out) in out.chunks_mut(L::COUNT * width).enumerate() {
            let row = group * L::COUNT;
            let (mut product, mut shifts) = chain(self, terms, row, scratch);
            if let Some(factor) = &factor {
                include(self, &mut product, &factor.at(self, group, scratch), scratch);
            }
            if let Some(given) = terms.shift.filter(|_| self.is_squared()) {
                let mut sum = limbs::zeros(shifts.len().max(given.bits().div_ceil(TILE * L::BITS)) + 1);
                given.skip(row).read(0, &mut sum);
                ring::add_digits(&mut sum, &shifts);
                shifts = sum;
            }
            self.store(product.unwrap_or_else(|| self.one().clone()), &shifts, out, width, scratch);
        }
    }

    fn comb(&self, base: Rows, inverse: Option<Rows>, exponent_bits: usize) -> Comb {
        Comb::new(self, base, inverse, exponent_bits)
    }
}

/// Multiply the powers from `row` on, with one chain of squarings. Also return the shift that a split comb leaves.
fn chain<L: Lanes>(
    ring: &Ring<L>,
    terms: &Powers,
    row: usize,
    scratch: &mut Scratch<L>,
) -> (Option<Number<L>>, Number<L>) {
    let lengths = terms.powers.iter().map(|(_, exponents)| exponents.bits());
    let positions = lengths.chain(terms.fixed.map(|(comb, _)| comb.span())).max().unwrap_or(0);
    let powers = terms.powers.iter();
    let powers: Vec<_> =
        powers.map(|(bases, exponents)| Windows::new(ring, bases.skip(row), exponents.skip(row), scratch)).collect();
    let split = terms.fixed.map(|(comb, _)| comb).filter(|comb| comb.is_split());

    let mut shifts = split.map_or_else(|| limbs::zeros(0), |comb| comb.shifts(ring));
    let (mut product, mut entry) = (None, limbs::zeros(ring.tiles()));
    for position in (0..positions).rev() {
        if let Some(product) = &mut product {
            ring.square(product, scratch);
        }
        for windows in powers.iter().filter(|windows| windows.starts_at(position)) {
            windows.select(position, &mut entry);
            include(ring, &mut product, &entry, scratch);
        }
        let Some((comb, exponents)) = terms.fixed.filter(|(comb, _)| position < comb.span()) else { continue };
        vectorised!(L, limbs::double(&mut shifts, L::zero()));
        for column in comb.columns_at(position) {
            comb.select(exponents.skip(row), column, &mut entry);
            if comb.is_split() {
                let (digit, shift) = entry.split_at(ring.digit_tiles());
                ring.multiply_by_digit(product.get_or_insert_with(|| ring.one().clone()), digit, scratch);
                ring::add_digits(&mut shifts, shift);
            } else {
                include(ring, &mut product, &entry, scratch);
            }
        }
    }
    (product, shifts)
}

/// Multiply a running product by `x`. `None` is the empty product.
fn include<L: Lanes>(ring: &Ring<L>, product: &mut Option<Number<L>>, x: &Number<L>, scratch: &mut Scratch<L>) {
    match product {
        Some(product) => ring.multiply(product, x, scratch),
        None => *product = Some(x.clone()),
    }
}

/// An operand of a batch. A number that all rows share is loaded only once.
enum Operand<'a, L: Lanes> {
    Shared(Number<L>),
    Varying(Rows<'a>),
}

impl<'a, L: Lanes> Operand<'a, L> {
    fn new(ring: &Ring<L>, rows: Rows<'a>, scratch: &mut Scratch<L>) -> Self {
        if rows.is_single() { Self::Shared(ring.load(rows, scratch)) } else { Self::Varying(rows) }
    }

    fn at(&self, ring: &Ring<L>, group: usize, scratch: &mut Scratch<L>) -> Cow<'_, Number<L>> {
        match self {
            Self::Shared(element) => Cow::Borrowed(element),
            Self::Varying(rows) => Cow::Owned(ring.load(rows.skip(group * L::COUNT), scratch)),
        }
    }
}
