//! As much of a message for the client as placing it on a response takes.

use std::cmp::Reverse;
use std::ops::Range;

use callward_wire::json::Value;
use callward_wire::meta::SUBSCRIPTION_KEY;
use callward_wire::{Id, Message, MessageKind, method};

use super::routes::ClientIds;

/// It is read before the session takes the parsed message, and holds for as long as the text does.
pub struct Head {
    pub kind: MessageKind,
    pub error_code: Option<i32>,
    /// Whether it is news for the whole session, whichever request led to it.
    pub is_general: bool,
    pub id: Option<IdAt>,
    /// Of a progress notification.
    pub progress_token: Option<IdAt>,
    /// The `subscriptions/listen` that it is sent on.
    pub subscription: Option<IdAt>,
    /// The request that it cancels.
    pub cancels: Option<IdAt>,
}

/// An id, and where it stands in the text.
pub struct IdAt {
    pub id: Id,
    pub span: Range<usize>,
}

impl Head {
    pub fn of(message: &Message) -> Self {
        let at = |value: Option<Value>| Some(IdAt { id: Id::of(value?)?, span: value?.span() });
        let name = message.method();
        let progress = if name == method::PROGRESS { message.field("progressToken") } else { None };
        let meta = message.field("_meta").filter(|_| message.kind() != MessageKind::Error);
        Self {
            kind: message.kind(),
            error_code: message.error_code(),
            is_general: method::is_list_change(name) || name == method::RESOURCE_UPDATED,
            id: at(message.root().get("id")),
            progress_token: at(progress),
            subscription: at(meta.and_then(|meta| meta.get(SUBSCRIPTION_KEY))),
            cancels: at(message.cancelled_request()),
        }
    }

    /// Puts the id and progress token that the client wrote in place of those that the server knows.
    pub fn restore(&self, message: &mut Vec<u8>, written: &ClientIds) {
        let own_id = self.id.as_ref().filter(|_| self.kind.is_answer());
        let ids = [own_id, self.subscription.as_ref(), self.cancels.as_ref()].into_iter().flatten();
        let mut splices: Vec<_> = ids.map(|at| (at, &written.id)).collect();
        splices.extend(self.progress_token.iter().zip(&written.progress_token));
        // From the end, so that each splice leaves the places of the others alone.
        splices.sort_by_key(|(at, _)| Reverse(at.span.start));
        for (at, text) in splices {
            message.splice(at.span.clone(), text.bytes());
        }
    }
}
