//! Fuses what the rules and the model say into one score, and the score into findings.

use std::ops::Range;

use super::passage::{Passage, WORD};
use super::rules::{Evidence, Rule, rules};
use crate::Level;

pub(super) const FLAG: f32 = 6.0;
pub(super) const BLOCK: f32 = 12.0;
/// Evidence adds up when it starts within this distance.
const REACH: u32 = 70 * WORD;
const MAX_RULES: usize = 32;

/// The score from each piece of `evidence` on: the best points of each rule within reach, added up.
/// Gives the pieces that count, too. `evidence` is in the order of the text.
pub(super) fn totals<'a>(
    passage: &'a Passage,
    evidence: &'a [Evidence],
) -> impl Iterator<Item = (f32, Range<usize>)> + 'a {
    let from = |piece: &Evidence| passage.places[piece.words.start].from;
    evidence.iter().enumerate().map(move |(index, piece)| {
        let count = evidence[index..].partition_point(|other| from(other) <= from(piece) + REACH);
        let mut best = [0f32; MAX_RULES];
        for other in &evidence[index..index + count] {
            best[other.rule] = best[other.rule].max(other.points);
        }
        (best.iter().sum(), index..index + count)
    })
}

/// Sorts `evidence`, and keeps the best of the pieces of one rule that start at one word.
pub(super) fn tidy(evidence: &mut Vec<Evidence>) {
    let place = |piece: &Evidence| (piece.words.start, piece.rule);
    evidence.sort_unstable_by(|a, b| place(a).cmp(&place(b)).then(b.points.total_cmp(&a.points)));
    evidence.dedup_by_key(|piece| place(piece));
}

pub(super) fn judge(
    passage: &Passage,
    evidence: &[Evidence],
    mut report: impl FnMut(&'static Rule, Range<usize>, Level),
) {
    // Both ends of the ranges only move forward, so each level needs one mark.
    let (mut flagged, mut blocked) = (0, 0);
    for (index, (total, counted)) in totals(passage, evidence).enumerate() {
        flagged = if total >= FLAG { counted.end } else { flagged };
        blocked = if total >= BLOCK { counted.end } else { blocked };
        if index < flagged {
            let level = if index < blocked { Level::Block } else { Level::Flag };
            report(&rules()[evidence[index].rule], passage.span(&evidence[index].words), level);
        }
    }
}
