//! What words and phrases mean, in every language. Rules and models are written in these concepts.
//!
//! The lists are in `rules/injection/words`.

use std::sync::LazyLock;

use foldhash::HashSet;

use super::shape;
pub(super) use super::shape::Concepts;
use super::trie::{BUCKETS, Node, bucket};
use super::words::{Word, first};

include!(concat!(env!("OUT_DIR"), "/lexicon.rs"));

const _: () = assert!(NAMES.len() as u32 <= shape::ALL.trailing_zeros(), "too many concepts");

/// The bit of a concept or a shape.
pub(super) fn concept(name: &str) -> Option<Concepts> {
    shape::named(name).or_else(|| NAMES.iter().position(|known| *known == name).map(|bit| 1 << bit))
}

/// Reports each phrase that `words` start with: how many words it takes, and what it means.
#[inline]
pub(super) fn phrases(words: &[Word], found: &mut impl FnMut(usize, Concepts)) {
    if words.first().is_some_and(|word| HEADS[bucket(0, word.key)] != 0) {
        walk(0, words, 0, found);
    }
}

fn walk(parent: u16, words: &[Word], depth: usize, found: &mut impl FnMut(usize, Concepts)) {
    let Some(word) = words.get(depth) else { return };
    let mut index = HEADS[bucket(parent, word.key)];
    while index != 0 {
        let node = &NODES[usize::from(index)];
        let letters = usize::from(node.letters.unsigned_abs());
        let fits = (node.parent == parent)
            & (word.key & first(letters.max(4)) == node.key)
            & ((word.letters == letters) | (node.letters < 0) & (word.letters > letters));
        if fits && node.meaning != 0 {
            found(depth + 1, MEANINGS[usize::from(node.meaning)]);
        }
        if fits && node.has_children {
            walk(index, words, depth + 1, found);
        }
        index = node.next;
    }
}

/// The longest English word of the lexicon that lower-case `letters` start with.
pub(super) fn english_prefix(letters: &str) -> Option<&str> {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| ENGLISH.split(' ').collect());
    (2..=13).rev().filter_map(|length| letters.get(..length)).find(|word| WORDS.contains(word))
}
