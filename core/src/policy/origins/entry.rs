//! The line that one result leaves in a journal. Tabs part its fields:
//!
//! ```text
//! tokens   seconds since 1970   server   tool   document   sealed sentence...
//! ```
//!
//! A line that has only tokens does not expire before its journal forgets it. A sentence is sealed
//! under the address that stands in it, so that it can be read only by whoever has that address.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::crypto;
use crate::store::{JOURNAL_LIFETIME, Token, hash_parts, millis};

/// Takes the place of the address for a flagged passage, which any reader of the state can open.
pub(super) const FLAGGED: &str = "flagged";

/// Where a text came from. Each part is masked and printable.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Source {
    pub server: String,
    pub tool: String,
    /// Empty if the call named none.
    pub document: String,
}

impl std::fmt::Display for Source {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { server, tool, document } = self;
        if !document.is_empty() {
            write!(out, "`{document}`, ")?;
        }
        write!(out, "a result of `{tool}` on the server `{server}`")
    }
}

/// `sentences` are each with the address to seal it under.
pub(super) fn line(
    tokens: &[Token],
    source: &Source,
    sentences: &[(String, String)],
    now: SystemTime,
) -> String {
    let mut line = Token::line(tokens);
    let mut seconds = itoa::Buffer::new();
    for field in
        [seconds.format(millis(now) / 1000), &source.server, &source.tool, &source.document]
    {
        line.extend(["\t", field]);
    }
    for (address, sentence) in sentences {
        // Each address has a key of its own, and a nonce need only differ under one key.
        let nonce = std::array::from_fn(|_| fastrand::u8(..));
        if let Some(sealed) = crypto::seal(&key_of(address), nonce, b"", sentence.as_bytes()) {
            line.push('\t');
            BASE64.encode_string(sealed, &mut line);
        }
    }
    line
}

fn key_of(address: &str) -> [u8; 32] {
    hash_parts(["callward sentence", address])
}

/// A journal that has been read whole: for each token in force, the rest of its first line.
pub(crate) struct Contents<'j>(HashMap<Token, &'j str>);

/// The line that a token stands in.
pub(crate) struct Sighting<'j>(&'j str);

impl<'j> Contents<'j> {
    /// A line that a full disk has cut short counts as far as it goes.
    pub fn new(journal: &'j str, now: SystemTime) -> Self {
        let mut lines = HashMap::default();
        for line in journal.split('\n') {
            let (tokens, rest) = line.split_once('\t').unwrap_or((line, ""));
            let seconds = rest.split('\t').next().and_then(|seconds| seconds.parse::<u32>().ok());
            let written = seconds.map(|it| SystemTime::UNIX_EPOCH + Duration::from_secs(it.into()));
            if written.is_none_or(|written| now < written + JOURNAL_LIFETIME) {
                for token in Token::all_in(tokens) {
                    lines.entry(token).or_insert(rest);
                }
            }
        }
        Self(lines)
    }

    pub fn find(&self, token: Token) -> Option<Sighting<'j>> {
        self.0.get(&token).map(|rest| Sighting(rest))
    }
}

impl Sighting<'_> {
    pub fn source(&self) -> Source {
        let mut fields = self.0.split('\t').skip(1);
        let mut next = || fields.next().unwrap_or_default().to_owned();
        Source { server: next(), tool: next(), document: next() }
    }

    /// The sentence that `address` stood in, or the flagged passage that the line is about.
    pub fn sentence(&self, address: &str) -> Option<String> {
        self.open(address).or_else(|| self.open(FLAGGED))
    }

    fn open(&self, address: &str) -> Option<String> {
        let key = key_of(address);
        self.0.split('\t').skip(4).find_map(|field| {
            String::from_utf8(crypto::open(&key, b"", BASE64.decode(field).ok()?)?).ok()
        })
    }
}
