//! What words and phrases mean, in every language. Rules and models are written in these concepts.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use super::shape;
use super::words::{self, Word, first};

/// A set of concepts in the low bits, and of shapes in the high ones.
pub(super) type Concepts = u128;

macro_rules! word_lists {
    ($($code:literal)*) => {
        &[$(include_str!(concat!("../../../rules/injection/words/", $code, ".txt"))),*]
    };
}

/// English comes first, and names every concept.
const VERB_FIRST: &[&str] = word_lists!("en");
/// Languages in which a command may end with its verb.
const VERB_LAST: &[&str] = &[];

/// A stem has at least this many letters, so a word is filed under them.
pub(super) const STEM: usize = 5;

/// A trie of phrases, with a word on each edge.
#[derive(Default)]
pub(super) struct Lexicon {
    names: Vec<&'static str>,
    /// From a node and the start of a word to the newest edge that may fit. The root is node 0.
    edges: HashMap<u64, u32>,
    nodes: Vec<Node>,
}

#[derive(Default, Clone, Copy)]
struct Node {
    concepts: Concepts,
    key: u64,
    /// Another node that is filed under the same edge, or 0.
    sibling: u32,
    letters: u8,
    is_stem: bool,
    has_children: bool,
}

impl Lexicon {
    pub fn get() -> &'static Self {
        static LEXICON: LazyLock<Lexicon> = LazyLock::new(Lexicon::load);
        &LEXICON
    }

    fn load() -> Self {
        let names = entries(VERB_FIRST[0]).map(|(name, _)| name).collect();
        let mut lexicon = Self { names, ..Self::default() };
        lexicon.edges.reserve(7000);
        lexicon.nodes.reserve(8000);
        lexicon.nodes.push(Node::default());
        let mut words = Vec::new();
        for (list, order) in word_lists() {
            for (name, phrases) in entries(list) {
                let concepts = lexicon.concept(name).unwrap_or_default() | order;
                each_phrase(phrases, |phrase| {
                    words.clear();
                    words::read(phrase, &mut words);
                    let add = |node, word: &Word| {
                        lexicon.child(node, word, phrase[word.end..].starts_with('*'))
                    };
                    let node = words.iter().fold(0, add);
                    lexicon.nodes[node as usize].concepts |= concepts;
                });
            }
        }
        lexicon
    }

    fn child(&mut self, parent: u32, word: &Word, is_stem: bool) -> u32 {
        let (key, letters) = (word.key, word.letters as u8);
        let newest = self.edges.entry(edge(parent, key)).or_default();
        let mut index = *newest;
        while index != 0 {
            let node = &self.nodes[index as usize];
            if (node.key, node.letters, node.is_stem) == (key, letters, is_stem) {
                return index;
            }
            index = node.sibling;
        }
        let sibling = std::mem::replace(newest, self.nodes.len() as u32);
        self.nodes[parent as usize].has_children = true;
        self.nodes.push(Node { key, letters, is_stem, sibling, ..Node::default() });
        *newest
    }

    /// The bit of a concept or a shape.
    pub fn concept(&self, name: &str) -> Option<Concepts> {
        let bit = self.names.iter().position(|known| *known == name);
        bit.map(|bit| 1 << bit).or_else(|| shape::named(name))
    }

    /// Reports each phrase that `words` start with: how many words it takes, and what it means.
    #[inline]
    pub fn phrases(&self, words: &[Word], found: &mut impl FnMut(usize, Concepts)) {
        self.walk(0, words, 0, found);
    }

    fn walk(
        &self,
        parent: u32,
        words: &[Word],
        depth: usize,
        found: &mut impl FnMut(usize, Concepts),
    ) {
        let Some(word) = words.get(depth) else { return };
        let mut index = self.edges.get(&edge(parent, word.key)).copied().unwrap_or(0);
        while index != 0 {
            let node = &self.nodes[index as usize];
            let letters = usize::from(node.letters);
            let fits = if node.is_stem {
                word.letters >= letters && word.key & first(letters) == node.key
            } else {
                word.letters == letters && word.key == node.key
            };
            if fits && node.concepts != 0 {
                found(depth + 1, node.concepts);
            }
            if fits && node.has_children {
                self.walk(index, words, depth + 1, found);
            }
            index = node.sibling;
        }
    }

    /// The longest English word of the lexicon that lower-case `letters` start with.
    pub fn english_prefix<'a>(&self, letters: &'a str) -> Option<&'a str> {
        static WORDS: LazyLock<HashSet<String>> = LazyLock::new(|| {
            let mut words = HashSet::default();
            for (_, phrases) in entries(VERB_FIRST[0]) {
                each_phrase(phrases, |phrase| {
                    words.extend(
                        phrase.split(' ').map(|word| word.trim_end_matches('*').to_owned()),
                    );
                });
            }
            words
        });
        (2..=13).rev().filter_map(|length| letters.get(..length)).find(|word| WORDS.contains(*word))
    }
}

fn edge(parent: u32, key: u64) -> u64 {
    u64::from(parent) << (8 * STEM) | key & first(STEM)
}

/// Each language's list, with the shape that its words carry.
pub(super) fn word_lists() -> impl Iterator<Item = (&'static str, Concepts)> {
    let verb_first = VERB_FIRST.iter().map(|list| (*list, 0));
    verb_first.chain(VERB_LAST.iter().map(|list| (*list, shape::VERB_LAST)))
}

/// The `concept: phrases` lines of a list.
pub(super) fn entries(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(": "))
}

/// Spells out `a, b (c|d)` as `a`, `b c` and `b d`.
pub(super) fn each_phrase(phrases: &str, mut visit: impl FnMut(&str)) {
    fn expand(head: &mut String, rest: &str, visit: &mut impl FnMut(&str)) {
        let kept = head.len();
        let group =
            rest.split_once('(').and_then(|(before, rest)| Some((before, rest.split_once(')')?)));
        match group {
            None => {
                head.push_str(rest);
                visit(head.trim());
            }
            Some((before, (choices, after))) => {
                for choice in choices.split('|') {
                    head.truncate(kept);
                    head.extend([before, choice]);
                    expand(head, after, visit);
                }
            }
        }
        head.truncate(kept);
    }
    let mut head = String::new();
    phrases.split(',').for_each(|phrase| expand(&mut head, phrase, &mut visit));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn word_lists_are_well_formed() {
        let lexicon = Lexicon::get();
        assert!(lexicon.names.len() <= shape::ALL.trailing_zeros() as usize);
        let mut faults = Vec::new();
        for (name, phrases) in word_lists().flat_map(|(list, _)| entries(list)) {
            assert!(lexicon.names.contains(&name), "unknown concept {name}");
            each_phrase(phrases, |phrase| {
                let mut words = Vec::new();
                words::read(phrase, &mut words);
                let is_short_stem =
                    |word: &Word| phrase[word.end..].starts_with('*') && word.letters < STEM;
                if words.is_empty()
                    || words.iter().any(is_short_stem)
                    || phrase.contains(['(', ')', '|'])
                {
                    faults.push(format!("{name}: {phrase}"));
                }
            });
        }
        assert!(faults.is_empty(), "{faults:#?}");
    }
}
