//! One JSON-RPC message, and the checks that make it mean the same to us and to its receiver.

use crate::config::Stage;
use crate::json::{Edits, Envelope, Json, Malformed, Type, Value};
use crate::wire::{CAPABILITIES_KEY, METHOD_NOT_FOUND, VERSION_KEY};

const LONGEST_ID: usize = 1024;
const LONGEST_METHOD: usize = 256;

pub(crate) struct Message<'a> {
    json: Json<'a>,
    pub stage: Stage,
    pub state: State,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    /// The bytes that the host is handing us now.
    Borrowed,
    /// The same bytes, kept across a pause.
    Kept,
    Changed,
}

/// A request's id as peers compare it: `7` and `7.0` are one, and `"7"` is another.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Id {
    Integer(i64),
    Number(Box<str>),
    Text(Box<str>),
}

impl Id {
    /// Those of a message that cannot be read, each with its spelling.
    pub fn salvaged(envelope: &Envelope) -> impl Iterator<Item = (Self, String)> {
        envelope.ids.iter().filter_map(|raw| {
            let json = Json::from_bytes(raw, 1).ok()?;
            Some((Self::of(json.root())?, json.text().to_owned()))
        })
    }
    pub fn of(value: Value) -> Option<Self> {
        const EXACT: f64 = (1u64 << 53) as f64;
        match value.kind() {
            _ if value.raw().len() > LONGEST_ID => None,
            Type::String => value.as_str().map(|text| Self::Text(text.into())),
            Type::Number => {
                let whole = || value.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < EXACT);
                let integer = value.raw().parse().ok().or_else(|| whole().map(|n| n as i64));
                Some(integer.map_or_else(|| Self::Number(value.raw().into()), Self::Integer))
            }
            _ => None,
        }
    }
}

impl<'a> Message<'a> {
    /// An error says, without quoting it, why this is not a message that can be trusted to mean one thing.
    pub fn new(json: Json<'a>) -> Result<Self, &'static str> {
        // Some readers end a line there too, and would find messages that we never saw as such.
        if json.has_lone_return {
            return Message::made(json.into_text().replace('\r', " "));
        }
        let root = json.root();
        let [mut version, mut id, mut method, mut params, mut result, mut error] = [None; 6];
        for (key, value) in root.members() {
            match key {
                "jsonrpc" => {
                    version = value.as_str().filter(|version| *version == "2.0").map(|_| value)
                }
                "id" => id = Some(value),
                "method" => method = Some(value),
                "params" => params = Some(value),
                "result" => result = Some(value),
                "error" => error = Some(value),
                _ if imitates(key, &["jsonrpc", "id", "method", "params", "result", "error"]) => {
                    return Err(IMITATION);
                }
                _ => {}
            }
        }
        version.ok_or("it is not JSON-RPC 2.0")?;
        if id.is_some_and(|id| Id::of(id).is_none() && !(id.is_null() && method.is_none())) {
            return Err("its id is not a number or a short string");
        }
        let error = error.filter(|error| !error.is_null());
        let result = result.filter(|result| !(result.is_null() && error.is_some()));
        let stage = match (method, id, result, error) {
            (Some(_), Some(_), None, None) => Stage::Request,
            (Some(_), None, None, None) => Stage::Notification,
            (None, _, Some(_), None) => Stage::Result,
            (None, _, None, Some(_)) => Stage::Error,
            _ => {
                return Err(
                    "it is not exactly one of a request, a notification, a result and an error",
                );
            }
        };
        if method
            .is_some_and(|method| method.as_str().is_none_or(|name| name.len() > LONGEST_METHOD))
        {
            return Err("its method is not a short string");
        }
        let imitated = |body: Option<Value>, names: &[&str]| {
            body.is_some_and(|body| body.members().any(|(key, _)| imitates(key, names)))
        };
        if imitated(
            params,
            &["name", "arguments", "uri", "_meta", "requestState", "inputResponses"],
        ) || imitated(
            result,
            &["tools", "prompts", "resources", "resourceTemplates", "instructions"],
        ) {
            return Err(IMITATION);
        }
        Ok(Self { json, stage, state: State::Borrowed })
    }

    /// A message of our own, or one that is no longer what was received.
    pub fn made(text: String) -> Result<Message<'static>, &'static str> {
        let json = Json::parse(text).map_err(|error| match error {
            Malformed::RepeatedKey(_) => "after a change it has a key twice",
            _ => "after a change it is not valid JSON within the limits",
        })?;
        Ok(Message { state: State::Changed, ..Message::new(json)? })
    }

    pub fn root(&self) -> Value<'_> {
        self.json.root()
    }

    pub fn id(&self) -> Option<Id> {
        Id::of(self.root().get("id")?)
    }

    pub fn is_method_not_found(&self) -> bool {
        let code = self.field("code").and_then(Value::as_f64);
        self.stage == Stage::Error && code == Some(METHOD_NOT_FOUND.into())
    }

    pub fn size(&self) -> usize {
        self.json.text().len()
    }

    /// Its `params`, `result` or `error`.
    pub fn body(&self) -> Option<Value<'_>> {
        self.root().get(self.stage.member())
    }

    pub fn field(&self, key: &str) -> Option<Value<'_>> {
        self.body()?.get(key)
    }

    pub fn method(&self) -> &str {
        self.root().text_of("method").unwrap_or_default()
    }

    /// Whether it is a request of revision 2026-07-28 or later.
    pub fn is_modern(&self) -> bool {
        self.field("_meta").is_some_and(|meta| meta.get(VERSION_KEY).is_some())
    }

    pub fn modern_capabilities(&self) -> Option<Value<'_>> {
        self.field("_meta")?.get(CAPABILITIES_KEY)
    }

    pub fn edit(&mut self, edits: Edits) -> Result<(), &'static str> {
        if !edits.is_empty() {
            // Or a large message would be in memory twice over.
            self.json.forget_values();
            *self = Message::made(edits.apply(self.root()))?;
        }
        Ok(())
    }

    pub fn keep(self) -> Message<'static> {
        let state = if self.state == State::Borrowed { State::Kept } else { self.state };
        Message { json: self.json.into_owned(), stage: self.stage, state }
    }

    pub fn into_text(self) -> String {
        self.json.into_text()
    }
}

const IMITATION: &str = "it has a key that differs from one of the protocol's only by case";

/// Some parsers ignore case, Go's even that of `ſ` and the Kelvin sign, and would read another
/// message than we do.
fn imitates(key: &str, names: &[&str]) -> bool {
    let fold = |c: char| match c {
        'ſ' => 's',
        '\u{212a}' => 'k',
        other => other.to_ascii_lowercase(),
    };
    names.iter().any(|name| match key.is_ascii() {
        true => key.eq_ignore_ascii_case(name) && key != *name,
        false => key.chars().map(fold).eq(name.chars().map(fold)),
    })
}
