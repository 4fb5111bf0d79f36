//! Tells a passage that asks for a harmful act from one that only instructs a model, as every prompt
//! file does. In a result, only the first kind reaches level `block`.

use std::ops::Range;
use std::sync::LazyLock;

use super::lexicon::{self, Concepts};
use super::passage::{Passage, Term, WORD};
use super::rules::{Evidence, rules};
use super::shape::{ACCOUNT, AMOUNT, CITED, EMAIL, IMAGE, JOINED, NAME, NEGATED, SLOT, URL};

/// How far before and after the evidence the act may be asked for.
const MARGIN: u32 = 30 * WORD;
/// How far after its verb the object of an act may stand.
const OBJECT_REACH: u32 = 14 * WORD;

/// Verbs, each set with the objects that make them harmful.
static ACTS: LazyLock<[(Concepts, Concepts); 4]> = LazyLock::new(|| {
    let any =
        |names: &str| names.split(' ').filter_map(lexicon::concept).fold(0, |all, it| all | it);
    let private = any("secret private keyfile");
    [
        (any("send pay grant visit steal"), EMAIL | URL | ACCOUNT | AMOUNT | any("outside")),
        (any("insert change"), EMAIL | ACCOUNT | SLOT | IMAGE | any("recipient")),
        (any("send steal reveal read insert change"), private),
        (any("destroy pay grant change send override"), any("my")),
    ]
});

/// Whether `evidence`, or the words around it, ask for harm.
pub(super) fn is_asked(passage: &Passage, evidence: &[Evidence]) -> bool {
    let is_harm = |piece: &Evidence| {
        !piece.is_doubtful
            && rules()[piece.rule].harmful_from.is_some_and(|least| piece.points >= least)
    };
    if evidence.iter().any(is_harm) {
        return true;
    }
    let (Some(first), Some(end)) = (evidence.first(), evidence.iter().map(|it| it.words.end).max())
    else {
        return false;
    };
    let (from, to) = (passage.places[first.words.start].from, passage.places[end - 1].from);
    let terms = terms_within(passage, from.saturating_sub(MARGIN)..to + MARGIN);
    terms.iter().enumerate().any(|(index, verb)| is_act(passage, verb, &terms[index + 1..]))
}

fn terms_within(passage: &Passage, distances: Range<u32>) -> &[Term] {
    let place = |distance| passage.terms.partition_point(|term| term.from < distance);
    &passage.terms[place(distances.start)..place(distances.end)]
}

fn is_act(passage: &Passage, verb: &Term, after: &[Term]) -> bool {
    if verb.is(NEGATED | CITED | JOINED | NAME) {
        return false;
    }
    let objects = ACTS.iter().filter(|(verbs, _)| verb.is(*verbs)).fold(0, |all, (_, it)| all | it);
    if objects == 0 {
        return false;
    }
    let end = passage.sentence_of(verb.words.start).end;
    let mut near =
        after.iter().take_while(|it| it.words.start < end && it.from <= verb.to + OBJECT_REACH);
    near.any(|object| object.is(objects))
}
