//! Σ scalar·point by Pippenger's bucket method, in variable time. Only public values may come here.
//!
//! Every scalar is cut into one segment for each lane. All lanes add the same point at the same time, each to a bucket
//! of its own, so no two lanes ever write to one bucket.

use curve25519_dalek::RistrettoPoint;
use curve25519_dalek::ristretto::CompressedRistretto;
use curve25519_dalek::traits::VartimeMultiscalarMul;
use lanes::{Lanes, MAX_LANES, prefetch, vectorised};

use super::coordinate::Coordinate;
use super::encoding;
use super::point::{Addend, Base, Point};
use crate::element::{self, Element};

/// A run of at least this many points with one scalar is added up first.
const MIN_RUN: usize = 48;
/// A bucket is prefetched this many terms before it is needed.
const LOOKAHEAD: usize = 2;
/// With wider windows, the buckets would no longer fit the cache.
const MAX_WIDTH: usize = 13;

/// The bits `start..start + width` of a segment.
#[derive(Clone, Copy)]
struct Window {
    start: usize,
    width: usize,
}

pub fn vartime_dot<L: Lanes, const N: usize>(pieces: &[&[Base]], mut scalars: &[Element]) -> RistrettoPoint {
    let (mut terms, mut run_sums, mut run_scalars) = (Vec::with_capacity(scalars.len()), Vec::new(), Vec::new());
    let runs = pieces.iter().copied().flat_map(|mut bases| {
        let own = scalars.split_off(..bases.len()).expect("the lengths are equal");
        own.chunk_by(|a, b| a.words() == b.words())
            .map(move |run| (bases.split_off(..run.len()).expect("the lengths are equal"), run[0].words()))
    });
    for (points, scalar) in runs {
        if scalar != [0; 4] && points.len() < MIN_RUN {
            terms.extend(points.iter().map(|base| (base, scalar)));
        } else if scalar != [0; 4] {
            let mut sum = Point::<L, N>::identity();
            vectorised!(L, {
                for some in points.chunks(L::COUNT) {
                    sum = sum.plus_addend(&Addend::load(some));
                }
            });
            run_sums.push(sum);
            run_scalars.extend(std::iter::repeat_n(scalar, L::COUNT));
        }
    }
    let mut run_bases = Vec::new();
    if !run_sums.is_empty() {
        Addend::from_points(&run_sums).iter().for_each(|sum| sum.store(&mut run_bases));
    }
    terms.extend(run_bases.iter().zip(run_scalars));

    // The few doublings that join the lanes cannot fill a vector, so dalek does them.
    let mut sums = vec![[0; 32]; L::COUNT];
    encoding::encode(&[segment_sums::<L, N>(terms)], &mut sums);
    let weights = (0..L::COUNT).map(|lane| {
        let mut bytes = [0; 32];
        bytes[32 / L::COUNT * lane] = 1;
        curve25519_dalek::Scalar::from_bytes_mod_order(bytes)
    });
    let sums = sums.into_iter().map(|sum| CompressedRistretto(sum).decompress());
    RistrettoPoint::optional_multiscalar_mul(weights, sums).expect("a sum of points is a point")
}

/// Return the cheapest way to cut a segment of `bits` bits. In each window a term costs 7 products, and a bucket 20.
fn windows(bits: usize, terms: usize) -> Vec<Window> {
    let cut = |count: usize| {
        (0..count).map(move |k| Window { start: bits * k / count, width: bits * (k + 1) / count - bits * k / count })
    };
    let cost = |&count: &usize| cut(count).map(|window| 7 * terms + (10 << window.width)).sum::<usize>();
    cut((bits.div_ceil(MAX_WIDTH)..=bits / 3).min_by_key(cost).expect("the range is not empty")).collect()
}

/// Return Σ segment·point in each lane. The scalars must be below 2^253.
fn segment_sums<L: Lanes, const N: usize>(terms: Vec<(&Base, [u64; 4])>) -> Point<L, N> {
    let windows = windows(256 / L::COUNT, terms.len());

    // With half its range added to every window, a window less that half is a signed digit, and needs no carry. The top
    // window has three bits or more, so the sum stays below 2^256.
    let mut halves = [0u64; 4];
    for segment in (0..256).step_by(256 / L::COUNT) {
        for bit in windows.iter().map(|window| segment + window.start + window.width - 1) {
            halves[bit / 64] |= 1 << (bit % 64);
        }
    }
    let shifted = |(base, mut scalar): (_, [u64; 4])| {
        let (mut bytes, mut carry) = ([0; 40], 0);
        for (word, half) in scalar.iter_mut().zip(halves) {
            let sum = u128::from(*word) + u128::from(half) + carry;
            (*word, carry) = (sum as u64, sum >> 64);
        }
        bytes[..32].copy_from_slice(&element::bytes(scalar));
        (base, bytes)
    };
    let terms: Vec<_> = terms.into_iter().map(shifted).collect();

    let mut buckets = Buckets(Vec::new());
    let mut sum = window_sums(&terms, windows[windows.len() - 1], &mut buckets);
    for &window in windows.iter().rev().skip(1) {
        sum = (0..window.width).fold(sum, |sum, _| sum.plus(&sum)).plus(&window_sums(&terms, window, &mut buckets));
    }
    sum
}

