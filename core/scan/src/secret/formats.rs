//! Tokens known by their shape. A keyword says where to try a format's pattern.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

use super::bytes::{self, at, before, is_base64, skip, skip_back};
use super::coded::CODED;
use super::hits::RuleId;
use super::looks;
use super::shape::Shape;
use crate::custom::{self, Pattern};

// `COUNT`, `BUILT_IN` and `PACKS`, made from `rules/secrets`.
include!(concat!(env!("OUT_DIR"), "/secret_rules.rs"));

pub(super) const FIRST_FORMAT: RuleId = CODED.len();
pub(super) const FIRST_USER_RULE: RuleId = FIRST_FORMAT + COUNT;

/// The lengths of the opaque words that are searched for an infix. Longer ones are blobs.
pub(super) const INFIXED_WORD: RangeInclusive<usize> = 32..=4096;

pub(super) struct Format {
    pub name: Cow<'static, str>,
    pub description: Cow<'static, str>,
    pub source: Cow<'static, str>,
    pub trigger: Trigger,
    /// Separated by spaces.
    pub keywords: Cow<'static, str>,
    expression: Cow<'static, str>,
    pattern: OnceLock<Option<Box<Pattern>>>,
    shape: OnceLock<Option<Shape>>,
}

/// Where a format's keywords stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Trigger {
    /// At the start of the match.
    Prefix,
    /// Inside the match.
    Infix,
    /// In the name that the value is given.
    Label,
    /// A pack's rule without keywords.
    Anywhere,
    /// A pattern from the config: whatever it matches is masked.
    Custom,
}

impl Format {
    const fn built_in(texts: [&'static str; 5], trigger: Trigger) -> Self {
        let [name, description, source, keywords, expression] = texts;
        Self {
            name: Cow::Borrowed(name),
            description: Cow::Borrowed(description),
            source: Cow::Borrowed(source),
            trigger,
            keywords: Cow::Borrowed(keywords),
            expression: Cow::Borrowed(expression),
            pattern: OnceLock::new(),
            shape: OnceLock::new(),
        }
    }

    /// `texts` are the name, description, source and keywords.
    pub fn of_user(texts: [String; 4], trigger: Trigger, pattern: Pattern) -> Self {
        let [name, description, source, keywords] = texts.map(Cow::Owned);
        let (pattern, shape) = (OnceLock::from(Some(Box::new(pattern))), OnceLock::from(None));
        Self { name, description, source, trigger, keywords, expression: "".into(), pattern, shape }
    }

    pub fn shape(&self) -> Option<&Shape> {
        self.shape.get_or_init(|| Shape::new(&custom::parse(&self.expression, "").ok()?)).as_ref()
    }

    /// `None` only if a built-in pattern is invalid, which its samples would show.
    pub fn pattern(&self) -> Option<&Pattern> {
        self.pattern
            .get_or_init(|| Pattern::new(&self.expression, "").ok().map(Box::new))
            .as_deref()
    }

    /// The value in a match, unless the match is part of something longer or a mere example.
    pub fn value(&self, text: &str, whole: Range<usize>) -> Option<Range<usize>> {
        if self.trigger == Trigger::Custom {
            return Some(whole);
        }
        let bytes = text.as_bytes();
        if !bytes::starts_word(bytes, whole.start)
            || at(bytes, whole.end).is_ascii_alphanumeric()
            || is_in_blob(bytes, &whole)
            || is_image_name(bytes::from(bytes, whole.end))
        {
            return None;
        }
        let span = match self.shape() {
            Some(_) => whole.clone(),
            None => self.pattern()?.value(text, whole.clone()),
        };
        let value = bytes.get(span.clone())?;
        let body = match self.trigger {
            Trigger::Prefix if span == whole => {
                let prefixes =
                    self.keywords.split(' ').filter(|prefix| value.starts_with(prefix.as_bytes()));
                bytes::from(value, prefixes.map(str::len).max().unwrap_or(0))
            }
            _ => value,
        };
        let is_real = match self.trigger {
            Trigger::Label => looks::is_varied(body) && !bytes::is_word(at(bytes, whole.end)),
            Trigger::Infix => {
                let mut words = bytes[whole].split(|&byte| !bytes::is_word(byte));
                looks::is_varied(body)
                    && words
                        .any(|word| word.len() >= *INFIXED_WORD.start() && bytes::is_opaque(word))
            }
            _ => true,
        };
        (is_real && !looks::is_made_up(body) && !looks::is_struck_out(body)).then_some(span)
    }
}

/// Whether a match only happens to start after a `+` or `/` in base64.
fn is_in_blob(text: &[u8], found: &Range<usize>) -> bool {
    if !matches!(before(text, found.start, 1), b'+' | b'/')
        || !text[found.clone()].iter().all(|&byte| is_base64(byte))
    {
        return false;
    }
    let lead = &text[skip_back(text, found.start, 32, is_base64)..found.start];
    let tail = &text[found.end..skip(text, found.end, 32, is_base64)];
    [lead, tail]
        .iter()
        .any(|side| side.len() >= 12 && looks::is_generated(side) && looks::has_both_cases(side))
}

/// Bundlers put hashes into the names of images, after words such as `ico-` or `key-`.
fn is_image_name(rest: &[u8]) -> bool {
    [b".png", b".jpg", b".gif", b".svg"].iter().any(|&extension| rest.starts_with(extension))
}
