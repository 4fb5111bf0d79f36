//! What the tasks of one connection share, and how they hand on what the server sends.

use std::sync::Arc;

use callward_gateway::http::Origin;
use callward_wire::json::{Edits, Json, Value};
use callward_wire::{Era, Outline, RequestId, ServerHello, headers};
use reqwest::Response;
use reqwest::header::COOKIE;
use tokio::sync::mpsc;

use super::cookies::Cookies;
use super::failure::Failure;
use super::http::{Http, Request};
use super::requests::{Requests, Role};
use super::session::{Agreement, Sessions};
use super::traffic::Inbound;

pub struct Transport {
    pub http: Arc<Http>,
    pub requests: Arc<Requests>,
    pub sessions: Sessions,
    cookies: Cookies,
    inbox: mpsc::Sender<Inbound>,
}

impl Transport {
    pub fn new(http: Arc<Http>, inbox: mpsc::Sender<Inbound>) -> Self {
        let (requests, sessions, cookies) = Default::default();
        Self { http, requests, sessions, cookies, inbox }
    }

    /// [`Http::send`], with this connection's cookies.
    pub async fn send(&self, mut request: Request<'_>) -> Result<Response, Failure> {
        if let Some(cookies) = self.cookies.header(request.url, &self.http.address.headers) {
            request.headers.push((COOKIE, cookies));
        }
        let response = self.http.send(&request).await?;
        self.cookies.keep(request.url, response.headers());
        Ok(response)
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
    pub async fn deliver_outlined(&self, mut message: Vec<u8>, outline: &Outline, origin: Origin) {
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
                Some(Role::ToolList) => {
                    message = self.without_unsendable_tools(&message).unwrap_or(message);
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

    /// The protocol has an HTTP client leave out a tool whose `x-mcp-header` is invalid. Our own
    /// client may not know that it is behind HTTP. Nothing if there is no such tool.
    fn without_unsendable_tools(&self, answer: &[u8]) -> Option<Vec<u8>> {
        let json = Json::parse(std::str::from_utf8(answer).ok()?).ok()?;
        let tools = json.root().at(&["result", "tools"])?;
        let is_invalid =
            |tool: Value| tool.get("inputSchema").is_some_and(headers::has_invalid_mark);
        let count =
            Some(tools.elements().filter(|tool| is_invalid(*tool)).count()).filter(|it| *it > 0)?;
        let server = self.http.address.name();
        crate::log::line(&format!(
            "{server}: {count} of its tools are left out, because their \
                schemas have an invalid `x-mcp-header`"
        ));
        let mut edits = Edits::default();
        edits.rework(tools, is_invalid, &[]);
        Some(edits.apply(json.root()).into())
    }
}
