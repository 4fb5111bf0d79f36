//! The strict parser: RFC 8259, with repeated keys refused because peers disagree on which wins.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;

use super::table::{Node, PLAIN_NODES, Table};
use super::{DEPTH_CEILING, Json, Type, string};

/// Why a text is not a document that can be inspected. It never quotes the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("it is not valid UTF-8")]
    Encoding,
    #[error("it is not valid JSON at byte {0}")]
    Syntax(usize),
    #[error("the object at byte {0} has a key twice")]
    RepeatedKey(usize),
    #[error("it is nested more than {0} deep")]
    TooDeep(usize),
    #[error("it is larger than {0} bytes")]
    TooLarge(usize),
}

impl<'a> Json<'a> {
    /// Parses text that we made, stored or found inside a message that was within the limits.
    pub fn parse(text: impl Into<Cow<'a, str>>) -> Result<Self, Malformed> {
        // Room for the envelopes that we put around a document of the greatest depth.
        Self::parse_within(text.into(), DEPTH_CEILING + 8, PLAIN_NODES)
    }

    pub fn from_bytes(bytes: &'a [u8], max_depth: usize) -> Result<Self, Malformed> {
        let text = simdutf8::basic::from_utf8(bytes).map_err(|_| Malformed::Encoding)?;
        Self::parse_within(text.into(), max_depth, PLAIN_NODES)
    }

    /// `plain_nodes` is at least one, and changes only the cost.
    pub fn parse_within(
        text: Cow<'a, str>,
        max_depth: usize,
        plain_nodes: usize,
    ) -> Result<Self, Malformed> {
        if u32::try_from(text.len()).is_err() {
            return Err(Malformed::TooLarge(u32::MAX as usize));
        }
        let mut parser = Parser {
            bytes: text.as_bytes(),
            at: 0,
            nodes: Table::new(plain_nodes),
            decoded: Vec::new(),
            decoded_ends: Vec::new(),
            keys: Vec::with_capacity(16),
            hasher: RandomState::default(),
            has_lone_return: false,
        };
        parser.document(max_depth)?;
        parser.nodes.finish();
        let Parser { nodes, decoded, decoded_ends, has_lone_return, .. } = parser;
        let decoded = string::into_text(decoded).ok_or(Malformed::Encoding)?;
        Ok(Self { text, nodes, decoded, decoded_ends, has_lone_return })
    }
}

struct Parser<'a> {
    bytes: &'a [u8],
    at: usize,
    nodes: Table,
    decoded: Vec<u8>,
    decoded_ends: Vec<u32>,
    /// The keys of the open objects: half a hash above an offset. A set would take five times as much.
    keys: Vec<u64>,
    hasher: RandomState,
    has_lone_return: bool,
}

