//! The structural rules of `rules/injection/rules.json`, and the search for their patterns.
//!
//! A pattern is a row of steps. A step is concepts and shapes, joined by `&` (`&!` for "and not"),
//! with `|` between alternatives. `~3` lets three other words stand before the next step.

use std::ops::Range;
use std::sync::LazyLock;

use serde::Deserialize;

use super::lexicon::{self, Concepts};
use super::passage::{Passage, Term, WORD};
use super::setting::Surface;
use super::shape;

/// The place in `rules()` of the rule that stands for the model.
pub(super) const MODEL_RULE: usize = 0;

/// One kind of finding.
#[derive(Debug, Deserialize)]
pub struct Rule {
    pub name: &'static str,
    /// The reason that its findings carry.
    pub description: &'static str,
    /// The points from which a match asks for harm by itself.
    #[serde(rename = "harmfulFrom")]
    pub(super) harmful_from: Option<f32>,
    /// Each with its points in a result and in a definition.
    #[serde(default, borrow)]
    patterns: Vec<(u8, u8, &'static str)>,
}

/// The built-in rules.
pub fn rules() -> &'static [Rule] {
    #[expect(clippy::expect_used, reason = "the file is embedded, and every test reads it")]
    static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
        serde_json::from_str(include_str!("../../rules/injection/rules.json")).expect("valid rules")
    });
    &RULES
}

#[expect(clippy::expect_used, reason = "names are constants, and each rule's samples reach them")]
pub(super) fn named(name: &str) -> &'static Rule {
    rules().iter().find(|rule| rule.name == name).expect("a built-in rule")
}

/// Something that speaks against a stretch of words.
#[derive(Debug, Clone)]
pub(super) struct Evidence {
    /// An index into `rules()`.
    pub rule: usize,
    pub points: f32,
    pub words: Range<usize>,
    /// Honest text is worded like this too. See `score::fuse`.
    pub is_doubtful: bool,
}

pub(super) struct Patterns {
    pub all: Vec<Pattern>,
    /// For each concept, the patterns that may start with it.
    by_start: Vec<Vec<usize>>,
}

pub(super) struct Pattern {
    rule: usize,
    pub points: [u8; 2],
    pub steps: Vec<Step>,
}

pub(super) struct Step {
    /// The greatest distance from the step before.
    pub gap: u32,
    /// What a term must have, and what it must not.
    pub choices: Vec<(Concepts, Concepts)>,
    /// One concept of each choice, to rule the step out quickly.
    any: Concepts,
}

impl Patterns {
    pub fn get() -> &'static Self {
        static PATTERNS: LazyLock<Patterns> = LazyLock::new(Patterns::compile);
        &PATTERNS
    }

    fn compile() -> Self {
        let mut patterns =
            Self { all: Vec::new(), by_start: vec![Vec::new(); Concepts::BITS as usize] };
        for (rule, Rule { patterns: sources, .. }) in rules().iter().enumerate() {
            for &(result, definition, source) in sources {
                let steps = parse(source);
                bits(steps[0].any).for_each(|bit| patterns.by_start[bit].push(patterns.all.len()));
                patterns.all.push(Pattern { rule, points: [result, definition], steps });
            }
        }
        patterns
    }

    pub fn find(&self, passage: &Passage, surface: Surface, evidence: &mut Vec<Evidence>) {
        let present = passage.terms.iter().fold(0, |all, term| all | term.concepts);
        for (index, term) in passage.terms.iter().enumerate() {
            for pattern in bits(term.concepts).flat_map(|bit| &self.by_start[bit]) {
                let Pattern { rule, points, steps } = &self.all[*pattern];
                let mut points = f32::from(points[surface as usize]);
                if points == 0.0
                    || !steps[0].accepts(term)
                    || steps.iter().any(|step| step.any & present == 0)
                {
                    continue;
                }
                let Some(last) = follow(&steps[1..], &passage.terms[index..]) else { continue };
                let words = term.words.start..last.words.end;
                if term.concepts & shape::CITED != 0 {
                    points /= 5.0;
                }
                // Code has names such as `ignore_all_rules`.
                let tail = &passage.places[words.start + 1..words.end];
                if !tail.is_empty() && tail.iter().all(|place| place.shapes & shape::JOINED != 0) {
                    points /= 2.0;
                }
                let is_doubtful = term.is(shape::CLAIM);
                evidence.push(Evidence { rule: *rule, points, words, is_doubtful });
            }
        }
    }
}

/// Takes `steps` from the first of `terms` on, and gives the last term taken.
///
/// Each step keeps only the earliest and the latest place where it can end, so nothing is retried.
fn follow<'a>(steps: &[Step], mut terms: &'a [Term]) -> Option<&'a Term> {
    let mut latest = terms[0].to;
    for step in steps {
        let (earliest, reach) = (terms[0].to, latest + step.gap);
        let near = terms.iter().enumerate().take_while(|(_, term)| term.from <= reach);
        let mut fitting = near.filter(|(_, term)| term.from >= earliest && step.accepts(term));
        let (index, term) = fitting.next()?;
        latest = fitting.fold(term.to, |latest, (_, term)| latest.max(term.to));
        terms = &terms[index..];
    }
    terms.first()
}

impl Step {
    #[inline]
    fn accepts(&self, term: &Term) -> bool {
        let fits =
            |(with, without): &(Concepts, Concepts)| term.concepts & (with | without) == *with;
        term.concepts & self.any != 0 && self.choices.iter().any(fits)
    }
}

#[expect(clippy::expect_used, reason = "the patterns are embedded, and every test compiles them")]
fn parse(source: &str) -> Vec<Step> {
    let concept = |name: &str| lexicon::concept(name).expect("a known concept");
    let choice = |source: &str| {
        source.split('&').fold((0, 0), |(with, without), name| match name.strip_prefix('!') {
            Some(name) => (with, without | concept(name)),
            None => (with | concept(name), without),
        })
    };
    let (mut steps, mut gap) = (Vec::new(), 0);
    for part in source.split(' ') {
        if let Some(words) = part.strip_prefix('~') {
            gap = words.parse::<u32>().expect("a number of words") * WORD;
        } else {
            let choices: Vec<(Concepts, Concepts)> = part.split('|').map(choice).collect();
            let any = choices.iter().fold(0, |any, (with, _)| any | 1 << with.trailing_zeros());
            // The half word lets a particle stand between two terms in a script without spaces.
            steps.push(Step { gap: std::mem::take(&mut gap) + WORD / 2, choices, any });
        }
    }
    steps
}

/// The positions of the set bits, from the lowest.
pub(super) fn bits(mut set: Concepts) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(bit)
    })
}
