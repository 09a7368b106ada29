//! Lim and Lee's comb, for a base g that all rows share.
//!
//! The exponent's bits are laid out in `teeth` lines of `columns` each, and one column is one index into a table. The
//! columns are cut into blocks of `span`, each with its own table, so a power costs `columns` products and fewer than
//! `span` squarings. Entry `i` of block `b` is the product of g^(2^(t·columns + b·span)) over the set bits `t` of `i`.
//!
//! Modulo m², if g has an inverse, an entry y0 + y1·m is *split* as y0·(1 + s·m), with the shift s = y1/y0 mod m. A
//! product with the one digit y0 saves a fifth, and the second factors multiply by adding their shifts.

use lanes::table::Table;
use lanes::{Lanes, vectorised};

use crate::limbs::{self, Number, TILE, Tile};
use crate::ring::{Ring, Scratch};
use crate::rows::Rows;

/// The tables of one comb stay within a core's second-level cache.
const MAX_BYTES: usize = 256 << 10;

/// Return the bits of an index. More bits mean fewer products but longer lookups, and the two balance about here.
const fn teeth<L: Lanes>() -> usize {
    if L::BITS < 32 { 8 } else { 6 }
}

pub struct Comb {
    columns: usize,
    span: usize,
    split: bool,
    blocks: Vec<Table>,
}

/// A power of g, and for a comb that is split, one digit that is its inverse modulo m.
#[derive(Clone)]
struct Power<L: Lanes> {
    value: Number<L>,
    inverse: Option<Number<L>>,
}

impl<L: Lanes> Power<L> {
    fn square(&mut self, ring: &Ring<L>, scratch: &mut Scratch<L>) {
        ring.square(&mut self.value, scratch);
        self.inverse = self.inverse.take().map(|inverse| ring.digit_product(&inverse, &inverse, scratch));
    }

    fn times(&self, other: &Self, ring: &Ring<L>, scratch: &mut Scratch<L>) -> Self {
        let mut value = self.value.clone();
        ring.multiply(&mut value, &other.value, scratch);
        let inverses = self.inverse.as_ref().zip(other.inverse.as_ref());
        Self { value, inverse: inverses.map(|(a, b)| ring.digit_product(a, b, scratch)) }
    }

    fn copy_lane(&mut self, other: &Self, lane: usize) {
        let inverses = self.inverse.as_mut().zip(other.inverse.as_ref());
        for (to, from) in [(&mut self.value, &other.value)].into_iter().chain(inverses) {
            limbs::copy_lane(to, from, lane);
        }
    }
}

impl Comb {
    /// Build the tables for exponents of `bits` bits. `inverse` is that of the base modulo m, if it has one.
    pub fn new<L: Lanes>(ring: &Ring<L>, base: Rows, inverse: Option<Rows>, bits: usize) -> Self {
        let (size, limbs) = (1 << teeth::<L>(), ring.tiles() * TILE);
        let columns = bits.div_ceil(teeth::<L>()).max(1);
        let span = columns.div_ceil((MAX_BYTES / Table::bytes::<L>(size, limbs)).max(1));
        let mut blocks: Vec<_> = (0..columns.div_ceil(span)).map(|_| Table::zeros::<L>(size, limbs)).collect();
        let scratch = &mut ring.scratch();

        let inverse = inverse.filter(|_| ring.is_squared()).map(|inverse| ring.load(inverse, scratch));
        let one = Power { value: ring.one().clone(), inverse: inverse.as_ref().map(|_| ring.one().clone()) };
        let mut power = Power { value: ring.load(base, scratch), inverse };

        // From here on each lane builds one block.
        let mut powers = vec![vec![one.clone(); teeth::<L>()]; blocks.len().div_ceil(L::COUNT)];
        for position in 0..=(teeth::<L>() - 1) * columns + (blocks.len() - 1) * span {
            let (tooth, column) = (position / columns, position % columns);
            if column.is_multiple_of(span) {
                powers[column / span / L::COUNT][tooth].copy_lane(&power, column / span % L::COUNT);
            }
            power.square(ring, scratch);
        }

        for (powers, blocks) in powers.iter().zip(blocks.chunks_mut(L::COUNT)) {
            let mut entries = vec![one.clone()];
            for tooth in powers {
                for i in 0..entries.len() {
                    entries.push(entries[i].times(tooth, ring, scratch));
                }
            }
            for (i, mut entry) in entries.into_iter().enumerate() {
                if let Some(inverse) = &entry.inverse {
                    ring.split(&mut entry.value, inverse, scratch);
                }
                for (lane, block) in blocks.iter_mut().enumerate() {
                    block.set(i, entry.value.as_flattened(), lane);
                }
            }
        }
        Self { columns, span, split: one.inverse.is_some(), blocks }
    }

    pub fn span(&self) -> usize {
        self.span
    }

    pub fn is_split(&self) -> bool {
        self.split
    }

    /// Allocate the sum of a power's shifts, each of which is below R and doubles with every later squaring.
    pub fn shifts<L: Lanes>(&self, ring: &Ring<L>) -> Number<L> {
        let growth = self.span + self.blocks.len().ilog2() as usize + 1;
        limbs::zeros(ring.digit_tiles() + growth.div_ceil(TILE * L::BITS))
    }

    /// Return the columns whose entries must be squared `position` more times.
    pub fn columns_at(&self, position: usize) -> impl Iterator<Item = usize> {
        (position..if position < self.span { self.columns } else { 0 }).step_by(self.span)
    }

    /// Set `out` to the entry that `column` of each lane's exponent names. Every lane reads the block's whole table.
    pub fn select<L: Lanes>(&self, exponents: Rows, column: usize, out: &mut [Tile<L>]) {
        vectorised!(L, {
            let mut index = L::zero();
            for tooth in (0..teeth::<L>()).rev() {
                index = index.add(index).add(exponents.field(tooth * self.columns + column, 1));
            }
            self.blocks[column / self.span].select(index, out.as_flattened_mut());
        })
    }
}
