//! Tells generated values from words, identifiers, templates and examples by their looks.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::bytes::{
    ahead, at, contains, ends_with, from, has_any, is_any, is_hex, is_mixed, is_one_of, is_word,
    parts, skip,
};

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

const fn letter_sets<const N: usize>(rows: [&str; N]) -> [u32; N] {
    let (mut sets, mut row) = ([0; N], 0);
    while row < N {
        let mut letters = rows[row].as_bytes();
        while let [letter, rest @ ..] = letters {
            sets[row] |= 1 << (*letter - b'a');
            letters = rest;
        }
        row += 1;
    }
    sets
}

/// Running totals over a value's first bytes, from which any part can be judged without a loop.
struct Spelling {
    /// Bits where a word or number starts, and where one ends.
    starts: u64,
    ends: u64,
    digits: u64,
    /// Pairs of letters that are rare in words, up to each place.
    odd_pairs: [u8; 65],
    vowels: [u8; 65],
}

impl Spelling {
    /// Random text would have each branch guessed wrong, so there are none.
    fn new(value: &[u8]) -> Self {
        const VOWELS: u32 = letter_sets(["aeiouy"])[0];
        let (mut lower, mut upper, mut digits) = (0u64, 0u64, 0u64);
        let (mut odd_pairs, mut vowels) = ([0; 65], [0; 65]);
        let (mut followers, mut odd_count, mut vowel_count) = (0, 0, 0);
        for (index, &byte) in value.iter().take(63).enumerate() {
            lower |= u64::from(byte.is_ascii_lowercase()) << index;
            upper |= u64::from(byte.is_ascii_uppercase()) << index;
            digits |= u64::from(byte.is_ascii_digit()) << index;
            let letter = (byte.wrapping_sub(1) & 31).min(25);
            odd_count += u8::from(followers >> letter & 1 == 0);
            vowel_count += u8::from(VOWELS >> letter & 1 == 1);
            (odd_pairs[index + 1], vowels[index + 1]) = (odd_count, vowel_count);
            followers = FOLLOWERS[usize::from(letter)];
        }
        // The same split as `bytes::parts`.
        let all = lower | upper | digits;
        let starts = digits & !(digits << 1)
            | upper & (!(upper << 1) | lower >> 1)
            | lower & !((lower | upper) << 1);
        Self { starts, ends: all << 1 & (starts | !all), digits, odd_pairs, vowels }
    }

    fn is_pronounceable(&self, start: usize, end: usize) -> bool {
        let odd = usize::from(self.odd_pairs[end] - self.odd_pairs[start + 1]);
        let vowels = usize::from(self.vowels[end] - self.vowels[start]);
        let length = end - start;
        (length >= 3) & (odd * 7 <= length) & (vowels * 6 >= length)
    }
}

/// Whether most of a value is words, as in an identifier, a path or a sentence.
pub(super) fn is_wordy(value: &[u8]) -> bool {
    words_and_noise(value).is_some_and(|(words, noise)| words > noise || noise == 0)
}

/// Whether a value with a known token's shape is a name or an example all the same. This asks more
/// than [`is_wordy`], which one in eighty random values of sixteen capitals and digits is.
pub(super) fn is_made_up(value: &[u8]) -> bool {
    const TELLING: &str = "your here example sample test fake dummy token secret access replace";
    let Some((words, noise)) = words_and_noise(value).filter(|(words, noise)| words >= noise)
    else {
        return false;
    };
    let head = ahead(value, 0, 64);
    let is_name = if head.iter().all(u8::is_ascii_alphanumeric) {
        has_both_cases(head) && words >= noise + 16
    } else {
        words >= 3 * noise || words > noise && !has_both_cases(head)
    };
    let has = |word: &str| {
        head.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
    };
    is_name || TELLING.split(' ').any(has)
}

