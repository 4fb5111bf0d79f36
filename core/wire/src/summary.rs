//! As much of a message as a transport needs, kept after its parsed form has gone.

use crate::json::{Json, Value};
use crate::{Id, Message, MessageKind, Outline, RequestId, method};

/// What a transport has to know of a message that it sends.
#[derive(Debug, Clone)]
pub struct Summary {
    /// Empty for an answer.
    pub method: String,
    /// Present for a request.
    pub request: Option<RequestId>,
    /// The request that it cancels.
    pub cancels: Option<Id>,
    /// As JSON, for the requests whose effect lasts as long as a legacy session.
    pub lasting_params: Option<String>,
}

impl Summary {
    /// Those of the requests in text that is no well-formed message, which only a monitor sends.
    pub fn salvaged(bytes: &[u8]) -> Vec<Self> {
        let outline = Outline::of(bytes);
        let requests = outline.envelopes().iter().filter(|envelope| envelope.has_method);
        let summary =
            |request| Self { method: String::new(), request, cancels: None, lasting_params: None };
        requests.map(|envelope| summary(RequestId::salvaged(envelope).next())).collect()
    }

    pub fn of(message: &Message) -> Self {
        let name = message.method();
        let id = message.root().get("id").filter(|_| message.kind() == MessageKind::Request);
        let is_lasting = matches!(
            name,
            method::INITIALIZE
                | method::SET_LOG_LEVEL
                | method::RESOURCES_SUBSCRIBE
                | method::RESOURCES_UNSUBSCRIBE
        );
        Self {
            method: name.into(),
            request: id.and_then(RequestId::of),
            cancels: message.cancelled_request().and_then(Id::of),
            lasting_params: message.body().filter(|_| is_lasting).map(|params| params.raw().into()),
        }
    }
}

/// The message in `bytes`, or the members of the batch. What is not well-formed is left out.
pub fn messages(bytes: &[u8]) -> Vec<Message<'_>> {
    let text = simdutf8::basic::from_utf8(bytes).unwrap_or_default();
    let Ok(json) = Json::parse(text) else { return Vec::new() };
    if !json.root().is_array() {
        return Vec::from_iter(Message::new(json).ok());
    }
    json.root()
        .elements()
        .map(Value::span)
        .filter_map(|span| Message::parse(&bytes[span]))
        .collect()
}
