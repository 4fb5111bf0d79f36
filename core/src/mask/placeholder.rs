//! The text `[REDACTED:<rule>:<tag>]`, and what a miscopied one looks like.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use sha2::{Digest, Sha256};

pub(super) const TAG_LENGTH: usize = 16;
pub(super) const WORD: &str = "REDACTED";
const LONGEST_RULE: usize = 64;
/// Ends the tag of a JSON number, and no other.
const NUMBER_MARK: char = 'u';

static WORDS: LazyLock<Finder> = LazyLock::new(|| Finder::new(WORD));

fn is_rule_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

/// A keyed hash, so a tag is random to whoever lacks the key and needs no table to stay the same.
pub(super) fn tag(key: &[u8; 16], (server, document): (&str, u128), value: &str) -> [char; 16] {
    // Without the letters that are mistaken for digits, since a model has to copy it.
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let digest = Sha256::new()
        .chain_update(key)
        .chain_update(document.to_le_bytes())
        .chain_update(server)
        .chain_update([0])
        .chain_update(value)
        .finalize();
    std::array::from_fn(|index| ALPHABET[digest[index] as usize % 32] as char)
}

pub(super) fn make(
    key: &[u8; 16],
    origin: (&str, u128),
    rule: &str,
    value: &str,
    is_number: bool,
) -> String {
    let mut text = String::with_capacity(rule.len() + 28);
    text.push_str("[REDACTED:");
    // A custom rule may have any name, and the shape has to stay recognisable.
    let plain = |byte| if is_rule_byte(byte) { byte as char } else { '-' };
    text.extend(rule.bytes().take(LONGEST_RULE).map(plain));
    text.push_str(if rule.is_empty() { "custom:" } else { ":" });
    let mut tag = tag(key, origin, value);
    if is_number {
        tag[TAG_LENGTH - 1] = NUMBER_MARK;
    }
    text.extend(tag);
    text.push(']');
    text
}

pub(super) fn is_for_number(placeholder: &str) -> bool {
    tag_of(placeholder).ends_with(NUMBER_MARK)
}

pub(super) fn tag_of(placeholder: &str) -> &str {
    let end = placeholder.len().saturating_sub(1);
    placeholder.get(end.saturating_sub(TAG_LENGTH)..end).unwrap_or_default()
}

/// The word `REDACTED` with what clings to it.
pub(super) struct Mention {
    pub span: Range<usize>,
    pub shape: Shape,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Exact,
    /// With a rule and something like a tag, but not quite.
    Near,
    Other,
}

pub(super) fn mentions(text: &str) -> impl Iterator<Item = Mention> {
    let bytes = text.as_bytes();
    // The length of `:field` at `at`, without the colon.
    let field = move |at: usize| match bytes.get(at..) {
        Some([b':', rest @ ..]) => {
            rest.iter().take(LONGEST_RULE).take_while(|&&byte| is_rule_byte(byte)).count()
        }
        _ => 0,
    };
    WORDS.find_iter(bytes).map(move |word| {
        let opened = word > 0 && bytes[word - 1] == b'[';
        let mut end = word + WORD.len();
        let rule = field(end);
        end += rule + usize::from(rule > 0);
        let tag = if rule > 0 { field(end) } else { 0 };
        end += tag + usize::from(tag > 0);
        let closed = bytes.get(end) == Some(&b']');
        let is_plain = bytes[end - tag..end].iter().all(u8::is_ascii_alphanumeric);
        let shape = match tag {
            TAG_LENGTH if opened && closed && is_plain => Shape::Exact,
            10.. if is_plain => Shape::Near,
            _ => Shape::Other,
        };
        Mention { span: word - usize::from(opened)..end + usize::from(closed), shape }
    })
}

/// Where text of the exact shape stands.
pub(super) fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    mentions(text).filter(|mention| mention.shape == Shape::Exact).map(|mention| mention.span)
}
