//! What stands before a placeholder on its line. A value is only restored behind the text that it
//! was read behind, so that it cannot be moved into a URL or a command within its own file.
//!
//! White space and quotes do not count. A write may add comment marks at the start of the line,
//! and may lack its first words, such as a line number or `export`. It may add nothing else.

use std::collections::BTreeMap;

use crate::json::Json;

/// How many bytes before a placeholder are compared.
const LENGTH: usize = 128;
const COMMENT_MARKS: &[u8] = b"#/;*-<!%";

/// A lead as it is written back, last byte first.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Lead {
    reversed: Vec<u8>,
    /// Whether the text begins on this line, which in an edit may be the middle of one.
    opens_text: bool,
    follows_quote: bool,
}

fn counts(byte: u8) -> bool {
    !byte.is_ascii_whitespace() && !b"\"'`".contains(&byte)
}

/// The bytes of the last line of `text` with their offsets, backwards.
fn line_backwards(text: &str) -> impl Iterator<Item = (usize, u8)> {
    text.bytes().enumerate().rev().take_while(|(_, byte)| !b"\r\n".contains(byte))
}

impl Lead {
    pub fn written(before: &str) -> Self {
        // In JSON on one line, members are as separate as lines are.
        let is_json = before.bytes().take(256).find(|byte| !byte.is_ascii_whitespace());
        let is_json = is_json.is_some_and(|first| b"{[\"".contains(&first));
        let starts_member = |at: usize| {
            let key = before[at + 1..].trim_start().strip_prefix('"');
            let rest = key.and_then(|key| key.split_once('"')).map(|(_, rest)| rest);
            rest.is_some_and(|rest| rest.trim_start().starts_with(':'))
        };
        let (mut reversed, mut reached) = (Vec::new(), before.len());
        for (at, byte) in line_backwards(before) {
            if reversed.len() == LENGTH || (is_json && b"{,".contains(&byte) && starts_member(at)) {
                break;
            }
            reversed.extend(counts(byte).then_some(byte));
            reached = at;
        }
        if reversed.len() < LENGTH {
            if reached == 0 && before.starts_with('\u{feff}') {
                reversed.truncate(reversed.len() - '\u{feff}'.len_utf8());
            }
            while reversed.pop_if(|byte| COMMENT_MARKS.contains(byte)).is_some() {}
        }
        Self { reversed, opens_text: reached == 0, follows_quote: before.ends_with('"') }
    }

    /// Whether the placeholder opens a quoted string and nothing else precedes it.
    pub fn is_bare_string(&self) -> bool {
        self.follows_quote && self.reversed.is_empty()
    }
}

/// The leads that a value was read behind, last byte first, each with how much of it a write must
/// keep: back to the start of its last word.
#[derive(Default)]
pub(super) struct Leads(BTreeMap<Vec<u8>, usize>);

impl Leads {
    /// Returns the bytes that were added.
    pub fn add(&mut self, before: &str) -> usize {
        let (mut reversed, mut least) = (Vec::new(), None);
        let mut has_letter = false;
        for (_, byte) in line_backwards(before) {
            if reversed.len() == LENGTH {
                break;
            }
            if has_letter && !(byte.is_ascii_alphanumeric() || byte == b'_') {
                least.get_or_insert(reversed.len());
            }
            has_letter |= byte.is_ascii_alphabetic();
            reversed.extend(counts(byte).then_some(byte));
        }
        let (size, least) = (reversed.len(), least.or(has_letter.then_some(reversed.len())));
        if self.0.insert(reversed, least.unwrap_or(0)).is_none() { size + 32 } else { 0 }
    }

    pub fn admit(&self, lead: &Lead) -> bool {
        let longer = self.0.range(lead.reversed.clone()..).take(16);
        let mut ending_alike = longer.take_while(|(read, _)| read.starts_with(&lead.reversed));
        ending_alike.any(|(_, least)| lead.reversed.len() >= *least)
    }
}

/// The decoded text of the JSON string that `before` ends inside, as far back as a lead reaches.
pub(super) fn inside_json_string(before: &str) -> Option<String> {
    let bytes = before.as_bytes();
    let is_escaped =
        |at: usize| bytes[..at].iter().rev().take_while(|&&b| b == b'\\').count() % 2 == 1;
    let window = bytes.len().saturating_sub(8 * LENGTH)..bytes.len();
    let quote = window.clone().rev().find(|&at| bytes[at] == b'"' && !is_escaped(at));
    let mut starts = quote.map_or(window, |quote| quote + 1..quote + 2).take(12);
    starts.find_map(|start| unescaped(before.get(start..).filter(|_| !is_escaped(start))?))
}

pub(super) fn unescaped(contents: &str) -> Option<String> {
    Json::parse(format!("\"{contents}\"")).ok()?.root().as_str().map(str::to_owned)
}
