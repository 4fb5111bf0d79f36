//! Finds values again that are already known to be secret.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;
use std::sync::Arc;

use super::{bytes, looks};

/// The search samples the text in pieces of this many bytes. Shorter values are never found.
const GRAM: usize = 6;
/// Values of 12 bytes leave room for this step between samples.
const LONGEST_STEP: usize = 7;
const SLOTS_PER_VALUE: usize = 128;
const FEWEST_SLOTS: usize = 4096;

/// A growing set of distinctive values to find again.
///
/// Adding one costs a few table writes and a tree insert. A search looks at one place in seven,
/// and at the tree only where a value's first twelve bytes seem to stand.
#[derive(Default)]
pub struct KnownValues {
    values: BTreeSet<Arc<[u8]>>,
    /// For the hash of a piece: at which offsets it stands in some value, as bits.
    offsets: Vec<u8>,
    step: usize,
    /// Random, so that a server cannot aim at the slots.
    multiplier: u64,
}

impl KnownValues {
    /// Values under six bytes are ignored.
    pub fn insert(&mut self, value: Arc<str>) {
        if value.len() < GRAM || !self.values.insert(value.clone().into()) {
            return;
        }
        if self.values.len() * SLOTS_PER_VALUE > self.offsets.len() {
            self.rebuild();
        } else {
            self.mark(value.as_bytes());
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        let before = self.values.len();
        self.values.retain(|value| str::from_utf8(value).is_ok_and(&mut keep));
        if self.values.len() < before {
            self.rebuild();
        }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Nothing is found in a shorter text.
    pub fn shortest(&self) -> usize {
        self.step + GRAM - 1
    }

    fn rebuild(&mut self) {
        self.offsets =
            vec![0; (self.values.len() * SLOTS_PER_VALUE).next_power_of_two().max(FEWEST_SLOTS)];
        self.multiplier = foldhash::quality::RandomState::default().hash_one(0) | 1;
        self.step = LONGEST_STEP;
        let values = std::mem::take(&mut self.values);
        values.iter().for_each(|value| self.mark(value));
        self.values = values;
    }

    fn mark(&mut self, value: &[u8]) {
        let pieces = LONGEST_STEP.min(value.len() + 1 - GRAM);
        self.step = self.step.min(pieces);
        for offset in 0..pieces {
            if let Some(slot) = self.slot(value, offset) {
                self.offsets[slot] |= 1 << offset;
            }
        }
    }

    #[inline(always)]
    fn slot(&self, text: &[u8], index: usize) -> Option<usize> {
        let rest = text.get(index..)?;
        let piece = match rest.first_chunk() {
            Some(&eight) => u64::from_le_bytes(eight),
            None => {
                rest.get(..GRAM)?.iter().rev().fold(0, |piece, &byte| piece << 8 | u64::from(byte))
            }
        };
        let hash = (piece << (64 - 8 * GRAM)).wrapping_mul(self.multiplier);
        Some((hash >> (64 - self.offsets.len().trailing_zeros())) as usize)
    }

    #[inline(always)]
    fn offsets_at(&self, text: &[u8], index: usize) -> u8 {
        self.slot(text, index).and_then(|slot| self.offsets.get(slot)).copied().unwrap_or(0)
    }

    /// Appends where the values stand in `text`: leftmost, longest, without overlaps.
    ///
    /// Time is linear. A text made to match long stretches of values at every place, and never a
    /// whole one, uses up a budget; the search then steps over such stretches.
    #[inline]
    pub fn find(&self, text: &str, spans: &mut Vec<Range<usize>>) {
        if !self.values.is_empty() && text.len() >= self.shortest() {
            self.search(text.as_bytes(), spans);
        }
    }

    fn search(&self, text: &[u8], spans: &mut Vec<Range<usize>>) {
        let mut budget = 16 * text.len() + 65_536;
        let last = self.step - 1;
        // No value starts before `sample - last`.
        let mut sample = last;
        'samples: while sample + GRAM <= text.len() {
            sample = self.next_likely(text, sample);
            let mut offsets = self.offsets_at(text, sample) & (u8::MAX >> (7 - last));
            while let Some(offset) = offsets.checked_ilog2() {
                offsets ^= 1 << offset;
                let start = sample - offset as usize;
                if (0..=last).all(|offset| self.offsets_at(text, start + offset) >> offset & 1 == 1)
                {
                    let (length, shared) = self.longest_at(&text[start..], &mut budget);
                    spans.extend(length.map(|length| start..start + length));
                    if let Some(passed) = length.max((budget == 0).then_some(shared / 2 + 1)) {
                        sample = start + passed + last;
                        continue 'samples;
                    }
                }
            }
            sample += self.step;
        }
    }

    /// Steps over samples that stand in no value, four at a time.
    #[inline]
    fn next_likely(&self, text: &[u8], mut sample: usize) -> usize {
        const WINDOW: usize = 3 * LONGEST_STEP + 8;
        let step = self.step.min(LONGEST_STEP);
        while let Some(window) = text.get(sample..).and_then(<[u8]>::first_chunk::<WINDOW>)
            && (0..4).fold(0, |any, number| any | self.offsets_at(window, number * step)) == 0
        {
            sample += 4 * step;
        }
        sample
    }

    /// The length of the longest value that `text` starts with, and the most it shares with any.
    fn longest_at(&self, mut text: &[u8], budget: &mut usize) -> (Option<usize>, usize) {
        let shared = |a: &[u8], b: &[u8]| a.iter().zip(b).take_while(|(a, b)| a == b).count();
        let mut above = self.values.range::<[u8], _>((Excluded(text), Unbounded));
        let mut most = above.next().map_or(0, |value| shared(value, text));
        *budget = budget.saturating_sub(most);
        // A value that `text` starts with sorts below it, and below what they share with others.
        while let Some(below) =
            self.values.range::<[u8], _>((Unbounded, Included(text))).next_back()
        {
            let length = shared(below, text);
            most = most.max(length);
            if length == below.len() {
                return (Some(length), most);
            }
            *budget = budget.saturating_sub(64 + length);
            if *budget == 0 {
                break;
            }
            text = &text[..length];
        }
        (None, most)
    }
}

/// Whether a masked value is unlike enough to ordinary text to be masked wherever it appears.
pub fn is_distinctive(value: &str) -> bool {
    value.chars().nth(11).is_some() && looks::is_distinctive(value.as_bytes())
}

/// Whether `span` is not part of a longer word, as a short hash is of a long one. An escape or a
/// colour code may stand before it.
pub fn is_whole_word(text: &str, span: Range<usize>) -> bool {
    let text = text.as_bytes();
    let is_alphanumeric = |index: usize| bytes::at(text, index).is_ascii_alphanumeric();
    let is_joined_before = is_alphanumeric(span.start) && !bytes::starts_word(text, span.start);
    let is_joined_after = is_alphanumeric(span.end.wrapping_sub(1)) && is_alphanumeric(span.end);
    !is_joined_before && !is_joined_after
}
