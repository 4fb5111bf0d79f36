//! `/{name}/mcp` and `/mcp`: finds the session for a request, in either era.

use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use callward_gateway::http::{self, is_sessionless, opens_session, primes_streams};
use futures_util::StreamExt;
use hyper::body::Incoming;
use hyper::header::{ACCEPT, ALLOW, CONTENT_TYPE, HeaderMap, HeaderName};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use tokio::time::sleep;

use super::backend::{Backend, Reach};
use super::body::{Bodies, MemoryPermit};
use super::caller::Caller;
use super::fairness::Fairness;
use super::history::EventId;
use super::live::Live;
use super::mailbox::{Control, Posted};
use super::pool::Lease;
use super::rejection::{JSON, Rejection};
use super::response::PendingResponse;
use super::sessions::{RunningSession, Wanted};
use super::settings::Settings;
use super::view::View;

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

pub struct Endpoint<'a> {
    pub live: &'a Live,
    pub bodies: &'a Bodies,
    pub fairness: &'a Fairness,
}

/// A request that has been let in.
struct Admitted<'a> {
    headers: &'a HeaderMap,
    settings: Arc<Settings>,
    view: View,
    lease: Option<Arc<Lease>>,
}

impl Endpoint<'_> {
    /// Without a `name`, the request is for all services as one.
    pub async fn answer(
        &self,
        name: Option<&str>,
        caller: Arc<Caller>,
        head: &Parts,
        body: Incoming,
    ) -> Result<Response, Rejection> {
        let per_second = self.live.settings().serve.max_requests_per_second;
        let lease = self.fairness.admit(&caller.principal, per_second).await?.map(Arc::new);
        let mut view = View::new(self.live.services()?, caller);
        let mut backend = backend_of(name, &view, &head.method)?;
        let mut posted = None;
        if head.method == Method::POST {
            check_content_type(&head.headers)?;
            let limit = view.services.guard().config().limits.max_message_bytes;
            let (body, room) = self.bodies.read(body, limit, &view.caller.principal).await?;
            self.fairness.charge(&view.caller.principal, &body, per_second);
            posted = Some((body, room));
        }
        // The config may have changed while the request waited or came in.
        let (settings, services) = (self.live.settings(), self.live.known_services());
        if !settings.access.still_admits(&view.caller) {
            return Err(settings
                .access
                .invalid(head.uri.path(), "its API key or token is no longer accepted"));
        }
        if services.number > view.services.number {
            view = View::new(services, view.caller);
            backend = backend_of(name, &view, &head.method)?;
        }
        let id = text(&head.headers, SESSION_ID)
            .filter(|_| !text(&head.headers, VERSION).is_some_and(is_sessionless));
        let find = |id| self.live.sessions().get(id, backend.as_ref(), &view.caller.principal);
        let session = id.map(|id| find(id).ok_or_else(ended)).transpose()?;
        let request = Admitted { headers: &head.headers, settings, view, lease };
        match (posted, &head.method, session.zip(id)) {
            (Some(posted), _, session) => {
                self.post(request, backend, session.map(|(session, _)| session), posted).await
            }
            (None, &Method::GET, Some((session, _))) => listen(request, &session).await,
            (None, &Method::DELETE, Some((_, id))) => {
                self.live.sessions().end(id);
                Ok(StatusCode::OK.into_response())
            }
            (None, _, session) => {
                let allowed = if session.is_some() { "GET, POST, DELETE" } else { "POST" };
                let why = "This is an MCP endpoint. Without a session, it takes only POST.";
                Err(Rejection::new(StatusCode::METHOD_NOT_ALLOWED, why).with(ALLOW, allowed))
            }
        }
    }

    async fn post(
        &self,
        Admitted { headers, settings, view, lease }: Admitted<'_>,
        backend: Option<Arc<Backend>>,
        session: Option<Arc<RunningSession>>,
        (body, mut room): (Bytes, MemoryPermit),
    ) -> Result<Response, Rejection> {
        let mut service = None;
        if let Some(backend) = backend {
            match backend.reach(&view.caller, view.services.revision)? {
                Reach::By(route) => service = Some((backend, route)),
                Reach::AfterLogin => return login_required(&body, backend.name(), &view),
            }
        }
        let accepted = || headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
        let takes_events = accepted().any(|kinds| kinds.contains("text/event-stream"));
        let wants_priming = text(headers, VERSION).is_some_and(primes_streams);
        let mut send = async |session: &RunningSession| {
            let (pending, reader) =
                PendingResponse::new(&session.mailbox, wants_priming, lease.clone());
            let (headers, body, view) = (protocol_headers(headers), body.clone(), view.clone());
            let posted = Posted { headers, body, takes_events, reader, view, _room: room.take() };
            session.mailbox.post(posted).await;
            pending.response(takes_events).await
        };
        let gone = || {
            Rejection::new(
                StatusCode::BAD_GATEWAY,
                "The server ended before it was sent the request.",
            )
        };
        let sessions = self.live.sessions();
        let wanted = Wanted { settings: &settings, view: &view, service: service.as_ref() };
        if let Some(session) = session {
            return send(&session).await.ok_or_else(ended);
        } else if opens_session(&body) {
            let (id, session) = sessions.begin(&wanted)?;
            let response = send(&session).await.ok_or_else(gone)?;
            if !response.status().is_success() {
                sessions.end(&id);
                return Ok(response);
            }
            return Ok(([(SESSION_ID, id)], response).into_response());
        }
        // The session may have ended for being idle just as the request came.
        for _ in 0..2 {
            if let Some(response) = send(&*sessions.shared(&wanted)?).await {
                return Ok(response);
            }
        }
        Err(gone())
    }
}

