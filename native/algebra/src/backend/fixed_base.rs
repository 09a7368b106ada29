//! Commitments x·g + ρ1·h1 + ρ2·h2 in constant time, with one table lookup and one addition for each digit.
//!
//! A scalar k has n digits b_i of w bits. Each stands for the odd number 2·b_i − (2^w − 1), so no digit is zero and a
//! table needs only the positive half. With F = G/4 for a generator G,
//!
//! ```text
//! k·G/2 = (2^(wn) − 1)·F + Σ (2·b_i − (2^w − 1))·2^(wi)·F
//! ```
//!
//! The sum is thus half of the commitment, which is what `encode_doubled` takes.

use curve25519_dalek::{RistrettoPoint, Scalar};
use lanes::table::Table;
use lanes::{Lanes, vectorised};
use zeroize::Zeroizing;

use super::coordinate::{Coordinate, bits, load_words};
use super::point::{Addend, Base, Point};
use super::{Encoded, encoding};
use crate::element::Element;
use crate::points::generators;

const SCALAR_BITS: usize = 253;

/// Return w. Wider digits mean fewer additions but longer lookups, and the two balance about here.
const fn digit_bits<L: Lanes>() -> usize {
    if L::COUNT == 1 { 5 } else { 6 }
}

pub struct Tables {
    /// For each generator and then each i, the odd multiples of 2^(wi)·F.
    digits: Vec<Table>,
    /// The sum of (2^(wn) − 1)·F over the generators.
    offset: Base,
}

impl Tables {
    pub fn new<L: Lanes, const N: usize>() -> Self {
        let (width, mut offset, mut units) = (digit_bits::<L>(), RistrettoPoint::default(), Vec::new());
        for generator in generators() {
            let mut unit = generator * Scalar::from(4u8).invert();
            offset -= unit;
            for _ in 0..SCALAR_BITS.div_ceil(width) {
                units.push(unit.compress().to_bytes());
                unit = (0..width).fold(unit, |unit, _| unit + unit);
            }
            offset += unit;
        }

        let decode = |points: &[Encoded]| encoding::decode::<L, N>(points).expect("dalek encoded these points");
        let mut digits: Vec<_> = units.iter().map(|_| Table::zeros::<L>(1 << (width - 1), 3 * N)).collect();
        for (unit, tables) in decode(&units).iter().zip(digits.chunks_mut(L::COUNT)) {
            let mut multiple = Point::identity();
            let multiples = std::iter::repeat_with(|| {
                multiple.add(unit);
                multiple
            });
            let odd: Vec<_> = multiples.take(1 << width).step_by(2).collect();
            for (entry, Addend(parts)) in Addend::from_points(&odd).into_iter().enumerate() {
                let limbs = parts.map(|part| part.0);
                tables.iter_mut().enumerate().for_each(|(lane, table)| table.set(entry, limbs.as_flattened(), lane));
            }
        }
        let mut bases = Vec::new();
        decode(&[offset.compress().to_bytes()])[0].store(&mut bases);
        Self { digits, offset: bases[0] }
    }

    /// Commit to a block of rows. The lanes must be those that the tables were built for.
    pub fn commit<L: Lanes, const N: usize>(&self, scalars: [&[Element]; 3], out: &mut [Encoded]) {
        vectorised!(L, {
            let (width, mut start) = (digit_bits::<L>(), Point::<L, N>::identity());
            start.add(&Addend::splat(&self.offset));
            let mut sums = Zeroizing::new(vec![start; out.len().div_ceil(L::COUNT)]);
            let mut entry = [[L::zero(); N]; 3];
            for (tables, scalars) in self.digits.chunks(self.digits.len() / 3).zip(scalars) {
                let vectors = scalars.chunks(L::COUNT).map(|some| load_words::<L>(some.iter().map(|k| k.words())));
                let vectors = Zeroizing::new(vectors.collect::<Vec<_>>());
                for (i, table) in tables.iter().enumerate() {
                    for (sum, words) in sums.iter_mut().zip(vectors.iter()) {
                        let digit = bits(words, i * width, width);
                        let negative = digit.shift_right(width - 1).sub(L::splat(1)).opaque();
                        table.select(digit.xor(negative).low_bits(width - 1), entry.as_flattened_mut());
                        let addend = Addend([Coordinate(entry[0]), Coordinate(entry[1]), Coordinate(entry[2])]);
                        *sum = sum.plus_addend(&addend.negated_where(negative));
                    }
                }
            }
            encoding::encode_doubled(&sums, out);
        })
    }
}
