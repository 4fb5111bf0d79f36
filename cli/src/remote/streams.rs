//! Posts a message and reads what comes back, on its own stream or on the one that a session shares.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use callward_gateway::http::Origin;
use callward_wire::{Outline, method};
use reqwest::header::{ACCEPT, HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use tokio::spawn;
use tokio::time::{sleep, timeout};

use super::events::{Bookmark, Event, Events};
use super::failure::Failure;
use super::http::{Backoff, POST_HEADERS, Request, is_event_stream};
use super::requests::Outgoing;
use super::session::{SESSION_ID, Session};
use super::traffic::Inbound;
use super::transport::Transport;

/// How long a stream is read on after its answer. One that ends leaves its connection for reuse.
const LINGER: Duration = Duration::from_secs(1);
/// How often in a row a request's stream is resumed without anything coming of it.
const MOST_RESUMPTIONS: u32 = 5;
/// A stream that lasted this long was working, even if it was silent.
const STEADY: Duration = Duration::from_secs(5);
const SHORTEST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a message of our own may take.
const OWN_TIMEOUT: Duration = Duration::from_secs(30);

impl Transport {
    /// Sends `outgoing` once. It succeeds when none of its requests is open any more.
    pub async fn post(&self, session: &Session, outgoing: &Outgoing) -> Result<(), Failure> {
        let mut headers = Vec::with_capacity(8);
        headers.extend(POST_HEADERS.into_iter().chain(session.headers()));
        for (name, value) in &outgoing.mirrored {
            if let (Some(name), Ok(value)) = (header_name(name), HeaderValue::try_from(value)) {
                headers.push((name, value));
            }
        }
        let url = session.endpoint.as_ref().unwrap_or(&self.http.address.url);
        let request = Request { method: Method::POST, url, headers, body: Some(&outgoing.text) };
        let response = self.send(request).await?;
        if outgoing.method() == method::INITIALIZE
            && !outgoing.is_modern()
            && let Some(id) = response.headers().get(SESSION_ID)
        {
            let _ = session.id.set(id.clone());
        }
        let finished = async {
            outgoing.finished().await;
            sleep(LINGER).await;
        };
        let outcome = tokio::select! {
            biased;
            outcome = self.read_answers(session, outgoing, response) => outcome,
            () = finished => Ok(()),
        };
        if outgoing.is_finished() { Ok(()) } else { outcome }
    }

    async fn read_answers(
        &self,
        session: &Session,
        outgoing: &Outgoing,
        response: Response,
    ) -> Result<(), Failure> {
        if is_event_stream(&response) {
            if let Some(stream) = outgoing.stream.filter(|_| session.id.get().is_some()) {
                self.tell(Inbound::Streaming(stream)).await;
            }
            let events = Events::new(response, self.http.limit);
            return Box::pin(self.follow(session, outgoing, events)).await;
        }
        let is_accepted = response.status() == StatusCode::ACCEPTED;
        let body = self.http.body(response).await?;
        let outline = Outline::for_routing(&body);
        if outline.envelopes().iter().any(|it| it.has_method || it.has_id()) {
            self.deliver_outlined(body, &outline, outgoing.origin()).await;
            if outgoing.is_finished() {
                return Ok(());
            }
            return Err(Failure::unanswered("the server replied with the id of another request"));
        }
        if session.endpoint.is_some() || (is_accepted && session.id.get().is_some()) {
            tokio::select! {
                _ = outgoing.finished() => Ok(()),
                () = session.lost() => Err(Failure::unanswered("the server's session ended")),
            }
        } else {
            Err(Failure {
                body,
                ..Failure::unanswered("the server's reply is not a JSON-RPC answer")
            })
        }
    }

    /// Reads a request's own stream, and asks for the rest if it breaks. The request itself is
    /// never sent again, so no failure here may look like a refusal of it.
    async fn follow(
        &self,
        session: &Session,
        outgoing: &Outgoing,
        events: Events,
    ) -> Result<(), Failure> {
        let (mut bookmark, mut backoff) = (Bookmark::default(), Backoff::default());
        let mut stream = Some(events);
        loop {
            let before = (Instant::now(), bookmark.last_id.clone());
            while let Some(events) = &mut stream {
                match events.next(&mut bookmark).await {
                    Some(Event::Message(message)) => {
                        self.deliver(message, outgoing.origin()).await;
                        if let Some(unread) = &outgoing.unread {
                            unread.room().await;
                        }
                    }
                    // Some servers of the older transport open their stream for any method.
                    Some(Event::Endpoint(_)) if is_opening(outgoing) => {
                        let status = Some(StatusCode::METHOD_NOT_ALLOWED);
                        return Err(Failure {
                            status,
                            ..Failure::new("the server uses the older HTTP+SSE transport.")
                        });
                    }
                    Some(Event::Endpoint(_)) => {}
                    Some(_) => return Err(self.http.too_large()),
                    None => stream = None,
                }
            }
            let wait = pause(&bookmark, before, &mut backoff);
            let broken = Failure::unanswered("the server's stream ended before the answer");
            let is_resumable = bookmark.last_id.is_some() && !outgoing.is_modern();
            if outgoing.is_finished() || !is_resumable || backoff.waits > MOST_RESUMPTIONS {
                return Err(broken);
            }
            sleep(wait).await;
            match self.open_stream(session, &bookmark).await {
                Ok(Some(events)) => stream = Some(events),
                Err(failure) if is_temporary(&failure) => {}
                _ => return Err(broken),
            }
        }
    }

    /// Whether `failure` came of the session being gone. The specification has 404 for that, but
    /// many servers send 400, and both have other meanings, so a ping has to meet the same fate.
    pub async fn has_expired(&self, session: &Session, failure: &Failure) -> bool {
        let is_unknown = |failure: &Failure| failure.is_one_of(&[400, 404]);
        if !is_unknown(failure) || (session.id.get().is_none() && session.endpoint.is_none()) {
            return false;
        }
        if !session.is_lost()
            && self.ask(session, method::PING, "{}").await.is_err_and(|it| is_unknown(&it))
        {
            session.lose();
        }
        session.is_lost()
    }

    /// Makes a request of our own, and returns its answer.
    pub async fn ask(
        &self,
        session: &Session,
        method: &str,
        params: &str,
    ) -> Result<Vec<u8>, Failure> {
        let (outgoing, mut answer) = self.requests.own(method, params);
        self.post_own(session, &outgoing).await?;
        answer
            .try_recv()
            .map_err(|_| Failure::new(format!("the server did not answer `{method}`.")))
    }

    pub async fn post_own(&self, session: &Session, outgoing: &Outgoing) -> Result<(), Failure> {
        let late =
            |_| Failure::new(format!("the server did not answer `{}` in time.", outgoing.method()));
        timeout(OWN_TIMEOUT, self.post(session, outgoing)).await.map_err(late)?
    }

    /// Nothing if the reply is not a stream.
    async fn open_stream(
        &self,
        session: &Session,
        from: &Bookmark,
    ) -> Result<Option<Events>, Failure> {
        let mut headers: Vec<_> = session.headers().collect();
        headers.push((ACCEPT, HeaderValue::from_static("text/event-stream")));
        if let Some(id) = &from.last_id {
            headers.push((HeaderName::from_static("last-event-id"), id.clone()));
        }
        let url = &self.http.address.url;
        let request = Request { method: Method::GET, url, headers, body: None };
        let response = self.send(request).await?;
        Ok(is_event_stream(&response).then(|| Events::new(response, self.http.limit)))
    }

    async fn read_shared(&self, mut events: Events, bookmark: &mut Bookmark) {
        while let Some(event) = events.next(bookmark).await {
            match event {
                Event::Message(message) => self.deliver(message, Origin::default()).await,
                Event::Oversized(outline) => self.tell(Inbound::Oversized(outline.into())).await,
                Event::Endpoint(_) | Event::Overflowing => {}
            }
        }
    }

    /// Keeps open the stream on which a session's server speaks unasked, if it has one.
    pub fn listen(self: &Arc<Self>, session: &Arc<Session>) {
        if session.endpoint.is_some() || session.is_listening.swap(true, Ordering::Relaxed) {
            return;
        }
        let (this, session) = (self.clone(), session.clone());
        spawn(async move {
            tokio::select! {
                biased;
                () = session.lost() => {}
                () = this.keep_listening(&session) => {}
            }
        });
    }

    async fn keep_listening(&self, session: &Session) {
        let (mut bookmark, mut backoff) = (Bookmark::default(), Backoff::default());
        loop {
            let opened = Box::pin(self.open_stream(session, &bookmark)).await;
            let before = (Instant::now(), bookmark.last_id.clone());
            match opened {
                Ok(Some(events)) => self.read_shared(events, &mut bookmark).await,
                Err(failure) if is_temporary(&failure) || failure.is_one_of(&[401]) => {}
                Err(failure) if Box::pin(self.has_expired(session, &failure)).await => return,
                // It may only have forgotten that event.
                Err(_) if bookmark.last_id.take().is_some() => {}
                Ok(None) | Err(_) => return,
            }
            sleep(pause(&bookmark, before, &mut backoff)).await;
        }
    }

    /// Opens a session of the older HTTP+SSE transport, which lasts as long as its one stream.
    /// Nothing if the server does not have that transport.
    pub async fn open_older(self: &Arc<Self>) -> Result<Option<Arc<Session>>, Failure> {
        let mut bookmark = Bookmark::default();
        let opening = async {
            let Some(mut events) = self.open_stream(&Session::default(), &bookmark).await? else {
                return Ok(None);
            };
            Ok::<_, Failure>(events.next(&mut bookmark).await.map(|first| (first, events)))
        };
        let (endpoint, events) = match timeout(ENDPOINT_TIMEOUT, opening).await {
            Ok(Ok(Some((Event::Endpoint(endpoint), events)))) => (endpoint, events),
            Ok(Err(failure)) if !failure.is_one_of(&[400, 404, 405, 406]) => return Err(failure),
            _ => return Ok(None),
        };
        let url = &self.http.address.url;
        let Some(endpoint) = url.join(&endpoint).ok().filter(|it| it.origin() == url.origin())
        else {
            return Err(Failure::new(
                "the server wants messages sent to another origin (host, port or \
                    scheme), which is not safe. Nothing was sent.",
            ));
        };
        let session = Arc::new(Session::to(endpoint));
        let (this, read) = (self.clone(), session.clone());
        spawn(async move {
            tokio::select! {
                () = read.lost() => {}
                () = this.read_shared(events, &mut bookmark) => read.lose(),
            }
        });
        Ok(Some(session))
    }
}

/// Those of every call need no copy.
fn header_name(name: &str) -> Option<HeaderName> {
    match name {
        "mcp-protocol-version" => Some(const { HeaderName::from_static("mcp-protocol-version") }),
        "mcp-method" => Some(const { HeaderName::from_static("mcp-method") }),
        "mcp-name" => Some(const { HeaderName::from_static("mcp-name") }),
        other => other.try_into().ok(),
    }
}

fn is_opening(outgoing: &Outgoing) -> bool {
    matches!(outgoing.method(), method::INITIALIZE | method::DISCOVER)
}

/// Whether asking for a stream again may go better. 409 is a server that still holds the last one.
fn is_temporary(failure: &Failure) -> bool {
    failure.status.is_none() || failure.is_one_of(&[408, 409, 429, 500, 502, 503, 504])
}

/// How long to wait for the next stream, given when and at which event the last one began.
fn pause(
    bookmark: &Bookmark,
    (began, first_id): (Instant, Option<HeaderValue>),
    backoff: &mut Backoff,
) -> Duration {
    let wanted = bookmark.retry.unwrap_or_default().clamp(SHORTEST_RETRY, LONGEST_RETRY);
    if bookmark.last_id == first_id && began.elapsed() < STEADY {
        return wanted.max(backoff.next());
    }
    *backoff = Backoff::default();
    bookmark.retry.map_or_else(|| backoff.next(), |_| wanted)
}