fn backend_of(
    name: Option<&str>,
    view: &View,
    method: &Method,
) -> Result<Option<Arc<Backend>>, Rejection> {
    let Some(name) = name else { return Ok(None) };
    let absent = || {
        Rejection::new(
            StatusCode::NOT_FOUND,
            "This gateway has no service of that name. Check the URL.",
        )
    };
    let backend = view.services.backend(name).ok_or_else(absent)?;
    // A session can always be ended.
    if method != Method::DELETE {
        if !backend.is_offered_to(&view.claims) {
            return Err(absent().because("claims"));
        }
        view.services.check_enabled(name)?;
    }
    Ok(Some(backend.clone()))
}

fn check_content_type(headers: &HeaderMap) -> Result<(), Rejection> {
    let kind = text(headers, CONTENT_TYPE).and_then(|kind| kind.split(';').next());
    if kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
        return Ok(());
    }
    Err(Rejection::new(
        StatusCode::UNSUPPORTED_MEDIA_TYPE,
        "The Content-Type must be application/json.",
    ))
}

async fn listen(request: Admitted<'_>, session: &RunningSession) -> Result<Response, Rejection> {
    let unknown = || {
        Rejection::new(
            StatusCode::BAD_REQUEST,
            "That Last-Event-ID is not one that Callward has sent.",
        )
    };
    let after =
        text(request.headers, LAST_EVENT_ID).map(|id| EventId::parse(id).ok_or_else(unknown));
    let (pending, reader) = PendingResponse::new(&session.mailbox, false, request.lease);
    session.mailbox.tell(Control::Listen(reader, after.transpose()?));
    let response = pending.response(false).await.ok_or_else(ended)?;
    let Some(token) = request.view.caller.token() else { return Ok(response) };
    // The stream ends with the token. Its client can resume it with a new one.
    let expiry = sleep(token.time_left);
    Ok(response.map(|body| Body::from_stream(body.into_data_stream().take_until(expiry))))
}

fn login_required(body: &[u8], service: &str, view: &View) -> Result<Response, Rejection> {
    let link = view.login_link(service);
    match http::login_required(body, service, &link) {
        Some(answer) => Ok(([(CONTENT_TYPE, JSON)], answer).into_response()),
        None => Err(Rejection::new(StatusCode::FORBIDDEN, http::login_advice(service, &link))),
    }
}

fn ended() -> Rejection {
    Rejection::new(
        StatusCode::NOT_FOUND,
        "That session has ended. Reconnect, or send `initialize` to begin another.",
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
