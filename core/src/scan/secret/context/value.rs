//! Finds where a value ends, in plain text and in text that is itself inside a JSON string.

use std::ops::Range;

use crate::scan::secret::bytes::{
    at, before, from, is_any, is_blank, is_name, is_quote, is_word, skip, skip_back,
};

/// No credential outside a private key's armour is longer.
pub(super) const LONGEST_VALUE: usize = 16 * 1024;
/// Each level of JSON in JSON turns n backslashes before a quote into 2n + 1.
const DEEPEST_ESCAPE: usize = 7;

/// Where the quote at `index` ends, with the backslashes before it; `index` if there is none.
#[inline]
pub(super) fn skip_quote(text: &[u8], index: usize) -> usize {
    let quote = skip(text, index, DEEPEST_ESCAPE, |byte| byte == b'\\');
    if is_quote(at(text, quote)) { quote + 1 } else { index }
}

#[inline]
pub(super) fn skip_blanks(text: &[u8], index: usize) -> usize {
    skip(text, index, 64, is_blank)
}

/// Where the line break at `index` ends, real or escaped; `index` if there is none.
pub(super) fn skip_line_break(text: &[u8], index: usize) -> usize {
    let breaks: [&[u8]; 4] = [b"\n", b"\r\n", b"\\n", b"\\r\\n"];
    index
        + breaks
            .iter()
            .find(|&line_break| from(text, index).starts_with(line_break))
            .map_or(0, |found| found.len())
}

pub(super) fn ends_line(text: &[u8], index: usize) -> bool {
    let next = skip_blanks(text, index);
    next >= text.len()
        || skip_line_break(text, next) > next
        || next > index && at(text, next) == b'#'
}

/// Whether only indentation, a list's dash, a comment mark or `export` comes before `index`.
pub(super) fn starts_line(text: &[u8], index: usize) -> Option<LineStart> {
    let index =
        index - if super::super::bytes::behind(text, index, 7) == b"export " { 7 } else { 0 };
    let start = skip_back(text, index, 64, |byte| is_blank(byte) || is_any(byte, b"#-+"));
    match (before(text, start, 2), before(text, start, 1)) {
        (_, b'\n') | (_, 0) | (0xBB, 0xBF) => Some(LineStart::Real),
        (b'\\', b'n') => Some(LineStart::Escaped),
        _ => None,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LineStart {
    Real,
    Escaped,
}

/// The inside of the quoted string that opens at `index`. One that is cut short ends with its line.
pub(super) fn quoted(text: &[u8], index: usize) -> Option<Range<usize>> {
    let mut start = skip_quote(text, index);
    let depth = start.checked_sub(index + 1)?;
    let quote = text[start - 1];
    if from(text, start).starts_with(&[quote; 2]) && is_name(at(text, start + 2)) {
        start += 2;
    }
    let mut slashes = 0;
    for (end, &byte) in text.iter().enumerate().skip(start).take(LONGEST_VALUE) {
        if byte == quote && (slashes < depth || (slashes - depth) % (2 * depth + 2) == 0) {
            return Some(start..end - slashes.min(depth));
        }
        let leaves_json =
            byte == b'"' && quote != b'"' && slashes % 2 == 0 && may_close_json(text, end);
        if byte == b'\n' || byte == b'\r' || leaves_json {
            return Some(start..skip(text, start, end - start, |byte| !is_blank(byte)));
        }
        slashes = if byte == b'\\' { slashes + 1 } else { 0 };
    }
    Some(start..skip(text, start, LONGEST_VALUE, |byte| !is_blank(byte)))
}

/// Whether what follows a double quote could follow a JSON string.
pub(super) fn may_close_json(text: &[u8], quote: usize) -> bool {
    is_any(at(text, skip(text, quote + 1, 256, |byte| byte.is_ascii_whitespace())), b",:]}\0")
}

/// The unquoted value at `start`: up to a space, a quote, an escaped one, or one of `stops`.
pub(super) fn unquoted(text: &[u8], start: usize, stops: &[u8]) -> Range<usize> {
    let mut end = start;
    while end - start < LONGEST_VALUE {
        end = skip(text, end, LONGEST_VALUE, is_word);
        match at(text, end) {
            b'\\' if at(text, end + 1) == b'/' => end += 2,
            byte if byte <= b' ' || byte == b'\\' || is_quote(byte) || stops.contains(&byte) => {
                break;
            }
            b'&' | b';' | b',' if end > start && starts_pair(text, end + 1) => break,
            _ => end += 1,
        }
    }
    start..end
}

/// Whether another `name=` follows, as in a query or a connection string.
fn starts_pair(text: &[u8], index: usize) -> bool {
    let index = if from(text, index).starts_with(b"amp;") { index + 4 } else { index };
    let end = skip(text, index, 32, |byte| is_name(byte) || byte == b' ');
    end > index && at(text, end) == b'='
}

/// Drops the punctuation of the sentence or the brackets that a value stands in.
pub(super) fn trim_end(text: &[u8], span: Range<usize>) -> Range<usize> {
    span.start..skip_back(text, span.end, span.len(), |byte| is_any(byte, b".,;:)]}"))
}
