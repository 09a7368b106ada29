//! Lim and Lee's comb, for a base g that all rows share.
//!
//! The exponent's bits are laid out in `TEETH` lines of `columns` each, and one column is one index into a table. The
//! columns are cut into blocks of `span`, each with its own table, so a power costs `columns` products and fewer than
//! `span` squarings. Entry `i` of block `b` is the product of g^(2^(t·columns + b·span)) over the set bits `t` of `i`.

use zeroize::Zeroizing;

use crate::lanes::Lanes;
use crate::limbs::{self, Number, TILE, Tile};
use crate::ring::Ring;
use crate::rows::Rows;

/// More teeth mean fewer products but longer scans, and the two balance about here.
const TEETH: usize = 6;
const ENTRIES: usize = 1 << TEETH;
/// The tables of one comb stay within a core's second-level cache.
const MAX_BYTES: usize = 256 << 10;
/// The words that a scan keeps in registers.
const STRIP: usize = 8;

/// The same `STRIP` words of every entry of one block.
type Strip = [[u64; STRIP]; ENTRIES];

pub struct Comb {
    columns: usize,
    span: usize,
    /// Block after block. One copy serves all lanes, with as many limbs to a word as fit.
    tables: Zeroizing<Vec<Strip>>,
}

impl Comb {
    /// The tables for exponents of `bits` bits.
    pub fn new<L: Lanes>(ring: &Ring<L>, base: Rows, bits: usize) -> Self {
        let strips = strips::<L>(ring.tiles());
        let columns = bits.div_ceil(TEETH).max(1);
        let span = columns.div_ceil((MAX_BYTES / (strips * size_of::<Strip>())).max(1));
        let blocks = columns.div_ceil(span);
        let scratch = &mut ring.scratch();

        // From here on each lane builds one block.
        let mut teeth = vec![vec![limbs::zeros::<L>(ring.tiles()); TEETH]; blocks.div_ceil(L::COUNT)];
        let mut power = ring.load(base, scratch);
        for position in 0..TEETH * columns {
            let (tooth, column) = (position / columns, position % columns);
            if column.is_multiple_of(span) {
                let (group, lane) = (column / span / L::COUNT, column / span % L::COUNT);
                for (to, from) in teeth[group][tooth].as_flattened_mut().iter_mut().zip(power.as_flattened()) {
                    to.words_mut()[lane] = from.words()[lane];
                }
            }
            ring.square(&mut power, scratch);
        }

        let mut tables = Zeroizing::new(vec![[[0; STRIP]; ENTRIES]; blocks * strips]);
        for (teeth, tables) in teeth.iter().zip(tables.chunks_mut(L::COUNT * strips)) {
            let mut entries: Vec<Number<L>> = vec![ring.one().clone()];
            for tooth in teeth {
                for i in 0..entries.len() {
                    let mut entry = entries[i].clone();
                    ring.multiply(&mut entry, tooth, scratch);
                    entries.push(entry);
                }
            }
            for (lane, table) in tables.chunks_exact_mut(strips).enumerate() {
                for (i, entry) in entries.iter().enumerate() {
                    for (word, limbs) in entry.as_flattened().chunks(limbs_per_word::<L>()).enumerate() {
                        table[word / STRIP][i][word % STRIP] =
                            limbs.iter().rev().fold(0, |word, limb| word << L::BITS | limb.words()[lane]);
                    }
                }
            }
        }
        Self { columns, span, tables }
    }

    pub fn span(&self) -> usize {
        self.span
    }

    /// The columns whose entries must be squared `position` more times.
    pub fn columns_at(&self, position: usize) -> impl Iterator<Item = usize> {
        (position..if position < self.span { self.columns } else { 0 }).step_by(self.span)
    }

    /// Set `out` to the entry that `column` of each lane's exponent names. Every lane reads the block's whole table.
    pub fn select<L: Lanes>(&self, exponents: Rows, column: usize, out: &mut [Tile<L>]) {
        let strips = strips::<L>(out.len());
        let table = &self.tables[column / self.span * strips..][..strips];
        L::vectorised(
            #[inline(always)]
            || {
                let mut index = L::zero();
                for tooth in (0..TEETH).rev() {
                    index = index.add(index).add(exponents.field(tooth * self.columns + column, 1));
                }
                let mut masks = Zeroizing::new([L::zero(); ENTRIES]);
                limbs::selection_masks(index, &mut *masks);

                for (out, strip) in out.as_flattened_mut().chunks_mut(STRIP * limbs_per_word::<L>()).zip(table) {
                    let mut chosen = [L::zero(); STRIP];
                    for (entry, mask) in strip.iter().zip(&*masks) {
                        for (chosen, word) in chosen.iter_mut().zip(entry) {
                            *chosen = chosen.or(L::splat(*word).and(*mask));
                        }
                    }
                    for (limbs, mut word) in out.chunks_exact_mut(limbs_per_word::<L>()).zip(chosen) {
                        for limb in limbs {
                            (*limb, word) = (word.limb(), word.carry());
                        }
                    }
                }
            },
        )
    }
}

/// 1 or 2, so it divides a tile.
const fn limbs_per_word<L: Lanes>() -> usize {
    64 / L::BITS
}

fn strips<L: Lanes>(tiles: usize) -> usize {
    (tiles * TILE).div_ceil(STRIP * limbs_per_word::<L>())
}
