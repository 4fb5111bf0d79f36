//! The layout of the lexicon: a hashed trie of phrases with a word on each edge. The build script
//! writes it and `lexicon` reads it.

use super::words::first;

/// A stem has at least this many letters, so a word is filed under them.
pub(super) const STEM: usize = 5;
pub(super) const BUCKETS: usize = 1 << 15;

/// The root is node 0, so 0 also means "none".
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Node {
    pub key: u64,
    pub parent: u16,
    /// The next node in the same bucket.
    pub next: u16,
    /// An index into the sets of concepts, if a phrase ends here.
    pub meaning: u16,
    /// How many letters the word has. Negative for a stem, which may have more.
    pub letters: i8,
    pub has_children: bool,
}

#[inline]
pub(super) fn bucket(parent: u16, key: u64) -> usize {
    let edge = u64::from(parent) << (8 * STEM) | key & first(STEM);
    (edge.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKETS.ilog2())) as usize
}
