//! A table that all lanes share, from which each takes the entry that its secret index names.
//!
//! A lookup reads every word, whatever the indices. It goes strip by strip: a strip is the same few limbs of every
//! entry, so that what is chosen from it stays in registers.

use std::hint::black_box;

use zeroize::Zeroizing;

use crate::Lanes;

/// The number of words that a strip has for each entry.
pub const STRIP: usize = 8;
/// The most entries that [`scan`] serves.
const MAX_SCANNED: usize = 64;

pub struct Table {
    entries: usize,
    words: Zeroizing<Vec<u64>>,
}

impl Table {
    pub fn zeros<L: Lanes>(entries: usize, limbs: usize) -> Self {
        let entries = entries.next_multiple_of(L::ENTRIES_TOGETHER);
        Self { entries, words: Zeroizing::new(vec![0; Self::bytes::<L>(entries, limbs) / 8]) }
    }

    pub fn bytes<L: Lanes>(entries: usize, limbs: usize) -> usize {
        8 * STRIP * entries * limbs.div_ceil(strip_limbs::<L>())
    }

    /// Fill an entry, which is still zero, from one lane of `limbs`.
    pub fn set<L: Lanes>(&mut self, entry: usize, limbs: &[L], lane: usize) {
        for (limbs, strip) in limbs.chunks(strip_limbs::<L>()).zip(self.words.chunks_exact_mut(STRIP * self.entries)) {
            for (index, limb) in limbs.iter().enumerate() {
                let bit = L::place(entry, index);
                strip[bit / 64] |= limb.words()[lane] << (bit % 64);
            }
        }
    }

    #[inline(always)]
    pub fn select<L: Lanes>(&self, index: L, out: &mut [L]) {
        L::look_up(&self.words, self.entries, index, out);
    }
}

/// Return the number of limbs of an entry in each strip. A word holds one limb or two.
const fn strip_limbs<L: Lanes>() -> usize {
    STRIP * (64 / L::BITS)
}

/// Look up an entry on any lanes. The entries lie one after another, with one limb in each word.
#[inline(always)]
pub(crate) fn scan<L: Lanes>(words: &[u64], entries: usize, index: L, out: &mut [L]) {
    let mut masks = Zeroizing::new([L::zero(); MAX_SCANNED]);
    let masks = &mut masks[..entries];
    selection_masks(index, masks);

    for (out, strip) in out.chunks_mut(STRIP).zip(words.as_chunks::<STRIP>().0.chunks_exact(entries)) {
        let mut chosen = [L::zero(); STRIP];
        for (entry, mask) in strip.iter().zip(&*masks) {
            for (chosen, word) in chosen.iter_mut().zip(entry) {
                *chosen = chosen.or(L::splat(*word).and(*mask));
            }
        }
        for (out, chosen) in out.iter_mut().zip(chosen) {
            *out = chosen;
        }
    }
}

/// Set `masks[i]` to all ones in the lanes where `index` is `i`, and to zero in the others.
#[inline(always)]
pub fn selection_masks<L: Lanes>(index: L, masks: &mut [L]) {
    for (i, mask) in masks.iter_mut().enumerate() {
        let differs = index.sub(L::splat(i as u64)).limb().add(L::splat(L::LIMB_MASK)).carry();
        *mask = differs.sub(L::splat(1));
    }
    // An optimiser that knew these for masks could turn a scan into branches or masked loads.
    black_box(masks);
}
