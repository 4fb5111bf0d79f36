//! Finds where a value ends, in plain text and in text that is itself inside a JSON string.

use std::ops::Range;

use crate::secret::bytes::{
    ahead, at, before, behind, from, is_any, is_blank, is_name, is_quote, is_word, skip, skip_back,
};
use crate::secret::looks;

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

/// Where the line of `index` starts, if that is near.
pub(super) fn line_start(text: &[u8], index: usize) -> Option<usize> {
    let window = behind(text, index, 512);
    match memchr::memrchr(b'\n', window) {
        Some(end) => Some(index - window.len() + end + 1),
        None if window.len() < index => None,
        None => Some(if window.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 }),
    }
}

/// Where the text of the line ends, before any white space, and at most a value's length on.
pub(super) fn line_end(text: &[u8], index: usize) -> usize {
    let rest = ahead(text, index, LONGEST_VALUE);
    index + rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())].trim_ascii_end().len()
}

/// Like [`string`], unless the quote rather closes one, as in `"password=" + x`.
pub(super) fn quoted(text: &[u8], index: usize) -> Option<Range<usize>> {
    let inside = skip_quote(text, index);
    let closes = matches!(
        from(text, inside),
        [b' ' | b',' | b')' | b']' | b'}' | b';' | b':', ..]
            | [b'+' | b'.' | b'\'' | b'"', b' ' | b'$', ..]
    );
    let method = skip(text, inside + 1, 32, |byte| byte.is_ascii_lowercase());
    let closes =
        closes || at(text, inside) == b'.' && method > inside + 3 && at(text, method) == b'(';
    if closes || may_follow_json_string(text, inside) { None } else { string(text, index) }
}

/// The inside of the quoted string that opens at `index`. One that is cut short ends at a space.
pub(super) fn string(text: &[u8], index: usize) -> Option<Range<usize>> {
    let mut start = skip_quote(text, index);
    let depth = start.checked_sub(index + 1)?;
    let quote = text[start - 1];
    if from(text, start).starts_with(&[quote; 2]) && is_name(at(text, start + 2)) {
        start += 2;
    }
    let mut slashes = 0;
    for (end, &byte) in text.iter().enumerate().skip(start).take(LONGEST_VALUE) {
        // Too few backslashes for a quote of this string mean that the one around it ends.
        if byte == quote && !(slashes + 1usize).is_multiple_of(depth + 1) {
            return Some(start..end - slashes);
        }
        if byte == quote && (slashes - depth).is_multiple_of(2 * depth + 2) {
            return Some(start..end - depth);
        }
        // A single quote inside a JSON string may never be closed.
        let leaves_json = byte == b'"' && quote != b'"' && may_follow_json_string(text, end + 1);
        if byte == b'\n' || byte == b'\r' || leaves_json {
            return Some(start..skip(text, start, end - slashes - start, |byte| !is_blank(byte)));
        }
        slashes = if byte == b'\\' { slashes + 1 } else { 0 };
    }
    Some(start..skip(text, start, LONGEST_VALUE, |byte| !is_blank(byte)))
}

/// Whether the text at `index` could follow a string in JSON, also in JSON inside a string.
pub(super) fn may_follow_json_string(text: &[u8], index: usize) -> bool {
    let next = skip_line_break(text, skip(text, index, 256, |byte| byte.is_ascii_whitespace()));
    let next = skip(text, next, 256, is_blank);
    next >= text.len() || is_any(text[next], b",:]}")
}

/// The unquoted value at `start`: up to a space, a closing quote, an escaped line break or one of
/// `stops`.
pub(super) fn unquoted(text: &[u8], start: usize, stops: &[u8]) -> Range<usize> {
    let mut end = start;
    while end - start < LONGEST_VALUE {
        end = skip(text, end, LONGEST_VALUE, is_word);
        match at(text, end) {
            b'\\' | b'"' | b'\'' | b'`' => match inner_mark(text, start, end) {
                Some(after) => end = after,
                None => break,
            },
            byte if byte <= b' ' || stops.contains(&byte) => break,
            b'&' | b';' | b',' if end > start && starts_pair(text, end + 1) => break,
            _ => end += 1,
        }
    }
    start..end
}

/// Where the backslashes or the quote at `index` end, if they are part of the value at `start`.
#[cold]
pub(super) fn inner_mark(text: &[u8], start: usize, index: usize) -> Option<usize> {
    let next = skip(text, index, 256, |byte| byte == b'\\');
    let is_inside = match at(text, next) {
        b'/' => true,
        _ if index == start => false,
        // No string ends right before a letter, and none starts after a word longer than `rb`.
        quote if is_quote(quote) => {
            let previous = before(text, index, 1);
            let is_prefix = text[start..index].len() < 3;
            let is_possessive = at(text, next + 1) == b's' && !is_word(at(text, next + 2));
            let follows_word = previous.is_ascii_alphanumeric() || is_any(previous, b"!@#$%^&*");
            return (follows_word
                && !is_prefix
                && !is_possessive
                && at(text, next + 1).is_ascii_alphanumeric())
            .then_some(next + 1);
        }
        b'n' | b'r' | b't' => (next - index).is_multiple_of(2 * escape_width(text, start)),
        // What such an escape stands for is read when it is opened.
        b'u' => !from(text, next).starts_with(b"u00") || at(text, next + 3) >= b'8',
        byte => byte > b' ',
    };
    is_inside.then_some(next)
}

/// How many backslashes an escape has in the string around `index`: one, and twice as many with
/// each further level of JSON in JSON. The last line break or opening quote shows it.
fn escape_width(text: &[u8], index: usize) -> usize {
    let width = |at: usize| {
        let start = skip_back(text, at, 256, |byte| byte == b'\\');
        let opens = || is_any(before(text, skip_back(text, start, 1, is_blank), 1), b":[,");
        match text[at] {
            b'\n' => Some(1),
            b'n' if start < at => Some(1 << (at - start).trailing_zeros()),
            b'"' if opens() => Some(1 << (at - start).trailing_ones()),
            _ => None,
        }
    };
    (index.saturating_sub(256)..index).rev().find_map(width).unwrap_or(1)
}

/// Whether another `name=` follows, as in a query or a connection string.
pub(super) fn starts_pair(text: &[u8], index: usize) -> bool {
    let index = if from(text, index).starts_with(b"amp;") { index + 4 } else { index };
    let end = skip(text, index, 32, |byte| is_name(byte) || byte == b' ');
    end > index && at(text, end) == b'='
}

/// Like [`starts_pair`], but a random value may hold `;x=` too. So the name has to be words, and
/// what follows must be free of the signs that only such a value has.
pub(super) fn pairs_follow(text: &[u8], index: usize) -> bool {
    let end = skip(text, index, 32, |byte| is_name(byte) || byte == b' ');
    let name = ahead(text, index, end - index);
    at(text, end) == b'='
        && name.len() >= 3
        && name.split(|byte| !byte.is_ascii_alphanumeric()).all(looks::is_identifier)
        && looks::is_wordy(name)
        && !looks::has_digit(name)
        && !ahead(text, end, 64).iter().any(|&byte| is_any(byte, b"!#$^*()<>[]{}`~|"))
}

/// Drops the punctuation of the sentence or the brackets that a value stands in.
pub(super) fn trim_end(text: &[u8], span: Range<usize>) -> Range<usize> {
    span.start..skip_back(text, span.end, span.len(), |byte| is_any(byte, b".,;:)]}"))
}
