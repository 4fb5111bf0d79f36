//! What a name says about its value.

use std::ops::Range;

use crate::secret::bytes::{
    ahead, at, before, behind, ends_with, from, is_any, is_blank, is_name, is_one_of, parts,
    skip_back,
};

/// From the most to the least sure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Meaning {
    /// A person may have chosen the value, so it may be a word.
    Password,
    /// `client_secret`, `API_KEY`.
    Secret,
    /// `token`, `auth`: a credential, unless it is a lexer's token or a method's name.
    Token,
    /// `stripe_key`, `secret_for_ci`: only a long generated value counts.
    Key,
    /// `key` alone, which is mostly a map's.
    BareKey,
    /// A wallet's recovery words.
    Phrase,
}

const LONGEST_NAME: usize = 64;

/// A name's last words in small letters, without allocating.
struct Words {
    letters: [u8; LONGEST_NAME],
    spans: [(u8, u8); LONGEST_NAME],
    count: usize,
}

impl Words {
    fn new(name: &[u8]) -> Self {
        let name = behind(name, name.len(), LONGEST_NAME);
        let mut words = Self { letters: [0; _], spans: [(0, 0); _], count: 0 };
        words.letters[..name.len()].copy_from_slice(name);
        words.letters.make_ascii_lowercase();
        for part in parts(name).filter(|part| !name[part.start].is_ascii_digit()) {
            words.spans[words.count] = (part.start as u8, part.end as u8);
            words.count += 1;
        }
        words
    }

    /// Empty past either end.
    fn get(&self, index: usize) -> &[u8] {
        let (start, end) = self.spans.get(index).copied().unwrap_or_default();
        &self.letters[start.into()..end.into()]
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        (0..self.count).map(|index| self.get(index))
    }
}

