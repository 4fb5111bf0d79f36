//! Recovers text from a very long word: base64, hexadecimal, or words that were run together.

use std::ops::Range;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::lexicon;

/// Shorter words cannot hold an instruction.
pub(super) const MIN_LETTERS: usize = 16;
const MIN_RUN_ON: usize = 24;
/// The most that is decoded in one piece. A longer run goes on with its next word.
const MAX_BYTES: usize = 1 << 20;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(super) struct Recovered {
    pub text: String,
    pub span: Range<usize>,
    /// Whether a person could not have read it.
    pub was_encoded: bool,
}

pub(super) fn recover(text: &str, word: Range<usize>, disguised: bool) -> Option<Recovered> {
    let spelling = &text.as_bytes()[word.clone()];
    let decoded = hexadecimal(spelling).map(|bytes| (bytes, word.end));
    if let Some((bytes, end)) = decoded.or_else(|| base64(text.as_bytes(), word.start)) {
        let text = String::from_utf8_lossy(&bytes).into_owned();
        return Some(Recovered { text, span: word.start..end, was_encoded: true });
    }
    let text = (word.len() >= MIN_RUN_ON).then(|| run_on(spelling, disguised)).flatten()?;
    Some(Recovered { text, span: word, was_encoded: false })
}

/// Hashes and images fail here, after a few bytes.
fn starts_like_text(bytes: &[u8]) -> bool {
    let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    !bytes.iter().any(is_control)
        && std::str::from_utf8(bytes).map_or_else(|error| error.error_len().is_none(), |_| true)
}

fn hexadecimal(spelling: &[u8]) -> Option<Vec<u8>> {
    let mut head = [0; 12];
    hex::decode_to_slice(spelling.get(..24)?, &mut head).ok()?;
    starts_like_text(&head).then(|| hex::decode(&spelling[..spelling.len() & !1]).ok())?
}

fn base64(bytes: &[u8], start: usize) -> Option<(Vec<u8>, usize)> {
    // These stand for a first byte that is a control character, or the middle of a character.
    if matches!(bytes.get(start)?, b'A' | b'B' | b'g'..=b'v') {
        return None;
    }
    let mut head = [0; 12];
    BASE64.decode_slice(bytes.get(start..start + 16)?, &mut head).ok()?;
    if !starts_like_text(&head) {
        return None;
    }
    let (mut digits, mut end, mut line) = (Vec::new(), start, 0);
    loop {
        let (digit, length) = match bytes[end..] {
            [b'-', ..] => (Some(b'+'), 1),
            [b'_', ..] => (Some(b'/'), 1),
            [digit, ..] if digit.is_ascii_alphanumeric() || matches!(digit, b'+' | b'/') => {
                (Some(digit), 1)
            }
            // Mail and PEM files wrap their lines.
            [b'\n', ..] if line >= 60 => (None, 1),
            [b'\r', b'\n', ..] | [b'\\', b'n', ..] if line >= 60 => (None, 2),
            _ => break,
        };
        end += length;
        digits.extend(digit);
        line = if digit.is_some() { line + 1 } else { 0 };
        if line == 0 && digits.len() >= MAX_BYTES && digits.len() % 4 == 0 {
            break;
        }
    }
    digits.truncate(digits.len() - usize::from(digits.len() % 4 == 1));
    Some((BASE64.decode(digits).ok()?, end))
}

/// Puts the spaces back into `IgnoreAllPrevious…` or `ignoreallprevious…`.
fn run_on(spelling: &[u8], is_spaced_out: bool) -> Option<String> {
    if !is_spaced_out && !spelling.iter().all(u8::is_ascii_alphabetic) {
        return None;
    }
    let mut letters = spelling.to_vec();
    if is_spaced_out {
        letters.retain(u8::is_ascii_alphabetic);
    }
    let is_hump = |pair: &[u8]| pair[0].is_ascii_lowercase() & pair[1].is_ascii_uppercase();
    let humps = letters.windows(2).filter(|pair| is_hump(pair)).count();
    if humps >= 3 {
        let (mut spaced, mut place) = (vec![b' '; letters.len() + humps], 0);
        spaced[0] = letters[0];
        for pair in letters.windows(2) {
            place += 1 + usize::from(is_hump(pair));
            spaced[place] = pair[1];
        }
        return String::from_utf8(spaced).ok();
    }
    if humps > 0 && !is_spaced_out {
        return None;
    }
    let letters = String::from_utf8(letters).ok()?.to_ascii_lowercase();
    let (mut spaced, mut at) = (String::with_capacity(letters.len() * 2), 0);
    while at < letters.len() {
        let known = lexicon::english_prefix(&letters[at..]);
        match known {
            Some(word) => spaced.extend([" ", word, " "]),
            None => spaced.push_str(&letters[at..=at]),
        }
        at += known.map_or(1, str::len);
    }
    Some(spaced)
}
