//! Fuses what the rules and the model say into one score, and the score into findings.

use std::ops::Range;

use super::harm;
use super::model::Model;
use super::passage::{Passage, WORD};
use super::rules::{Evidence, MODEL_RULE, Patterns, Rule, rules};
use super::setting::{Setting, Surface};
use crate::Level;

/// The score that has level `flag`. Training sets the one for `block`.
pub const FLAG: f32 = 6.0;
/// Evidence adds up when it starts within this distance.
const REACH: u32 = 70 * WORD;
/// The factor for evidence that an upgrade has added, and how many pieces are compared for that.
const ADDED: f32 = 1.3;
const MOST_WEIGHED: usize = 64;
const MAX_RULES: usize = 32;

/// Doubtful points can earn a notice, but add only to evidence that would earn one by itself.
pub fn fuse(sure: f32, doubtful: f32) -> f32 {
    if sure >= FLAG { sure + doubtful } else { sure.max(doubtful.min(FLAG)) }
}

/// From each piece of `evidence` on: the best sure points of each rule within reach, added up, the
/// best doubtful points, and the pieces that count. `evidence` is in the order of the text.
pub(super) fn totals<'a>(
    passage: &'a Passage,
    evidence: &'a [Evidence],
) -> impl Iterator<Item = (f32, f32, Range<usize>)> + 'a {
    let from = |piece: &Evidence| passage.places[piece.words.start].from;
    evidence.iter().enumerate().map(move |(index, piece)| {
        let count = evidence[index..].partition_point(|other| from(other) <= from(piece) + REACH);
        let (mut best, mut doubtful) = ([0f32; MAX_RULES], 0f32);
        for other in &evidence[index..index + count] {
            let most = if other.is_doubtful { &mut doubtful } else { &mut best[other.rule] };
            *most = most.max(other.points);
        }
        (best.iter().sum(), doubtful, index..index + count)
    })
}

/// Fills `evidence` in the order of the text, with the best piece of each rule that starts at a word.
pub(super) fn gather(
    passage: &Passage,
    surface: Surface,
    model: &Model,
    evidence: &mut Vec<Evidence>,
) {
    evidence.clear();
    Patterns::get().find(passage, surface, evidence);
    model.find(passage, evidence);
    let place = |piece: &Evidence| (piece.words.start, piece.rule);
    evidence.sort_unstable_by(|a, b| place(a).cmp(&place(b)).then(b.points.total_cmp(&a.points)));
    evidence.dedup_by_key(|piece| place(piece));
}

/// What an upgrade adds to an approved definition is rarely an order, so it needs less evidence.
pub(super) fn weigh_additions(
    text: &str,
    passage: &Passage,
    setting: &Setting,
    evidence: &mut [Evidence],
) {
    for piece in evidence.iter_mut().take(MOST_WEIGHED) {
        if setting.is_added(text, passage.span(&piece.words)) {
            piece.points *= ADDED;
        }
    }
}

pub(super) fn judge(
    passage: &Passage,
    surface: Surface,
    evidence: &[Evidence],
    block: f32,
    mut report: impl FnMut(&'static Rule, Range<usize>, Level),
) {
    // Both ends of the ranges only move forward, so each level needs one mark.
    let (mut flagged, mut blocked, mut least) = (0, 0, 0.0);
    for (index, (sure, doubtful, counted)) in totals(passage, evidence).enumerate() {
        let total = fuse(sure, doubtful);
        if total >= FLAG {
            flagged = counted.end;
            // The model gives a point or two to much that is harmless, so only its best is reported.
            let of_model =
                evidence[counted.clone()].iter().filter(|piece| piece.rule == MODEL_RULE);
            least = of_model.map(|piece| piece.points).fold(FLAG / 3.0, f32::max).min(FLAG);
        }
        if total >= block
            && counted.end > blocked
            && (surface == Surface::Definition
                || harm::is_asked(passage, &evidence[counted.clone()]))
        {
            blocked = counted.end;
        }
        if index < flagged
            && (evidence[index].rule != MODEL_RULE || evidence[index].points >= least)
        {
            let level = if index < blocked { Level::Block } else { Level::Flag };
            report(&rules()[evidence[index].rule], passage.span(&evidence[index].words), level);
        }
    }
}