macro_rules! word_set {
    ($(#[$note:meta])* $name:ident: $words:literal) => {
        $(#[$note])*
        fn $name(word: &[u8]) -> bool {
            static SET: std::sync::LazyLock<foldhash::HashSet<&[u8]>> =
                std::sync::LazyLock::new(|| $words.split_whitespace().map(str::as_bytes).collect());
            SET.contains(word)
        }
    };
}
pub(super) use word_set;

word_set! {
    /// After the keyword, these still name the credential itself.
    is_variant: "value val string str text plain plaintext raw b base hex encoded data prod production
        dev development staging stage test live local old new current default primary secondary v
        confirm confirmation ro rw equals"
}
word_set! {
    /// After the keyword, these name something about the credential.
    is_attribute: "id ids uid uuid guid name names url uri endpoint host path file filename dir type
        types kind length len size count hash hashed sha md digest checksum fingerprint thumbprint
        field header label prefix suffix format version arn ref reference alias algorithm alg method
        mode policy pattern regex chars alphabet index expiry expires expiration time at date address
        contract mint usage vault store ring code codes map hint identifier provider source selector
        class param tag scope public pub results input error message commit rev user username account
        pair frame binding word words board nonce serial number cryptogram response certificate cert signature callback instant rule verifier
        sub iv pubkey agreement exchange derivation"
}
word_set! {
    /// Before `key` or `token`, these make it an identifier, a cursor or something public.
    is_harmless: "public pub publishable site page next prev previous continuation continue cursor
        pagination paging sync delta skip resume progress scroll start after before marker csrf xsrf
        authenticity forgery antiforgery idempotency idempotence dedup dedupe cache foreign partition
        sort row range object file folder resource host routing lookup map index unique group issue
        project component node thread record item entity storage translation i message cancellation
        lock change verifying verification gpg pgp socket websocket kms asset bucket schema query hash
        input output expected peer starting sequence recv s sig request import export update tag context"
}
word_set! {
    /// Before `key`, these name the record that it identifies.
    is_record: "document doc evaluated space event task order customer product model image job run workflow
        template field content target parent external business correlation process instance definition
        reference id by element link player"
}
word_set! {
    /// Before `password`, these make it a button, a message or a flag.
    is_interface: "show hide forgot forget reset change enter invalid wrong incorrect generate has is use
        require missing toggle submit"
}
word_set! { /// Before `key`, these make it a credential.
    is_secret_key: "api access secret private priv auth account app application client consumer
        encryption signing master admin license licence subscription service shared preshared
        deploy write ingest integration developer jwt hmac webhook"
}
word_set! {
    /// Only a long generated value makes these credentials.
    is_hinting: "pat api apikey access private license licence sig sas jwt salt pepper psk dsn session
        sessionid sid hmac otp totp seed login"
}
word_set! {
    is_identifying: "id ids uid uuid guid sha hash commit rev revision ref checksum digest version
        integrity name url uri etag fingerprint public pub image tag address"
}

pub(super) fn meaning(name: &[u8]) -> Option<Meaning> {
    if name.ends_with("ña".as_bytes()) {
        return ends_with(name, "contraseña").then_some(Meaning::Password);
    }
    // Bundler names a registry's credentials after its host: `BUNDLE_GEMS__EXAMPLE__COM`.
    if name.starts_with(b"BUNDLE_")
        && name.ends_with(b"__COM")
        && !name.starts_with(b"BUNDLE_MIRROR")
    {
        return Some(Meaning::Secret);
    }
    // The commonest names need no splitting.
    match name {
        b"password" | b"Password" => return Some(Meaning::Password),
        b"secret" => return Some(Meaning::Secret),
        b"token" | b"Token" | b"auth" | b"credentials" => return Some(Meaning::Token),
        b"keys" => return Some(Meaning::BareKey),
        b"tokens" => return Some(Meaning::Key),
        _ => {}
    }
    let words = Words::new(name);
    let (index, meaning) =
        (0..words.count).rev().find_map(|index| Some((index, keyword(&words, index)?)))?;
    let mut rest = words.iter().skip(index + 1).filter(|word| !is_variant(word)).peekable();
    if rest.peek().is_none() {
        return Some(meaning);
    }
    (!rest.any(is_attribute)).then_some(meaning.max(Meaning::Key))
}

fn keyword(words: &Words, index: usize) -> Option<Meaning> {
    let word = words.get(index);
    let previous = words.get(index.wrapping_sub(1));
    // What qualifies the keyword is glued to it, as in `apikey`, or is the word before.
    let qualifier = |ending: &str| {
        word.strip_suffix(ending.as_bytes())
            .map(|glued| if glued.is_empty() { previous } else { glued })
    };
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| word.ends_with(ending.as_bytes()));
    if let Some(qualifier) = qualifier("key").or_else(|| qualifier("keys")) {
        let is_public =
            words.iter().take(index).any(|word| matches!(word, b"publishable" | b"pub"));
        let is_digest = matches!(qualifier, b"md" | b"sha" | b"checksum");
        let is_secret = is_secret_key(qualifier)
            || qualifier.ends_with(b"api")
            || qualifier.ends_with(b"secret");
        return match qualifier {
            _ if is_public || is_digest || is_harmless(qualifier) || is_record(qualifier) => None,
            _ if is_secret && word.ends_with(b"key") => Some(Meaning::Secret),
            b"mon" | b"tur" | b"hot" | b"don" | b"hoc" | b"whis" => None,
            b"" => Some(Meaning::BareKey),
            _ => Some(Meaning::Key),
        };
    }
    if let Some(qualifier) = qualifier("token") {
        let is_paging =
            words.iter().take(index).any(|word| matches!(word, b"next" | b"csrf" | b"page"));
        // AWS names its idempotency keys `ClientToken`.
        return (!is_paging
            && qualifier != b"client"
            && !is_harmless(qualifier)
            && !qualifier.ends_with(b"page"))
        .then_some(Meaning::Token);
    }
    match word {
        b"password" if is_interface(previous) => Some(Meaning::Key),
        // `PWD` is also the working directory, but a path is never taken for a password.
        _ if ends_in(&["password", "passwd", "passphrase", "passcode", "passwort", "pwd"]) => {
            Some(Meaning::Password)
        }
        b"psk" | b"psw" | b"pswd" | b"senha" | b"dbpass" | b"storepass" | b"keypass"
        | b"userpass" | b"requirepass" | b"sshpass" | b"masterauth" => Some(Meaning::Password),
        b"word" | b"phrase" if previous == b"pass" => Some(Meaning::Password),
        b"pass" | b"pw" | b"passe" => match previous {
            b"on" | b"should" | b"must" | b"will" | b"did" | b"result" | b"to" | b"all"
            | b"any" | b"one" | b"two" | b"single" | b"multi" | b"low" | b"high" | b"by"
            | b"debug" | b"first" | b"second" | b"last" | b"next" | b"render" | b"proxy"
            | b"fastcgi" | b"uwsgi" | b"grpc" | b"run" | b"check" | b"build" | b"compute" => None,
            b"" => Some(Meaning::Secret),
            _ => Some(Meaning::Password),
        },
        _ if ends_in(&["secret"]) => Some(Meaning::Secret),
        b"auth" | b"oauth" | b"authorization" | b"authentication" | b"credential"
        | b"credentials" | b"creds" | b"cred" => Some(Meaning::Token),
        b"secrets" | b"tokens" | b"passwords" => Some(Meaning::Key),
        b"mnemonic" => Some(Meaning::Phrase),
        _ => None,
    }
}

/// Whether it names several credentials, as `passwords` and `API_KEYS` do.
pub(super) fn is_plural_of_secret(name: &[u8]) -> bool {
    matches!(name, [one @ .., b's' | b'S'] if meaning(one).is_some_and(|it| it <= Meaning::Secret))
}

/// Whether a name ends in a word that is often, but not mostly, used for credentials.
pub(super) fn is_hint(name: &[u8]) -> bool {
    let tail = behind(name, name.len(), 12);
    parts(tail).last().is_some_and(|last| is_in(is_hinting, &tail[last]))
}

/// Whether some words speak of a password, secret, token or API key, and not of any other key.
pub(super) fn names_secret(label: &[u8]) -> bool {
    let words = Words::new(label);
    (0..words.count).any(|index| {
        keyword(&words, index).is_some_and(|meaning| {
            meaning <= Meaning::Token && words.get(index).len() > 4
                || meaning == Meaning::Secret && words.get(index) != b"pass"
        })
    })
}

/// Whether a name ends in a word for something that identifies and does not authenticate.
pub(crate) fn is_identifier(name: &[u8]) -> bool {
    let words = Words::new(name);
    words.iter().rev().take(2).any(is_identifying)
}

/// Whether a name could have a [`meaning`]. Most JSON keys stop here.
#[inline]
pub(super) fn may_have_meaning(name: &[u8]) -> bool {
    let name = behind(name, name.len(), LONGEST_NAME);
    name.eq_ignore_ascii_case(b"pw")
        || name.windows(3).any(|three| {
            let three = [three[0] | 0x20, three[1] | 0x20, three[2] | 0x20];
            matches!(
                &three,
                b"key"
                    | b"tok"
                    | b"ass"
                    | b"ecr"
                    | b"uth"
                    | b"red"
                    | b"pwd"
                    | b"psw"
                    | b"psk"
                    | b"\x7fpw"
                    | b"mne"
                    | b"enh"
                    | b"ook"
                    | b"se\xe3"
            )
        })
}

/// Whether a word is in a set of small-letter words.
pub(super) fn is_in(set: fn(&[u8]) -> bool, word: &[u8]) -> bool {
    let mut small = [0; 24];
    let head = ahead(word, 0, small.len());
    small[..head.len()].copy_from_slice(head);
    small.make_ascii_lowercase();
    set(&small[..head.len()])
}

/// Whether some words speak of a payment card.
pub(crate) fn announces_card(words: &[u8]) -> bool {
    parts(words).any(|part| {
        is_one_of(
            &words[part],
            "card cards cardnumber creditcard cc pan credit debit visa mastercard amex maestro",
        )
    })
}

pub(super) fn has_meaning(name: &[u8]) -> bool {
    may_have_meaning(name) && meaning(name).is_some()
}

/// The meaning of the name at `name`. `API key` and `page key` are read as one name, and `?key=`
/// and `KEY` as more than a map's.
pub(super) fn meaning_at(text: &[u8], name: &Range<usize>) -> Option<Meaning> {
    let spelling = &text[name.clone()];
    if !spelling.eq_ignore_ascii_case(b"key") {
        let meaning = meaning(spelling);
        if meaning != Some(Meaning::BareKey) {
            return meaning;
        }
    }
    let gap = skip_back(text, name.start, 4, is_blank);
    let start = skip_back(text, gap, 32, is_name);
    let keywords = "let var const val mut auto string str char static final - --";
    if start < gap && !is_one_of(&text[start..gap], keywords) {
        return meaning(&text[start..name.end]);
    }
    let is_special = is_any(before(text, name.start, 1), b"?&") || spelling.starts_with(b"KEY");
    Some(if is_special { Meaning::Key } else { Meaning::BareKey })
}

/// The part of a description such as `Password input field` or `input[name=apiKey]` that names a
/// credential.
pub(super) fn mentioned_in(description: &str) -> Option<&str> {
    let description = description.get(..description.len().min(256))?;
    let ends = parts(description.as_bytes()).map(|part| &description[..part.end]);
    ends.filter(|start| meaning(start.as_bytes()).is_some_and(|meaning| meaning <= Meaning::Token))
        .min_by_key(|start| meaning(start.as_bytes()))
}

/// Whether the cue at the start of `text` is part of a word such as `author`, `passed` or `keyword`.
#[inline]
pub(super) fn is_other_word(text: &[u8]) -> bool {
    let goes_on = |index| matches!(at(text, index), b'a'..=b'r' | b't'..=b'z');
    match (at(text, 0) | 0x20, at(text, 1) | 0x20) {
        (b'k', _) => goes_on(3),
        (b't', _) => goes_on(5),
        (b'a', b'u') => at(text, 4) == b'o' && at(text, 7) != b'z',
        (b'c', _) => at(text, 4) == b'i',
        (b'p', b'a') => matches!(from(text, 4), [b'e', b'a'..=b'z', ..] | [b'i' | b'a' | b't', ..]),
        _ => false,
    }
}
