//! Matches the plainest patterns, such as `ghp_[A-Za-z0-9]{36}`, without an automaton.
//!
//! An automaton has a state for each character that it counts. Hundreds of them take milliseconds
//! to build and megabytes of cache, where a table and a counter do the same work.

use regex_syntax::hir::{Class, Hir, HirKind};

use super::bytes::{from, skip};

/// Only the last piece may be longer, so that a failure never reads far.
const LONGEST_INNER_RUN: usize = 256;

/// Pieces in a row, none of which could ever have to give back what it matched.
pub(super) struct Shape(Vec<Piece>);

enum Piece {
    /// No choice is the start of another.
    OneOf(Vec<Box<[u8]>>),
    Run {
        class: Box<[bool; 256]>,
        min: usize,
        max: usize,
    },
}

impl Shape {
    /// `None` if the pattern needs a real engine.
    pub fn new(tree: &Hir) -> Option<Self> {
        let pieces: Vec<_> = match tree.kind() {
            HirKind::Concat(parts) => parts.iter().map(Piece::new).collect::<Option<_>>()?,
            _ => vec![Piece::new(tree)?],
        };
        let is_decided = |pair: &[Piece]| match pair {
            [Piece::Run { min, max, .. }, _] if min == max => *max <= LONGEST_INNER_RUN,
            [Piece::Run { class, max, .. }, Piece::OneOf(next)] => {
                *max <= LONGEST_INNER_RUN && next.iter().all(|word| !class[usize::from(word[0])])
            }
            [first, _] => matches!(first, Piece::OneOf(_)),
            _ => false,
        };
        pieces.windows(2).all(is_decided).then_some(Self(pieces))
    }

    /// Where the match that starts at `start` ends.
    pub fn match_at(&self, text: &[u8], start: usize) -> Option<usize> {
        self.0.iter().try_fold(start, |index, piece| match piece {
            Piece::OneOf(words) => words
                .iter()
                .find(|word| from(text, index).starts_with(word))
                .map(|word| index + word.len()),
            Piece::Run { class, min, max } => {
                let end = skip(text, index, *max, |byte| class[usize::from(byte)]);
                (end - index >= *min).then_some(end)
            }
        })
    }
}

impl Piece {
    fn new(tree: &Hir) -> Option<Self> {
        let literal = |tree: &Hir| match tree.kind() {
            HirKind::Literal(literal) => Some(literal.0.clone()),
            _ => None,
        };
        match tree.kind() {
            HirKind::Literal(literal) => Some(Self::OneOf(vec![literal.0.clone()])),
            HirKind::Alternation(choices) => {
                let words: Vec<_> = choices.iter().map(literal).collect::<Option<_>>()?;
                let is_unique =
                    |word: &[u8]| words.iter().filter(|other| other.starts_with(word)).count() == 1;
                words.iter().all(|word| is_unique(word)).then_some(Self::OneOf(words))
            }
            HirKind::Repetition(repeat) if repeat.greedy => {
                let max = repeat.max.map_or(usize::MAX, |max| max as usize);
                Some(Self::Run { class: ascii_class(&repeat.sub)?, min: repeat.min as usize, max })
            }
            _ => Some(Self::Run { class: ascii_class(tree)?, min: 1, max: 1 }),
        }
    }
}

fn ascii_class(tree: &Hir) -> Option<Box<[bool; 256]>> {
    let HirKind::Class(Class::Unicode(class)) = tree.kind() else { return None };
    let mut table = Box::new([false; 256]);
    for range in class.to_byte_class()?.iter() {
        table[usize::from(range.start())..=usize::from(range.end())].fill(true);
    }
    Some(table)
}