impl Parser<'_> {
    /// A loop instead of recursion: the open containers are the chain of `parent` links.
    fn document(&mut self, max_depth: usize) -> Result<(), Malformed> {
        let (mut parent, mut ordinal, mut depth) = (0, 0, 0);
        let mut container = Type::Array;
        loop {
            if container == Type::Object {
                if self.peek() != Some(b'"') {
                    return Err(self.unexpected());
                }
                self.scalar(Type::Key, parent, ordinal)?;
                if !self.eat(b':') {
                    return Err(self.unexpected());
                }
            }
            let kind = match self.peek() {
                Some(b'{') => Type::Object,
                Some(b'[') => Type::Array,
                Some(b'"') => Type::String,
                Some(b'-' | b'0'..=b'9') => Type::Number,
                _ => Type::Word,
            };
            if matches!(kind, Type::Object | Type::Array) {
                if depth == max_depth {
                    return Err(Malformed::TooDeep(max_depth));
                }
                let start = self.at as u32;
                self.nodes.push(Node { start, end: 0, parent, ordinal, link: 0, kind });
                (parent, container, ordinal, depth) = (self.nodes.len() - 1, kind, 0, depth + 1);
                self.at += 1;
                if self.peek() != Some(closer(kind)) {
                    continue;
                }
            } else {
                self.scalar(kind, parent, ordinal)?;
            }
            loop {
                if depth == 0 {
                    return if self.peek().is_none() { Ok(()) } else { Err(self.unexpected()) };
                }
                if self.eat(b',') {
                    ordinal += 1;
                    break;
                }
                if !self.eat(closer(container)) {
                    return Err(self.unexpected());
                }
                let is_empty = self.nodes.len() == parent + 1;
                if container == Type::Object && !is_empty && self.pop_keys(ordinal as usize + 1) {
                    return Err(Malformed::RepeatedKey(self.nodes.start_of(parent)));
                }
                (parent, ordinal, container) = self.nodes.close(parent, self.at as u32);
                depth -= 1;
            }
        }
    }

    /// Forgets the keys of an object that has ended, and says whether any stood twice.
    #[inline]
    fn pop_keys(&mut self, count: usize) -> bool {
        let first = self.keys.len() - count;
        let keys = &mut self.keys[first..];
        // In most small objects, the first bits of the hashes differ already.
        let first_bits = keys.iter().fold(0_u64, |seen, key| seen | 1 << (key >> 58));
        let repeats = first_bits.count_ones() as usize != count && {
            keys.sort_unstable();
            (keys.chunk_by(|a, b| a >> 32 == b >> 32))
                .any(|alike| alike.len() > 1 && has_equal_keys(self.bytes, alike))
        };
        self.keys.truncate(first);
        repeats
    }

    #[inline(always)]
    fn scalar(&mut self, kind: Type, parent: u32, ordinal: u32) -> Result<(), Malformed> {
        let start = self.at;
        let mut link = 0;
        match kind {
            Type::Number => self.number()?,
            Type::Word => {
                let rest = &self.bytes[start..];
                let word =
                    ["true", "false", "null"].iter().find(|w| rest.starts_with(w.as_bytes()));
                self.at += word.ok_or(self.unexpected())?.len();
            }
            _ => {
                let before = self.decoded.len();
                self.at = string::read(self.bytes, start + 1, &mut self.decoded)
                    .map_err(Malformed::Syntax)?;
                if self.decoded.len() > before {
                    if self.decoded_ends.is_empty() {
                        self.decoded_ends.push(0);
                    }
                    link = self.decoded_ends.len() as u32;
                    self.decoded_ends.push(self.decoded.len() as u32);
                }
                if kind == Type::Key {
                    let mut hasher = self.hasher.build_hasher();
                    hasher.write(match link {
                        0 => &self.bytes[start + 1..self.at - 1],
                        _ => &self.decoded[before..],
                    });
                    self.keys.push(hasher.finish() << 32 | start as u64);
                }
            }
        }
        let (start, end) = (start as u32, self.at as u32);
        self.nodes.push(Node { start, end, parent, ordinal, link, kind });
        Ok(())
    }

    fn number(&mut self) -> Result<(), Malformed> {
        self.take(b"-");
        if !self.take(b"0") {
            self.digits()?;
        }
        if self.take(b".") {
            self.digits()?;
        }
        if self.take(b"eE") {
            self.take(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<(), Malformed> {
        let count = self.bytes[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count > 0 { Ok(()) } else { Err(self.unexpected()) }
    }

    /// Consumes the next byte if it is one of `any`.
    #[inline]
    fn take(&mut self, any: &[u8]) -> bool {
        let found = self.bytes.get(self.at).is_some_and(|byte| any.iter().any(|b| b == byte));
        self.at += usize::from(found);
        found
    }

    /// The next byte after any white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' | b'\n' => self.at += 1,
                b'\r' => {
                    self.at += 1;
                    self.has_lone_return |=
                        self.bytes.get(self.at).is_some_and(|next| *next != b'\n');
                }
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn unexpected(&self) -> Malformed {
        Malformed::Syntax(self.at)
    }
}

#[cold]
fn has_equal_keys(bytes: &[u8], keys: &[u64]) -> bool {
    let text = |key: &u64| {
        let (start, mut decoded) = (*key as u32 as usize + 1, Vec::new());
        let end = string::read(bytes, start, &mut decoded).unwrap_or(start + 1);
        if decoded.is_empty() { Cow::from(&bytes[start..end - 1]) } else { decoded.into() }
    };
    (1..keys.len()).any(|at| keys[..at].iter().any(|other| text(other) == text(&keys[at])))
}

fn closer(kind: Type) -> u8 {
    if kind == Type::Object { b'}' } else { b']' }
}
