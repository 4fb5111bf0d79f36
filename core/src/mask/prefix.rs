//! What stands before a placeholder on its line. Behind the text that it was read behind, a value is in
//! its old place, even if that is in a URL or a command.
//!
//! White space and quotes do not count. A write may add comment marks at the start of the line,
//! and may lack its first words, such as a line number or `export`. It may add nothing else.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

use crate::json::Json;

/// How many bytes before a placeholder are compared.
const LENGTH: usize = 128;
/// With the rest of a row of backslashes, whose length tells how deep in JSON the text stands.
const LONGEST: usize = LENGTH + 32;
const COMMENT_MARKS: &[u8] = b"#/;*-<!%";

/// A prefix as it is written back, last byte first.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Prefix {
    reversed: Vec<u8>,
    /// Whether the text begins on this line, which in an edit may be the middle of one.
    pub opens_text: bool,
    /// Whether the placeholder may be inside a JSON string.
    pub has_quote: bool,
}

fn counts(byte: u8) -> bool {
    !byte.is_ascii_whitespace() && !b"\"'`".contains(&byte)
}

/// Whether a prefix of this size ends before `next`.
fn is_full(size: usize, next: u8) -> bool {
    size >= LENGTH && next != b'\\' || size == LONGEST
}

/// The bytes of the last line of `text` with their offsets, backwards.
fn line_backwards(text: &str) -> impl Iterator<Item = (usize, u8)> {
    text.bytes().enumerate().rev().take_while(|(_, byte)| !b"\r\n".contains(byte))
}

/// What the last line of `before` starts with, up to its first word: indentation, comment marks,
/// diff marks or a line number.
pub(super) fn margin(before: &str) -> &[u8] {
    let before = before.trim_start_matches('\u{feff}');
    let start = line_backwards(before).take(LENGTH).last().map_or(before.len(), |(at, _)| at);
    let line = &before.as_bytes()[start..];
    let starts_word = |byte: &u8| byte.is_ascii_alphabetic() || b"_\"'`".contains(byte);
    &line[..line.iter().position(starts_word).unwrap_or(line.len())]
}

/// Whether a key follows the bracket or comma at `at`. In JSON on one line, members are as separate
/// as lines are.
fn starts_member(before: &str, at: usize, byte: u8) -> bool {
    b"{,".contains(&byte) && {
        let key = before[at + 1..].trim_start().strip_prefix('"');
        let rest = key.and_then(|key| key.split_once('"')).map(|(_, rest)| rest);
        rest.is_some_and(|rest| rest.trim_start().starts_with(':'))
    }
}

impl Prefix {
    pub fn written(before: &str) -> Self {
        let opening = before.trim_start_matches('\u{feff}').bytes();
        let opening = opening.take(256).find(|byte| !byte.is_ascii_whitespace());
        let is_json = opening.is_some_and(|first| b"{[\"".contains(&first));
        let (mut reversed, mut reached, mut has_quote) = (Vec::new(), before.len(), false);
        for (at, byte) in line_backwards(before) {
            if is_full(reversed.len(), byte) || (is_json && starts_member(before, at, byte)) {
                has_quote |= is_json;
                break;
            }
            has_quote |= byte == b'"';
            reversed.extend(counts(byte).then_some(byte));
            reached = at;
        }
        if reversed.len() < LENGTH {
            if reached == 0 && before.starts_with('\u{feff}') {
                reversed.truncate(reversed.len() - '\u{feff}'.len_utf8());
            }
            while reversed.pop_if(|byte| COMMENT_MARKS.contains(byte)).is_some() {}
        }
        Self { reversed, opens_text: reached == 0, has_quote }
    }
}

/// The prefixes that a value was read behind, last byte first.
#[derive(Default)]
pub(super) struct Prefixes(BTreeMap<Box<[u8]>, Read>);

#[derive(Clone, Copy)]
pub(super) struct Read {
    /// How much of the prefix a write must keep: back to the start of its last word or member.
    least: u8,
    pub has_quote: bool,
}

impl Prefixes {
    /// Returns the bytes that were added.
    pub fn add(&mut self, before: &str) -> usize {
        let (mut reversed, mut size, mut least) = ([0; LONGEST], 0, None);
        let (mut has_letter, mut has_quote) = (false, false);
        for (at, byte) in line_backwards(before) {
            if is_full(size, byte) {
                break;
            }
            let ends_word = has_letter && !(byte.is_ascii_alphanumeric() || byte == b'_');
            if least.is_none() && (ends_word || starts_member(before, at, byte)) {
                // A write's prefix has lost the comment marks at its start, as of the key `"#"`.
                let kept = reversed[..size].iter().rposition(|byte| !COMMENT_MARKS.contains(byte));
                least = Some(kept.map_or(0, |last| last + 1));
            }
            has_letter |= byte.is_ascii_alphabetic();
            has_quote |= byte == b'"';
            reversed[size] = byte;
            size += usize::from(counts(byte));
        }
        if self.0.contains_key(&reversed[..size]) {
            return 0;
        }
        let least = least.or(has_letter.then_some(size)).unwrap_or(0) as u8;
        self.0.insert(reversed[..size].into(), Read { least, has_quote });
        size + 32
    }

    /// The prefix that was read which `prefix` is the end of.
    pub fn matching(&self, prefix: &Prefix) -> Option<Read> {
        let longer = self.0.range::<[u8], _>((Included(&*prefix.reversed), Unbounded)).take(16);
        let ending_alike = longer.take_while(|(read, _)| read.starts_with(&prefix.reversed));
        ending_alike
            .map(|(_, read)| *read)
            .find(|read| prefix.reversed.len() >= usize::from(read.least))
    }
}

/// The last decoded line of the JSON string that `before` ends inside, as far back as a prefix reaches.
pub(super) fn inside_json_string(before: &str) -> Option<Cow<'_, str>> {
    let bytes = before.as_bytes();
    let is_escaped =
        |at: usize| bytes[..at].iter().rev().take_while(|&&b| b == b'\\').count() % 2 == 1;
    let window = bytes.len().saturating_sub(8 * LENGTH)..bytes.len();
    let after_opening = |at: usize| match bytes[at] {
        b'"' => !is_escaped(at),
        b'n' => is_escaped(at),
        _ => false,
    };
    let opening = window.clone().rev().find(|&at| after_opening(at));
    let mut starts = opening.map_or(window, |opening| opening + 1..opening + 2).take(12);
    starts.find_map(|start| unescaped(before.get(start..).filter(|_| !is_escaped(start))?))
}

pub(super) fn unescaped(contents: &str) -> Option<Cow<'_, str>> {
    if !contents.contains(['\\', '"']) {
        return Some(contents.into());
    }
    Some(Json::parse(format!("\"{contents}\"")).ok()?.root().as_str()?.to_owned().into())
}
