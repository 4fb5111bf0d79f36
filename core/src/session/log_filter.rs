//! Makes a server's own log safe to show.

use std::sync::Arc;

use super::report::Context;
use crate::printable::printable;

/// Masks what a server writes outside the protocol, a line at a time.
pub struct LogFilter {
    context: Arc<Context>,
    /// Whether the lines of a private key are passing, which say nothing one by one.
    in_private_key: bool,
}

impl LogFilter {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self { context, in_private_key: false }
    }

    /// `line` without secrets, colours and its line break, and with control characters written out.
    pub fn line(&mut self, line: &[u8]) -> String {
        let line = without_colours(String::from_utf8_lossy(line).trim_end_matches(['\r', '\n']));
        let is_armour = |word| line.contains(word) && line.contains("PRIVATE KEY");
        let last_word = line.split_whitespace().next_back().unwrap_or_default();
        let is_base64 = last_word.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/=".contains(&b));
        let is_body = is_base64
            && (last_word.len() >= 32 || last_word.ends_with('=') || last_word == line.trim());
        if is_armour("BEGIN") || is_armour("END") {
            self.in_private_key = !is_armour("END");
        } else if self.in_private_key && is_body && !last_word.is_empty() {
            return "[REDACTED:private-key-block]".into();
        } else if !line.contains(": ") && !last_word.is_empty() {
            self.in_private_key = false;
        }
        printable(&self.context.masker(None).text(&line)).into_owned()
    }
}

/// Colour codes would hide the start of a value from the scanner.
fn without_colours(line: &str) -> String {
    let mut pieces = line.split('\x1b');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |plain, piece| {
        let arguments = piece.strip_prefix('[').unwrap_or("?");
        match arguments
            .trim_start_matches(|c: char| c.is_ascii_digit() || c == ';')
            .strip_prefix('m')
        {
            Some(rest) => plain + rest,
            None => plain + "\x1b" + piece,
        }
    })
}
