//! The hashes that stand for values. They are part of the stored format, and so the same in every
//! process and version.

use crate::store::{Key, Token};

/// How a value was seen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Seen {
    InFreeText = 1,
    /// As a field of its own, from the user, or in a call before any text had it.
    Trusted = 2,
    /// A whole link, which may be followed as it stands.
    AsLink = 3,
    /// In or beside a passage that was flagged as an injection.
    Flagged = 4,
    /// Between quotation marks in a sentence.
    Quoted = 5,
}

/// The journals of one client. Words are many, and must not push addresses out.
#[derive(Clone, Copy)]
pub(crate) struct Journals {
    pub(super) addresses: Key,
    pub(super) names: Key,
}

impl Journals {
    /// `owner` tells clients apart.
    pub fn of(owner: Key) -> Self {
        Self { addresses: owner.child("addresses"), names: owner.child("names") }
    }
}

#[inline]
fn mix(first: u64, second: u64) -> u64 {
    let product =
        u128::from(first ^ 0x243f_6a88_85a3_08d3) * u128::from(second ^ 0x9e37_79b9_7f4a_7c15);
    product as u64 ^ (product >> 64) as u64
}

/// For a text that is already in its one spelling.
pub(super) fn token(text: &str, seen: Seen) -> Token {
    let (words, rest) = text.as_bytes().as_chunks::<8>();
    let last = rest.iter().fold(0, |word, byte| word << 8 | u64::from(*byte));
    let words = words.iter().map(|word| u64::from_le_bytes(*word)).chain([last]);
    let hash = words.fold(text.len() as u64, |hash, word| mix(hash ^ word, 0).wrapping_add(hash));
    Token::new(mix(hash, 0), seen as u8)
}

/// The letters and digits of a name, without case. `@Ada-L` and `ada_l` are one name.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Name {
    hash: u64,
    length: u32,
}

/// For each byte, its lower case if it is part of a name, and else zero.
static FOLDED: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0);
    while byte < 256 {
        if (byte as u8).is_ascii_alphanumeric() || byte >= 0x80 {
            table[byte] = (byte as u8).to_ascii_lowercase();
        }
        byte += 1;
    }
    table
};

impl Name {
    /// Outside ASCII, `text` must be in lower case already.
    #[inline]
    pub const fn of_folded(text: &[u8]) -> Self {
        let (mut name, mut at) = (Self { hash: 0, length: 0 }, 0);
        while at < text.len() {
            let byte = FOLDED[text[at] as usize];
            if byte != 0 {
                name.hash = name.hash.rotate_left(7) ^ byte as u64;
                name.length += 1;
            }
            at += 1;
        }
        name
    }

    /// The name that `text` has up to its first space, and how many bytes that is.
    #[inline]
    pub fn of_first_word(text: &[u8]) -> (Self, usize) {
        let mut name = Self::default();
        for (at, &byte) in text.iter().enumerate() {
            let folded = FOLDED[usize::from(byte)];
            if folded != 0 {
                name.hash = name.hash.rotate_left(7) ^ u64::from(folded);
                name.length += 1;
            } else if byte <= b' ' {
                return (name, at);
            }
        }
        (name, text.len())
    }

    /// The name of both texts together.
    pub fn followed_by(self, next: Self) -> Self {
        let hash = self.hash.rotate_left(next.length % 64 * 7) ^ next.hash;
        Self { hash, length: self.length.saturating_add(next.length) }
    }

    pub fn length(self) -> usize {
        self.length as usize
    }

    #[inline]
    pub fn token(self, seen: Seen) -> Token {
        Token::new(mix(self.hash, self.length.into()), seen as u8)
    }
}
