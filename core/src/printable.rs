//! Keeps text from a peer as text in a terminal or a prompt.

use std::borrow::Cow;

/// `text` with control, invisible and direction-changing characters written out as `\u{…}`.
///
/// ```
/// assert_eq!(callward::hosting::printable("a\u{1b}[2Jb\u{200b}\n"), r"a\u{1b}[2Jb\u{200b}\n");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    // Without an early exit this is vectorised, and most texts need nothing more.
    let is_plain_ascii = text.bytes().fold(true, |all, byte| all & (b' '..=b'~').contains(&byte));
    if is_plain_ascii || !text.contains(is_hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match is_hidden(character) {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown.into()
}

/// Controls but the tab, line separators, and Unicode's default-ignorable characters.
fn is_hidden(character: char) -> bool {
    (character.is_control() && character != '\t')
        || matches!(
            character,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}'
            | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}'
        )
}

/// The start of `text`, in at most `length` bytes.
pub(crate) fn head(text: &str, length: usize) -> &str {
    let end = (0..=length.min(text.len())).rev().find(|end| text.is_char_boundary(*end));
    &text[..end.unwrap_or(0)]
}

/// `text` cut to about `length` bytes, with a mark where it was cut.
pub(crate) fn shortened(text: &str, length: usize) -> Cow<'_, str> {
    match head(text, length) {
        whole if whole.len() == text.len() => whole.into(),
        head => format!("{head}… ({} more bytes)", text.len() - head.len()).into(),
    }
}
