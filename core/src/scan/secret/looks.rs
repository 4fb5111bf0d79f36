//! Tells generated values from words, identifiers, templates and examples by their looks.

use super::bytes::{ahead, at, contains, ends_with, parts, starts_with};

/// Only this much of a value is judged.
const SAMPLE: usize = 160;

/// For each letter, those that often follow it in English words and identifiers.
const FOLLOWERS: [u32; 26] = letter_sets([
    "bcdfgiklmnprstuvwxy",
    "aeijlorsuy",
    "acehiklorstuy",
    "adegilorsuy",
    "abcdefgilmnopqrstvwxy",
    "aefilortuy",
    "aeghilnorsu",
    "aeimortuy",
    "abcdefgklmnoprstvxz",
    "aeosu",
    "aeinsu",
    "adefilopstuvy",
    "abeilmopsuy",
    "acdefgiklmnopstuvy",
    "abcdefgijklmnoprstuvwxy",
    "adehiloprstuy",
    "lu",
    "acdefgiklmnoprstuvy",
    "acehiklmnopqstuwy",
    "acehilmoprstuwy",
    "abcdefgilmnprst",
    "aeio",
    "aehinors",
    "aceipt",
    "aeilmnopst",
    "aeio",
]);

const fn letter_sets(rows: [&str; 26]) -> [u32; 26] {
    let (mut sets, mut row) = ([0; 26], 0);
    while row < 26 {
        let mut letters = rows[row].as_bytes();
        while let [letter, rest @ ..] = letters {
            sets[row] |= 1 << (*letter - b'a');
            letters = rest;
        }
        row += 1;
    }
    sets
}

fn is_pronounceable(letters: &[u8]) -> bool {
    let place = |letter: u8| usize::from((letter | 0x20) - b'a');
    let odd = letters.windows(2).filter(|w| FOLLOWERS[place(w[0])] >> place(w[1]) & 1 == 0).count();
    let vowels = letters.iter().filter(|&&letter| b"aeiouy".contains(&(letter | 0x20))).count();
    letters.len() >= 3 && odd * 7 <= letters.len() && vowels * 6 >= letters.len()
}

/// Whether most of a value is words, as in an identifier, a path or a sentence.
pub(super) fn is_wordy(value: &[u8]) -> bool {
    let value = ahead(value, 0, SAMPLE);
    if value.iter().all(|&byte| byte.is_ascii_hexdigit() || byte == b'-') {
        return false;
    }
    let (mut in_words, mut in_noise) = (0, 0);
    for part in parts(value) {
        let stands_alone = !at(value, part.start.wrapping_sub(1)).is_ascii_alphanumeric()
            && !at(value, part.end).is_ascii_alphanumeric();
        let part = &value[part];
        if part[0].is_ascii_digit() {
            in_noise += part.len().min(4);
        } else if is_pronounceable(part) {
            // Three letters are pronounceable by chance too often to count in full.
            in_words += if part.len() == 3 && !stands_alone { 2 } else { part.len() };
        } else if !stands_alone || part.len() > 5 {
            in_noise += part.len();
        }
    }
    in_words > in_noise || in_noise == 0
}

pub(super) fn has_both_cases(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_lowercase) && value.iter().any(u8::is_ascii_uppercase)
}

pub(super) fn has_digit(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_digit)
}

/// Whether a value could have come from a random generator.
pub(super) fn is_generated(value: &[u8]) -> bool {
    let seen = ahead(value, 0, SAMPLE).iter().fold(0u128, |seen, &byte| seen | 1 << (byte & 127));
    seen.count_ones() >= 6 && !is_wordy(value)
}

/// Whether a value only stands for a credential: `xxxxxxxx`, `YOUR_KEY_HERE`, `sk-...`.
pub(super) fn is_filler(value: &[u8]) -> bool {
    let head = ahead(value, 0, SAMPLE);
    let (mut repeated, mut run) = (0, 0);
    for pair in head.windows(2) {
        run = if pair[0] == pair[1] { run + 1 } else { 0 };
        repeated += usize::from(run > 0);
        if run
            >= if pair[0] == b'.' || pair[0] == b'*' {
                2
            } else if pair[0] | 0x20 == b'x' {
                5
            } else {
                SAMPLE
            }
        {
            return true;
        }
    }
    let is_whole = |part: &[u8], word: &str| part.len() == word.len() && starts_with(part, word);
    repeated * 5 >= head.len() * 3
        || ends_with(value, "example")
        || memchr::memmem::find(value, b"EXAMPLE").is_some()
        || value.ends_with("…".as_bytes())
        || parts(head).map(|part| &head[part]).filter(|part| part.len() >= 4).any(|part| {
            [
                "your",
                "here",
                "redacted",
                "placeholder",
                "changeme",
                "replace",
                "insert",
                "dummy",
                "example",
            ]
            .iter()
            .any(|word| is_whole(part, word))
        }) && is_wordy(head)
}

