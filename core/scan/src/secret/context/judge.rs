//! Decides whether the value given to a credential's name is one.

use super::name::{Meaning, is_in, word_set};
use crate::secret::bytes::{
    ahead, contains, ends_with, from, has_any, is_any, is_mixed, is_name, is_one_of, is_word,
    longest_piece, parts, skip,
};
use crate::secret::looks::{self, has_both_cases, has_digit};

/// How sure it is that the text is a value and not code or prose.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Setting {
    /// Alone on a line of the form `NAME=value`, which is never code or prose.
    Environment,
    /// In quotes, or where the syntax allows nothing else, as in `NAME=value`.
    Literal,
    /// Unquoted and alone after a name that starts its line, as in YAML and INI, but also code.
    Line,
    /// Unquoted after a separator, where code would have an expression.
    Code,
    /// After a mere space.
    Prose,
}

word_set! {
    /// What stands where a password would, in schemas, code and examples.
    is_stock_word: "true false null none nil undefined yes no on off string str text bytes bool boolean
        int integer number object any optional required empty blank unset hidden masked default value
        input prompt ask stdin env file auto enabled disabled unknown invalid missing error ok todo tbd
        test testing sample foo bar baz foobar xxx xyz abc pass pwd pw passwd password passphrase secret token
        key apikey user username login name self this type varchar char await new function lambda
        return include omit inherit write read always never same-origin plain basic bearer digest
        compat n/a not-set incorrect wrong fail failed"
}
word_set! {
    /// A value of plain words with one of these talks about a credential.
    is_meta_word: "password passwords passwd passphrase pass pwd secret secrets token key apikey
        credential credentials auth your enter the is must invalid required please not"
}

pub(super) fn is_secret(meaning: Meaning, value: &[u8], setting: Setting) -> bool {
    if value.len() < shortest(meaning, setting) {
        return false;
    }
    let head = ahead(value, 0, 160);
    let is_environment = setting == Setting::Environment;
    let setting = if is_environment { Setting::Literal } else { setting };
    let is_plausible = match meaning {
        Meaning::Phrase => return is_seed_phrase(value),
        // The address of a coin's contract.
        Meaning::Token | Meaning::Key if value.len() == 42 && value.starts_with(b"0x") => false,
        _ if is_token(meaning, head, setting) => !looks::is_struck_out(value),
        Meaning::Password | Meaning::Secret if setting == Setting::Literal && is_noise(head) => {
            return true;
        }
        _ if is_version(head) => false,
        Meaning::Password | Meaning::Secret | Meaning::Token
            if is_environment && is_chosen_words(head) =>
        {
            !looks::is_filler(value)
        }
        Meaning::Password => is_password(head, setting) && !looks::is_filler(value),
        Meaning::Secret => is_chosen_secret(head, setting) && !looks::is_filler(value),
        // A lexer's tokens are words, but seldom words with several digits.
        Meaning::Token => {
            count_digits(head) >= 3
                && head.iter().any(u8::is_ascii_lowercase)
                && is_chosen_secret(head, setting)
                && !looks::is_filler(value)
        }
        Meaning::Key | Meaning::BareKey => false,
    };
    is_plausible && !looks::is_template(value) && !looks::is_location(value)
}

/// Numbers under such names are mostly counts, as in `"tests_pass"` and `"tokens"`.
pub(super) fn is_secret_number(name: &[u8], digits: &[u8]) -> bool {
    let fewest = match super::name::meaning(name) {
        Some(Meaning::Password | Meaning::Secret) if ends_with(name, "pass") => 8,
        Some(Meaning::Password) => 4,
        Some(Meaning::Secret) => 8,
        Some(Meaning::Token) => 20,
        _ => return false,
    };
    digits.len() >= fewest && digits.iter().all(u8::is_ascii_digit)
}

pub(super) fn shortest(meaning: Meaning, setting: Setting) -> usize {
    match (meaning, setting) {
        (Meaning::Password, Setting::Prose) => 6,
        (Meaning::Password, _) => 4,
        (Meaning::Secret | Meaning::Token, Setting::Prose) => 12,
        (Meaning::Secret, _) => 6,
        (Meaning::Token, _) => 8,
        (Meaning::Key, Setting::Prose) | (Meaning::BareKey | Meaning::Phrase, _) => 16,
        (Meaning::Key, _) => 12,
    }
}

fn count_digits(value: &[u8]) -> usize {
    value.iter().filter(|byte| byte.is_ascii_digit()).count()
}

