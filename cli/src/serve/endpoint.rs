//! `/{name}/mcp`: finds the session for a request, in either era.

use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use callward::Config;
use callward_gateway::http::{is_sessionless, opens_session, primes_streams};
use hyper::body::Incoming;
use hyper::header::{ACCEPT, ALLOW, CONTENT_TYPE, HeaderMap, HeaderName};
use hyper::{Method, Request, StatusCode};

use super::access::Principal;
use super::body::Bodies;
use super::history::EventId;
use super::rejection::Rejection;
use super::response::PendingResponse;
use super::services::Services;
use super::sessions::{RunningSession, Sessions};
use super::task::{Control, Posted};
use super::upstream::Backend;

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

pub struct Endpoint {
    pub services: Arc<Services>,
    pub bodies: Bodies,
    sessions: Arc<Sessions>,
    max_message_bytes: usize,
}

impl Endpoint {
    pub fn new(config: &Config, services: Arc<Services>, sessions: Arc<Sessions>) -> Self {
        let max_message_bytes = config.limits.max_message_bytes;
        let client_timeout = Duration::from_millis(config.serve.client_timeout_ms.into());
        Self {
            services,
            bodies: Bodies::new(max_message_bytes, client_timeout),
            sessions,
            max_message_bytes,
        }
    }

    pub async fn answer(
        &self,
        name: &str,
        principal: Principal,
        request: Request<Incoming>,
    ) -> Result<Response, Rejection> {
        let (head, body) = request.into_parts();
        let backend = self.services.backend(name, head.method == Method::DELETE)?;
        let id = text(&head.headers, SESSION_ID)
            .filter(|_| !text(&head.headers, VERSION).is_some_and(is_sessionless));
        let session = id
            .map(|id| self.sessions.get(id, &backend, &principal).ok_or_else(ended))
            .transpose()?;
        match (head.method, session.zip(id)) {
            (Method::POST, session) => {
                self.post(
                    backend,
                    principal,
                    session.map(|(session, _)| session),
                    &head.headers,
                    body,
                )
                .await
            }
            (Method::GET, Some((session, _))) => {
                let unknown = || {
                    Rejection::new(StatusCode::BAD_REQUEST, "That Last-Event-ID is not Callward's.")
                };
                let after = text(&head.headers, LAST_EVENT_ID)
                    .map(|id| EventId::parse(id).ok_or_else(unknown));
                let (pending, reader) = PendingResponse::new(&session.mailbox, false);
                session.mailbox.tell(Control::Listen(reader, after.transpose()?));
                pending.response(false).await.ok_or_else(ended)
            }
            (Method::DELETE, Some((_, id))) => {
                self.sessions.end(id);
                Ok(StatusCode::OK.into_response())
            }
            (_, session) => {
                let allowed = if session.is_some() { "GET, POST, DELETE" } else { "POST" };
                let why = "This is an MCP endpoint. Without a session, it takes only POST.";
                Err(Rejection::new(StatusCode::METHOD_NOT_ALLOWED, why).with(ALLOW, allowed))
            }
        }
    }

    async fn post(
        &self,
        backend: Arc<Backend>,
        principal: Principal,
        session: Option<Arc<RunningSession>>,
        headers: &HeaderMap,
        body: Incoming,
    ) -> Result<Response, Rejection> {
        let kind = text(headers, CONTENT_TYPE).and_then(|kind| kind.split(';').next());
        if !kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
            let why = "The Content-Type must be application/json.";
            return Err(Rejection::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, why));
        }
        let (body, mut room) = self.bodies.read(body, self.max_message_bytes).await?;
        let accepted = || headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
        let takes_events = accepted().any(|kinds| kinds.contains("text/event-stream"));
        let mut send = async |session: &RunningSession| {
            let (pending, reader) = PendingResponse::new(
                &session.mailbox,
                text(headers, VERSION).is_some_and(primes_streams),
            );
            let (headers, body) = (protocol_headers(headers), body.clone());
            session
                .mailbox
                .post(Posted { headers, body, takes_events, reader, _room: room.take() })
                .await;
            pending.response(takes_events).await
        };
        let gone = || {
            Rejection::new(
                StatusCode::BAD_GATEWAY,
                "The server ended before it was sent the request.",
            )
        };
        if let Some(session) = session {
            return send(&session).await.ok_or_else(ended);
        } else if opens_session(&body) {
            let (id, session) = self.sessions.begin(backend, principal)?;
            let response = send(&session).await.ok_or_else(gone)?;
            if !response.status().is_success() {
                self.sessions.end(&id);
                return Ok(response);
            }
            return Ok(([(SESSION_ID, id)], response).into_response());
        }
        // The session may have ended for being idle just as the request came.
        for _ in 0..2 {
            if let Some(response) = send(&*self.sessions.shared(&backend, &principal)?).await {
                return Ok(response);
            }
        }
        Err(gone())
    }
}

fn ended() -> Rejection {
    Rejection::new(
        StatusCode::NOT_FOUND,
        "That session has ended. Begin another with `initialize`.",
    )
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).and_then(|value| value.to_str().ok())
}

/// Nothing else of a client's headers goes further, its token least of all.
fn protocol_headers(headers: &HeaderMap) -> Vec<(String, String)> {
    let own = headers
        .iter()
        .filter(|(name, _)| name.as_str().starts_with("mcp-") || *name == "traceparent");
    own.map(|(name, value)| {
        (name.as_str().into(), String::from_utf8_lossy(value.as_bytes()).into())
    })
    .collect()
}
