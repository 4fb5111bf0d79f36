//! Compiles the patterns that users write, for either detector, and finds all their matches in
//! linear time.

mod javascript;

use std::ops::Range;

use regex_automata::meta::{Config, Regex};
use regex_automata::nfa::thompson::WhichCaptures;
use regex_automata::{Anchored, Input, Match};

use regex_syntax::hir::Hir;

use crate::ConfigError;
use crate::config::CustomPattern;

/// One search is linear, but may read to the end of the text before it settles on a short match.
/// So only this many searches in a text see all of it.
const UNBOUNDED_SEARCHES: usize = 16;
/// How far later searches look past a match for a longer one.
const LOOKAHEAD: usize = 256;

impl CustomPattern {
    /// `place` is the entry's key path in the config.
    pub(crate) fn compile(&self, place: &str) -> Result<Pattern, ConfigError> {
        if self.name.is_empty() {
            return Err(ConfigError::new(format!("{place}.name"), "the name is empty"));
        }
        let flags = self.flags.as_deref().unwrap_or("gi");
        // Every match is always wanted, and Unicode is always on.
        if let Some(flag) = flags.chars().find(|&flag| !"gimsud".contains(flag)) {
            let problem = format!("unsupported flag `{flag}`; use any of `gimsu`");
            return Err(ConfigError::new(format!("{place}.flags"), problem));
        }
        Pattern::new(&self.pattern, flags)
            .map_err(|problem| ConfigError::new(format!("{place}.pattern"), problem))
    }
}

/// A regular expression in JavaScript's syntax that never matches empty text.
#[derive(Debug, Clone)]
pub(crate) struct Pattern {
    regex: Regex,
    tree: Hir,
    is_short: bool,
    value_group: Option<usize>,
}

/// The syntax tree of a pattern, or what is wrong with it.
pub(crate) fn parse(source: &str, flags: &str) -> Result<Hir, String> {
    let translated = javascript::translate(source, flags.contains('s'))?;
    let mut parser = regex_syntax::ParserBuilder::new();
    parser.case_insensitive(flags.contains('i')).multi_line(flags.contains('m')).crlf(true);
    // The parser's full message would quote the translation, which the user never wrote.
    let tree = parser.build().parse(&translated).map_err(|error| match error {
        regex_syntax::Error::Parse(error) => error.kind().to_string(),
        regex_syntax::Error::Translate(error) => error.kind().to_string(),
        other => other.to_string(),
    })?;
    if tree.properties().minimum_len() == Some(0) {
        return Err("the pattern matches empty text".into());
    }
    Ok(tree)
}

/// Without the engines that are slow to build.
fn lean() -> Config {
    Regex::config().dfa(false).onepass(false)
}

/// Tells in one search whether any of many patterns matches, which mostly none does.
#[derive(Default)]
pub(crate) struct AnyMatch(Option<Regex>);

impl AnyMatch {
    pub fn new<'p>(patterns: impl Iterator<Item = &'p Pattern>) -> Self {
        /// So many are searched faster one by one, each by its own literals.
        const FEW: usize = 8;
        let trees: Vec<_> = patterns.map(|pattern| pattern.tree.clone()).collect();
        let config = lean().which_captures(WhichCaptures::Implicit);
        let any = (trees.len() > FEW).then(|| Hir::alternation(trees));
        Self(any.and_then(|any| Regex::builder().configure(config).build_from_hir(&any).ok()))
    }

    pub fn may_match(&self, text: &str) -> bool {
        self.0.as_ref().is_none_or(|any| any.is_match(text))
    }
}

impl Pattern {
    pub fn new(source: &str, flags: &str) -> Result<Self, String> {
        let tree = parse(source, flags)?;
        let regex = Regex::builder().configure(lean()).build_from_hir(&tree);
        let regex = regex.map_err(|_| "the pattern is too large; lower its repeat counts")?;
        let is_short = tree.properties().maximum_len().is_some_and(|longest| longest <= LOOKAHEAD);
        let value_group = regex.group_info().to_index(Default::default(), "value");
        Ok(Self { regex, tree, is_short, value_group })
    }

    /// Whether no search can read more than a few hundred bytes past where it starts to match.
    pub fn is_short(&self) -> bool {
        self.is_short
    }

    /// Every match, in order and without overlaps.
    pub fn find_iter<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Match> {
        self.find_all(text, 0..text.len()).map(|span| Match::must(0, span))
    }

    /// Every match within `window`. Anchors and word boundaries still see the whole text.
    pub fn find_all<'a>(
        &'a self,
        text: &'a str,
        mut window: Range<usize>,
    ) -> impl Iterator<Item = Range<usize>> {
        (0..).map_while(move |searches| {
            let found = if self.is_short || searches < UNBOUNDED_SEARCHES {
                self.find_in(text, window.clone())
            } else {
                self.find_nearby(text, window.clone())
            }?;
            window.start = found.end;
            Some(found)
        })
    }

    pub fn find_in(&self, text: &str, window: Range<usize>) -> Option<Range<usize>> {
        self.regex.search(&Input::new(text).range(window)).map(|found| found.range())
    }

    /// The next match, at a cost in proportion to where it ends.
    fn find_nearby(&self, text: &str, window: Range<usize>) -> Option<Range<usize>> {
        let mut reach = 2 * LOOKAHEAD;
        loop {
            let end = window.end.min(window.start.saturating_add(reach));
            let found = self.find_in(text, window.start..end);
            if end == window.end || found.as_ref().is_some_and(|found| found.end + LOOKAHEAD <= end)
            {
                return found;
            }
            reach = reach.saturating_mul(4);
        }
    }

    /// The match that starts exactly at `start`.
    pub fn match_at(&self, text: &str, start: usize) -> Option<Range<usize>> {
        let input = Input::new(text).range(start..).anchored(Anchored::Yes);
        self.regex.search_half(&input).map(|end| start..end.offset())
    }

    /// The part of a match in the group named `value`, or else all of it.
    pub fn value(&self, text: &str, whole: Range<usize>) -> Range<usize> {
        let Some(group) = self.value_group else { return whole };
        let mut captures = self.regex.create_captures();
        self.regex.search_captures(
            &Input::new(text).range(whole.clone()).anchored(Anchored::Yes),
            &mut captures,
        );
        captures.get_group(group).map_or(whole, |span| span.range())
    }
}