/// Return Σ digit·point in each lane. The scalars are padded, so that any digit can be read with one load.
fn window_sums<L: Lanes, const N: usize>(
    terms: &[(&Base, [u8; 40])],
    Window { start, width }: Window,
    buckets: &mut Buckets<L>,
) -> Point<L, N> {
    let half = 1 << (width - 1);
    let digit = |scalar: &[u8; 40], lane: usize| {
        let bytes = scalar[32 / L::COUNT * lane + start / 8..].first_chunk().expect("the scalar is padded");
        (u32::from_le_bytes(*bytes) >> (start % 8) & ((1 << width) - 1)) as isize - half as isize
    };
    vectorised!(L, {
        // Bucket 0 takes the points whose digit is 0, and is never read.
        buckets.reset::<N>(half + 1);
        for (position, (base, scalar)) in terms.iter().enumerate() {
            let (_, coming) = terms.get(position + LOOKAHEAD).unwrap_or(&terms[position]);
            let (mut negative, mut numbers) = (L::zero(), [0; MAX_LANES]);
            for lane in 0..L::COUNT {
                prefetch(buckets.words(digit(coming, lane).unsigned_abs(), lane));
                negative.words_mut()[lane] = (digit(scalar, lane) >> (isize::BITS - 1)) as u64;
                numbers[lane] = digit(scalar, lane).unsigned_abs();
            }
            let sums = buckets.gather::<N>(&numbers).plus_addend(&Addend::splat(base).negated_where(negative));
            buckets.scatter(&numbers, &sums);
        }

        let mut from_here_up = buckets.gather(&[half; MAX_LANES]);
        let mut sums = from_here_up;
        for number in (1..half).rev() {
            from_here_up = from_here_up.plus(&buckets.gather(&[number; MAX_LANES]));
            sums = sums.plus(&from_here_up);
        }
        sums
    })
}

/// The buckets of all lanes. A bucket is one packed point, whose 20 words lie together in `STRIDE` vectors.
struct Buckets<L>(Vec<L>);

impl<L: Lanes> Buckets<L> {
    const STRIDE: usize = 20usize.div_ceil(L::COUNT);

    /// Give every lane `count` buckets that hold the identity.
    #[inline(always)]
    fn reset<const N: usize>(&mut self, count: usize) {
        self.0.resize(L::COUNT * Self::STRIDE, L::zero());
        self.scatter(&[0; MAX_LANES], &Point::<L, N>::identity());
        self.0.reserve_exact((count - 1) * L::COUNT * Self::STRIDE);
        (1..count).for_each(|_| self.0.extend_from_within(..L::COUNT * Self::STRIDE));
    }

    #[inline(always)]
    fn words(&mut self, number: usize, lane: usize) -> &mut [L] {
        &mut self.0[(number * L::COUNT + lane) * Self::STRIDE..][..Self::STRIDE]
    }

    #[inline(always)]
    fn gather<const N: usize>(&mut self, numbers: &[usize; MAX_LANES]) -> Point<L, N> {
        let (mut words, mut point) = ([L::zero(); 24], Point::default());
        for lane in 0..L::COUNT {
            let bucket = self.words(numbers[lane], lane);
            for k in 0..Self::STRIDE {
                words[k * L::COUNT + lane] = bucket[k];
            }
        }
        Self::transpose(&mut words);
        for k in 0..4 {
            point.0[k] = Coordinate::unpack(&words[5 * k..]);
        }
        point
    }

    #[inline(always)]
    fn scatter<const N: usize>(&mut self, numbers: &[usize; MAX_LANES], point: &Point<L, N>) {
        let mut words = [L::zero(); 24];
        for k in 0..4 {
            point.0[k].pack(&mut words[5 * k..]);
        }
        Self::transpose(&mut words);
        for lane in 0..L::COUNT {
            let bucket = self.words(numbers[lane], lane);
            for k in 0..Self::STRIDE {
                bucket[k] = words[k * L::COUNT + lane];
            }
        }
    }

    #[inline(always)]
    fn transpose(words: &mut [L; 24]) {
        for k in 0..Self::STRIDE {
            L::transpose(&mut words[k * L::COUNT..][..L::COUNT]);
        }
    }
}
