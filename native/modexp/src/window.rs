//! Fixed windows, for a base that differs from lane to lane.

use lanes::{Lanes, vectorised};
use zeroize::Zeroizing;

use crate::limbs::{self, Number, TILE, Tile};
use crate::ring::{Ring, Scratch};
use crate::rows::Rows;

const MAX_WIDTH: usize = 5;

/// The small powers of a base, and the exponents that choose among them.
pub struct Windows<'a, L: Lanes> {
    exponents: Rows<'a>,
    width: usize,
    /// Tile `t` of base^`i` is at `t·2^width + i`, in the order of a scan.
    table: Number<L>,
}

impl<'a, L: Lanes> Windows<'a, L> {
    pub fn new(ring: &Ring<L>, bases: Rows, exponents: Rows<'a>, scratch: &mut Scratch<L>) -> Self {
        let width = if exponents.bits() <= 512 { 4 } else { MAX_WIDTH };
        let entries = 1 << width;
        let mut table = limbs::zeros(entries * ring.tiles());

        let base = ring.load(bases, scratch);
        let mut power = ring.one().clone();
        for i in 0..entries {
            match i {
                0 => {}
                1 => power.copy_from_slice(&base),
                _ if i % 2 == 1 => ring.multiply(&mut power, &base, scratch),
                _ => {
                    for (tile, stored) in power.iter_mut().zip(table.chunks_exact(entries)) {
                        *tile = stored[i / 2];
                    }
                    ring.square(&mut power, scratch);
                }
            }
            for (tile, stored) in power.iter().zip(table.chunks_exact_mut(entries)) {
                stored[i] = *tile;
            }
        }
        Self { exponents, width, table }
    }

    /// Return whether a window has its lowest bit at `position`.
    pub fn starts_at(&self, position: usize) -> bool {
        position < self.exponents.bits() && position.is_multiple_of(self.width)
    }

    /// Set `out` to the base raised to the window at `position`. Every lane reads the whole table.
    pub fn select(&self, position: usize, out: &mut [Tile<L>]) {
        vectorised!(L, {
            let mut masks = Zeroizing::new([L::zero(); 1 << MAX_WIDTH]);
            let masks = &mut masks[..1 << self.width];
            lanes::table::selection_masks(self.exponents.field(position, self.width), masks);
            for (out, stored) in out.iter_mut().zip(self.table.chunks_exact(masks.len())) {
                let mut chosen = [L::zero(); TILE];
                for (entry, mask) in stored.iter().zip(&*masks) {
                    for (chosen, limb) in chosen.iter_mut().zip(entry) {
                        *chosen = chosen.or(limb.and(*mask));
                    }
                }
                *out = chosen;
            }
        })
    }
}
