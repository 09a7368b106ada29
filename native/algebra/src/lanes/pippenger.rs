//! Σ scalar·point by Pippenger's buckets, with lane k working on the k-th 64-bit word of every scalar.
//!
//! All lanes add the same point at the same time, each to a bucket of its own, so no two ever meet in one bucket.

use super::curve::{Addends, Base, Bucket, Extended};
use super::words::{Words, prefetch, vectorised};

/// How many terms ahead a bucket is asked for.
const LOOKAHEAD: usize = 2;

/// The bits `start..start + width` of a word.
#[derive(Clone, Copy)]
struct Window {
    start: usize,
    width: usize,
}

/// The cheapest way to cut a word. A term costs 7 products in each window, and a bucket 20.
fn windows(terms: usize) -> Vec<Window> {
    let cut = |count: usize| {
        (0..count).map(move |k| Window { start: 64 * k / count, width: 64 * (k + 1) / count - 64 * k / count })
    };
    let cost = |&count: &usize| cut(count).map(|window| 7 * terms + (10 << window.width)).sum::<usize>();
    cut((5..=21).min_by_key(cost).expect("the range is not empty")).collect()
}

/// Four points S_k with Σ scalar·point = Σ 2^(64k)·S_k. The scalars must be below 2^253.
pub fn vartime_word_sums(mut terms: Vec<(&Base, [u64; 4])>) -> Extended {
    let windows = windows(terms.len());

    // With half its range added to every window, a window less that half is a signed digit, and needs no carry. The top
    // window has three bits or more, so the sum stays below 2^256.
    let halves: u64 = windows.iter().map(|window| 1 << (window.start + window.width - 1)).sum();
    for (_, scalar) in &mut terms {
        let mut carry = 0;
        for word in scalar {
            let sum = u128::from(*word) + u128::from(halves) + carry;
            (*word, carry) = (sum as u64, sum >> 64);
        }
    }

    windows.iter().rev().fold(Extended::IDENTITY, |higher, &window| {
        (0..window.width).fold(higher, |sum, _| sum.plus(&sum)).plus(&window_sums(&terms, window))
    })
}

/// Σ digit·point in each lane.
fn window_sums(terms: &[(&Base, [u64; 4])], Window { start, width }: Window) -> Extended {
    let half = 1 << (width - 1);
    let digit = |word: u64| (word >> start & ((1 << width) - 1)) as isize - half;
    // Bucket 0 takes the points whose digit is 0, and is never read.
    let mut lanes = [(); 4].map(|()| vec![Bucket::EMPTY; half as usize + 1]);
    let [a, b, c, d] = &mut lanes;
    vectorised(
        #[inline(always)]
        || {
            for (position, (base, scalar)) in terms.iter().enumerate() {
                if let Some((_, coming)) = terms.get(position + LOOKAHEAD) {
                    for (buckets, &word) in [&a, &b, &c, &d].into_iter().zip(coming) {
                        prefetch(&buckets[digit(word).unsigned_abs()]);
                    }
                }
                let digits = scalar.map(digit);
                let negative = Words::new(digits.map(|digit| (digit >> 63) as u64));
                let [i, j, k, l] = digits.map(isize::unsigned_abs);
                let sums = Extended::gather([&a[i], &b[j], &c[k], &d[l]]);
                sums.plus_addends(&Addends::signed(base, negative))
                    .scatter([&mut a[i], &mut b[j], &mut c[k], &mut d[l]]);
            }

            let (mut from_here_up, mut sums) = (Extended::IDENTITY, Extended::IDENTITY);
            for i in (1..=half as usize).rev() {
                from_here_up = from_here_up.plus(&Extended::gather([&a[i], &b[i], &c[i], &d[i]]));
                sums = sums.plus(&from_here_up);
            }
            sums
        },
    )
}

/// Four points that add up to the sum of `bases`.
pub fn partial_sums(bases: &[Base]) -> Extended {
    vectorised(
        #[inline(always)]
        || {
            let mut sums = Extended::IDENTITY;
            for four in bases.chunks(4) {
                let addends = Addends::of([0, 1, 2, 3].map(|lane| four.get(lane).unwrap_or(&Base::IDENTITY)));
                sums = sums.plus_addends(&addends);
            }
            sums
        },
    )
}