/// How many of a value's first bytes are in words, and how many look random. Nothing for a hash.
fn words_and_noise(value: &[u8]) -> Option<(usize, usize)> {
    if ahead(value, 0, 64).iter().fold(true, |all, &byte| all & (is_hex(byte) | (byte == b'-'))) {
        return None;
    }
    let spelling = Spelling::new(value);
    let (mut starts, mut ends) = (spelling.starts, spelling.ends);
    let joints = starts & ends;
    let (mut in_words, mut in_noise) = (0, 0);
    while starts != 0 {
        let (start, end) = (starts.trailing_zeros() as usize, ends.trailing_zeros() as usize);
        (starts, ends) = (starts & (starts - 1), ends & (ends - 1));
        let length = end - start;
        let is_joined = (joints >> start | joints >> end) & 1 == 1;
        let is_number = spelling.digits >> start & 1 == 1;
        let is_word = !is_number & spelling.is_pronounceable(start, end);
        // Three letters are pronounceable by chance too often to count in full, and a few odd
        // ones between separators are an abbreviation.
        in_words += usize::from(is_word) * (length - usize::from((length == 3) & is_joined));
        in_noise += usize::from(is_number) * length.min(4);
        in_noise += usize::from(!is_number & !is_word & (is_joined | (length > 5))) * length;
    }
    Some((in_words, in_noise))
}

pub(super) fn has_both_cases(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_lowercase) && value.iter().any(u8::is_ascii_uppercase)
}

pub(super) fn has_digit(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_digit)
}

/// Whether a value could have come from a random generator.
pub(super) fn is_generated(value: &[u8]) -> bool {
    is_varied(value) && !is_wordy(value)
}

pub(super) fn is_varied(value: &[u8]) -> bool {
    let seen = ahead(value, 0, 64).iter().fold(0u64, |seen, &byte| seen | 1 << (byte & 63));
    seen.count_ones() >= 6
}

/// Whether a value only stands for a credential: `xxxxxxxx`, `YOUR_KEY_HERE`, `sk-...`.
pub(super) fn is_filler(value: &[u8]) -> bool {
    let head = ahead(value, 0, SAMPLE);
    let words = "your here redacted placeholder changeme replace insert dummy example";
    is_struck_out(value)
        || is_wordy(head)
            && parts(head).any(|part| part.len() >= 4 && is_one_of(&head[part], words))
}

/// Whether a value has the shape of a credential, but is blanked, cut or marked as an example.
pub(super) fn is_struck_out(value: &[u8]) -> bool {
    static EXAMPLE: LazyLock<Finder> = LazyLock::new(|| Finder::new("EXAMPLE"));
    let head = ahead(value, 0, SAMPLE);
    let repeated: usize = head.iter().zip(from(head, 1)).map(|(a, b)| usize::from(a == b)).sum();
    let has_run = |run: &[u8]| head.windows(run.len()).any(|part| part[0] == run[0] && part == run);
    repeated * 5 >= head.len() * 3
        || repeated >= 2 && (has_run(b"...") || has_run(b"***"))
        || repeated >= 5 && (has_run(b"xxxxxx") || has_run(b"XXXXXX"))
        || ends_with(value, "example")
        || value.ends_with("…".as_bytes())
        || memchr::memchr(b'X', value).is_some() && EXAMPLE.find(value).is_some()
}

