//! Judges a literal under a name that says it is a password or a secret. It is one until shown
//! otherwise, so this file is the list of what else it may be.

use super::name::{Meaning, is_in, word_set};
use crate::secret::bytes::{
    ahead, contains, from, has_any, is_any, is_name, is_one_of, is_word, parts, skip,
};
use crate::secret::looks::{self, has_digit};

word_set! {
    /// What stands where a password would, in schemas, code and examples.
    is_stock_word: "true false null none nil undefined yes no on off string str text bytes bool boolean
        int integer number object any optional required empty blank unset hidden masked default value
        input prompt ask stdin env file auto enabled disabled unknown invalid missing error ok todo tbd
        test testing sample foo bar baz foobar xxx xyz abc pass pwd pw passwd password passphrase secret token
        key apikey user username login name self this type varchar char await new function lambda
        return include omit inherit write read always never same-origin plain basic bearer digest
        attribute property compat n/a not-set incorrect wrong fail failed"
}
word_set! {
    /// Words that speak of a credential, or ask for one to be filled in.
    is_meta_word: "password passwords passwd passphrase pass pwd secret secrets token key apikey
        credential credentials auth your enter invalid required please here redacted placeholder
        changeme replace insert dummy example"
}
word_set! {
    /// Words that hold a sentence together, and that lists for passphrases do not have.
    is_function_word: "a an the is are be was must not no of to for in on if or and with by from
        that this it as at too can cannot will should has have when used"
}

word_set! {
    /// A path of words that starts with one of these is an expression.
    is_code_word: "self this config settings options opts args params props state process request req
        context ctx data var local module get default"
}

/// "Password", "key" and "secret" in other languages. A value with one is an interface's label.
const LABELS: &str = "passwor|kennwort|mot de passe|contraseñ|contrasen|senha|palavra-passe|wachtwoord|\
    lösenord|adgangskode|passord|lykilorð|salasana|hasło|hasła|heslo|hesla|geslo|lozink|jelsz|parol|\
    slaptažod|şifre|pasahitz|pasvorto|wagwoord|cyfrinair|fhocal|fjalëkalim|kata sandi|kata laluan|nenosiri|\
    mật khẩu|парол|лозинк|құпия|κωδικ|סיסמ|مرور|گذرواژه|رمز عبور|كلمة السر|پاس|पासवर्ड|পাসওয়ার্ড|\
    கடவுச்சொல்|รหัสผ่าน|პაროლ|գաղտնաբառ|密码|密碼|口令|パスワード|비밀번호|암호|\
    schlüssel|clé|clave|chave|chiave|sleutel|geheim|secreto|segredo|ключ|секрет|密钥|私钥|秘钥|金鑰|シークレット|api ";

/// `is_variable` says that the name is an environment variable's.
pub(super) fn is_secret(meaning: Meaning, value: &[u8], is_variable: bool) -> bool {
    let value = ahead(value, 0, 160);
    if is_reference(value) || is_pattern(value) || is_version(value) {
        return false;
    }
    if looks::is_random(value) {
        let is_cut = looks::is_struck_out(value) && !has_any(value, b"!@#$%^&()");
        return !is_cut && !looks::is_address(value);
    }
    if is_stock(value)
        || looks::is_template(value)
        || looks::is_location(value)
        || looks::is_address(value)
        || looks::is_struck_out(value)
    {
        return false;
    }
    if is_passphrase(value) || is_variable && meaning == Meaning::Password && is_saying(value) {
        return true;
    }
    let is_chosen = is_variable && is_chosen_words(value) || is_own_choice(value);
    if is_code_name(value) && !is_chosen
        || looks::is_filler(value)
        || is_text(value)
        || is_rule_list(value)
    {
        return false;
    }
    // A few letters of another script are a word of an interface.
    let characters = value.iter().filter(|&&byte| byte & 0xc0 != 0x80).count();
    let fewest = if meaning == Meaning::Password { 6 } else { 9 };
    if !value.is_ascii() && !is_variable && !has_digit(value) && characters < fewest {
        return false;
    }
    let has_letter = value.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii());
    if meaning == Meaning::Password {
        return has_letter || has_digit(value) && value.len() >= 5 || looks::is_varied(value);
    }
    // A `secret` of a word or two is as often the name of the place where one is kept.
    let is_words = !has_digit(value)
        && value.iter().all(|&byte| is_word(byte) || is_any(byte, b": "))
        && value.split(|byte| !byte.is_ascii_alphabetic()).all(looks::is_identifier);
    let is_short_name = parts(value).count() <= 2
        && (value.len() < 8 || has_any(value, b"_. ") || value[0].is_ascii_uppercase());
    let is_camel_case = looks::is_wordy(value)
        && value.windows(2).any(|two| two[0].is_ascii_lowercase() && two[1].is_ascii_uppercase());
    let is_name = is_words && (is_short_name || is_camel_case || has_any(value, b"/:_."));
    has_letter && (is_chosen || !is_name || is_variable && value.contains(&b' '))
}

