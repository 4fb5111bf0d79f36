//! What a model writes for a value that it cannot see: stars, dots, `<redacted>`, or nothing.

use crate::printable::head;

const QUOTES: [char; 3] = ['"', '\'', '`'];
const LONGEST: usize = 128;
const WORDS: &str = "redacted masked hidden removed omitted unchanged placeholder censored \
    existing same your todo";

/// The offsets in `text` at which a filler follows a name.
pub(super) fn places(text: &str) -> impl Iterator<Item = usize> {
    let separators = memchr::memchr3_iter(b'=', b':', b'>', text.as_bytes());
    separators.map(|at| at + 1).filter(|at| stands_at_start(&text[*at..]))
}

/// Whether the value that `text` starts with is a filler.
pub(super) fn stands_at_start(text: &str) -> bool {
    let near = head(text, LONGEST);
    let line = near.split(['\n', '\r']).next().unwrap_or_default().trim_start();
    let line = line.strip_prefix("Bearer ").unwrap_or(line);
    let value = match line.strip_prefix(QUOTES) {
        Some(quoted) => quoted.split(QUOTES).next(),
        None if line.starts_with("</") => Some(""),
        None if line.starts_with('<') => line.split_inclusive('>').next(),
        None => line.split([' ', ',', ';', '@', '<', '"', '\'']).next().filter(|it| *it != "#"),
    };
    is_filler(value.unwrap_or_default().trim())
}

fn is_filler(value: &str) -> bool {
    let is_bracketed = value.starts_with('<') && value.ends_with('>');
    let mut words = value.split(|c: char| !c.is_alphanumeric());
    let is_telling = |word: &str| WORDS.split_whitespace().any(|it| it.eq_ignore_ascii_case(word));
    value.chars().all(|c| "*xX.…•#_-?".contains(c))
        || is_bracketed
        || ["***", "...", "…", "•••", "xxxxxx", "XXXXXX"].iter().any(|run| value.contains(run))
        || (!value.starts_with("[REDACTED:") && !value.starts_with('$') && words.any(is_telling))
}
