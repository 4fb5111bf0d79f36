//! The requests that are still owed an answer. Taking one out is the right to give it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use callward_gateway::http::{Carried, StreamId};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::message::{self, Id};
use super::{Outbound, Unread};

#[derive(Default)]
pub struct Requests {
    open: Mutex<HashMap<Id, Open>>,
    count: AtomicU64,
}

pub struct Open {
    pub role: Role,
    pub is_modern: bool,
    raw_id: String,
    /// Tells it from an earlier request with the same id.
    number: u64,
    is_cancelled: watch::Sender<bool>,
}

pub enum Role {
    Ordinary,
    /// With its `params`.
    Handshake(String),
    /// It is meant to stay open until the end.
    Subscription,
    /// Its answer is for us, and goes nowhere else.
    Own(oneshot::Sender<Vec<u8>>),
}

/// A message or batch for the server. Dropping it forgets its requests.
pub struct Outgoing {
    pub text: Bytes,
    /// The headers that repeat the body, which only the modern era has.
    pub mirrored: Vec<(String, String)>,
    pub stream: Option<StreamId>,
    pub unread: Option<Unread>,
    /// Empty for an answer or a batch.
    pub method: String,
    pub cancels: Vec<Id>,
    ids: Vec<Id>,
    number: u64,
    requests: Arc<Requests>,
    /// Its senders are the open requests.
    is_cancelled: watch::Receiver<bool>,
}

impl Requests {
    pub fn open(
        self: &Arc<Self>,
        Outbound { text, mirrored, stream, unread }: Outbound,
    ) -> Outgoing {
        let number = self.count.fetch_add(1, Ordering::Relaxed);
        let (sender, is_cancelled) = watch::channel(false);
        let (envelopes, mut ids) = (message::envelopes(text.as_bytes()), Vec::new());
        for envelope in envelopes.iter().filter(|envelope| envelope.method.is_some()) {
            let Some(id) = envelope.id else { continue };
            let role = match (envelope.method().as_str(), envelope.params) {
                ("initialize", Some(params)) => Role::Handshake(params.get().into()),
                ("subscriptions/listen", _) => Role::Subscription,
                _ => Role::Ordinary,
            };
            let (raw_id, is_modern) = (id.get().into(), !mirrored.is_empty());
            let open = Open { role, is_modern, raw_id, number, is_cancelled: sender.clone() };
            self.open.lock().insert(Id::of(id), open);
            ids.push(Id::of(id));
        }
        let cancels = envelopes.iter().filter_map(message::Envelope::cancels).collect();
        let method = if let [only] = &envelopes[..] { only.method() } else { String::new() };
        let requests = self.clone();
        Outgoing {
            text: text.into(),
            mirrored,
            stream,
            unread,
            method,
            cancels,
            ids,
            number,
            requests,
            is_cancelled,
        }
    }

    /// A request of our own, with an id that no client will have chosen.
    pub fn own(
        self: &Arc<Self>,
        method: &str,
        params: &str,
    ) -> (Outgoing, oneshot::Receiver<Vec<u8>>) {
        let id = format!("callward-{:016x}", fastrand::u64(..));
        let text =
            format!(r#"{{"jsonrpc":"2.0","id":"{id}","method":"{method}","params":{params}}}"#);
        let (outgoing, (tell, answer)) = (self.open(text.into()), oneshot::channel());
        let mut open = self.open.lock();
        if let Some(request) = outgoing.ids.first().and_then(|id| open.get_mut(id)) {
            request.role = Role::Own(tell);
        }
        (outgoing, answer)
    }

    pub fn settle(&self, id: &Id) -> Option<Open> {
        self.open.lock().remove(id)
    }

    pub fn cancel(&self, id: &Id) -> Option<Open> {
        self.settle(id).inspect(|open| _ = open.is_cancelled.send(true))
    }

    pub fn is_expecting(&self) -> bool {
        self.open.lock().values().any(|open| !matches!(open.role, Role::Subscription))
    }
}

impl Outgoing {
    pub fn carried(&self) -> Carried {
        Carried { stream: self.stream, status: None }
    }

    pub fn is_modern(&self) -> bool {
        !self.mirrored.is_empty()
    }

    pub fn has_requests(&self) -> bool {
        !self.ids.is_empty()
    }

    pub fn is_settled(&self) -> bool {
        self.is_cancelled.has_changed().is_err()
    }

    /// Waits until each request has been answered or cancelled, and says whether any was cancelled.
    pub async fn settled(&self) -> bool {
        let mut is_cancelled = self.is_cancelled.clone();
        while is_cancelled.changed().await.is_ok() {}
        *is_cancelled.borrow()
    }

    /// Takes out its requests that are still open, and returns their ids as they were written.
    pub fn give_up(&self) -> Vec<String> {
        let mut open = self.requests.open.lock();
        let take = |id| {
            open.get(id).filter(|request| request.number == self.number)?;
            open.remove(id).map(|request| request.raw_id)
        };
        self.ids.iter().filter_map(take).collect()
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.give_up();
    }
}
