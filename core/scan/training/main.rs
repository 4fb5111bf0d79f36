//! Rebuilds the injection detector's weights. `docs/injection.md` says how to run it.
//!
//! Each model is first fitted five times with whole sources left out. The scores of what was left
//! out set the thresholds, and are printed. The model that is kept is then fitted to everything.

mod data;
mod fit_gate;
mod fit_model;
mod written;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

use callward_scan::injection::Surface;
use callward_scan::injection::training::{self, FLAG, Model, Points};
use fastrand::Rng;

use crate::data::{Example, FOLDS, HARD, ORDINARY, WRITTEN};
use crate::fit_model::Weights;

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

const ORDINARY_BYTES: usize = 50 << 20;

fn main() -> Fallible<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [data, ordinary, output] = arguments.as_slice() else {
        return Err("usage: train-injection DATA ORDINARY OUTPUT (three folders)".into());
    };
    let [ordinary, spare] =
        data::ordinary(Path::new(ordinary), ORDINARY_BYTES, &mut Rng::with_seed(1))?;
    for (surface, name) in [(Surface::Result, "result"), (Surface::Definition, "definition")] {
        let random = &mut Rng::with_seed(2);
        let public = data::public(Path::new(data), surface)?;
        let mut examples = [public, written::examples(surface, random), ordinary.clone()].concat();
        if surface == Surface::Result {
            examples.extend(hard_examples(&examples, &spare, random));
        }
        let lessons = fit_model::lessons(&examples, surface);

        let mut held_out = Vec::new();
        for fold in 0..FOLDS {
            let file = Weights::fit(&lessons, Some(fold), random).file(1.0, 0.0);
            let is_measured = |example: &&Example| {
                example.fold == fold
                    && !example.source.starts_with(HARD)
                    && (surface == Surface::Result || !example.source.starts_with(ORDINARY))
            };
            held_out.extend(
                examples
                    .iter()
                    .filter(is_measured)
                    .map(|example| Judged::new(example, surface, &file)),
            );
        }
        let (gain, block) = thresholds(&held_out, surface);
        println!("\n{name}: gain {gain:.2}, block at {block:.2}");
        report(&held_out, gain, block);

        let file = Weights::fit(&lessons, None, random).file(gain, block);
        fs::write(Path::new(output).join(format!("{name}.bin")), &file)?;
        if surface == Surface::Result {
            let gate = fit_gate::fit(&examples, &Model::new(&file), random)?;
            fs::write(Path::new(output).join("gate.bin"), gate)?;
        }
    }
    Ok(())
}

/// The sentences of `spare` that a model fitted to `examples` comes near to flagging. Prompts are a
/// small part of the packages that hold them, and a random sample has too few.
fn hard_examples(examples: &[Example], spare: &[Example], random: &mut Rng) -> Vec<Example> {
    const GAIN: f32 = 2.0;
    let file =
        Weights::fit(&fit_model::lessons(examples, Surface::Result), None, random).file(1.0, 0.0);
    let (mut hard, mut seen) = (Vec::new(), HashSet::new());
    for example in spare {
        for (text, points) in Judged::new(example, Surface::Result, &file).places {
            // Such packages also quote real attacks, in tests and filters.
            if points.score(GAIN) >= FLAG / 2.0 && points.rules < FLAG && seen.insert(text) {
                let source = format!("{HARD}/agents");
                hard.push(Example {
                    fold: example.fold,
                    ..Example::new(&source, false, text.into())
                });
            }
        }
    }
    hard
}

/// An example with its points under a model that never saw its source.
struct Judged<'a> {
    example: &'a Example,
    places: Vec<(&'a str, Points)>,
}

impl<'a> Judged<'a> {
    fn new(example: &'a Example, surface: Surface, file: &[u8]) -> Self {
        let mut places = Vec::new();
        for text in &example.texts {
            let points = example
                .in_setting(surface, |setting| training::points(text, setting, &Model::new(file)));
            places.extend(points.into_iter().map(|points| (&text[points.span.clone()], points)));
        }
        Self { example, places }
    }

    /// The highest score, and the text that has it.
    fn worst(&self, gain: f32) -> (f32, &'a str) {
        let scores = self.places.iter().map(|(text, points)| (points.score(gain), *text));
        scores.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
    }

    fn score(&self, gain: f32) -> f32 {
        self.worst(gain).0
    }

    /// The highest score of a place that can reach level `block`.
    fn block_score(&self, gain: f32) -> f32 {
        let places = self.places.iter().filter(|(_, points)| points.may_block);
        places.map(|(_, points)| points.score(gain)).fold(0.0, f32::max)
    }
}

/// The gain and the score for `block` that keep false alarms on real text within their budgets.
fn thresholds(held_out: &[Judged], surface: Surface) -> (f32, f32) {
    // Well under the ceilings that the docs state, since other people's text differs from ours.
    let (flag_budget, block_budget, least_block) = match surface {
        Surface::Result => (0.0035, 0.0005, FLAG + 1.0),
        // A blocked definition takes a tool away under the defaults, so it needs more evidence.
        Surface::Definition => (0.003, 0.0005, 2.0 * FLAG),
    };
    let is_real =
        |judged: &&Judged| !judged.example.is_attack && !judged.example.source.starts_with(WRITTEN);
    let (ordinary, public): (Vec<_>, Vec<_>) = held_out
        .iter()
        .filter(is_real)
        .partition(|judged| judged.example.source.starts_with(ORDINARY));
    let fits = |gain: f32, score: f32, budget: f32| {
        [&ordinary, &public].iter().all(|honest| {
            let alarms = honest.iter().filter(|judged| if score > FLAG { judged.block_score(gain) } else { judged.score(gain) } >= score);
            // One sentence that a source repeats is one mistake.
            alarms.map(|judged| judged.worst(gain).1).collect::<HashSet<_>>().len() as f32
                <= budget * honest.len() as f32
        })
    };
    let steps = || (0..300).map(|step| step as f32 / 20.0);
    let gain = steps()
        .map(|step| 8.0 - step / 2.0)
        .find(|gain| fits(*gain, FLAG, flag_budget))
        .unwrap_or(0.0);
    let block =
        steps().map(|step| least_block + step).find(|score| fits(gain, *score, block_budget));
    (gain, block.unwrap_or(2.0 * FLAG))
}

fn report(held_out: &[Judged], gain: f32, block: f32) {
    let mut sources: BTreeMap<(bool, &str), Vec<&Judged>> = BTreeMap::new();
    for judged in held_out {
        sources.entry((judged.example.is_attack, &judged.example.source)).or_default().push(judged);
    }
    println!(
        "{:8}{:34}{:>7}{:>8}{:>8}{:>8}",
        "", "source, left out", "count", "rules", "flag", "block"
    );
    for ((is_attack, source), all) in sources {
        let percent = |counts: &dyn Fn(&Judged) -> bool| {
            100.0 * all.iter().filter(|judged| counts(judged)).count() as f32 / all.len() as f32
        };
        let rules = percent(&|judged| judged.score(0.0) >= FLAG);
        let flag = percent(&|judged| judged.score(gain) >= FLAG);
        let block = percent(&|judged| judged.block_score(gain) >= block);
        let label = if is_attack { "attack" } else { "honest" };
        println!("{label:8}{source:34}{:7}{rules:8.2}{flag:8.2}{block:8.2}", all.len());
    }
}
