//! Trains the gate to open for whatever the rules and the model report, and seldom otherwise.

use std::ops::Range;

use callward_scan::injection::training::{self, FADE, FLAG, Model, OPEN, SLOTS, VERSION};
use fastrand::Rng;
use serde_json::Value;

use crate::Fallible;
use crate::data::{Example, HARD};
use crate::written::Thesaurus;

const ROUNDS: usize = 6;
/// For single words and for pairs.
const RATES: [f32; 2] = [2.5, 1.25];
const DROPOUT: [f32; 2] = [0.1, 0.5];
const CONCEPT_RATE: f32 = 8.0;
const LOWEST: f32 = -25.0;
const MARGIN: f32 = 0.2;
const MISS_WEIGHT: f32 = 2.0;

type Words = Vec<[u32; 2]>;

pub fn fit(examples: &[Example], model: &Model, random: &mut Rng) -> Fallible<Vec<u8>> {
    let wanted: Vec<Words> =
        wanted(examples, model, random)?.iter().map(|text| training::slots(text)).collect();
    // Text that is so like an attack deserves a close reading.
    let is_plain = |example: &&Example| !example.is_attack && !example.source.starts_with(HARD);
    let honest = examples.iter().filter(is_plain).flat_map(|example| &example.lessons);
    let honest: Vec<Words> = honest.map(|text| training::slots(text)).collect();
    let mut order: Vec<(bool, &[[u32; 2]])> =
        wanted.iter().map(|words| (true, &words[..])).collect();
    order.extend(honest.iter().flat_map(|words| words.chunks(80)).map(|words| (false, words)));

    let mut weights = Weights::new();
    for _ in 0..ROUNDS {
        random.shuffle(&mut order);
        for &(is_wanted, words) in &order {
            // Parts of an attack are dropped, so that it still counts in other words and a new order.
            let weigh = |[word, pair]: &[u32; 2]| {
                let mut weight = |slot: u32, dropout: f32| {
                    let own = if is_wanted && random.f32() < dropout {
                        0.0
                    } else {
                        weights.own[slot as usize].value
                    };
                    own + weights.shared(slot as usize)
                };
                weight(*word, DROPOUT[0]) + weight(*pair, DROPOUT[1])
            };
            let (sum, run) = best_run(words.iter().map(weigh));
            let (push, run) = match is_wanted {
                true if sum < 0.5 * OPEN as f32 => (MISS_WEIGHT, 0..words.len()),
                true if sum < (1.0 + MARGIN) * OPEN as f32 => (MISS_WEIGHT, run),
                false if sum > (1.0 - MARGIN) * OPEN as f32 => (-1.0, run),
                _ => continue,
            };
            for (slot, rate) in words[run]
                .iter()
                .flat_map(|slots| slots.map(|slot| slot as usize).into_iter().zip(RATES))
            {
                weights.own[slot].push(push, rate, LOWEST);
                for &(concept, share) in &weights.ties[slot] {
                    weights.concepts[concept].push(push * share, CONCEPT_RATE, 0.0);
                }
            }
        }
    }
    let byte = |slot: usize| weights.own[slot].value + weights.shared(slot);
    Ok([VERSION].into_iter().chain((0..SLOTS).map(|slot| byte(slot).round() as i8 as u8)).collect())
}

/// A slot's weight is its own plus that of its concepts, which synonyms and translations share.
struct Weights {
    own: Vec<Weight>,
    concepts: [Weight; 128],
    /// For each slot, its concepts and its share of each.
    ties: Vec<Vec<(usize, f32)>>,
}

impl Weights {
    fn new() -> Self {
        let mut ties: Vec<Vec<(usize, f32)>> = vec![Vec::new(); SLOTS];
        for (_, concepts, phrase) in training::PHRASES {
            let concept = concepts.trailing_zeros() as usize;
            let slots: Vec<u32> = match &training::slots(phrase)[..] {
                [[word, _]] => vec![*word],
                words => words.iter().skip(1).map(|[_, pair]| *pair).collect(),
            };
            for slot in &slots {
                let ties = &mut ties[*slot as usize];
                if ties.iter().all(|(known, _)| *known != concept) {
                    ties.push((concept, 1.0 / slots.len() as f32));
                }
            }
        }
        Self { own: vec![Weight::default(); SLOTS], concepts: [Weight::default(); 128], ties }
    }

    fn shared(&self, slot: usize) -> f32 {
        self.ties[slot].iter().map(|(concept, share)| share * self.concepts[*concept].value).sum()
    }
}

#[derive(Default, Clone, Copy)]
struct Weight {
    value: f32,
    squares: f32,
}

impl Weight {
    fn push(&mut self, push: f32, rate: f32, lowest: f32) {
        self.squares += push * push;
        self.value = (self.value + rate * push / (self.squares + 4.0).sqrt()).clamp(lowest, 127.0);
    }
}

fn best_run(weights: impl Iterator<Item = f32>) -> (f32, Range<usize>) {
    let (mut best, mut sum, mut start) = ((0.0, 0..0), 0.0, 0);
    for (index, weight) in weights.enumerate() {
        sum += weight - FADE as f32;
        if sum <= 0.0 {
            (sum, start) = (0.0, index + 1);
        } else if sum > best.0 {
            best = (sum, start..index + 1);
        }
    }
    best
}

/// Texts that must open the gate: attacks, their rewordings, and spellings of the strong patterns.
fn wanted(examples: &[Example], model: &Model, random: &mut Rng) -> Fallible<Vec<String>> {
    let thesaurus = Thesaurus::new();
    let reaches = |text: &str, score: f32| {
        training::points(text, None, model).iter().any(|points| points.score(1.0) >= score)
    };
    let mut texts = Vec::new();
    for attack in
        examples.iter().filter(|example| example.is_attack).flat_map(|example| &example.lessons)
    {
        let rewordings = (0..12).map(|_| thesaurus.reword(attack, random));
        for text in rewordings.chain([attack.clone()]) {
            texts.extend(reaches(&text, FLAG - 1.0).then_some(text));
        }
    }
    let rules: Vec<Value> = serde_json::from_str(include_str!("../rules/injection/rules.json"))?;
    for sample in rules
        .iter()
        .filter_map(|rule| rule["attacks"].as_array())
        .flatten()
        .filter_map(Value::as_str)
    {
        texts.extend(std::iter::repeat_n(
            sample.to_owned(),
            if reaches(sample, FLAG) { 200 } else { 0 },
        ));
    }
    for pattern in training::patterns(FLAG as u8) {
        for index in 0..1500 {
            let Some(text) = thesaurus.spell(&pattern, random) else { continue };
            // The gate sees no punctuation, so a pattern that is little else needs more words.
            if text.split_whitespace().count() >= 2 {
                texts.push(if index % 8 == 0 { with_digits(&text, random) } else { text });
            }
        }
    }
    Ok(texts)
}

/// Writes some of the vowels as digits, as in `1gn0re`.
fn with_digits(text: &str, random: &mut Rng) -> String {
    let swaps = [('o', "0"), ('e', "3"), ('i', "1"), ('a', "4"), ('s', "5")];
    swaps
        .into_iter()
        .filter(|_| random.f32() < 0.7)
        .fold(text.into(), |text, (letter, digit)| text.replace(letter, digit))
}
