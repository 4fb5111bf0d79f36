//! What the detectors report, and how their overlapping reports become findings.

use std::ops::Range;

use super::bytes::{at, before, from, skip, skip_back};

/// A rule's place in a scanner: coded rules, then built-in formats, then the user's.
pub(super) type RuleId = usize;

/// How much a rule knows about what it found. Where hits overlap, the first rank names them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    PrivateKey,
    Custom,
    Format,
    Labelled,
    Syntax,
    Name,
    Personal,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Hit {
    pub span: Range<usize>,
    pub rank: Rank,
    pub rule: RuleId,
    /// Whether the value is surely a secret, and not only likely to be one.
    pub is_sure: bool,
}

impl Hit {
    pub fn sure(span: Range<usize>, rank: Rank, rule: RuleId) -> Self {
        Self { span, rank, rule, is_sure: true }
    }
}

/// Sorts the hits and joins those that overlap, so that no part of either stays visible.
pub(super) fn merge(text: &str, hits: &mut Vec<Hit>) {
    hits.sort_unstable_by_key(|hit| {
        (hit.span.start, hit.rank, usize::MAX - hit.span.end, hit.rule)
    });
    spare_placeholders(text.as_bytes(), hits);
    for hit in hits.iter_mut() {
        hit.span = whole_characters(text, hit.span.clone());
    }
    hits.retain(|hit| !hit.span.is_empty());
    hits.dedup_by(|next, kept| {
        let overlaps = next.span.start < kept.span.end;
        if overlaps {
            kept.span.end = kept.span.end.max(next.span.end);
            kept.is_sure |= next.is_sure;
            if next.rank < kept.rank {
                (kept.rank, kept.rule) = (next.rank, next.rule);
            }
        }
        overlaps
    });
}

/// Moves the ends of a span out of the middle of a character or a JSON escape.
fn whole_characters(text: &str, Range { mut start, mut end }: Range<usize>) -> Range<usize> {
    while !text.is_char_boundary(start) {
        start -= 1;
    }
    while end < text.len() && !text.is_char_boundary(end) {
        end += 1;
    }
    let bytes = text.as_bytes();
    if let Some(escape) = escape_across(bytes, start) {
        start = if bytes[escape.end - 1] == b'"' { escape.end } else { escape.start };
    }
    if let Some(escape) = escape_across(bytes, end) {
        end = if bytes[escape.end - 1] == b'"' { escape.start } else { escape.end };
    }
    start..end
}

/// The JSON escape that starts before `index` and ends after it. A row of backslashes counts as
/// one, since JSON inside JSON doubles them.
fn escape_across(text: &[u8], index: usize) -> Option<Range<usize>> {
    let slash = index - (1..=5).find(|&distance| before(text, index, distance) == b'\\')?;
    let letter = skip(text, slash, 64, |byte| byte == b'\\');
    let end = match at(text, letter) {
        b'u' if skip(text, letter + 1, 4, |byte| byte.is_ascii_hexdigit()) == letter + 5 => {
            letter + 5
        }
        b'"' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => letter + 1,
        _ => letter,
    };
    (end > index).then(|| skip_back(text, slash, 64, |byte| byte == b'\\')..end)
}

const OPENING: &[u8] = b"[REDACTED:";

/// Where the placeholder that starts at `start` ends.
pub(super) fn placeholder_end(text: &[u8], start: usize) -> Option<usize> {
    let rule = start + OPENING.len();
    from(text, start).starts_with(OPENING).then_some(())?;
    let tag = 1 + skip(text, rule, 64, super::bytes::is_name);
    let end = skip(text, tag, 16, |byte| byte.is_ascii_alphanumeric());
    (tag > rule + 1 && at(text, tag - 1) == b':' && end == tag + 16 && at(text, end) == b']')
        .then_some(end + 1)
}

/// Cuts our own placeholders out of sorted hits, so that masking twice changes nothing.
fn spare_placeholders(text: &[u8], hits: &mut Vec<Hit>) {
    let placeholders: Vec<_> = memchr::memchr_iter(b'[', text)
        .filter_map(|start| Some(start..placeholder_end(text, start)?))
        .collect();
    if placeholders.is_empty() {
        return;
    }
    for hit in std::mem::take(hits) {
        let first = placeholders.partition_point(|found| found.end <= hit.span.start);
        let mut start = hit.span.start;
        if placeholders.get(first).is_some_and(|found| found.start < start) {
            // The placeholder's own words set the rule off.
            continue;
        }
        for found in placeholders[first..].iter().take_while(|found| found.start < hit.span.end) {
            hits.push(Hit { span: start..found.start, ..hit });
            start = found.end;
        }
        hits.push(Hit { span: start..hit.span.end.max(start), ..hit });
    }
    hits.sort_by_key(|hit| hit.span.start);
}