/// Whether a value is filled in later: `${TOKEN}`, `{{ key }}`, `<password>`, `%s`, `$(cat f)`.
pub(super) fn is_template(value: &[u8]) -> bool {
    let head = ahead(value, 0, SAMPLE);
    let is_variable = |name: &[u8]| {
        let end = super::bytes::skip(name, 0, SAMPLE, |byte| {
            byte.is_ascii_alphanumeric() || byte == b'_'
        });
        let is_whole =
            matches!(at(name, end), 0 | b'/' | b'.' | b':' | b'[' | b'-' | b'%' | b'$' | b'@');
        is_whole
            && (end <= 3
                || name[..end].contains(&b'_') && !super::bytes::is_mixed(&name[..end])
                || is_wordy(&name[..end]) && !has_digit(&name[..end - 1]))
    };
    let is_inside = |open: u8, close: u8| {
        let mut pieces = head.split(|&byte| byte == open).skip(1);
        pieces.any(|piece| {
            let inside = piece.split(|&byte| byte == close).next().unwrap_or_default();
            (inside.len() < piece.len() || head[0] == open)
                && (is_wordy(inside) && inside.len() > 2 || head[0] == open && inside.len() <= 3)
        })
    };
    match head {
        [b'$' | b'%' | b'@' | b':' | b'*' | b'&' | b'#' | b'!', name @ ..] if is_variable(name) => {
            true
        }
        [b'$', b'{' | b'(', ..]
        | [b'{', b'{' | b'%' | b'"', ..]
        | [b'%', b'(' | b'{', ..]
        | [b'<', b'%' | b'?', ..]
        | [b'\\', b'$', ..]
        | [b'(', b'(', ..] => true,
        [b'_', b'_', .., b'_', b'_'] | [b'E', b'N', b'C', b'[' | b'(', ..] => true,
        _ => {
            head.starts_with(b"&lt;")
                || contains(head, "{}")
                || is_inside(b'{', b'}')
                || is_inside(b'<', b'>')
                || is_inside(b'[', b']')
                || head.ends_with(b"%s")
        }
    }
}

/// Whether a value says where something is: a URL, a path, a file or a cloud resource.
pub(super) fn is_location(value: &[u8]) -> bool {
    let head = ahead(value, 0, SAMPLE);
    let extension = head.rsplit(|&byte| byte == b'.').next().filter(|last| last.len() < head.len());
    let is_file = extension.is_some_and(|last| {
        super::context::is_one_of(last, "pem key crt cer der pub p12 pfx jks json txt yml yaml xml html js ts py rs png jpg svg gz zip com org net io md")
    });
    let is_path = matches!(
        head,
        [b'/' | b'\\', ..] | [b'.' | b'~', b'/' | b'.', ..] | [_, b':', b'\\' | b'/', ..]
    );
    is_file
        || contains(head, "://")
        || head.starts_with(b"arn:")
        || head.starts_with(b"urn:")
        || is_path && is_wordy(head)
}

/// Whether masking a value everywhere would spare ordinary text.
pub(super) fn is_distinctive(value: &[u8]) -> bool {
    let head = ahead(value, 0, SAMPLE);
    let is_number = head.iter().all(|&byte| byte.is_ascii_digit() || b" -.:+()".contains(&byte));
    let has_sign = head.iter().any(|byte| b"!#$%^&*?".contains(byte));
    // People's passwords are words, but with digits and a capital or a sign that no name has.
    let is_password = has_digit(head)
        && !head.contains(&b' ')
        && (has_sign
            || has_both_cases(head) && head.iter().filter(|b| b.is_ascii_digit()).count() >= 3);
    let is_key = head.starts_with(b"-----BEGIN") || head.starts_with(b"---- BEGIN");
    (!is_number || is_generated(head) && head.iter().filter(|b| b.is_ascii_digit()).count() >= 20)
        && (is_key || (is_generated(head) || is_password) && !is_filler(head))
}
