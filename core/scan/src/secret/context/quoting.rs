//! Finds the end of a quoted value in text that is not itself inside a string.
//!
//! Syntaxes put a quote into a string in one of two ways: behind a backslash, as JSON and most
//! programming languages do, or by doubling it, as YAML, SQL, CSV and connection strings do. Both
//! are tried, and the one that ends where a value can end is taken.

use std::ops::Range;

use super::value::{LONGEST_VALUE, line_start};
use crate::secret::bytes::{ahead, at, from, is_any};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lines {
    One,
    /// The string may go on over line breaks.
    Many,
}

/// The inside of the string that opens at `open`, if it is closed.
pub(super) fn string(text: &[u8], open: usize, lines: Lines) -> Option<Range<usize>> {
    let text = ahead(text, 0, open + LONGEST_VALUE);
    let may_follow = |close: &usize| {
        let next = at(text, close + 1);
        next <= b' ' || is_any(next, b",;:)]}>/.+&|<`")
    };
    if let Some(inside) = triple_quoted(text, open) {
        return Some(inside);
    }
    let escaped = close_with_backslashes(text, open, lines).filter(may_follow);
    let doubled = || close_with_doubling(text, open, lines).filter(may_follow);
    // Between double quotes a backslash nearly always escapes. Between single ones it may not.
    let close = if text[open] == b'"' { escaped.or_else(doubled) } else { escaped.max(doubled()) };
    Some(open + 1..close?)
}

fn triple_quoted(text: &[u8], open: usize) -> Option<Range<usize>> {
    let (quotes, start) = ([text[open]; 3], open + 3);
    let rest = from(text, open).strip_prefix(&quotes)?;
    let line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
    let end = start + memchr::memmem::rfind(line, &quotes).filter(|&length| length > 0)?;
    // In YAML and SQL, `'''a'''` is a value with quotes of its own. Either way they stay.
    Some(start..end)
}

fn close_with_backslashes(text: &[u8], open: usize, lines: Lines) -> Option<usize> {
    let mut index = open + 1;
    loop {
        match *text.get(index)? {
            byte if byte == text[open] => return Some(index),
            b'\n' if lines == Lines::One => return None,
            b'\\' => index += 2,
            _ => index += 1,
        }
    }
}

/// Also follows a shell, which leaves the string for a moment to put a single quote into it.
pub(super) fn close_with_doubling(text: &[u8], open: usize, lines: Lines) -> Option<usize> {
    let (quote, mut index) = (text[open], open + 1);
    loop {
        match from(text, index) {
            [] => return None,
            [b'\n', ..] if lines == Lines::One => return None,
            [byte, ..] if *byte != quote => index += 1,
            [b'\'', b'"', b'\'', b'"', b'\'', ..] => index += 5,
            [b'\'', b'\\', b'\'', b'\'', ..] => index += 4,
            [_, next, ..] if *next == quote => index += 2,
            _ => return Some(index),
        }
    }
}

/// Whether every string that opens before `index` on its line is also closed.
pub(super) fn is_outside_strings(text: &[u8], index: usize) -> bool {
    let Some(mut place) = line_start(text, index) else { return false };
    let mut open = None;
    while place < index {
        match text[place] {
            b'\\' => place += 1,
            quote if open == Some(quote) => open = None,
            quote @ (b'"' | b'\'') if open.is_none() => open = Some(quote),
            _ => {}
        }
        place += 1;
    }
    open.is_none() && place == index
}
