//! Salvages the ids from a message that cannot be parsed, so that its request still gets a reply.

use crate::json::{Json, quoted};

/// The longest id or key that is kept, and the most members of a batch.
const LONGEST_TOKEN: usize = 1100;
const MOST_ENVELOPES: usize = 10_000;

/// Reads a message of any size in pieces, in constant memory, and keeps only its ids.
///
/// A host that stops buffering at `limits.maxMessageBytes` feeds the message through one of
/// these, and gives it to `Session::refuse_oversized`.
#[derive(Default)]
pub struct Outline {
    envelopes: Vec<Envelope>,
    depth: usize,
    is_batch: bool,
    in_string: bool,
    after_backslash: bool,
    key: Vec<u8>,
    token: Vec<u8>,
}

/// What could be read of one message.
#[derive(Default)]
pub struct Envelope {
    /// As written. There may be several, since repeated keys are one reason to be here.
    pub ids: Vec<Vec<u8>>,
    pub has_method: bool,
    pub has_version: bool,
    pub has_answer: bool,
}

impl Envelope {
    /// Whether it has an id other than `null`.
    pub fn has_id(&self) -> bool {
        self.ids.iter().any(|id| id != b"null")
    }

    pub fn is_answer(&self) -> bool {
        self.has_answer || (self.has_version && !self.has_method)
    }
}

impl Outline {
    pub fn of(bytes: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.feed(bytes);
        outline
    }

    /// What was found of each message: one, or one for each member of a batch.
    pub fn envelopes(&self) -> &[Envelope] {
        &self.envelopes
    }

    /// As [`Outline::of`], but it stops early in an answer that has its id at the start.
    pub fn for_routing(bytes: &[u8]) -> Self {
        let (start, rest) = bytes.split_at(bytes.len().min(256));
        let mut outline = Self::of(start);
        let is_known = outline.envelopes.first().is_some_and(|it| it.has_answer && it.has_id());
        if outline.is_batch || !is_known {
            outline.feed(rest);
        }
        outline
    }

    /// Reads the next piece of the message.
    pub fn feed(&mut self, mut bytes: &[u8]) {
        while let [byte, rest @ ..] = bytes {
            bytes = rest;
            let in_envelope = self.depth == 1 + usize::from(self.is_batch);
            let keeping = in_envelope && self.token.len() < LONGEST_TOKEN;
            if self.in_string {
                self.token.extend(keeping.then_some(byte));
                self.in_string = self.after_backslash || *byte != b'"';
                self.after_backslash = !self.after_backslash && *byte == b'\\';
                if self.in_string && !self.after_backslash && !keeping {
                    bytes = &rest[memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len())..];
                }
                continue;
            }
            match byte {
                b'{' | b'[' => self.open(*byte),
                b'}' | b']' | b',' => {
                    if in_envelope {
                        self.end_member();
                    }
                    self.depth = self.depth.saturating_sub(usize::from(*byte != b','));
                }
                b':' if in_envelope => self.end_key(),
                _ => {
                    self.in_string = *byte == b'"';
                    self.token.extend((keeping && !byte.is_ascii_whitespace()).then_some(byte));
                }
            }
        }
    }

    fn open(&mut self, bracket: u8) {
        if self.depth == 0 {
            self.is_batch = bracket == b'[';
        }
        if self.depth == usize::from(self.is_batch) && self.envelopes.len() < MOST_ENVELOPES {
            self.envelopes.push(Envelope::default());
        }
        self.depth += 1;
    }

    fn end_key(&mut self) {
        self.key = std::mem::take(&mut self.token);
        // A key may be spelled with escapes.
        if self.key.contains(&b'\\')
            && let Ok(json) = Json::from_bytes(&self.key, 1)
            && let Some(key) = json.root().as_str()
        {
            self.key = quoted(key).into_bytes();
        }
        if let Some(envelope) = self.envelopes.last_mut() {
            envelope.has_method |= self.key == b"\"method\"";
            envelope.has_version |= self.key == b"\"jsonrpc\"";
            envelope.has_answer |= self.key == b"\"result\"" || self.key == b"\"error\"";
        }
    }

    fn end_member(&mut self) {
        let (key, value) = (std::mem::take(&mut self.key), std::mem::take(&mut self.token));
        if let Some(envelope) = self.envelopes.last_mut().filter(|envelope| envelope.ids.len() < 4)
        {
            envelope.ids.extend((key == b"\"id\"").then_some(value));
        }
    }
}
