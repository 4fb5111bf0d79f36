//! What an audit record keeps of arguments and results: on one line, and short.

use std::borrow::Cow;

use crate::json::{Edits, Json, Object, Value, quoted};
use crate::printable::{head, shortened};

/// How much of a call's arguments, result or attached fields one record holds.
pub(crate) const EXCERPT_BYTES: usize = 4096;

/// Masked JSON for a record.
pub(crate) enum Excerpt {
    Whole(String),
    /// The start of its text.
    Cut(String),
}

impl Excerpt {
    /// `masked` is the text of `value` after masking, and is borrowed if that changed nothing.
    pub fn new(value: Value, masked: Cow<str>) -> Self {
        if masked.len() <= EXCERPT_BYTES {
            return Self::whole(&masked);
        }
        // Long strings are shortened first, so that a file's text does not crowd out its path.
        let has_few_values = value.descendants().nth(EXCERPT_BYTES).is_none();
        let shortened = match &masked {
            _ if !has_few_values => None,
            Cow::Borrowed(_) => Self::with_short_strings(value),
            Cow::Owned(text) => {
                Json::parse(&**text).ok().and_then(|json| Self::with_short_strings(json.root()))
            }
        };
        shortened.unwrap_or_else(|| Self::Cut(head(&masked, EXCERPT_BYTES).into()))
    }

    fn whole(json: &str) -> Self {
        // In valid JSON a line break is only ever white space.
        match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
            None => Self::Whole(json.into()),
            Some(_) => Self::Whole(json.replace(['\n', '\r'], " ")),
        }
    }

    fn with_short_strings(json: Value) -> Option<Self> {
        for length in [1024, 128] {
            let mut edits = Edits::default();
            for (string, text) in json.strings() {
                if text.len() > length && !string.is_key() {
                    edits.replace(string, quoted(&shortened(text, length)));
                }
            }
            let text = edits.apply(json);
            if text.len() <= EXCERPT_BYTES {
                return Some(Self::whole(&text));
            }
        }
        None
    }

    pub fn text(&self) -> &str {
        let (Self::Whole(text) | Self::Cut(text)) = self;
        text
    }

    /// Adds `excerpt` to a record as `key`, or as `keyCut` if it is no longer JSON.
    pub fn write(excerpt: Option<&Self>, key: &str, record: Object) -> Object {
        match excerpt {
            None => record,
            Some(Self::Whole(json)) => record.raw(key, json),
            Some(Self::Cut(text)) => record.text(&format!("{key}Cut"), text),
        }
    }
}
