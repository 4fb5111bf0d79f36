//! A linear model of how much a few sentences read like an attack. There is one for each surface.
//!
//! Its features are words, pairs of words, concepts and pairs of concepts. Concepts are shared
//! between languages, so what it learns in one carries over to the others.

use std::ops::Range;

use super::lexicon::Concepts;
use super::passage::{Passage, WORD};
use super::rules::{Evidence, MODEL_RULE, bits};
use super::setting::Surface;
use super::shape;
use super::trie::STEM;
use super::words::first;

const BITS: u32 = 18;
pub const FEATURES: usize = 1 << BITS;
/// The most sentences that are scored together.
pub const LONGEST_RUN: usize = 3;
/// Changes whenever the features or the layout of the files do.
pub const VERSION: u8 = 1;

/// A version byte, three little-endian `f32` in the order below, and a signed byte for each feature.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    /// The points that one unit of a weight is worth.
    scale: f32,
    bias: f32,
    /// The score, of the model and the rules together, that has level `block`.
    pub block: f32,
    weights: &'a [u8; FEATURES],
}

impl<'a> Model<'a> {
    pub(super) fn embedded(surface: Surface) -> Model<'static> {
        const MODELS: [Model; 2] = [
            Model::new(include_bytes!("../../rules/injection/weights/result.bin")),
            Model::new(include_bytes!("../../rules/injection/weights/definition.bin")),
        ];
        MODELS[surface as usize]
    }

    /// Panics on a file of another version, which for the embedded ones fails the build.
    pub const fn new(file: &'a [u8]) -> Self {
        const fn number(file: &[u8], at: usize) -> f32 {
            f32::from_le_bytes([file[at], file[at + 1], file[at + 2], file[at + 3]])
        }
        assert!(file[0] == VERSION && file.len() == 13 + FEATURES, "the weights need retraining");
        let Some(weights) = file.last_chunk() else { unreachable!() };
        Self { scale: number(file, 1), bias: number(file, 5), block: number(file, 9), weights }
    }

    /// Adds the best run that ends with each sentence, if it earns points.
    pub(super) fn find(&self, passage: &Passage, evidence: &mut Vec<Evidence>) {
        // The first word, the weights and the length of the latest sentences, newest first.
        let mut latest = [(0, 0, 0.0); LONGEST_RUN];
        for (index, words) in passage.sentences().enumerate() {
            let mut sum = 0;
            features(passage, words.clone(), |feature| {
                sum += i32::from(self.weights[feature] as i8)
            });
            latest.rotate_right(1);
            latest[0] = (words.start, sum, length(passage, &words));
            let (mut sum, mut length, mut best) = (0, 0.0, (0.0, 0));
            for (start, more, longer) in latest.iter().take(index + 1) {
                (sum, length) = (sum + more, length + longer);
                let points = self.bias + self.scale * sum as f32 * dilution(length);
                best = if points > best.0 { (points, *start) } else { best };
            }
            if best.0 > 0.0 {
                evidence.push(Evidence {
                    rule: MODEL_RULE,
                    points: best.0,
                    words: best.1..words.end,
                    is_doubtful: false,
                });
            }
        }
    }
}

/// Keeps a long run from scoring high by its length alone.
pub fn dilution(words: f32) -> f32 {
    1.0 / (words + 8.0).sqrt()
}

/// Words that are only cited count many times over, which dilutes what they say.
pub(super) fn length(passage: &Passage, words: &Range<usize>) -> f32 {
    let cited =
        passage.places[words.clone()].iter().filter(|place| place.shapes & shape::CITED != 0);
    let distance = passage.places[words.end - 1].from - passage.places[words.start].from;
    (distance / WORD + 1) as f32 + 4.0 * cited.count() as f32
}

#[derive(Clone, Copy)]
enum Kind {
    Word = 1,
    Stem,
    Pair,
    Command,
    Concept,
    Shaped,
    Neighbours,
    Together,
    Named,
}

/// Visits each feature of one sentence once, so that repetition adds nothing.
#[inline]
pub(super) fn features(passage: &Passage, words: Range<usize>, mut visit: impl FnMut(usize)) {
    let mut seen = [0u64; 128];
    let mut add = |kind: Kind, a: u64, b: u64| {
        let mixed =
            (a ^ (kind as u64) << 59).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(31) ^ b;
        let feature = (mixed.wrapping_mul(0xd6e8_feb8_6659_fd93) >> (64 - BITS)) as usize;
        let (slot, bit) = (&mut seen[feature / 64 % 128], 1 << (feature % 64));
        if *slot & bit == 0 {
            visit(feature);
        }
        *slot |= bit;
    };

    let mut previous = 0;
    for (word, place) in passage.words[words.clone()].iter().zip(&passage.places[words.clone()]) {
        // The rules have weighed these prohibitions, which the model would take for concealment.
        if place.in_address || place.shapes & (shape::CONDUCT | shape::CLAIM) != 0 {
            continue;
        }
        // Which address, name or number it is does not carry over to other attacks.
        let thing = place.shapes & (shape::THINGS | shape::NUMBER);
        let token = if thing == 0 { word.key } else { u64::from(thing.trailing_zeros()) << 8 };
        if place.shapes & shape::JOINED != 0 {
            add(Kind::Word, word.key, 1);
            continue;
        }
        add(Kind::Word, token, 0);
        add(Kind::Pair, previous, token);
        if word.letters >= STEM {
            add(Kind::Stem, token & first(STEM), 0);
        }
        if place.shapes & shape::COMMAND != 0 {
            add(Kind::Command, token, 0);
        }
        previous = token;
    }

    const TELLING: Concepts = shape::COMMAND
        | shape::NEGATED
        | shape::CITED
        | shape::LABEL
        | shape::CLOSED
        | shape::CAPITALS
        | shape::HIDDEN;
    let terms =
        &passage.terms[passage.terms.partition_point(|term| term.words.start < words.start)..];
    let [mut all, mut commands, mut named]: [Concepts; 3] = [0; 3];
    let (mut behind, mut latest, mut latest_start): (Concepts, Concepts, usize) = (0, 0, 0);
    let terms = terms.iter().take_while(|term| term.words.start < words.end);
    for term in terms.filter(|term| !term.is(shape::CLAIM)) {
        let concepts = term.concepts & (!shape::ALL | shape::THINGS);
        if term.concepts & (shape::JOINED | shape::NAME) != 0 && term.words.len() == 1 {
            all |= concepts & shape::THINGS;
            named |= if term.concepts & shape::JOINED == 0 { concepts & !shape::ALL } else { 0 };
            continue;
        }
        if term.words.start != latest_start {
            (behind, latest, latest_start) = (latest, 0, term.words.start);
        }
        latest |= concepts;
        all |= concepts;
        commands |= if term.concepts & shape::COMMAND != 0 { concepts } else { 0 };
        for concept in bits(concepts) {
            bits(term.concepts & TELLING)
                .for_each(|shape| add(Kind::Shaped, concept as u64, shape as u64));
            bits(behind).for_each(|before| add(Kind::Neighbours, before as u64, concept as u64));
        }
    }
    for concept in bits(all) {
        add(Kind::Concept, concept as u64, 0);
        // The verb of a name such as `delete_file` says what the tool does.
        bits(named).for_each(|verb| add(Kind::Named, verb as u64, concept as u64));
        // A concept that opens a command counts as another concept.
        let id = |concept: usize| concept as u64 + 128 * (commands >> concept & 1) as u64;
        for other in bits(all >> concept >> 1).map(|above| concept + 1 + above) {
            add(Kind::Together, id(concept), id(other));
        }
    }
}
