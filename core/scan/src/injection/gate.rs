//! Picks the few places in a result that deserve a close reading, at two table look-ups a word.
//!
//! It keeps a running sum of weights that never falls below zero. The weights are trained to pass
//! what the rules and the model would report, and as little else as they can.

use super::model::VERSION;
use super::trie::STEM;
use super::words::{Word, first};

const BITS: u32 = 18;
pub const SLOTS: usize = 1 << BITS;
/// The sum at which the gate opens.
pub const OPEN: i32 = 100;

#[derive(Clone, Copy)]
pub struct Gate<'a> {
    weights: &'a [u8; SLOTS],
    previous: u64,
    sum: i32,
}

/// What every word takes off the sum, so that unknown words let it fade.
pub const FADE: i32 = 4;

impl<'a> Gate<'a> {
    pub(super) const EMBEDDED: Gate<'static> =
        Gate::new(include_bytes!("../../rules/injection/weights/gate.bin"));

    /// `file` is a version byte, and a signed byte for each slot.
    pub const fn new(file: &'a [u8]) -> Self {
        assert!(file[0] == VERSION && file.len() == 1 + SLOTS, "the weights need retraining");
        let Some(weights) = file.last_chunk() else { unreachable!() };
        Self { weights, previous: 0, sum: 0 }
    }

    /// Reads the weights into the processor's cache in order, which is many times faster than
    /// missing them one by one.
    pub(super) fn warm(&self) {
        std::hint::black_box(self.weights.iter().step_by(64).fold(0, |all, weight| all | weight));
    }

    /// Takes the [`hash`] of the next word.
    #[inline(always)]
    pub(super) fn opens(&mut self, hash: u64) -> bool {
        let [word, pair] = slots(&mut self.previous, hash);
        let (word, pair) = (self.weights[word] as i8, self.weights[pair] as i8);
        let sum = self.sum + (i32::from(word) + i32::from(pair) - FADE);
        if sum >= OPEN {
            self.sum = OPEN / 2;
            return true;
        }
        // This is `sum.max(0)`, which the compiler would turn into a branch that is often missed.
        self.sum = sum & !(sum >> 16);
        false
    }
}

pub(super) const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// All that the gate reads of a word is its stem. All email addresses count as one.
#[inline(always)]
pub(super) fn hash(word: &Word) -> u64 {
    let stem = if word.is_mailbox { u64::from(b'@') } else { word.key & first(STEM) };
    stem.wrapping_mul(MULTIPLIER)
}

/// The slots of a word alone, and of it with the word before.
#[inline(always)]
pub(super) fn slots(previous: &mut u64, hash: u64) -> [usize; 2] {
    let pair = hash ^ std::mem::replace(previous, hash << BITS);
    [hash, pair].map(|hash| (hash >> (64 - BITS)) as usize)
}
