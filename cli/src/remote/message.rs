//! Reads as much of a message as routing it takes, and never writes one back.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct Envelope<'a> {
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    pub method: Option<&'a RawValue>,
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    pub result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
}

fn even_null<'a, D: Deserializer<'a>>(value: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

/// An id, the same however it is spelled.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Id(String);

/// The message, or the members of the batch, or nothing if it is neither.
pub fn envelopes(bytes: &[u8]) -> Vec<Envelope<'_>> {
    let bytes = callward::bytes::without_bom(bytes);
    match bytes.trim_ascii_start().first() {
        Some(b'[') => serde_json::from_slice(bytes).unwrap_or_default(),
        _ => serde_json::from_slice(bytes).into_iter().collect(),
    }
}

impl Envelope<'_> {
    pub fn method(&self) -> String {
        self.method.and_then(parsed).unwrap_or_default()
    }

    pub fn answers(&self) -> Option<Id> {
        self.id
            .filter(|_| self.method.is_none() && self.result.or(self.error).is_some())
            .map(Id::of)
    }

    pub fn cancels(&self) -> Option<Id> {
        let params = self.params.filter(|_| self.method() == "notifications/cancelled");
        member(params?, "requestId").map(Id::of)
    }
}

impl Id {
    pub fn of(raw: &RawValue) -> Self {
        let text = parsed::<String>(raw).map(|text| format!("\"{text}\""));
        let number = || parsed::<f64>(raw).filter(|_| raw.get().contains(['.', 'e', 'E']));
        Self(text.or_else(|| Some(number()?.to_string())).unwrap_or_else(|| raw.get().into()))
    }
}

pub fn parsed<T: DeserializeOwned>(raw: &RawValue) -> Option<T> {
    serde_json::from_str(raw.get()).ok()
}

pub fn member<'a>(object: &'a RawValue, key: &str) -> Option<&'a RawValue> {
    let members: std::collections::HashMap<String, _> = serde_json::from_str(object.get()).ok()?;
    members.get(key).copied()
}

/// OAuth and web frameworks also answer with an `error` member, of other shapes.
pub fn is_error_object(error: &RawValue) -> bool {
    member(error, "code").and_then(parsed::<i64>).is_some()
        && member(error, "message").is_some_and(|message| message.get().starts_with('"'))
}

/// A tab is white space between tokens and an error inside a string, exactly as a line break is.
pub fn into_line(mut message: Vec<u8>) -> Vec<u8> {
    let mut done = 0;
    while let Some(at) = memchr::memchr2(b'\n', b'\r', &message[done..]) {
        done += at;
        message[done] = b'\t';
    }
    message.push(b'\n');
    message
}
