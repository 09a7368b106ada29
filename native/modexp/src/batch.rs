//! Operations on whole batches, one vector of rows at a time.
//!
//! Which products are made, and which memory they touch, depends only on counts and widths.

use std::borrow::Cow;

use crate::comb::Comb;
use crate::lanes::Lanes;
use crate::limbs::{self, Number};
use crate::ring::{Ring, Scratch};
use crate::rows::Rows;
use crate::window::Windows;

pub type Pair<'a> = (Rows<'a>, Rows<'a>);

/// A ring, with the type of its lanes hidden. `out` is zero on entry, and holds rows of `width` bytes.
pub trait Batch: Send + Sync {
    /// Σ a·b over the terms.
    fn dot(&self, terms: &[Pair], out: &mut [u8], width: usize);

    /// factor · Π base^exponent over the powers, times a fixed base's power if this ring's `comb` is given.
    fn power_product(&self, factor: Rows, powers: &[Pair], fixed: Option<(&Comb, Rows)>, out: &mut [u8], width: usize);

    fn comb(&self, base: Rows, exponent_bits: usize) -> Comb;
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
                self.store(sum, out, width, scratch);
            }
        }
    }

    fn power_product(&self, factor: Rows, powers: &[Pair], fixed: Option<(&Comb, Rows)>, out: &mut [u8], width: usize) {
        let scratch = &mut self.scratch();
        let factor = Operand::new(self, factor, scratch);
        let mut entry = limbs::zeros(self.tiles());
        let lengths = powers.iter().map(|(_, exponents)| exponents.bits());
        let positions = lengths.chain(fixed.map(|(comb, _)| comb.span())).max().unwrap_or(0);

        for (group, out) in out.chunks_mut(L::COUNT * width).enumerate() {
            let row = group * L::COUNT;
            let powers: Vec<_> = powers
                .iter()
                .map(|(bases, exponents)| Windows::new(self, bases.skip(row), exponents.skip(row), scratch))
                .collect();

            // One chain of squarings serves every power.
            let mut product = None;
            for position in (0..positions).rev() {
                if let Some(product) = &mut product {
                    self.square(product, scratch);
                }
                for windows in powers.iter().filter(|windows| windows.starts_at(position)) {
                    windows.select(position, &mut entry);
                    include(self, &mut product, &entry, scratch);
                }
                if let Some((comb, exponents)) = fixed {
                    for column in comb.columns_at(position) {
                        comb.select(exponents.skip(row), column, &mut entry);
                        include(self, &mut product, &entry, scratch);
                    }
                }
            }

            let mut result = factor.at(self, group, scratch).into_owned();
            if let Some(product) = product {
                self.multiply(&mut result, &product, scratch);
            }
            self.store(result, out, width, scratch);
        }
    }

    fn comb(&self, base: Rows, exponent_bits: usize) -> Comb {
        Comb::new(self, base, exponent_bits)
    }
}

/// Multiply a running product, of which `None` is the empty one.
fn include<L: Lanes>(ring: &Ring<L>, product: &mut Option<Number<L>>, x: &Number<L>, scratch: &mut Scratch<L>) {
    match product {
        Some(product) => ring.multiply(product, x, scratch),
        None => *product = Some(x.clone()),
    }
}

/// A number that all rows share is loaded only once.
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