/// Whether a value is drawn from the whole keyboard, so that its brackets and spaces mean nothing.
fn is_noise(value: &[u8]) -> bool {
    let signs = value
        .iter()
        .filter(|byte| byte.is_ascii_punctuation())
        .fold(0u128, |seen, &sign| seen | 1 << sign);
    value.len() >= 16
        && signs.count_ones() >= 6
        && !is_any(value[0], b"$^({[")
        && has_digit(value)
        && has_both_cases(value)
        && !looks::is_wordy(value)
}

/// Packages such as `next-auth` stand before their versions.
fn is_version(value: &[u8]) -> bool {
    let mut numbers = from(value, skip(value, 0, 2, |byte| is_any(byte, b"v^~>=")))
        .split(|&byte| is_any(byte, b".-+"));
    let is_number =
        |part: &[u8]| (1..=4).contains(&part.len()) && part.iter().all(u8::is_ascii_digit);
    value.contains(&b'.') && (0..3).all(|_| numbers.next().is_some_and(is_number))
        || value.starts_with(b"workspace:")
}

/// What people type for a development secret: `super_secret_jwt_key`, `letmeinplease`.
fn is_chosen_words(value: &[u8]) -> bool {
    let is_small = value
        .iter()
        .all(|&byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || is_any(byte, b"_-"));
    value.len() >= 12 && is_small && value[0].is_ascii_lowercase()
}

/// Whether a value is generated, and made of what its setting allows.
fn is_token(meaning: Meaning, value: &[u8], setting: Setting) -> bool {
    let is_literal = setting == Setting::Literal;
    let is_sure = meaning <= Meaning::Secret && is_literal;
    let is_allowed = |&byte: &u8| {
        is_word(byte)
            || is_any(byte, b"=:|%")
            || is_sure && byte.is_ascii_graphic()
            || is_literal && byte == b'\\'
    };
    if value.len() < 8 || !value.iter().all(is_allowed) {
        return false;
    }
    let longest = longest_piece(value);
    let is_grouped = || {
        value.len() >= 20
            && count_digits(value) >= 4
            && (!value.contains(&b'_') || has_both_cases(value))
    };
    let has_variety = longest >= if is_sure { 12 } else { 20 }
        || (longest >= if meaning >= Meaning::Key { 10 } else { 7 } || is_grouped())
            && is_mixed(value);
    has_variety
        && !is_other_data(meaning, value, setting)
        && (is_literal || !is_code(value))
        && looks::is_generated(value)
}

/// Whether generated-looking text is a kind of data that often follows the word "key".
fn is_other_data(meaning: Meaning, value: &[u8], setting: Setting) -> bool {
    let is_number = value.iter().all(|&byte| byte.is_ascii_digit() || is_any(byte, b".-:_"))
        && longest_piece(value) < 20;
    let is_time = matches!(value, [_, _, _, _, b'-', _, _, b'-', _, _, b'T', ..]);
    let is_object_name = meaning >= Meaning::Key && value.contains(&b'/') && !has_both_cases(value);
    let is_fingerprint = setting == Setting::Prose
        && meaning != Meaning::Token
        && value.len() == 40
        && value.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'F'));
    let is_map_key = meaning == Meaning::BareKey
        && (value.len() < 20
            || !has_both_cases(value)
            || contains(value, "abcdefghijklmnopqrstuvwxyz"));
    is_number || is_version(value) || is_time || is_object_name || is_fingerprint || is_map_key
}

/// Whether unquoted text is a path of identifiers or a number, as in `X25519.KeyPair` or `0x1F`.
fn is_code(value: &[u8]) -> bool {
    if !has_any(value, b"._:") {
        return value.starts_with(b"0x") && value.len() < 34;
    }
    let pieces = value.split(|&byte| is_any(byte, b"._:"));
    let has_word = |piece: &[u8]| piece.len() >= 4 && looks::is_wordy(piece);
    let is_snake_case = value.contains(&b'_') && pieces.clone().all(|piece| piece.len() < 10);
    let is_path = || {
        pieces.clone().all(|piece| piece.len() < 16 || has_word(piece))
            && pieces.clone().any(has_word)
    };
    !value.contains(&b'-') && (is_snake_case || is_path())
}

