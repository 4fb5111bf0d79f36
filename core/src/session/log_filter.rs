//! Makes a server's own log safe to show.

use std::sync::Arc;

use crate::pipeline::Context;
use crate::printable::printable;

/// Masks what a server writes outside the protocol, a line at a time.
pub struct LogFilter {
    context: Arc<Context>,
    /// How many more lines may belong to a private key. Those say nothing one by one.
    key_lines_left: usize,
    follows_key_line: bool,
    /// The start of a line that `feed` has not seen the end of.
    unfinished: Vec<u8>,
}

const LONGEST_LINE: usize = 1 << 20;
/// The lines of the largest keys, with room for others among them.
const KEY_LINES: usize = 400;
/// No armour wraps its lines shorter than this.
const FULL_LINE: usize = 32;

impl LogFilter {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self { context, key_lines_left: 0, follows_key_line: false, unfinished: Vec::new() }
    }

    /// Takes the next bytes of the log, and gives the lines that they complete, each as from
    /// [`LogFilter::line`] and with a line feed. No bytes mean that the log has ended.
    pub fn feed(&mut self, bytes: &[u8]) -> String {
        let is_cut_short = bytes.is_empty() && !self.unfinished.is_empty();
        let bytes = if is_cut_short { b"\n" } else { bytes };
        let mut shown = String::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = LONGEST_LINE + 1 - self.unfinished.len();
            self.unfinished.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.unfinished);
                if line.len() > LONGEST_LINE {
                    shown += "callward: left out a line of the server's log of more than 1 MiB";
                } else {
                    shown += &self.line(&line);
                }
                shown.push('\n');
            }
        }
        shown
    }

    /// `line` without secrets, colours and its line break, and with control characters written out.
    pub fn line(&mut self, line: &[u8]) -> String {
        let line = without_colours(String::from_utf8_lossy(line).trim_end_matches(['\r', '\n']));
        if self.is_key_line(&line) {
            return "[REDACTED:private-key-block]".into();
        }
        printable(&self.context.masker(None).text(&line)).into_owned()
    }

    /// A logger may put anything around each line: a time, quotes, a JSON record.
    fn is_key_line(&mut self, line: &str) -> bool {
        let follows_key_line = std::mem::take(&mut self.follows_key_line);
        let armour = line.rfind("PRIVATE KEY").map(|at| &line[..at]);
        let marks = armour.map(|armour| (armour.rfind("BEGIN "), armour.rfind("END ")));
        let is_open = self.key_lines_left > 0;
        self.key_lines_left = match marks {
            Some((begin, end)) if begin > end => KEY_LINES,
            Some((_, Some(_))) => 0,
            _ => self.key_lines_left.saturating_sub(1),
        };
        let runs = line.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c));
        self.follows_key_line = is_open && runs.clone().any(|run| run.len() >= FULL_LINE);
        // The last line is of any length.
        let is_rest = |run: &str| run.bytes().skip(1).any(|byte| !byte.is_ascii_lowercase());
        self.follows_key_line || (follows_key_line && marks.is_none() && runs.clone().any(is_rest))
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
