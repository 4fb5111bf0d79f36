//! Tries the patterns of known formats at the places that their keywords point to.

use std::ops::Range;

use super::bytes::{self, is_quote, skip_back};
use super::formats::INFIXED_WORD;
use super::hits::{Hit, Rank, RuleId};
use super::pass::Pass;

fn is_in_field(byte: u8) -> bool {
    (byte > b' ') & !is_quote(byte)
}

/// Tries the formats whose prefix starts the word at `index`.
#[inline(never)]
pub(crate) fn prefixed_formats(pass: &mut Pass, index: usize) {
    let (text, keywords) = (pass.text, &pass.index.prefixes);
    let escape = bytes::escape_tail(text, index);
    for start in std::iter::once(index).chain((escape > 0).then_some(index + escape)) {
        for (rule, _) in keywords.at(text, start) {
            format_at(pass, rule, start, Rank::Format);
        }
    }
}

/// Tries one format at exactly `start`.
pub(crate) fn format_at(pass: &mut Pass, rule: RuleId, start: usize, rank: Rank) {
    let format = pass.rules.format(rule);
    if !is_due(pass, rule, start) {
        return;
    }
    let found = match format.shape() {
        Some(shape) => shape.match_at(pass.text, start).map(|end| start..end),
        None => format.pattern().and_then(|pattern| pattern.match_at(pass.string, start)),
    };
    let resume = if let Some(whole) = found {
        let value = format.value(pass.string, whole.clone());
        pass.add_all(value.map(|span| Hit::sure(span, rank, rule)));
        whole.end
    } else if format.shape().is_none()
        && let Some(pattern) = format.pattern()
        && !pattern.is_short()
    {
        // A long pattern may have read far before failing. Do not let it do so from each start.
        let end = field_around(pass, start).end;
        pattern.find_in(pass.string, start..end).map_or(end, |next| next.start)
    } else {
        return;
    };
    pass.done.formats.get_or_insert_default().insert(rule, resume);
}

/// Tries the formats with a keyword in or beside an opaque word.
pub(crate) fn infixed_formats(pass: &mut Pass, word: Range<usize>) {
    // Hashes are the commonest opaque words, and no infix is all hexadecimal.
    let is_hash =
        || pass.text[word.clone()].iter().fold(true, |all, &byte| all & bytes::is_hex(byte));
    if !INFIXED_WORD.contains(&word.len()) || is_hash() {
        return;
    }
    let (text, keywords) = (pass.text, &pass.index.infixes);
    let start = word.start.saturating_sub(3);
    for index in keywords.candidates(bytes::ahead(text, start, word.len() + 7)) {
        for (rule, _) in keywords.at(text, start + index) {
            format_around(pass, rule, start + index);
        }
    }
}

#[cold]
fn format_around(pass: &mut Pass, rule: RuleId, index: usize) {
    if is_due(pass, rule, index) {
        let field = field_around(pass, index);
        pass.done.formats.get_or_insert_default().insert(rule, field.end);
        format_in(pass, rule, field, Rank::Format);
    }
}

/// Reports every match of one format within `window`.
pub(crate) fn format_in(pass: &mut Pass, rule: RuleId, window: Range<usize>, rank: Rank) {
    let (format, text) = (pass.rules.format(rule), pass.string);
    if let Some(pattern) = format.pattern() {
        let values = pattern.find_all(text, window).filter_map(|whole| format.value(text, whole));
        pass.add_all(values.map(|span| Hit::sure(span, rank, rule)));
    }
}

fn is_due(pass: &Pass, rule: RuleId, index: usize) -> bool {
    let resume = pass.done.formats.as_ref().and_then(|done| done.get(&rule));
    pass.is_enabled(rule) && resume.is_none_or(|&resume| index >= resume)
}

/// The text between spaces or quotes, which no built-in format crosses.
fn field_around(pass: &mut Pass, index: usize) -> Range<usize> {
    if !pass.done.field.contains(&index) {
        pass.done.field = skip_back(pass.text, index, usize::MAX, is_in_field)
            ..bytes::skip_far(pass.text, index, is_in_field);
    }
    pass.done.field.clone()
}

/// Tries the user's own patterns, which the prefilter knows nothing of.
pub(crate) fn user_rules(pass: &mut Pass) {
    let user = &pass.rules.user;
    let mut present = Vec::new();
    if let Some((searcher, rules)) = &user.keywords {
        for found in searcher.find_overlapping_iter(pass.text) {
            let rule = rules[found.pattern()];
            if let Err(place) = present.binary_search(&rule) {
                present.insert(place, rule);
            }
        }
    }
    let others =
        if user.any_match.may_match(pass.string) { &user.without_keywords[..] } else { &[] };
    for &rule in others.iter().chain(&present) {
        if pass.is_enabled(rule) {
            format_in(pass, rule, 0..pass.text.len(), Rank::Custom);
        }
    }
}
