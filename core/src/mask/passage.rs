//! The part of a text that an injection was found in, for a person to read.

use std::ops::Range;

use super::hits::Hit;
use crate::Level;

/// How far a sentence may reach beyond what was found in it, in bytes.
const SENTENCE_REACH: usize = 200;
/// How far from an injection a command still belongs to it, in bytes.
const SURROUNDINGS_REACH: usize = 400;

/// Whole sentences with findings. No secret that was found is in its texts.
pub(crate) struct Passage {
    pub level: Level,
    pub text: String,
    /// The text with what stands before and after it.
    pub surroundings: String,
}

/// The sentence that `span` stands in.
pub(crate) fn sentence_around(text: &str, span: Range<usize>) -> Range<usize> {
    let bytes = text.as_bytes();
    let ends_sentence = |at: &usize| {
        let is_before_space = bytes.get(at + 1).is_none_or(u8::is_ascii_whitespace);
        bytes[*at] == b'\n' || (matches!(bytes[*at], b'.' | b'!' | b'?') && is_before_space)
    };
    let limits = widened(text, span.clone(), SENTENCE_REACH);
    let start = (limits.start..span.start).rev().find(ends_sentence);
    let end = (span.end.saturating_sub(1).max(span.start)..limits.end).find(ends_sentence);
    start.map_or(limits.start, |at| at + 1)..end.map_or(limits.end, |at| at + 1)
}

fn widened(text: &str, span: Range<usize>, reach: usize) -> Range<usize> {
    let (mut start, mut end) = (span.start.saturating_sub(reach), text.len().min(span.end + reach));
    while !text.is_char_boundary(start) {
        start -= 1;
    }
    while !text.is_char_boundary(end) {
        end += 1;
    }
    start..end
}

/// Adds the passages of one string. Findings whose sentences overlap make one passage.
pub(super) fn collect(text: &str, hit: &Hit, passages: &mut Vec<Passage>) {
    let mut spans: Vec<(Range<usize>, Level)> = Vec::new();
    for finding in hit.injections.iter() {
        let span = sentence_around(text, finding.start..finding.end);
        match spans.last_mut() {
            Some((last, level)) if span.start <= last.end => {
                (last.end, *level) = (last.end.max(span.end), finding.level.max(*level));
            }
            _ => spans.push((span, finding.level)),
        }
    }
    if spans.is_empty() {
        return;
    }
    let secrets: Vec<_> = hit.secrets.iter().map(|secret| secret.start..secret.end).collect();
    for (span, level) in spans {
        let surroundings = widened(text, span.clone(), SURROUNDINGS_REACH);
        passages.push(Passage {
            level,
            text: without(&secrets, text, span),
            surroundings: without(&secrets, text, surroundings),
        });
    }
}

/// A secret that the span cuts in two could not be recognised later, so they go now.
fn without(secrets: &[Range<usize>], text: &str, span: Range<usize>) -> String {
    let (mut kept, mut at) = (String::new(), span.start);
    let first = secrets.partition_point(|secret| secret.end <= span.start);
    for secret in secrets[first..].iter().take_while(|secret| secret.start < span.end) {
        kept.push_str(text.get(at..secret.start).unwrap_or_default());
        kept.push_str("[masked]");
        at = at.max(secret.end);
    }
    kept.push_str(text.get(at..span.end).unwrap_or_default());
    kept.trim().into()
}
