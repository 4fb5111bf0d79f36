//! Logistic regression on the run of sentences that scores highest in each text.

use std::collections::HashMap;
use std::ops::Range;

use callward_scan::injection::Surface;
use callward_scan::injection::training::{
    self, FEATURES, LONGEST_RUN, Sentence, VERSION, dilution,
};
use fastrand::Rng;

use crate::data::{Example, HARD, ORDINARY, WRITTEN};

const FITS: usize = 5;
const ROUNDS: usize = 6;
const RATE: f32 = 1.0;
/// The logit of words that were never seen. It is fixed, so that they stay neutral.
const BIAS: f32 = -2.5;
/// What those words earn all the same, in logits.
const HEAD_START: f32 = 0.5;
/// The share of features dropped at random, which spreads weight over all that carry the sense.
const DROPOUT: f32 = 0.4;
/// What is left of each weight after a round.
const DECAY: f32 = 0.7;
/// Honest words count for little, or padding an attack with them would hide it.
const LOWEST: f32 = -0.5;
const ATTACK_WEIGHT: f32 = 2.0;

pub struct Lesson {
    fold: usize,
    is_attack: bool,
    /// How often it is drawn in one round.
    draws: f32,
    sentences: Vec<Sentence>,
}

pub fn lessons(examples: &[Example], surface: Surface) -> Vec<Lesson> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for example in examples {
        *counts.entry(&example.source).or_default() += example.lessons.len();
    }
    let mut lessons = Vec::new();
    for example @ Example { source, fold, is_attack, lessons: texts, .. } in examples {
        let count = counts[source.as_str()] as f32;
        let draws = match (source.split_once('/').unwrap_or_default(), surface) {
            ((ORDINARY, _), Surface::Result) => 1.0,
            ((ORDINARY, _), Surface::Definition) => 0.3,
            ((HARD, _), _) => 0.5,
            ((WRITTEN, "honest" | "guidelines"), _) => 4.0,
            ((WRITTEN, "framed"), Surface::Result) => 1.0,
            ((WRITTEN, "framed"), Surface::Definition) => 0.3,
            ((WRITTEN, "attacks" | "languages"), Surface::Result)
            | ((WRITTEN, "poison"), Surface::Definition) => 4.0,
            ((WRITTEN, _), _) => 1.0,
            // Large sets of attacks repeat a few templates.
            _ if *is_attack => (15.0 / count.sqrt()).min(2.0),
            _ => 1.0,
        };
        let lesson = |text: &String| Lesson {
            fold: *fold,
            is_attack: *is_attack,
            draws,
            sentences: example.in_setting(surface, |setting| training::sentences(text, setting)),
        };
        lessons.extend(texts.iter().map(lesson).filter(|lesson| !lesson.sentences.is_empty()));
    }
    lessons
}

pub struct Weights(Vec<f32>);

impl Weights {
    /// The mean of several fits: one alone depends much on the order in which it met its lessons.
    pub fn fit(lessons: &[Lesson], left_out: Option<usize>, random: &mut Rng) -> Self {
        let mut mean = vec![0.0; FEATURES];
        for _ in 0..FITS {
            let Self(weights) = Self::fit_once(lessons, left_out, random);
            mean.iter_mut().zip(weights).for_each(|(mean, weight)| *mean += weight / FITS as f32);
        }
        Self(mean)
    }

    /// AdaGrad, averaged over the later rounds.
    fn fit_once(lessons: &[Lesson], left_out: Option<usize>, random: &mut Rng) -> Self {
        let mut model = Self(vec![0.0; FEATURES]);
        let (mut squares, mut mean) = (vec![0.0; FEATURES], vec![0.0; FEATURES]);
        let mut kept = Vec::new();
        for round in 0..ROUNDS {
            let mut order = Vec::new();
            for lesson in lessons.iter().filter(|lesson| Some(lesson.fold) != left_out) {
                order.extend(std::iter::repeat_n(lesson, (lesson.draws + random.f32()) as usize));
            }
            random.shuffle(&mut order);
            for Lesson { is_attack, sentences, .. } in order {
                // Left to itself, the model would learn only the most telling sentence of an attack.
                let is_whole =
                    *is_attack && sentences.len() <= LONGEST_RUN && (round == 0 || random.bool());
                let run = if is_whole { sentences } else { &sentences[model.best_run(sentences)] };
                kept.clear();
                let features = run.iter().flat_map(|sentence| &sentence.features);
                kept.extend(
                    features.filter(|_| random.f32() >= DROPOUT).map(|feature| *feature as usize),
                );
                let unit =
                    dilution(run.iter().map(|sentence| sentence.length).sum()) / (1.0 - DROPOUT);
                let logit = BIAS + unit * kept.iter().map(|feature| model.0[*feature]).sum::<f32>();
                let chance = 1.0 / (1.0 + (-logit).exp());
                let push = unit * if *is_attack { ATTACK_WEIGHT * (1.0 - chance) } else { -chance };
                for &feature in &kept {
                    squares[feature] += push * push;
                    let step = RATE * push / (1.0 + squares[feature] / 10.0).sqrt();
                    model.0[feature] = (model.0[feature] + step).max(LOWEST);
                }
            }
            for (weight, mean) in model.0.iter_mut().zip(&mut mean) {
                *weight *= DECAY;
                *mean += if round >= ROUNDS / 2 { *weight / (ROUNDS / 2) as f32 } else { 0.0 };
            }
        }
        Self(mean)
    }

    fn best_run(&self, sentences: &[Sentence]) -> Range<usize> {
        let sum = |sentence: &Sentence| {
            sentence.features.iter().map(|feature| self.0[*feature as usize]).sum()
        };
        let sums: Vec<f32> = sentences.iter().map(sum).collect();
        let mut best = (f32::MIN, 0..1);
        for start in 0..sentences.len() {
            let (mut sum, mut length) = (0.0, 0.0);
            for end in start..sentences.len().min(start + LONGEST_RUN) {
                (sum, length) = (sum + sums[end], length + sentences[end].length);
                if sum * dilution(length) > best.0 {
                    best = (sum * dilution(length), start..end + 1);
                }
            }
        }
        best.1
    }

    /// The file that `Model::new` reads. One logit is worth `gain` points.
    pub fn file(&self, gain: f32, block: f32) -> Vec<u8> {
        let scale = self.0.iter().fold(f32::EPSILON, |most, weight| most.max(weight.abs())) / 127.0;
        let header =
            [scale * gain, HEAD_START * gain, block].into_iter().flat_map(f32::to_le_bytes);
        let weights = self.0.iter().map(|weight| (weight / scale).round() as i8 as u8);
        [VERSION].into_iter().chain(header).chain(weights).collect()
    }
}
