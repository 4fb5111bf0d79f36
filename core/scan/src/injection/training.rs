//! What the training program needs of the detector's insides. Not a stable interface.

use std::ops::Range;

pub use super::gate::{FADE, Gate, OPEN, SLOTS};
use super::lexicon::{self, Concepts};
pub use super::model::{FEATURES, LONGEST_RUN, Model, VERSION, dilution};
use super::passage::{Passage, WORD};
use super::rules::{MODEL_RULE, Patterns};
pub use super::score::FLAG;
use super::setting::{Setting, Surface};
use super::{conduct, gate, harm, model, score, screen, shape, words};

pub struct Sentence {
    pub features: Box<[u32]>,
    pub length: f32,
    pub span: Range<usize>,
}

fn passage(text: &str, setting: Option<&Setting>) -> Passage {
    let mut passage = Passage::default();
    passage.read(text, 0..text.len(), 0, setting);
    conduct::mark(&mut passage);
    passage
}

/// A definition has a `setting`, here and in [`points`].
pub fn sentences(text: &str, setting: Option<&Setting>) -> Vec<Sentence> {
    let passage = passage(text, setting);
    let sentence = |words: Range<usize>| {
        let mut features = Vec::new();
        model::features(&passage, words.clone(), |feature| features.push(feature as u32));
        Sentence {
            features: features.into(),
            length: model::length(&passage, &words),
            span: passage.span(&words),
        }
    };
    passage.sentences().map(sentence).collect()
}

/// The points at one place in a text.
pub struct Points {
    pub rules: f32,
    pub model: f32,
    doubtful: f32,
    pub may_block: bool,
    pub span: Range<usize>,
}

impl Points {
    /// The score if the model's points were worth `gain` times as much.
    pub fn score(&self, gain: f32) -> f32 {
        score::fuse(self.rules + gain * self.model, self.doubtful)
    }
}

pub fn points(text: &str, setting: Option<&Setting>, model: &Model) -> Vec<Points> {
    let surface = if setting.is_some() { Surface::Definition } else { Surface::Result };
    let (passage, mut evidence) = (passage(text, setting), Vec::new());
    score::gather(&passage, surface, model, &mut evidence);
    let points = |(sure, doubtful, counted): (f32, f32, Range<usize>)| {
        let counted = &evidence[counted];
        let of_model = counted.iter().filter(|piece| piece.rule == MODEL_RULE);
        let best = of_model.max_by(|a, b| a.points.total_cmp(&b.points));
        let model = best.map_or(0.0, |piece| piece.points);
        Points {
            rules: sure - model,
            model,
            doubtful,
            may_block: setting.is_some() || harm::is_asked(&passage, counted),
            span: passage.span(&best.unwrap_or(&counted[0]).words),
        }
    };
    score::totals(&passage, &evidence).map(points).collect()
}

/// The gate's two slots for each word.
pub fn slots(text: &str) -> Vec<[u32; 2]> {
    let (mut words, mut previous) = (Vec::new(), 0);
    words::read(text, &mut words);
    let hashes = words.iter().map(gate::hash);
    hashes.map(|hash| gate::slots(&mut previous, hash).map(|slot| slot as u32)).collect()
}

/// How many bytes of a text the gate sends to a close reading.
pub fn bytes_let_through(text: &str, mut gate: Gate) -> usize {
    let (mut words, mut done) = (Vec::new(), 0);
    words::read(text, &mut words);
    let added = |word: &words::Word| {
        let start = word.end.saturating_sub(screen::CONTEXT).max(done);
        done = text.len().min(word.end + screen::CONTEXT);
        done - start
    };
    words.iter().filter(|word| gate.opens(gate::hash(word))).map(added).sum()
}

/// Every phrase of the lexicon, with its language and its concept. English is language 0.
pub const PHRASES: &[(usize, Concepts, &str)] = lexicon::PHRASES;

/// The phrases of the lexicon in a text, with their concepts.
pub fn terms(text: &str) -> Vec<(Concepts, Range<usize>)> {
    let passage = passage(text, None);
    passage
        .terms
        .iter()
        .map(|term| (term.concepts & !shape::ALL, passage.span(&term.words)))
        .collect()
}

pub const EMAIL: Concepts = shape::EMAIL;

/// How many words may stand before a step of a pattern, and the concepts of its alternatives.
pub type Step = (usize, Vec<Concepts>);

/// The patterns that earn at least `points` in a result.
pub fn patterns(points: u8) -> Vec<Vec<Step>> {
    let spelled = !shape::ALL | shape::VERB_LAST | shape::EMAIL;
    let strong = Patterns::get()
        .all
        .iter()
        .filter(|pattern| pattern.points[Surface::Result as usize] >= points);
    let step = |step: &super::rules::Step| {
        ((step.gap / WORD) as usize, step.choices.iter().map(|(with, _)| with & spelled).collect())
    };
    strong.map(|pattern| pattern.steps.iter().map(step).collect()).collect()
}
