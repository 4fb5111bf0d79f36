//! Password hashes in the format of crypt(3), as in `/etc/shadow` and user tables.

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
/// Room for the scheme, its cost and the salt.
const LONGEST_SETTINGS: usize = 96;

impl Pass<'_> {
    /// Reports the hash that ends in an opaque word, if there is one.
    #[inline]
    pub fn password_hash(&mut self, word: &Range<usize>) {
        let text = self.text;
        if before(text, word.start, 1) != b'$' || word.len() < 22 || at(text, word.end) == b'$' {
            return;
        }
        let floor = skip_back(text, word.start, LONGEST_SETTINGS, |byte| {
            is_word(byte) || is_any(byte, b"$=,")
        });
        let is_start = |&dollar: &usize| {
            let scheme = &text[dollar + 1..skip(text, dollar + 1, 16, is_word)];
            text[dollar] == b'$' && SCHEMES.iter().any(|known| known.as_bytes() == scheme)
        };
        if let Some(start) = (floor..word.start).find(is_start)
            && !looks::is_filler(&text[word.clone()])
        {
            self.report(Coded::PasswordHash, start..word.end);
        }
    }
}
