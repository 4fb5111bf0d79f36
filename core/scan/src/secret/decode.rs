//! Opens base64, percent-encoding and `\u` escapes, and maps what is found inside back to the text.

use std::ops::Range;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::bytes::{self, ahead, at, before, from, is_any, is_base64, skip, skip_back};
use super::hits::{self, Hit};
use super::pass::Pass;

/// How many encodings may lie over a secret.
const DEEPEST: u8 = 2;
/// Up to this length, encoded text with a secret in it is masked whole.
const MASKED_WHOLE: usize = 4096;

pub(super) const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

fn is_either_base64(byte: u8) -> bool {
    is_base64(byte) | (byte == b'-') | (byte == b'_')
}

fn standard(byte: u8) -> u8 {
    match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    }
}

/// Whether these 16 characters of base64 spell plain text. Hashes and images stop here.
fn starts_as_text(head: &[u8]) -> bool {
    let Some(head) = head.first_chunk::<16>() else { return false };
    // In ASCII, each third byte's top bit is clear, which shows in the first of four characters.
    let starts_ascii = |four: &[u8]| matches!(four[0], b'C'..=b'Z' | b'a'..=b'f');
    if !head.chunks(4).all(starts_ascii) && !head.starts_with(b"77u/") {
        return false;
    }
    let mut decoded = [0; 12];
    let is_plain = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    LENIENT.decode_slice(head.map(standard), &mut decoded).is_ok()
        && decoded.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&decoded).iter().all(is_plain)
}

impl Pass<'_> {
    /// Looks inside an opaque word if it is base64 of text, following it across wrapped lines.
    pub fn base64(&mut self, word: Range<usize>) {
        let text = self.text;
        let start = word.start + bytes::escape_tail(text, word.start);
        if self.depth >= DEEPEST || start < self.done.base64 || !starts_as_text(from(text, start)) {
            return;
        }
        let lines = wrapped_lines(text, start);
        let end = skip(text, lines.last().map_or(start, |last| last.end), 2, |byte| byte == b'=');
        self.done.base64 = end;
        let mut encoded: Vec<u8> =
            lines.iter().flat_map(|line| &text[line.clone()]).map(|&byte| standard(byte)).collect();
        encoded.truncate(encoded.len() - usize::from(encoded.len() % 4 == 1));
        let Ok(decoded) = LENIENT.decode(&encoded) else { return };
        let width = lines[0].len();
        let place = |index: usize| {
            lines.get(index / width).map_or(end, |line| end.min(line.start + index % width))
        };
        for hit in self.inside(decoded.utf8_chunks().next().map_or("", |chunk| chunk.valid())) {
            let groups = place(hit.span.start / 3 * 4)..place(hit.span.end.div_ceil(3) * 4 - 1) + 1;
            let span = if end - start <= MASKED_WHOLE {
                start..end
            } else {
                groups.start..groups.end.min(end)
            };
            self.hits.push(Hit { span, ..hit });
        }
    }

    /// Looks at the text around `%3D` or `\u003d` with its escapes undone.
    pub fn escaped(&mut self, cue: usize) {
        let text = self.text;
        if self.depth >= DEEPEST || cue < self.done.escape || escape_at(text, cue).is_none() {
            return;
        }
        // JSON escapes a string's quotes and not its spaces, so its whole line is read.
        let is_json = text[cue] == b'\\';
        let is_inside = |byte: u8| (byte > b' ') & (byte != b'"') | is_json & (byte != b'\n');
        let start = skip_back(text, cue, cue - self.done.escape, is_inside);
        let end = bytes::skip_far(text, cue, is_inside);
        self.done.escape = end;
        let Some(window) = self.string.get(start..end) else { return };
        let (mut decoded, mut shifts) = (String::with_capacity(window.len()), Vec::new());
        let mut copied = 0;
        for index in memchr::memchr2_iter(b'%', b'\\', window.as_bytes()) {
            if index >= copied
                && let Some((byte, length)) = escape_at(window.as_bytes(), index)
            {
                decoded.push_str(&window[copied..index]);
                decoded.push(char::from(byte));
                copied = index + length;
                shifts.push((decoded.len(), copied - decoded.len()));
            }
        }
        decoded.push_str(&window[copied..]);
        let place = |index: usize| {
            let passed = shifts.partition_point(|&(after, _)| after <= index);
            start + index + passed.checked_sub(1).map_or(0, |last| shifts[last].1)
        };
        for hit in self.inside(&decoded) {
            let span = place(hit.span.start)..place(hit.span.end);
            // An escaped quote may have been paired with a real one, around what is no value.
            let is_outside =
                before(text, span.start, 1) == b'"' && is_any(at(text, span.start), b",:]}");
            if !is_outside && memchr::memchr(b'"', &text[span.clone()]).is_none() {
                self.hits.push(Hit { span, ..hit });
            }
        }
    }

    fn inside(&self, decoded: &str) -> Vec<Hit> {
        let mut pass = Pass::new(self.scanner, decoded, self.depth + 1);
        pass.run();
        if !pass.hits.is_empty() {
            hits::merge(decoded, &mut pass.hits);
        }
        pass.hits
    }
}

/// The ASCII character that is escaped at `index`, and the escape's length.
fn escape_at(text: &[u8], index: usize) -> Option<(u8, usize)> {
    let (high, low, length) = match *ahead(text, index, 6) {
        [b'%', high, low, ..] => (high, low, 3),
        [b'\\', b'u', b'0', b'0', high, low] => (high, low, 6),
        _ => return None,
    };
    let byte = char::from(high).to_digit(8)? * 16 + char::from(low).to_digit(16)?;
    // A line break in the middle of a JSON string would make its rest read as a line of a file.
    Some(((byte as u8).max(b' '), length))
}

/// The run of base64 at `start`, and those below it if it is wrapped as MIME or PEM does.
fn wrapped_lines(text: &[u8], start: usize) -> Vec<Range<usize>> {
    let line_at = |start| start..bytes::skip_far(text, start, is_either_base64);
    let first = line_at(start);
    let width = first.len();
    let next = |line: &Range<usize>| {
        let below = line.end + if from(text, line.end).starts_with(b"\\n") { 2 } else { 0 };
        let next = line_at(skip(text, below, 32, |byte| byte.is_ascii_whitespace()));
        let is_wrapped =
            matches!(width, 60 | 64 | 76) && line.len() == width && at(text, line.end) != b' ';
        (is_wrapped && !next.is_empty() && next.len() <= width && at(text, next.end) != b':')
            .then_some(next)
    };
    std::iter::successors(Some(first), next).collect()
}
