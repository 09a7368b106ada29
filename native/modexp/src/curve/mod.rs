//! Sums of ristretto255 points and of secret multiples of fixed ones, one row to a vector lane, from bytes to bytes.
//!
//! A scalar is cut into signed digits of `DIGIT_BITS` bits. Each place has a table of its multiples from 0 to `HALF`, so
//! a multiple takes one lookup and one addition a digit, and no doubling.

mod field;
mod point;

use std::marker::PhantomData;

use zeroize::Zeroizing;

use crate::lanes::Lanes;
use crate::rows::Rows;
use crate::table::Table;
pub use point::ENCODED_BYTES;
use point::{Addend, Point};

pub const DIGIT_BITS: usize = 5;
/// Enough for a scalar below 2^254.
pub const PLACES: usize = 51;
const HALF: usize = 1 << (DIGIT_BITS - 1);
/// For one generator: each of its places times 0, then each times 1, and so on to `HALF`.
pub const MULTIPLES_BYTES: usize = (HALF + 1) * PLACES * ENCODED_BYTES;

/// Some generators' tables, with the type of their lanes hidden. `out` is zero on entry.
pub trait Group: Send + Sync {
    /// Σ scalar·generator, row by row, in constant time.
    fn combine(&self, scalars: &[Rows], out: &mut [u8]);

    /// Σ term, row by row. `None` if some row is not a point.
    fn sum(&self, terms: &[Rows], out: &mut [u8]) -> Option<()>;
}

pub struct Tables<L, const N: usize> {
    /// By generator and place.
    tables: Vec<[Table; PLACES]>,
    lanes: PhantomData<L>,
}

impl<L: Lanes, const N: usize> Tables<L, N> {
    /// `None` unless all the generators' `multiples` are points.
    pub fn new(multiples: &[Rows]) -> Option<Self> {
        let of_generator = |rows: &Rows| {
            let mut places = std::array::from_fn(|_| Table::zeros::<L>(HALF + 1, 3 * N));
            let count = MULTIPLES_BYTES / ENCODED_BYTES;
            for first in (0..count).step_by(L::COUNT) {
                let addend = point::decode::<L, N>(rows.skip(first))?;
                for (lane, row) in (first..count).take(L::COUNT).enumerate() {
                    places[row % PLACES].set(row / PLACES, addend.0.as_flattened(), lane);
                }
            }
            Some(places)
        };
        Some(Self { tables: multiples.iter().map(of_generator).collect::<Option<_>>()?, lanes: PhantomData })
    }

    fn add_multiple(sum: &mut Point<L, N>, places: &[Table], scalars: Rows) {
        L::vectorised(
            #[inline(always)]
            || {
                let mut borrowed = Zeroizing::new(L::zero());
                let mut entry = Addend([[L::zero(); N]; 3]);
                for (place, table) in places.iter().enumerate() {
                    // A digit above HALF stands for itself less 2·HALF, and the next place makes up for that.
                    let digit = scalars.field::<L>(place * DIGIT_BITS, DIGIT_BITS).add(*borrowed);
                    *borrowed = digit.add(L::splat(L::LIMB_MASK - HALF as u64)).carry();
                    let negative = std::hint::black_box(L::zero().sub(*borrowed));
                    let size = digit.add(L::splat(2 * HALF as u64).sub(digit).sub(digit).and(negative));
                    table.select(size, entry.0.as_flattened_mut());
                    sum.add(&entry.negated(negative));
                }
            },
        )
    }
}

impl<L: Lanes, const N: usize> Group for Tables<L, N> {
    fn combine(&self, scalars: &[Rows], out: &mut [u8]) {
        for (group, out) in out.chunks_mut(L::COUNT * ENCODED_BYTES).enumerate() {
            let mut sum = Point::identity();
            for (places, scalars) in self.tables.iter().zip(scalars) {
                Self::add_multiple(&mut sum, places, scalars.skip(group * L::COUNT));
            }
            sum.encode(out);
        }
    }

    fn sum(&self, terms: &[Rows], out: &mut [u8]) -> Option<()> {
        for (group, out) in out.chunks_mut(L::COUNT * ENCODED_BYTES).enumerate() {
            let mut sum = Point::<L, N>::identity();
            for term in terms {
                sum.add(&point::decode(term.skip(group * L::COUNT))?);
            }
            sum.encode(out);
        }
        Some(())
    }
}
