//! Opens base64, and maps what is found inside back to the text.

use std::ops::Range;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::bytes::{self, at, from, is_base64, skip};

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

/// A run of base64 that holds text.
pub(super) struct Encoded {
    whole: Range<usize>,
    lines: Vec<Range<usize>>,
    decoded: Vec<u8>,
}

impl Encoded {
    /// The base64 that starts at `start`, followed across wrapped lines, if it begins like text.
    #[inline]
    pub fn at(text: &[u8], start: usize) -> Option<Self> {
        if !starts_as_text(from(text, start)) {
            return None;
        }
        let lines = wrapped_lines(text, start);
        let end = skip(text, lines.last().map_or(start, |last| last.end), 2, |byte| byte == b'=');
        let mut encoded: Vec<u8> =
            lines.iter().flat_map(|line| &text[line.clone()]).map(|&byte| standard(byte)).collect();
        encoded.truncate(encoded.len() - usize::from(encoded.len() % 4 == 1));
        Some(Self {
            whole: start..end,
            lines,
            decoded: LENIENT.decode(&encoded).unwrap_or_default(),
        })
    }

    pub fn end(&self) -> usize {
        self.whole.end
    }

    pub fn text(&self) -> &str {
        self.decoded.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }

    /// What to mask for a secret at `span` of the decoded text.
    pub fn to_mask(&self, span: Range<usize>) -> Range<usize> {
        if self.whole.len() <= MASKED_WHOLE {
            return self.whole.clone();
        }
        let (width, end) = (self.lines[0].len(), self.whole.end);
        let place = |index: usize| {
            self.lines.get(index / width).map_or(end, |line| end.min(line.start + index % width))
        };
        place(span.start / 3 * 4)..end.min(place(span.end.div_ceil(3) * 4 - 1) + 1)
    }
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