pub(super) fn is_stock(value: &[u8]) -> bool {
    // A type may be marked as optional or as a list: `?string`, `string?`, `string[]`.
    let word = value.strip_suffix(b"[]").or(value.strip_suffix(b"?")).unwrap_or(value);
    let word = word.strip_prefix(b"?").unwrap_or(word);
    word.len() <= 12 && is_in(is_stock_word, word)
}

pub(super) fn has_meta_word(value: &[u8]) -> bool {
    parts(value).any(|part| is_in(is_meta_word, &value[part]))
}

/// Whether a value is plainly filled in later, whatever the looks of the name inside it.
pub(super) fn is_reference(value: &[u8]) -> bool {
    const PAIRS: [(&str, &str); 9] = [
        ("${", "}"),
        ("{{", "}}"),
        ("{%", "%}"),
        ("$(", ")"),
        ("%(", ")s"),
        ("#{", "}"),
        ("<%", "%>"),
        ("ENC[", "]"),
        ("ENC(", ")"),
    ];
    let is_between = |(open, close): &(&str, &str)| {
        value.starts_with(open.as_bytes())
            && (value.ends_with(close.as_bytes()) || value.len() >= 160)
    };
    let is_variable = |name: &[u8]| {
        let is_in_name =
            |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_';
        (name.contains(&b'_') || looks::is_identifier(name))
            && name.iter().all(is_in_name)
            && name.first().is_some_and(u8::is_ascii_uppercase)
    };
    match value {
        [b'$', b'{', name @ .., b'}'] | [b'%', name @ .., b'%'] | [b'$' | b'@', name @ ..]
            if is_variable(name) =>
        {
            true
        }
        // A blank to fill in, however its words are cut short.
        [b'<', words @ .., b'>']
            if words.iter().all(|&byte| byte.is_ascii_lowercase() || is_any(byte, b"_- ")) =>
        {
            true
        }
        _ if value.starts_with(b"$ANSIBLE_VAULT")
            || value.starts_with(b"{\"") && value.ends_with(b"}") =>
        {
            true
        }
        _ => PAIRS.iter().any(is_between) || has_reference(value) || names_variable(value),
    }
}

