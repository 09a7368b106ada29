//! Batches as Python holds them: little-endian numbers of one width, end to end.
//!
//! Positions and widths are public. Nothing here branches on a number's bits, or indexes by them.

use lanes::Lanes;

use crate::limbs::Tile;

/// A view that starts at some row of a batch. Lane `i` reads the `i`th row from there.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    data: &'a [u8],
    width: usize,
}

impl<'a> Rows<'a> {
    /// View `count` rows, or a single one that stands for them all.
    pub fn new(data: &'a [u8], width: usize, count: usize) -> Option<Self> {
        (data.len() == width || Some(data.len()) == width.checked_mul(count)).then_some(Self { data, width })
    }

    pub fn single(data: &'a [u8]) -> Self {
        Self { data, width: data.len() }
    }

    pub fn is_single(self) -> bool {
        self.data.len() == self.width
    }

    pub fn bits(self) -> usize {
        8 * self.width
    }

    /// Return the view from `row` on. The last row repeats endlessly, which fills the spare lanes at a batch's end.
    #[inline(always)]
    pub fn skip(self, row: usize) -> Self {
        Self { data: &self.data[(row * self.width).min(self.data.len() - self.width)..], ..self }
    }

    /// Read `count` bits (at most 56) into each lane, from position `offset` on. Bits beyond the width are zero.
    #[inline(always)]
    pub fn field<L: Lanes>(self, offset: usize, count: usize) -> L {
        let mut field = L::default();
        for (lane, word) in field.words_mut().iter_mut().enumerate() {
            *word = read(&self.skip(lane).data[..self.width], offset, count);
        }
        field
    }

    /// Fill `number` with the bits from position `offset` on.
    pub fn read<L: Lanes>(self, offset: usize, number: &mut [Tile<L>]) {
        for lane in 0..L::COUNT {
            let row = &self.skip(lane).data[..self.width];
            for (index, limb) in number.as_flattened_mut().iter_mut().enumerate() {
                limb.words_mut()[lane] = read(row, offset + index * L::BITS, L::BITS);
            }
        }
    }
}

#[inline(always)]
fn read(row: &[u8], offset: usize, count: usize) -> u64 {
    let rest = row.get(offset / 8..).unwrap_or_default();
    let word = match rest.first_chunk() {
        Some(bytes) => u64::from_le_bytes(*bytes),
        None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    (word >> (offset % 8)) & ((1 << count) - 1)
}

/// Write lane `i` of `number` to row `i` of `rows`, which must be zero, wide enough, and at most one a lane.
pub fn write<L: Lanes>(number: &[L], rows: &mut [u8], width: usize) {
    for (lane, row) in rows.chunks_exact_mut(width).enumerate() {
        let mut words = row.chunks_mut(8);
        let mut emit = |pending: u128| {
            if let Some(bytes) = words.next() {
                bytes.copy_from_slice(&pending.to_le_bytes()[..bytes.len()]);
            }
        };
        let (mut pending, mut held) = (0, 0);
        for limb in number {
            pending |= u128::from(limb.words()[lane]) << held;
            held += L::BITS;
            if held >= 64 {
                emit(pending);
                (pending, held) = (pending >> 64, held - 64);
            }
        }
        emit(pending);
    }
}