fn is_password(value: &[u8], setting: Setting) -> bool {
    let has_sign = has_any(value, b"!@#$%^&*+?~");
    let has_letter = value.iter().any(u8::is_ascii_alphabetic);
    let is_plain = !has_digit(value) && !has_sign;
    let talks_of_itself = || parts(value).any(|part| is_in(is_meta_word, &value[part]));
    if is_in(is_stock_word, value) {
        return false;
    }
    let is_expression = || {
        has_any(value, b"()[]{}<>")
            || contains(value, "::")
            || !has_sign
                && value.windows(2).any(|pair| pair[0] == b'.' && !pair[1].is_ascii_digit())
            || value.ends_with(b"?")
            || value.ends_with(b"*")
    };
    let is_identifier = || {
        value.iter().all(|&byte| is_name(byte))
            && (value.contains(&b'_') || talks_of_itself())
            && count_digits(value) < 2
            && looks::is_wordy(value)
    };
    match setting {
        Setting::Literal if value.contains(&b' ') || !value.is_ascii() && is_plain => {
            let is_sentence = value[0].is_ascii_uppercase() && !has_digit(value)
                || !value.is_ascii()
                || value.ends_with(b".")
                || value.ends_with(b":");
            !is_sentence
                && !talks_of_itself()
                && value.len() >= 12
                && value.trim_ascii().len() == value.len()
                && !is_expression()
        }
        Setting::Literal if is_plain => {
            // `Passwort` and `DB_PASSWORD` are a label and a variable's name.
            let is_label = value[0].is_ascii_uppercase()
                && !value[1..].iter().any(u8::is_ascii_uppercase)
                && starts_like_label(value);
            let is_variable = value.contains(&b'_') && !value.iter().any(u8::is_ascii_lowercase);
            has_letter
                && !is_label
                && !is_variable
                && !is_expression()
                && (!talks_of_itself() || is_own_choice(value))
        }
        Setting::Literal if value.contains(&b'/') && !has_digit(value) && talks_of_itself() => {
            false
        }
        Setting::Literal | Setting::Environment => {
            has_letter || has_digit(value) && value.len() >= 5
        }
        _ if is_expression() || is_identifier() || !value.is_ascii() && is_plain => false,
        Setting::Line if is_plain => {
            value.len() >= 6
                && (value.iter().all(|&byte| byte.is_ascii_lowercase() || byte == b'-')
                    || value.len() >= 8 && has_both_cases(value) && !looks::is_wordy(value))
                && !contains(value, "passw")
        }
        Setting::Line => value.len() >= 6 && (has_letter || value.iter().all(u8::is_ascii_digit)),
        Setting::Code | Setting::Prose => {
            value.len() >= 6
                && has_letter
                && (has_digit(value)
                    || has_sign
                        && value[0].is_ascii_alphabetic()
                        && value.last().is_some_and(u8::is_ascii_alphabetic))
                && (setting == Setting::Code || !value.contains(&b'-'))
        }
    }
}

fn starts_like_label(value: &[u8]) -> bool {
    value.starts_with(b"Pass")
        || value.ends_with(b":")
        || is_one_of(
            value,
            "senha wachtwoord kennwort parola salasana heslo adgangskode lozinka geslo",
        )
}

/// `super-secret` and `mySecretPass` are passwords that people do use; `new-password` is a name.
fn is_own_choice(value: &[u8]) -> bool {
    parts(value).any(|part| is_one_of(&value[part], "super my very top"))
}

fn is_chosen_secret(value: &[u8], setting: Setting) -> bool {
    let is_name_only = !has_digit(value) && value.iter().all(|&byte| is_word(byte) || byte == b':');
    match setting {
        _ if value.contains(&b' ') || !value.is_ascii() => false,
        Setting::Literal if is_name_only => {
            value.len() >= 8
                && !has_any(value, b"_./:")
                && !value[0].is_ascii_uppercase()
                && is_password(value, setting)
        }
        Setting::Literal | Setting::Environment => {
            value.iter().any(u8::is_ascii_alphabetic) && is_password(value, setting)
        }
        Setting::Line | Setting::Code => {
            value.len() >= 8
                && is_password(value, Setting::Code)
                && (setting == Setting::Line || !looks::is_wordy(value))
        }
        Setting::Prose => false,
    }
}

/// Twelve to twenty-four short words in small letters, as BIP 39 makes them.
fn is_seed_phrase(value: &[u8]) -> bool {
    let words = value.split(|&byte| byte == b' ');
    let is_listed =
        |word: &[u8]| (3..=8).contains(&word.len()) && word.iter().all(u8::is_ascii_lowercase);
    words.clone().all(is_listed) && matches!(words.count(), 12 | 15 | 18 | 21 | 24)
}
