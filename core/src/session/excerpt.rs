//! What an audit record keeps of arguments and results: masked, on one line, and short.

use std::borrow::Cow;

use super::ledger::{Exchange, Passage};
use super::report::Context;
use crate::config::Target;
use crate::json::{Edits, Json, Object, Value, quoted};
use crate::printable::{head, shortened};

/// How much of a call's arguments, result or attached fields one record holds.
pub(super) const EXCERPT_BYTES: usize = 4096;

impl Context {
    pub fn excerpt(&self, value: Value, exchange: &Exchange) -> Excerpt {
        Self::excerpt_of(value, self.masker(exchange.tool_name()).json(value))
    }

    /// `masked` is the text of `value`, and is borrowed if masking changed nothing.
    fn excerpt_of(value: Value, masked: Cow<str>) -> Excerpt {
        // In valid JSON a line break is only ever white space.
        let whole = |json: &str| match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
            None => Excerpt::Whole(json.into()),
            Some(_) => Excerpt::Whole(json.replace(['\n', '\r'], " ")),
        };
        if masked.len() <= EXCERPT_BYTES {
            return whole(&masked);
        }
        // A long text must not crowd out the path that follows it.
        let may_fit = value.descendants().nth(EXCERPT_BYTES).is_none();
        let is_changed = matches!(masked, Cow::Owned(_));
        let json = (may_fit && is_changed).then(|| Json::parse(&*masked).ok()).flatten();
        let root = json.as_ref().map(Json::root).or((may_fit && !is_changed).then_some(value));
        let shorter = |length| Some(with_short_strings(root?, length));
        let fitting =
            [1024, 128].into_iter().filter_map(shorter).find(|json| json.len() <= EXCERPT_BYTES);
        fitting
            .map_or_else(|| Excerpt::Cut(head(&masked, EXCERPT_BYTES).into()), |json| whole(&json))
    }

    /// What a record says of a client's request. `is_clean` says that its arguments need no masking.
    pub fn summarise(&self, passage: &Passage, is_clean: bool) -> Summary {
        let name = match passage.exchange.target() {
            Some(kind @ (Target::Prompt | Target::Resource)) => {
                Some((kind.as_str(), self.shown(passage.name(), 1024)))
            }
            _ => None,
        };
        let is_wanted =
            self.shared.config.audit.include_arguments && self.shared.store.audit.is_kept();
        let arguments = passage.message.field("arguments").filter(|_| is_wanted);
        Summary {
            name,
            arguments: arguments.map(|arguments| match is_clean {
                true => Self::excerpt_of(arguments, arguments.raw().into()),
                false => self.excerpt(arguments, &passage.exchange),
            }),
        }
    }
}

pub(super) struct Summary {
    /// The key and the name of a prompt or a resource.
    name: Option<(&'static str, String)>,
    arguments: Option<Excerpt>,
}

impl Summary {
    pub fn write(&self, record: Object) -> Object {
        let record = self.name.iter().fold(record, |record, (key, name)| record.text(key, name));
        self.arguments.iter().fold(record, |record, arguments| arguments.write("arguments", record))
    }
}

fn with_short_strings(json: Value, length: usize) -> String {
    let mut edits = Edits::default();
    for (string, text) in
        json.strings().filter(|(string, text)| text.len() > length && !string.is_key())
    {
        edits.replace(string, quoted(&shortened(text, length)));
    }
    edits.apply(json)
}

/// Masked JSON for a record.
pub(super) enum Excerpt {
    Whole(String),
    /// The start of its text.
    Cut(String),
}

impl Excerpt {
    pub fn write(&self, key: &str, record: Object) -> Object {
        match self {
            Self::Whole(json) => record.raw(key, json),
            Self::Cut(text) => record.text(&format!("{key}Cut"), text),
        }
    }

    pub fn text(&self) -> &str {
        let (Self::Whole(text) | Self::Cut(text)) = self;
        text
    }
}