/// `os.environ/DB_PASSWORD` and `env:API_KEY_2`.
fn names_variable(value: &[u8]) -> bool {
    let start = skip(value, 0, 24, |byte| byte.is_ascii_lowercase() || is_any(byte, b"./:"));
    let name = &value[start..];
    start >= 4
        && is_any(value[start - 1], b"./:")
        && name.contains(&b'_')
        && name
            .iter()
            .all(|&byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
}

/// `prefix-${name}` and `{name}:{other}`.
fn has_reference(value: &[u8]) -> bool {
    !has_any(value, b"\"'`\\^~<>*")
        && memchr::memchr_iter(b'{', value).any(|open| {
            let end = skip(value, open + 1, 64, |byte| is_name(byte) || is_any(byte, b" {"));
            let name = &value[open + 1..end];
            from(value, end).starts_with(b"}")
                && (name.len() >= 5
                    || !name.is_empty()
                        && value[..open].ends_with(b"$")
                        && looks::is_wordy(&value[..open]))
                && name.len() < 40
                && !is_passphrase(name)
                && name.split(|byte| !byte.is_ascii_alphanumeric()).all(looks::is_identifier)
                && (looks::is_wordy(name) || has_meta_word(name) || name.len() < 5)
        })
}

/// A regular expression that a password has to match.
fn is_pattern(value: &[u8]) -> bool {
    ["[a-z", "[0-9", "0-9]", "(?=.", "[^\\", "\\s*", "(.*", "(?:", "[\\w"]
        .iter()
        .any(|piece| has_any(value, b"[(\\") && contains(value, piece))
}

/// Packages such as `next-auth` stand before their versions.
pub(super) fn is_version(value: &[u8]) -> bool {
    let mut numbers = from(value, skip(value, 0, 2, |byte| is_any(byte, b"v^~>=")))
        .split(|&byte| is_any(byte, b".-+"));
    let is_number =
        |part: &[u8]| (1..=4).contains(&part.len()) && part.iter().all(u8::is_ascii_digit);
    value.contains(&b'.') && (0..3).all(|_| numbers.next().is_some_and(is_number))
        || value.starts_with(b"workspace:")
}

/// Words with one kind of sign between them, which make no sentence and no name in a program:
/// `river-horse-battery-maple`.
pub(super) fn is_passphrase(value: &[u8]) -> bool {
    let other_sign = value.iter().find(|&&byte| !byte.is_ascii_alphanumeric() && byte != b'-');
    let separator = other_sign.copied().unwrap_or(b'-');
    if !is_any(separator, b"- ._") || value.len() > 160 {
        return false;
    }
    let (mut count, mut telling, mut ends_telling) = (0, 0, false);
    for word in value.split(|&byte| byte == separator || byte == b'-') {
        let letters = skip(word, 1, 32, |byte| byte.is_ascii_lowercase());
        let is_word = letters >= 3
            && word[0].is_ascii_alphabetic()
            && word[letters..].iter().all(u8::is_ascii_digit);
        if !is_word || count == 0 && separator != b'-' && is_in(is_code_word, word) {
            return false;
        }
        ends_telling = is_in(is_meta_word, word) || is_in(is_function_word, word);
        (count, telling) = (count + 1, telling + usize::from(ends_telling));
    }
    // A list of words may have "secret" or "example" in it, but seldom gives two.
    count >= 4 && telling == 1 && !ends_telling && separator == b'-'
        || telling == 0 && count >= if separator == b'-' { 3 } else { 4 }
}

/// Plain words that do not speak of a credential, and so are no hint to fill one in: `the cat sat
/// on my mat`. An environment variable holds no label, so there they are a passphrase.
fn is_saying(value: &[u8]) -> bool {
    value.split(|&byte| byte == b' ').count() >= 4
        && value.iter().all(|&byte| byte.is_ascii_alphanumeric() || is_any(byte, b" ,.'!?"))
        && !has_meta_word(value)
}

/// A passphrase that no program could mean as an expression.
pub(super) fn is_hyphenated_passphrase(value: &[u8]) -> bool {
    !has_any(value, b" ._") && is_passphrase(value)
}

/// A sentence or a label, in any language.
fn is_text(value: &[u8]) -> bool {
    let has_spaces = value.contains(&b' ');
    let is_generated =
        |word: &[u8]| word.iter().all(u8::is_ascii_alphanumeric) && looks::is_random(word);
    if has_spaces && value.len() <= 40 && value.split(|&byte| byte == b' ').any(is_generated) {
        return false;
    }
    let is_label = || {
        let lower = String::from_utf8_lossy(value).to_lowercase();
        !has_digit(value)
            && (has_spaces || !value.is_ascii() || value[0].is_ascii_uppercase())
            && !is_own_choice(value)
            && !has_any(value, b"@#$%^&+")
            && LABELS.split('|').any(|label| lower.contains(label))
    };
    let is_sentence = || {
        let is_telling = |word: &[u8]| is_in(is_function_word, word) || is_in(is_meta_word, word);
        value.split(|&byte| is_any(byte, b" ,.'")).any(is_telling)
            && !has_digit(&value[..value.len().min(4)])
            || value.len() < 10
            || value.trim_ascii().len() < value.len()
            || has_any(value, b"()[]{}<>=")
    };
    let is_closed = [".", ":", "。", "：", "…"].iter().any(|end| value.ends_with(end.as_bytes()));
    has_spaces && is_sentence()
        || is_label()
        || is_closed && (has_spaces || !value.is_ascii()) && !has_digit(value)
}

/// `required|min:8` and `string | null`.
fn is_rule_list(value: &[u8]) -> bool {
    let is_rule = |rule: &[u8]| {
        let end = skip(rule, 0, 32, |byte| byte.is_ascii_lowercase() || byte == b'_');
        end >= 3 && looks::is_identifier(&rule[..end]) && matches!(from(rule, end), [] | [b':', ..])
    };
    let mut rules = value.split(|&byte| byte == b'|').map(<[u8]>::trim_ascii);
    (value.contains(&b'|') || value.starts_with(b"min:")) && rules.all(is_rule)
}

/// The name of a variable, a field or an option: `DB_PASSWORD`, `new-password`, `userPassword`.
fn is_code_name(value: &[u8]) -> bool {
    let is_plain = !has_digit(value) && !has_any(value, b"!@#$%^&*+?~");
    let is_constant = value.contains(&b'_') && !value.iter().any(u8::is_ascii_lowercase);
    let is_call = value.ends_with(b")") && value.contains(&b'(') || contains(value, "::");
    // `V1Secret` is a type, and `secret1` a password.
    let is_versioned = value.iter().filter(|byte| byte.is_ascii_digit()).count() == 1
        && value.windows(2).any(|two| two[0] | 0x20 == b'v' && two[1].is_ascii_digit());
    (is_plain || is_versioned) && (is_constant || is_call || has_meta_word(value))
}

/// What people type for a development secret: `super_secret_jwt_key`, `letmeinplease`.
pub(super) fn is_chosen_words(value: &[u8]) -> bool {
    let is_small = value
        .iter()
        .all(|&byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || is_any(byte, b"_-"));
    value.len() >= 12 && is_small && value[0].is_ascii_lowercase()
}

/// `super-secret` and `mySecretPass` are passwords that people do use; `new-password` is a name.
pub(super) fn is_own_choice(value: &[u8]) -> bool {
    !value.contains(&b' ') && parts(value).any(|part| is_one_of(&value[part], "super my very top"))
}
