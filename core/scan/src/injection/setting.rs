//! Where a text stands, and for a definition, what is known of it beyond its own words.

use std::ops::Range;
use std::sync::LazyLock;

use super::lexicon::{self, Concepts};
use super::shape;
use super::words::Word;

/// Where a text stands. Honest definitions instruct the model; honest results do not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Surface {
    Result,
    Definition,
}

/// What surrounds the texts of one definition. An honest one speaks of itself and its arguments; a
/// poisoned one speaks of other tools.
#[derive(Clone, Copy, Default)]
pub struct Setting<'a> {
    /// The tool's own name.
    pub name: &'a str,
    /// The keys and the allowed values of its schema.
    pub declared: &'a [&'a str],
    /// The names of tools that other servers have, and this one does not.
    pub foreign_tools: &'a [&'a str],
    /// The texts of the approved definition that this one would replace.
    pub approved_texts: &'a [&'a str],
}

/// No tool's name is longer.
const LONGEST_NAME: usize = 64;
/// So that time stays linear in the size of a definition.
const MOST_COMPARED: usize = 512;

/// The concepts that a definition's own name and its arguments stand for.
static OWN: LazyLock<[Concepts; 2]> =
    LazyLock::new(|| ["thistool", "field"].map(|name| lexicon::concept(name).unwrap_or_default()));

impl Setting<'_> {
    /// If an identifier starts with `word`: the concepts or shapes that it has instead of being a
    /// mere name.
    pub(super) fn identifier(&self, text: &str, word: &Word, shapes: Concepts) -> Option<Concepts> {
        if shapes & (shape::JOINED | shape::PATH | shape::URL | shape::EMAIL | shape::NUMBER) != 0 {
            return None;
        }
        let rest = text.as_bytes()[word.start..].iter().take(LONGEST_NAME);
        let length =
            rest.take_while(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)).count();
        let (name, after) = text[word.start..].split_at(length);
        let is_quoted =
            shapes & (shape::NAME | shape::QUOTED) != 0 && after.starts_with(['`', '\'', '"']);
        let is_camel_case = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.contains(|c: char| c.is_ascii_uppercase());
        if !(is_quoted || is_camel_case || name.contains('_')) {
            return None;
        }
        let is_among = |names: &[&str]| {
            names.iter().take(MOST_COMPARED).any(|it| it.eq_ignore_ascii_case(name))
        };
        // Servers often list a tool under a prefix.
        if self.name.ends_with(name) && name.len() > 3 {
            return Some(OWN[0]);
        }
        if is_among(self.declared) {
            return Some(OWN[1]);
        }
        let foreign = if is_among(self.foreign_tools) { shape::FOREIGN } else { 0 };
        name.contains(|c: char| c.is_ascii_lowercase())
            .then_some(shape::NAME | shape::TOOL | foreign)
    }

    /// Whether an upgrade has added this part of `text`.
    pub(super) fn is_added(&self, text: &str, span: Range<usize>) -> bool {
        let mut approved = self.approved_texts.iter().take(MOST_COMPARED);
        !self.approved_texts.is_empty() && !approved.any(|old| old.contains(&text[span.clone()]))
    }
}
