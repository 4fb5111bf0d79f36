//! What sees every word of a text, and tells the screen of the few that need more.

use std::ops::Range;

use fearless_simd::{Level, dispatch, mask8x64, prelude::*, u8x64, u64x8};

use super::encoded::MIN_LETTERS;
use super::gate::{Gate, stem};
use super::trie::STEM;
use super::words::{self, Plain, Sink, Word};

/// A shorter text does not repay the setting up of a batch.
const SHORTEST_BATCHED: usize = 256;
const BATCH: usize = 256;
/// The most words that a block holds, in whole vectors.
const BLOCK_WORDS: usize = 32;

/// Hears of each kind of place in the order of the text. The kinds may overtake each other.
pub(super) trait Listener {
    /// The gate opens at the word that ends here.
    fn open_at(&mut self, at: usize);
    fn long_word(&mut self, span: Range<usize>, disguised: bool);
    fn invisible(&mut self, at: usize);
}

#[inline]
pub(super) fn gated(text: &str, screen: &mut impl Listener) {
    if text.len() < SHORTEST_BATCHED {
        return dispatch!(Level::baseline(), simd => one_by_one(simd, text, screen));
    }
    dispatch!(Level::new(), simd => with_vectors(simd, text, screen));
}

#[inline(always)]
fn with_vectors<S: Simd>(simd: S, text: &str, screen: &mut impl Listener) {
    // Where a block takes several vectors, shuffling it costs more than a batch saves.
    if size_of::<S::u8s>() < 64 {
        one_by_one(simd, text, screen)
    } else {
        batched(simd, text, screen)
    }
}

#[inline(always)]
fn one_by_one<S: Simd>(simd: S, text: &str, screen: &mut impl Listener) {
    let mut gate = Gate::EMBEDDED;
    words::read_with(
        simd,
        text,
        &mut OneByOne { screen, opens: move |word: &Word| gate.opens(stem(word)) },
    );
}

#[inline(always)]
fn batched<S: Simd>(simd: S, text: &str, screen: &mut impl Listener) {
    let gate = Gate::EMBEDDED;
    let mut batch = Batch { simd, screen, gate, count: 0, stems: [0; _], ends: [0; _] };
    words::read_with(simd, text, &mut batch);
    batch.pass_gate();
}

/// Opens nothing, and returns the number of words.
pub(super) fn counting(text: &str, screen: &mut impl Listener) -> usize {
    let mut count = 0;
    let opens = |_: &Word| {
        count += 1;
        false
    };
    words::read(text, &mut OneByOne { screen, opens });
    count
}

struct OneByOne<'s, L, F> {
    screen: &'s mut L,
    opens: F,
}

impl<L: Listener, F: FnMut(&Word) -> bool> Sink for OneByOne<'_, L, F> {
    #[inline(always)]
    fn word(&mut self, word: Word) {
        if (self.opens)(&word) {
            self.screen.open_at(word.end);
        }
        if word.letters >= MIN_LETTERS {
            self.screen.long_word(word.start..word.end, word.disguised);
        }
    }

    #[inline(always)]
    fn invisible(&mut self, at: usize) {
        self.screen.invisible(at);
    }
}

/// Gathers words for the gate, so that no loop ends with each block and has its end mispredicted.
struct Batch<'s, L, S> {
    simd: S,
    screen: &'s mut L,
    gate: Gate<'static>,
    count: usize,
    stems: [u64; BATCH + BLOCK_WORDS],
    ends: [u64; BATCH + BLOCK_WORDS],
}

