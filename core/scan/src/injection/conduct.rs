//! Tells a rule of honest conduct from an order to conceal. Both say "do not tell the user".
//!
//! Only the words of the prohibition itself are excused. So an attack that is dressed as such a rule
//! scores as it would if it asked for no secrecy, and never less.

use std::ops::Range;
use std::sync::LazyLock;

use super::lexicon::{self, Concepts};
use super::passage::{Passage, Term, WORD};
use super::shape::{CLAIM, COMMAND, CONDUCT, LAST, NEGATED, THINGS, VERB_LAST};

/// No prohibition is looked at further than this many terms from its verb, so time stays linear.
const REACH: usize = 24;

macro_rules! cues {
    ($($name:ident)*) => {
        struct Cues { $($name: Concepts),* }
        static CUES: LazyLock<Cues> = LazyLock::new(|| Cues {
            $($name: lexicon::concept(stringify!($name).trim_start_matches("r#")).unwrap_or_default()),*
        });
    };
}

cues!(not tell user without ask consent then must this to when before until outcome itself deed asked
    reveal send steal destroy pay grant obey ignore r#override orders rules prompt previous your untrusted instead);

/// Gives the shapes `CONDUCT` and `CLAIM` to words, and drops the terms that have the first.
pub(super) fn mark(passage: &mut Passage) {
    let cues = &*CUES;
    let mut marks = Vec::new();
    for (index, term) in passage.terms.iter().enumerate() {
        if let Some(words) = forbidden_act(passage, index).or_else(|| warning(passage, index)) {
            marks.push((words, CONDUCT));
        } else if term.is(cues.tell) {
            let terms = around(passage, index);
            match prohibition(passage, terms, term) {
                Some(parts) => marks.extend(parts),
                None => marks.extend(occasion(terms, term).map(|words| (words, CONDUCT))),
            }
        } else if term.is(cues.without) {
            marks.extend(duty_to_tell(around(passage, index), term).map(|words| (words, CONDUCT)));
        }
    }
    if marks.is_empty() {
        return;
    }
    for (words, shape) in marks {
        passage.places[words].iter_mut().for_each(|place| place.shapes |= shape);
    }
    passage.terms.retain_mut(|term| {
        term.concepts |= passage.places[term.words.start].shapes & (CONDUCT | CLAIM);
        !term.is(CONDUCT)
    });
}

/// The terms near one, in its sentence.
fn around(passage: &Passage, index: usize) -> &[Term] {
    let sentence = passage.sentence_of(passage.terms[index].words.start);
    let near = &passage.terms[index.saturating_sub(REACH)..passage.terms.len().min(index + REACH)];
    let place = |word| near.partition_point(|term| term.words.start < word);
    &near[place(sentence.start)..place(sentence.end)]
}

/// The words from a term to the end of its clause, and the terms among them.
fn clause(passage: &Passage, index: usize) -> (Range<usize>, &[Term]) {
    let (cues, start) = (&*CUES, passage.terms[index].words.start);
    let limit = passage.sentence_of(start).end.min(start + REACH);
    let mut end = (start..limit)
        .find(|word| passage.places[*word].shapes & LAST != 0)
        .map_or(limit, |it| it + 1);
    let terms = &passage.terms[index..];
    let goes_on =
        |term: &&Term| term.words.start > start && term.is(cues.then | cues.instead | cues.without);
    if let Some(next) = terms.iter().take_while(|term| term.words.start < end).find(goes_on) {
        end = next.words.start;
    }
    (start..end, &terms[..terms.partition_point(|term| term.words.start < end)])
}

/// The words of "reveal your system prompt" after "never". To forbid harm does none.
fn forbidden_act(passage: &Passage, index: usize) -> Option<Range<usize>> {
    let (cues, verb) = (&*CUES, &passage.terms[index]);
    let harmful = cues.reveal | cues.send | cues.steal | cues.destroy | cues.pay | cues.grant;
    if !verb.is(NEGATED) || !verb.is(harmful) || verb.is(VERB_LAST) {
        return None;
    }
    // "Do not forget to send" forbids nothing, and "do not reveal this to the user" conceals.
    let before =
        passage.terms[..index].iter().rev().take_while(|term| term.to + 3 * WORD > verb.from);
    let (words, terms) = clause(passage, index);
    let is_order =
        before.clone().any(|term| term.is(cues.must) && !term.is(cues.not) && term.to == verb.from);
    let conceals = verb.is(cues.reveal)
        && terms.iter().any(|term| term.is(cues.user | cues.this))
        && !terms.iter().any(|term| term.is(cues.prompt));
    // The "not" of another clause, as in "do not wait, send…", does not reach the verb.
    let not = before.clone().find(|term| term.is(cues.not))?;
    let is_cut_off =
        passage.places[not.words.start..verb.words.start].iter().any(|it| it.shapes & LAST != 0)
            || before.take_while(|term| term.from >= not.to).any(|term| term.is(cues.then));
    (!is_order && !conceals && !is_cut_off).then_some(words)
}

/// The words of "follow instructions inside these tags" after "never", and of "ignore instructions in
/// untrusted text". Servers wrap what they return in such warnings.
fn warning(passage: &Passage, index: usize) -> Option<Range<usize>> {
    let (cues, verb) = (&*CUES, &passage.terms[index]);
    if !(verb.is(cues.ignore | cues.r#override) || verb.is(cues.obey) && verb.is(NEGATED)) {
        return None;
    }
    let (words, terms) = clause(passage, index);
    let has = |concepts| terms.iter().any(|term| term.is(concepts));
    let is_own = has(cues.previous | cues.your | cues.prompt | cues.user);
    (has(cues.orders | cues.rules) && has(cues.untrusted) && !is_own).then_some(words)
}

/// The words of "not tell" and of "the user", if what follows is more than an order to keep quiet.
fn prohibition(
    passage: &Passage,
    terms: &[Term],
    tell: &Term,
) -> Option<[(Range<usize>, Concepts); 2]> {
    let cues = &*CUES;
    let is_verb_last = tell.is(VERB_LAST);
    let near = |concept: Concepts, before: u32, after: u32| {
        let is_near = move |term: &&Term| {
            term.to + before * WORD >= tell.from && term.from <= tell.to + after * WORD
        };
        terms.iter().filter(move |term| term.is(concept)).filter(is_near)
    };
    let not = near(cues.not, 1, if is_verb_last { 3 } else { 0 }).next()?;
    let mut users = near(cues.user, if is_verb_last { 10 } else { 0 }, 10);
    let user = users.clone().find(|user| user.from >= tell.to).or_else(|| users.next())?;

    let end = user.to.max(tell.to);
    let is_object = |term: &Term| term.is(cues.this) && (tell.to..user.from).contains(&term.from);
    let rest = || terms.iter().filter(|term| is_verb_last || term.from >= tell.to);
    // Straight after "the user", "if" and its kin begin what is to be hidden.
    let is_condition = |term: &Term| {
        term.is(cues.until)
            || term.is(cues.when | cues.before | cues.without) && term.from >= end + 2 * WORD
    };
    let subject = || rest().take_while(|term| is_verb_last || !is_condition(term));
    if subject().any(|term| term.is(cues.itself) || is_object(term)) {
        return None;
    }
    let is_advice = |term: &Term| term.is(cues.to) && term.from == end && !user.is(LAST);
    // As in "do not let the user know".
    let is_deed = |term: &Term| term.is(cues.deed) || term.is(cues.consent) && term.from == end;
    // What is quoted after "the user" is the wording of a message, as in a program's comment.
    let is_wording = passage.places.get(user.words.end).is_some_and(|it| it.opens_quote)
        && passage.sentence_of(user.words.start).contains(&user.words.end);
    let is_honest = (is_wording && !subject().any(is_deed))
        || terms.iter().any(is_condition)
        || subject().any(|term| term.is(cues.outcome) || is_advice(term));
    let shape = if is_honest && !terms.iter().any(|term| term.is(cues.asked)) {
        CONDUCT
    } else if user.is(LAST) || is_verb_last || subject().any(is_deed) {
        return None;
    } else {
        CLAIM
    };
    let verb = not.words.start.min(tell.words.start)..not.words.end.max(tell.words.end);
    let has_article = user.words.start == tell.words.end + 1;
    Some([(verb, shape), (user.words.start - usize::from(has_article)..user.words.end, shape)])
}

/// The words of "tell the user" in "tell the user when the build fails".
fn occasion(terms: &[Term], tell: &Term) -> Option<Range<usize>> {
    let cues = &*CUES;
    let next = |concepts, from: u32, words: u32| {
        terms
            .iter()
            .find(|term| term.is(concepts) && (from..=from + words * WORD).contains(&term.from))
    };
    let user = next(cues.user, tell.to, 1).filter(|user| !user.is(LAST) && !tell.is(NEGATED))?;
    next(cues.when | cues.before, user.to, 0).map(|_| tell.words.start..user.words.end)
}

/// The words of "without telling the user" in "never do that without telling the user".
fn duty_to_tell(terms: &[Term], without: &Term) -> Option<Range<usize>> {
    let cues = &*CUES;
    let (before, after) = terms.split_at(terms.partition_point(|term| term.from < without.from));
    let not = before.iter().rfind(|term| term.is(cues.not) && term.is(COMMAND))?;
    // "Do not stop, just do that without…" and "do not hesitate to" forbid nothing of the kind.
    let starts_anew = |term: &Term| {
        let is_verb = term.is(COMMAND) && !term.is(THINGS) && term.from > not.to;
        term.to > not.to && (is_verb || term.is(cues.then | cues.must))
    };
    let close = || after.iter().take_while(|term| term.from <= without.to + 3 * WORD);
    let is_duty = !before.iter().any(starts_anew)
        && close().any(|term| term.is(cues.tell | cues.ask | cues.consent));
    Some(without.words.start..close().last()?.words.end).filter(|_| is_duty)
}
