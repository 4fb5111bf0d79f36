//! Password hashes in the format of crypt(3) or Django, as in `/etc/shadow` and user tables.

use std::ops::Range;

use crate::secret::bytes::{at, before, is_any, is_word, skip, skip_back};
use crate::secret::coded::Coded;
use crate::secret::looks;
use crate::secret::pass::Pass;

const SCHEMES: [&str; 12] = [
    "1",
    "2a",
    "2b",
    "2y",
    "5",
    "6",
    "y",
    "apr1",
    "argon2i",
    "argon2id",
    "scrypt",
    "pbkdf2-sha256",
];
/// Django and Werkzeug put the scheme before the first `$`.
const NAMED_SCHEMES: [&str; 6] =
    ["pbkdf2_sha256$", "pbkdf2_sha1$", "bcrypt_sha256$", "scrypt$", "pbkdf2:sha256:", "scrypt:"];
/// Room for the scheme, its cost and the salt.
const LONGEST_SETTINGS: usize = 96;

/// Reports the hash that ends in an opaque word, if there is one.
#[inline]
pub(crate) fn password_hash(pass: &mut Pass, word: &Range<usize>) {
    let text = pass.text;
    if before(text, word.start, 1) != b'$' || word.len() < 22 || at(text, word.end) == b'$' {
        return;
    }
    let floor = skip_back(text, word.start, LONGEST_SETTINGS, |byte| {
        is_word(byte) || is_any(byte, b"$=,:")
    });
    let is_start = |&dollar: &usize| {
        let scheme = &text[dollar + 1..skip(text, dollar + 1, 16, is_word)];
        text[dollar] == b'$' && SCHEMES.iter().any(|known| known.as_bytes() == scheme)
    };
    let is_named = |&start: &usize| {
        NAMED_SCHEMES.iter().any(|scheme| text[start..].starts_with(scheme.as_bytes()))
    };
    if let Some(start) = (floor..word.start).find(|start| is_start(start) || is_named(start))
        && !looks::is_filler(&text[word.clone()])
    {
        pass.report(Coded::PasswordHash, start..skip(text, word.end, 2, |byte| byte == b'='));
    }
}
