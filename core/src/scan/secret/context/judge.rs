//! Decides whether the value given to a credential's name is one.

use super::super::bytes::{ahead, contains, is_mixed, is_name, is_word, parts};
use super::super::looks::{self, has_both_cases, has_digit};
use super::name::{Meaning, is_in, word_set};

/// How sure it is that the text is a value and not code or prose.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Setting {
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
        n/a not-set incorrect wrong fail failed"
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
    let is_plausible = match meaning {
        Meaning::Phrase => return is_seed_phrase(value),
        _ if is_token(meaning, head, setting) => true,
        Meaning::Password => is_password(head, setting),
        Meaning::Secret => is_chosen_secret(head, setting),
        // A lexer's tokens are words, but seldom words with several digits.
        Meaning::Token => {
            head.iter().filter(|byte| byte.is_ascii_digit()).count() >= 3
                && head.iter().any(u8::is_ascii_lowercase)
                && is_chosen_secret(head, setting)
        }
        Meaning::Key | Meaning::BareKey => false,
    };
    is_plausible
        && !looks::is_template(value)
        && !looks::is_filler(value)
        && !looks::is_location(value)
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

fn is_token(meaning: Meaning, value: &[u8], setting: Setting) -> bool {
    let is_sure = meaning <= Meaning::Secret && setting == Setting::Literal;
    let is_allowed = |&byte: &u8| {
        is_word(byte)
            || b"=:|%".contains(&byte)
            || is_sure && byte.is_ascii_graphic()
            || setting == Setting::Literal && byte == b'\\'
    };
    let longest_piece =
        value.split(|byte| !byte.is_ascii_alphanumeric()).map(<[u8]>::len).max().unwrap_or(0);
    let is_number = value.iter().all(|&byte| byte.is_ascii_digit() || b".-:_".contains(&byte));
    let solid = if meaning >= Meaning::Key { 10 } else { 7 };
    let has_variety = is_mixed(value)
        && (longest_piece >= solid
            || value.len() >= 20
                && (!value.contains(&b'_') || has_both_cases(value))
                && value.iter().filter(|b| b.is_ascii_digit()).count() >= 4)
        || longest_piece >= 20;
    let is_object_name = meaning >= Meaning::Key && value.contains(&b'/') && !has_both_cases(value);
    !is_object_name
        && value.len() >= 8
        && value.iter().all(is_allowed)
        && (has_variety || is_sure && longest_piece >= 12)
        && (!is_number || longest_piece >= 20)
        && (meaning != Meaning::BareKey
            || has_both_cases(value)
                && value.len() >= 20
                && !contains(value, "abcdefghijklmnopqrstuvwxyz"))
        && (setting == Setting::Literal || !is_code(value))
        && looks::is_generated(value)
}

/// Whether unquoted text is a path of identifiers or a number, as in `X25519.KeyPair` or `0x1F`.
fn is_code(value: &[u8]) -> bool {
    let pieces = value.split(|byte| b"._:".contains(byte));
    let has_word = |piece: &[u8]| piece.len() >= 4 && looks::is_wordy(piece);
    value.starts_with(b"0x") && value.len() < 34
        || value.contains(&b'_')
            && pieces.clone().all(|piece| piece.len() < 10)
            && !value.contains(&b'-')
        || pieces.clone().all(|piece| piece.len() < 16 || has_word(piece))
            && pieces.clone().any(has_word)
            && !value.contains(&b'-')
}

fn is_password(value: &[u8], setting: Setting) -> bool {
    let has_sign = value.iter().any(|byte| b"!@#$%^&*+?~".contains(byte));
    let has_letter = value.iter().any(u8::is_ascii_alphabetic);
    let is_plain = !has_digit(value) && !has_sign;
    let talks_of_itself = || parts(value).any(|part| is_in(is_meta_word, &value[part]));
    if is_in(is_stock_word, value) {
        return false;
    }
    let is_expression = || {
        value.iter().any(|byte| b"()[]{}<>".contains(byte))
            || contains(value, "::")
            || !has_sign && value.contains(&b'.')
            || value.ends_with(b"?")
            || value.ends_with(b"*")
    };
    let is_identifier = || {
        value.iter().all(|&byte| is_name(byte))
            && (value.contains(&b'_') || talks_of_itself())
            && value.iter().filter(|b| b.is_ascii_digit()).count() < 2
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
        Setting::Literal => has_letter || has_digit(value) && value.len() >= 5,
        _ if is_expression() || is_identifier() || !value.is_ascii() && is_plain => false,
        Setting::Line if is_plain => {
            value.len() >= 6
                && value.iter().all(|&byte| byte.is_ascii_lowercase() || byte == b'-')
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
        || super::is_one_of(
            value,
            "senha wachtwoord kennwort parola salasana heslo adgangskode lozinka geslo",
        )
}

/// `super-secret` and `mySecretPass` are passwords that people do use; `new-password` is a name.
fn is_own_choice(value: &[u8]) -> bool {
    parts(value).any(|part| super::is_one_of(&value[part], "super my very top"))
}

fn is_chosen_secret(value: &[u8], setting: Setting) -> bool {
    let is_name_only = !has_digit(value) && value.iter().all(|&byte| is_word(byte) || byte == b':');
    match setting {
        _ if value.contains(&b' ') || !value.is_ascii() => false,
        Setting::Literal if is_name_only => {
            value.len() >= 8
                && !value.iter().any(|byte| b"_./:".contains(byte))
                && !value[0].is_ascii_uppercase()
                && is_password(value, setting)
        }
        Setting::Literal => {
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