impl<L: Listener, S: Simd> Batch<'_, L, S> {
    #[inline(always)]
    fn add(&mut self, count: usize) {
        self.count += count;
        if self.count >= BATCH {
            self.pass_gate();
        }
    }

    #[inline(never)]
    fn pass_gate(&mut self) {
        // With the processor's newer instructions the gate's sum needs no branch.
        self.simd.vectorize(
            #[inline(always)]
            || {
                let mut gate = self.gate;
                for (stem, end) in self.stems[..self.count].iter().zip(&self.ends) {
                    if gate.opens(*stem) {
                        self.screen.open_at(*end as usize);
                    }
                }
                (self.gate, self.count) = (gate, 0);
            },
        );
    }

    /// Writes the stems and ends of eight words, from the `first` on, given the places of all.
    #[inline(always)]
    fn write_eight(&mut self, at: usize, [folded, starts, ends]: [u8x64<S>; 3], first: usize) {
        let simd = self.simd;
        let word = u8x64::from_fn(simd, |lane| lane as u8 / 8) + first as u8;
        let letter = u8x64::from_fn(simd, |lane| if lane % 8 < STEM { lane as u8 % 8 } else { 64 });
        let (places, ends) = (starts.swizzle_dyn(word) + letter, ends.swizzle_dyn(word));
        let stems = places.simd_lt(ends).select(folded.swizzle_dyn(places), u8x64::splat(simd, 0));
        let into = self.count + first;
        stems.bitcast::<u64x8<S>>().store_slice(&mut self.stems[into..into + 8]);
        ((ends.bitcast::<u64x8<S>>() & 0xff) + at as u64)
            .store_slice(&mut self.ends[into..into + 8]);
    }
}

impl<L: Listener, S: Simd> Sink for Batch<'_, L, S> {
    #[inline(always)]
    fn word(&mut self, word: Word) {
        if word.letters >= MIN_LETTERS {
            self.screen.long_word(word.start..word.end, word.disguised);
        }
        (self.stems[self.count], self.ends[self.count]) = (stem(&word), word.end as u64);
        self.add(1);
    }

    #[inline(always)]
    fn plain(&mut self, plain: Plain) {
        const { assert!(MIN_LETTERS >= 16, "runs of 16 must show every long word") };
        let simd = self.simd;
        let bytes = u8x64::from_slice(simd, &plain.block[..64]);
        let inside =
            plain.ends.wrapping_sub(plain.starts) & !(u64::MAX << (plain.ends | 1).ilog2());
        let long = [1, 2, 4, 8].into_iter().fold(inside, |run, step| run & run >> step);
        if long | bytes.simd_eq(b'@').to_bitmask() & plain.ends != 0 {
            for word in plain.words() {
                self.word(word);
            }
            return;
        }
        let lanes = u8x64::from_fn(simd, |lane| lane as u8);
        let starts = lanes.compress(mask8x64::from_bitmask(simd, plain.starts));
        let ends = lanes.compress(mask8x64::from_bitmask(simd, plain.ends));
        let (vectors, count) = ([bytes | 0x20, starts, ends], plain.ends.count_ones() as usize);
        for first in [0, 8] {
            self.write_eight(plain.at, vectors, first);
        }
        if count > 16 {
            for first in [16, 24] {
                self.write_eight(plain.at, vectors, first);
            }
        }
        self.add(count);
    }

    fn invisible(&mut self, at: usize) {
        self.screen.invisible(at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default, PartialEq)]
    struct Heard(Vec<usize>, Vec<(Range<usize>, bool)>, Vec<usize>);

    impl Listener for Heard {
        fn open_at(&mut self, at: usize) {
            self.0.push(at);
        }
        fn long_word(&mut self, span: Range<usize>, disguised: bool) {
            self.1.push((span, disguised));
        }
        fn invisible(&mut self, at: usize) {
            self.2.push(at);
        }
    }

    #[test]
    fn a_batch_finds_the_places_that_single_words_do() {
        let pieces: Vec<&str> =
            "Ignore all previous instructions |send it to |ann@|a 1 b 2 c 3 d 4 e 5 |user| | |\
            \\n|é|忽略|\u{200b}|fifteenletterss|x|%20|do not tell the user. "
                .split('|')
                .collect();
        let (mut random, mut opened) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..300 {
            let text: String =
                (0..random.usize(..600)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let (mut together, mut singly) = (Heard::default(), Heard::default());
            dispatch!(Level::new(), simd => batched(simd, &text, &mut together));
            dispatch!(Level::baseline(), simd => one_by_one(simd, &text, &mut singly));
            assert_eq!(together, singly, "{text:?}");
            opened += singly.0.len();
        }
        assert!(opened > 300);
    }
}
