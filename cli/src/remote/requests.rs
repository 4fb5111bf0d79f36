//! The requests that are still owed an answer. Taking one out is the right to give it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use callward_gateway::http::{Origin, StreamId};
use callward_wire::{self as wire, Id, RequestId, Summary, method};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::traffic::Outbound;
use super::unread::Unread;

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
    /// In the modern era, whose tools can ask for headers.
    ToolList,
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
    pub summaries: Vec<Summary>,
    number: u64,
    requests: Arc<Requests>,
    /// Its senders are the open requests.
    is_cancelled: watch::Receiver<bool>,
}

impl Requests {
    pub fn open(
        self: &Arc<Self>,
        Outbound { text, summaries, mirrored, stream, unread }: Outbound,
    ) -> Outgoing {
        let number = self.count.fetch_add(1, Ordering::Relaxed);
        let (sender, is_cancelled) = watch::channel(false);
        for summary in &summaries {
            let Some(RequestId { id, raw }) = summary.request.clone() else { continue };
            let role = match (summary.method.as_str(), &summary.lasting_params) {
                (method::INITIALIZE, Some(params)) => Role::Handshake(params.clone()),
                (method::LISTEN, _) => Role::Subscription,
                (method::TOOLS_LIST, _) if !mirrored.is_empty() => Role::ToolList,
                _ => Role::Ordinary,
            };
            let is_modern = !mirrored.is_empty();
            let open = Open { role, is_modern, raw_id: raw, number, is_cancelled: sender.clone() };
            self.open.lock().insert(id, open);
        }
        let requests = self.clone();
        Outgoing {
            text: text.into(),
            mirrored,
            stream,
            unread,
            summaries,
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
        let id = RequestId::text(&format!("callward-{:016x}", fastrand::u64(..)));
        let text = wire::request(&id.raw, method, params);
        let (outgoing, (tell, answer)) = (self.open(Outbound::own(text)), oneshot::channel());
        let mut open = self.open.lock();
        if let Some(request) = outgoing.ids().next().and_then(|id| open.get_mut(id)) {
            request.role = Role::Own(tell);
        }
        (outgoing, answer)
    }

    /// Takes out the request that an answer with this id is for.
    pub fn answer(&self, id: &Id) -> Option<Open> {
        let mut open = self.open.lock();
        open.remove(id).or_else(|| open.remove(&id.in_other_type()?))
    }

    pub fn cancel(&self, id: &Id) -> Option<Open> {
        let open = self.open.lock().remove(id)?;
        let _ = open.is_cancelled.send(true);
        Some(open)
    }

    pub fn is_expecting(&self) -> bool {
        self.open.lock().values().any(|open| !matches!(open.role, Role::Subscription))
    }
}

impl Outgoing {
    pub fn origin(&self) -> Origin {
        Origin { stream: self.stream, status: None }
    }

    /// Empty for an answer or a batch.
    pub fn method(&self) -> &str {
        if let [only] = &self.summaries[..] { &only.method } else { "" }
    }

    fn ids(&self) -> impl Iterator<Item = &Id> {
        self.summaries.iter().filter_map(|summary| Some(&summary.request.as_ref()?.id))
    }

    pub fn is_modern(&self) -> bool {
        !self.mirrored.is_empty()
    }

    pub fn has_requests(&self) -> bool {
        self.ids().next().is_some()
    }

    pub fn is_finished(&self) -> bool {
        self.is_cancelled.has_changed().is_err()
    }

    /// Waits until each request has been answered or cancelled, and says whether any was cancelled.
    pub async fn finished(&self) -> bool {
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
        self.ids().filter_map(take).collect()
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.give_up();
    }
}
