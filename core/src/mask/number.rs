//! A placeholder is no JSON number, so where it stands for one it stands in quotes. Its tag says
//! so, and the quotes go again when the number is put back.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

/// For a number that a schema allows no string in place of. It fits 32 bits, and is the same in every
/// process, so that it is never written back unnoticed. On a telephone's keys it begins `REDACTED`.
pub(super) const STAND_IN: &str = "733228330";

/// Whether `text` has [`STAND_IN`] as a whole number.
pub(super) fn has_stand_in(text: &str) -> bool {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(STAND_IN));
    FINDER.find_iter(text.as_bytes()).any(|at| {
        !text[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '.')
            && !text[at + STAND_IN.len()..].starts_with(|c: char| c.is_ascii_alphanumeric())
    })
}

/// How many strings may lie around JSON that is still followed.
const DEEPEST: usize = 8;

/// Reads a text once, as far as it is asked about, to know which strings and lists are open.
pub(super) struct Nesting<'t> {
    text: &'t [u8],
    read: usize,
    /// How many strings are open.
    depth: usize,
    /// For each of those depths, a bit for each of the last open brackets: whether it is a list's.
    lists: [u64; DEEPEST + 1],
}

impl<'t> Nesting<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { text: text.as_bytes(), read: 0, depth: 0, lists: [0; _] }
    }

    /// The quote to put around a mask at `span`, if that is a number in JSON. Spans must rise.
    pub fn quote_for(&mut self, span: Range<usize>) -> Option<String> {
        self.text.get(span.clone())?.iter().all(u8::is_ascii_digit).then_some(())?;
        let (before, after) =
            (without_last_space(&self.text[..span.start]), &self.text[span.end..]);
        let after =
            after.iter().position(|byte| !b" \t\r\n\\nrt".contains(byte)).map(|at| after[at]);
        after.is_none_or(|next| b",]}".contains(&next)).then_some(())?;
        self.read_to(span.start);
        let is_value = match before.split_last()? {
            (b':', key) => {
                let key = without_last_space(key);
                key.ends_with(b"\"") && depth_of_quote(key, key.len() - 1) == self.depth
            }
            (b'[' | b',', _) => self.lists[self.depth] & 1 == 1,
            _ => false,
        };
        is_value.then(|| "\\".repeat((1 << self.depth) - 1) + "\"")
    }

    fn read_to(&mut self, end: usize) {
        for at in std::mem::replace(&mut self.read, end)..end {
            let lists = &mut self.lists[self.depth];
            match self.text[at] {
                b'"' => match depth_of_quote(self.text, at) {
                    outer if outer < self.depth => self.depth = outer,
                    same if same == self.depth && same < DEEPEST => {
                        self.depth += 1;
                        self.lists[self.depth] = 0;
                    }
                    _ => {}
                },
                b'\n' => self.depth = 0,
                bracket @ (b'[' | b'{') => *lists = *lists << 1 | u64::from(bracket == b'['),
                b']' | b'}' => *lists >>= 1,
                _ => {}
            }
        }
    }
}

fn backslashes_before(text: &[u8], index: usize) -> usize {
    text[..index].iter().rev().take_while(|&&byte| byte == b'\\').count()
}

/// Each string around a quote turns its n backslashes into 2n + 1.
fn depth_of_quote(text: &[u8], index: usize) -> usize {
    backslashes_before(text, index).trailing_ones() as usize
}

/// Without the white space at its end, escaped or not.
fn without_last_space(mut text: &[u8]) -> &[u8] {
    loop {
        text = text.trim_ascii_end();
        match text {
            [rest @ .., b'n' | b'r' | b't'] if rest.ends_with(b"\\") => {
                text = &rest[..rest.len() - backslashes_before(rest, rest.len())];
            }
            _ => return text,
        }
    }
}

/// The span of the placeholder at `span`, with its quotes if it stands for a number.
pub(super) fn with_quotes(text: &str, span: Range<usize>) -> Range<usize> {
    let (before, after) = (&text[..span.start], &text[span.end..]);
    let slashes = after.len() - after.trim_start_matches('\\').len();
    match after.get(..=slashes).filter(|quote| quote.ends_with('"') && before.ends_with(quote)) {
        Some(quote) if super::placeholder::is_for_number(&text[span.clone()]) => {
            span.start - quote.len()..span.end + quote.len()
        }
        _ => span,
    }
}