/// Whether a value is filled in later: `${TOKEN}`, `{{ key }}`, `<password>`, `%s`, `$(cat f)`.
pub(super) fn is_template(value: &[u8]) -> bool {
    let head = ahead(value, 0, SAMPLE);
    if head.iter().all(|&byte| is_word(byte)) {
        return head.starts_with(b"__") && head.ends_with(b"__");
    }
    let is_variable = |name: &[u8]| {
        let end = skip(name, 0, SAMPLE, |byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let is_whole =
            matches!(at(name, end), 0 | b'/' | b'.' | b':' | b'[' | b'-' | b'%' | b'$' | b'@');
        is_whole
            && (end <= 3
                || name[..end].contains(&b'_') && !is_mixed(&name[..end])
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
        [b'E', b'N', b'C', b'[' | b'(', ..] => true,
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
    if !has_any(head, b"./:\\") {
        return false;
    }
    let extension = head.rsplit(|&byte| byte == b'.').next().filter(|last| last.len() < head.len());
    let is_file = extension.is_some_and(|last| {
        is_one_of(last, "pem key crt cer der pub p12 pfx jks json txt yml yaml xml html js ts py rs png jpg svg gz zip com org net io md")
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
    let is_number = head.iter().all(|&byte| byte.is_ascii_digit() || is_any(byte, b" -.:+()"));
    let has_sign = has_any(head, b"!#$%^&*?");
    // People's passwords are words, but with digits and a capital or a sign that no name has.
    let is_password = has_digit(head)
        && !head.contains(&b' ')
        && (has_sign
            || has_both_cases(head) && head.iter().filter(|b| b.is_ascii_digit()).count() >= 3);
    let is_key = head.starts_with(b"-----BEGIN") || head.starts_with(b"---- BEGIN");
    (!is_number || is_generated(head) && head.iter().filter(|b| b.is_ascii_digit()).count() >= 20)
        && (is_key || (is_generated(head) || is_password) && !is_filler(head))
}

/// Whether a value is more noise than words, as what a password manager makes is.
pub(super) fn is_random(value: &[u8]) -> bool {
    let head = ahead(value, 0, 64);
    if head.len() < 8 || !is_varied(head) || !head.is_ascii() {
        return false;
    }
    if head.split(|&byte| is_any(byte, b"-_./ ")).all(is_identifier) {
        return false;
    }
    let Some((words, noise)) = words_and_noise(head) else { return true };
    if head.len() >= 12 && head.iter().all(u8::is_ascii_alphanumeric) && 2 * noise >= words {
        return true;
    }
    // Words and names have a few kinds of sign between them, and brackets in pairs.
    let signs = head.iter().filter(|&&byte| byte.is_ascii_punctuation() && !is_any(byte, b"-_./"));
    let kinds = signs.fold(0u128, |seen, &sign| seen | 1 << sign).count_ones() as usize;
    let spaces = head.iter().filter(|&&byte| byte == b' ').count();
    let noise = noise + if spaces == 0 { 2 * kinds.saturating_sub(2) } else { 0 };
    noise > words && spaces * 10 <= head.len()
}

/// Whether letters and digits could be a name in a program, abbreviations and all: `sha256`,
/// `TokenAtOffset`, `cfg`.
pub(super) fn is_identifier(word: &[u8]) -> bool {
    if word.len() > 63 || !word.iter().all(u8::is_ascii_alphanumeric) {
        return false;
    }
    let (mut pieces, mut odd_pairs, mut letters, mut numbers) = (0, 0, 0, 0);
    let letter = |byte: u8| (byte | 0x20) - b'a';
    let is_odd = |pair: &&[u8]| FOLLOWERS[usize::from(letter(pair[0]))] >> letter(pair[1]) & 1 == 0;
    for part in parts(word) {
        pieces += 1;
        if word[part.start].is_ascii_digit() {
            numbers += 1;
        } else if part.len() > 3 || word.len() > 8 && part.len() > 1 {
            letters += part.len();
            odd_pairs += word[part].windows(2).filter(is_odd).count();
        }
    }
    let is_number = pieces == 1 && numbers == 1 && word.len() <= 10;
    let is_short = word.len() <= 4 && pieces <= 2
        || pieces <= 3 && numbers <= 1 && word.len() <= 6 && !has_both_cases(word);
    is_number
        || is_short
        || !word[0].is_ascii_digit()
            && pieces * 3 <= word.len() + 1
            && numbers * 10 <= word.len() + 5
            && odd_pairs * 5 <= letters
}

/// Whether a value counts up, as `0123456789` and `abcdefgh` in a test's fixture do.
pub(super) fn has_sequence(value: &[u8]) -> bool {
    ahead(value, 0, SAMPLE)
        .windows(7)
        .any(|run| run.windows(2).all(|two| two[0].wrapping_add(1) == two[1]))
}

/// Whether a value is a URL, or a path with words in it. Unlike [`is_location`], this holds for
/// next to no random text.
pub(super) fn is_address(value: &[u8]) -> bool {
    let scheme = skip(value, 0, 16, |byte| byte.is_ascii_lowercase() || is_any(byte, b"+23"));
    let is_word = |part: &&[u8]| {
        part.len() >= 3 && part.iter().all(u8::is_ascii_lowercase) && is_identifier(part)
    };
    let words = value.split(|&byte| is_any(byte, b"/.\\")).filter(is_word);
    scheme >= 2 && from(value, scheme).starts_with(b"://")
        || value.starts_with(b"arn:")
        || value.starts_with(b"urn:")
        || [&b"/Users/"[..], b"/home/"].iter().any(|home| value.starts_with(home))
        || is_location(value) && words.count() >= if value.ends_with(b"=") { 3 } else { 2 }
}
