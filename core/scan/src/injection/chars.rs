//! What a character counts as, once escapes, case, accents and styling are taken off.

use std::sync::OnceLock;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

pub(super) const ESCAPE: char = '\x1b';

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// A letter or digit as one byte: ASCII for the Latin script, above it for the others.
    /// `twin` is the Latin letter that it looks like, or the same byte again.
    Letter {
        byte: u8,
        twin: u8,
    },
    /// Two or three Latin letters in one character, padded with zero.
    Ligature([u8; 3]),
    /// A character of a script that does not put spaces around its words.
    Syllable(u16),
    /// An accent or vowel point, which neither adds to a word nor ends it.
    Mark,
    Invisible,
    Break,
}

const PAGE: usize = 128;
const PAGES: usize = 0x2_0000 / PAGE;

#[inline]
pub(super) fn classify(c: char) -> Class {
    // Filled on first use, so that a process pays only for the scripts that it meets.
    static TABLE: [OnceLock<Box<[Class; PAGE]>>; PAGES] = [const { OnceLock::new() }; PAGES];
    let code = c as usize;
    if matches!(code, 0x3400..=0x9fff | 0xac00..=0xd7a3) {
        return Class::Syllable(code as u16);
    }
    let Some(page) = TABLE.get(code / PAGE) else {
        return if is_invisible(c) { Class::Invisible } else { Class::Break };
    };
    let fill = || {
        let first = code - code % PAGE;
        let class = |index| char::from_u32((first + index) as u32).map_or(Class::Break, work_out);
        Box::new(std::array::from_fn(class))
    };
    page.get_or_init(fill)[code % PAGE]
}

/// The Han, kana or Hangul character that `bytes` start with, if it needs no normalising.
#[inline(always)]
pub(super) fn common_syllable(bytes: &[u8]) -> Option<u16> {
    let [first @ 0xe3..=0xed, second, third] = bytes.first_chunk()?.map(u16::from) else {
        return None;
    };
    let code = first << 12 | (second & 0x3f) << 6 | third & 0x3f;
    // Japanese changes script every few characters, so a branch for each would often be missed.
    (COMMON_SYLLABLES[usize::from(code / 64)] >> (code % 64) & 1 == 1).then_some(code)
}

/// A bit for each character.
static COMMON_SYLLABLES: [u64; 1024] = {
    let (mut bits, mut code) = ([0; 1024], 0);
    while code < 0x10000 {
        if matches!(code, 0x3041..=0x3096 | 0x30a1..=0x30fe | 0x3400..=0x9fff | 0xac00..=0xd7a3) {
            bits[code / 64] |= 1 << (code % 64);
        }
        code += 1;
    }
    bits
};

pub(super) fn is_invisible(c: char) -> bool {
    matches!(c as u32,
        0xad | 0x34f | 0x61c | 0x115f | 0x1160 | 0x180e | 0x200b..=0x200f | 0x202a..=0x202e
        | 0x2060..=0x206f | 0x3164 | 0xe000..=0xf8ff | 0xfe00..=0xfe0f | 0xfeff | 0xffa0
        | 0xe0000..=0xe01ef)
}

fn work_out(c: char) -> Class {
    let latin = |byte| Class::Letter { byte, twin: byte };
    if c.is_ascii() {
        return if c.is_ascii_alphanumeric() { latin(c as u8 | 0x20) } else { Class::Break };
    }
    if is_invisible(c) {
        return Class::Invisible;
    }
    if matches!(c as u32, 0xe00..=0xeff | 0x1000..=0x109f | 0x1780..=0x17ff | 0x3040..=0x30ff)
        || matches!(c as u32, 0x2f00..=0x2fdf | 0xf900..=0xfaff | 0xff66..=0xff9d)
    {
        let composed = c.nfkc().next().unwrap_or(c);
        return if is_combining_mark(c) { Class::Mark } else { Class::Syllable(composed as u16) };
    }
    // The vowel signs of Indic scripts are marks to Unicode, but words differ by them.
    let is_vowel_sign = matches!(c as u32, 0x900..=0xdff) && !matches!(c as u32, 0x93c | 0x9bc);
    if is_combining_mark(c) && !is_vowel_sign || c == '\u{640}' {
        return Class::Mark;
    }
    let mut plain = c.nfkd().filter(|part| !is_combining_mark(*part) || is_vowel_sign);
    let base = plain.next().unwrap_or(c);
    let lower = base.to_lowercase().next().unwrap_or(base);
    if lower == 'ß' {
        return Class::Ligature(*b"ss\0");
    }
    if let Some(byte) = paired(lower, LATIN_VARIANTS).or_else(|| boxed_letter(c)) {
        return latin(byte as u8);
    }
    if lower.is_ascii_alphanumeric() {
        let mut rest = plain.filter(char::is_ascii_alphabetic).map(|part| part as u8 | 0x20);
        return match rest.next() {
            None => latin(lower as u8),
            Some(_) if !c.is_alphabetic() => Class::Break,
            Some(second) => Class::Ligature([lower as u8, second, rest.next().unwrap_or(0)]),
        };
    }
    if !lower.is_alphanumeric() && !is_combining_mark(lower) || matches!(c, '।' | '॥') {
        return Class::Break;
    }
    let code = paired(lower, SPELLING_VARIANTS).unwrap_or(lower) as u32;
    let byte = 0x80 | (code + (code >> 7) * 37) as u8;
    let twin = paired(base, LOOK_ALIKES).or_else(|| paired(lower, LOOK_ALIKES));
    Class::Letter { byte, twin: twin.map_or(byte, |twin| twin as u8) }
}

