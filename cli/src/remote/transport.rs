//! What the tasks of one connection share, and how they hand on what the server sends.

use std::sync::Arc;

use callward_gateway::http::Origin;
use callward_wire::{Era, Outline, RequestId, ServerHello};
use tokio::sync::mpsc;

use super::http::Http;
use super::requests::{Requests, Role};
use super::session::{Agreement, Sessions};
use super::traffic::Inbound;

pub struct Transport {
    pub http: Arc<Http>,
    pub requests: Arc<Requests>,
    pub sessions: Sessions,
    inbox: mpsc::Sender<Inbound>,
}

impl Transport {
    pub fn new(http: Arc<Http>, inbox: mpsc::Sender<Inbound>) -> Self {
        Self { http, requests: Arc::default(), sessions: Sessions::default(), inbox }
    }

    pub async fn tell(&self, news: Inbound) {
        let _ = self.inbox.send(news).await;
    }

    /// Hands a message from the server to the guard, unless it answers a request of our own.
    pub async fn deliver(&self, message: Vec<u8>, origin: Origin) {
        let outline = Outline::for_routing(&message);
        self.deliver_outlined(message, &outline, origin).await;
    }

    /// As [`Transport::deliver`], where the message's outline is known.
    pub async fn deliver_outlined(&self, message: Vec<u8>, outline: &Outline, origin: Origin) {
        // A request counts as answered only once nothing can keep its answer from being passed on.
        let Ok(room) = self.inbox.reserve().await else { return };
        let mut own = None;
        let answers = outline.envelopes().iter().filter(|it| it.has_answer && !it.has_method);
        for id in answers.flat_map(RequestId::salvaged) {
            match self.requests.answer(&id.id).map(|request| request.role) {
                Some(Role::Handshake(params)) => {
                    if let Some(server) = ServerHello::in_bytes(Era::Legacy, &message) {
                        self.sessions.agree(Agreement { params, server });
                    }
                }
                Some(Role::Own(tell)) => own = Some(tell),
                _ => {}
            }
        }
        match own {
            Some(tell) => drop(tell.send(message)),
            None => room.send(Inbound::Message(message, origin)),
        }
    }
}