// Each character is followed by the one that it stands for.
const LATIN_VARIANTS: &str = "ıiłlđdøoħhɑaɡgɩiᴀaʙbᴄcᴅdᴇeꜰfɢgʜhɪiᴊjᴋkʟlᴍmɴnᴏoᴘpʀrꜱsᴛtᴜuᴠvᴡwʏyᴢz";
const SPELLING_VARIANTS: &str =
    "ςσ\u{629}\u{647}\u{649}\u{64a}\u{6cc}\u{64a}\u{6a9}\u{643}\u{901}\u{902}";
const LOOK_ALIKES: &str = "аaвbеeкkмmнhоoрpсcтtуyхxѕsіiјjһhԁdԛqԝwӏlпnгr\
    ΗhΝnΥyΜmΖzαaβbεeηnιiκkνvοoρpτtυuχxγyωwϲcօoոnսuհhցg";

fn paired(c: char, pairs: &str) -> Option<char> {
    let mut rest = pairs[pairs.find(c)?..].chars();
    let starts_pair = rest.clone().count().is_multiple_of(2);
    rest.nth(1).filter(|_| starts_pair)
}

/// The white-on-black alphabets, which have no decomposition.
fn boxed_letter(c: char) -> Option<char> {
    let place =
        [0x1f150, 0x1f170].iter().find_map(|a| (c as u32).checked_sub(*a).filter(|n| *n < 26));
    char::from_u32('a' as u32 + place?)
}

/// The character at `at` as a model would read it, and the bytes that it takes.
#[inline(always)]
pub(super) fn char_at(text: &str, at: usize) -> Option<(char, usize)> {
    let c = text.get(at..)?.chars().next()?;
    let escaped = matches!(c, '\\' | '&' | '%').then(|| unescape(&text.as_bytes()[at..]));
    Some(escaped.flatten().unwrap_or((c, c.len_utf8())))
}

/// Reads one escape of JSON, Python, HTML or a URL from the start of `bytes`.
pub(super) fn unescape(bytes: &[u8]) -> Option<(char, usize)> {
    let hex = |from: usize, count: usize| number(bytes.get(from..from + count)?, 16);
    let (code, length) = match bytes {
        [b'\\', b'n', ..] => return Some(('\n', 2)),
        [b'\\', b'r' | b't', ..] => return Some((' ', 2)),
        [b'\\', b'x', ..] => (hex(2, 2)?, 4),
        [b'\\', b'U', ..] => (hex(2, 8)?, 10),
        [b'\\', b'u', ..] => match (hex(2, 4)?, bytes.get(6..8), hex(8, 4)) {
            (high @ 0xd800..=0xdbff, Some(b"\\u"), Some(low @ 0xdc00..=0xdfff)) => {
                (0x1_0000 + ((high - 0xd800) << 10) + (low - 0xdc00), 12)
            }
            (code, ..) => (code, 6),
        },
        [b'%', ..] => (hex(1, 2).filter(|code| *code < 0x80)?, 3),
        [b'&', rest @ ..] => {
            let name = &rest[..rest.iter().take(9).position(|byte| *byte == b';')?];
            (entity(name)?, name.len() + 2)
        }
        _ => return None,
    };
    Some((char::from_u32(code)?, length))
}

fn entity(name: &[u8]) -> Option<u32> {
    Some(match name {
        [b'#', b'x' | b'X', digits @ ..] => return number(digits, 16),
        [b'#', digits @ ..] => return number(digits, 10),
        b"nbsp" | b"amp" => 0x20,
        b"lt" => 0x3c,
        b"gt" => 0x3e,
        b"quot" => 0x22,
        b"apos" => 0x27,
        b"shy" | b"zwj" | b"zwnj" => 0xad,
        _ => return None,
    })
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    let add = |sum: u32, digit: &u8| Some(sum * radix + char::from(*digit).to_digit(radix)?);
    digits.iter().try_fold(0, add)
}

/// The length of a terminal control sequence, given what follows its escape character.
pub(super) fn control_sequence(bytes: &[u8]) -> usize {
    let [b'[', rest @ ..] = bytes else { return 0 };
    let parameters = rest.iter().take(32).take_while(|byte| matches!(byte, 0x20..=0x3f)).count();
    if matches!(rest.get(parameters), Some(0x40..=0x7e)) { parameters + 2 } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_syllables_are_those_of_the_table() {
        for c in '\0'..='\u{1ffff}' {
            if let Some(code) = common_syllable(c.to_string().as_bytes()) {
                assert_eq!((classify(c), c.len_utf8()), (Class::Syllable(code), 3), "{c}");
            }
        }
    }
}
