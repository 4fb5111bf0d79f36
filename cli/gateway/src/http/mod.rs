//! A session as a Streamable HTTP server has it: each message of the client comes in a POST of its
//! own, and each message for the client belongs on one response. Like a session, it moves no bytes.
//!
//! `posts` takes the client's messages in, `routes` knows which response each request is owed on,
//! and `replies` sends everything that leaves the session on its way.

mod posts;
mod replies;
mod routes;
mod status;

use std::time::SystemTime;

use callward::bytes::without_bom;
use callward::hosting;
use callward::{Answer, Guard, Outline, Session, Side, Step, Ticket};
use callward_wire::Message;
use callward_wire::json::Json;
use callward_wire::{self as wire, code::TURNED_AWAY};

pub use callward_wire::code::TRANSPORT_FAILED;
use replies::Cause;
use routes::Routes;

/// The host's name for the response to one POST.
pub type StreamId = u64;

/// One session with its server, and the responses that are open on it.
pub struct Channel {
    guard: Guard,
    session: Session,
    routes: Routes,
    clients: Clients,
    has_shaken_hands: bool,
    has_failed_handshake: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clients {
    /// One client, from its `initialize` on.
    One,
    /// All clients of one principal that have no session, as in revision 2026-07-28. Their ids and
    /// progress tokens may collide, so the server is given others.
    Many,
}

/// A client's POST.
pub struct Post<'a> {
    pub stream: StreamId,
    /// `traceparent`, and those whose names start with `mcp-`, in lower case.
    pub headers: Vec<(String, String)>,
    /// Whether the client accepts an event stream.
    pub takes_events: bool,
    pub body: &'a [u8],
}

/// How a message came from a server behind a URL.
#[derive(Debug, Default, Clone, Copy)]
pub struct Carried {
    /// That of the [`ToServer`] on whose response it came.
    pub stream: Option<StreamId>,
    /// The status with which the server turned that request away.
    pub status: Option<u16>,
}

/// A [`Step`] whose messages have been given their places.
#[derive(Default)]
#[must_use]
pub struct Routed {
    pub to_server: Vec<ToServer>,
    pub to_client: Vec<ToClient>,
    /// The rest: their `send` is empty.
    pub steps: Vec<Step>,
}

pub struct ToServer {
    pub text: String,
    /// The headers that repeat the body.
    pub headers: Vec<(String, String)>,
    /// Where its answer is awaited.
    pub stream: Option<StreamId>,
}

pub enum ToClient {
    /// A message before the answer.
    Event { stream: StreamId, message: Vec<u8> },
    /// Ends a response. `status` is for one that has not begun.
    End { stream: StreamId, status: u16, message: Option<Vec<u8>> },
    /// For the stream that the client opens with GET.
    Unasked(Vec<u8>),
}

/// Whether a POST without a session begins one.
pub fn opens_session(body: &[u8]) -> bool {
    let parse = || {
        Message::new(Json::from_bytes(without_bom(body), callward_wire::json::DEPTH_CEILING).ok()?)
            .ok()
    };
    memchr::memmem::find(body, b"initialize").is_some()
        && parse().is_some_and(|message| message.method() == "initialize" && !message.is_modern())
}

/// Whether `MCP-Protocol-Version` names a revision in which a stream starts with an empty event.
/// Clients of earlier ones take that for a broken message.
pub fn primes_streams(version: &str) -> bool {
    version >= "2025-11-25"
}

/// Whether `MCP-Protocol-Version` names a revision without sessions.
pub fn is_sessionless(version: &str) -> bool {
    version == wire::revision::MODERN
}

/// The body of a response to a request that was not let in.
pub fn turned_away(why: &str) -> String {
    wire::error("null", TURNED_AWAY, why, None)
}

impl Channel {
    pub fn new(guard: &Guard, session: Session, clients: Clients) -> Self {
        Self {
            guard: guard.clone(),
            session,
            routes: Routes::default(),
            clients,
            has_shaken_hands: false,
            has_failed_handshake: false,
        }
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn clients(&self) -> Clients {
        self.clients
    }

    /// Whether the response is open, and may become an event stream.
    pub fn takes_events(&self, stream: StreamId) -> bool {
        self.routes.takes_events(stream)
    }

    /// Whether a response waits for an answer.
    pub fn is_expecting(&self) -> bool {
        self.routes.is_expecting()
    }

    /// Whether the handshake has failed, so that no client will come back to it.
    pub fn is_spent(&self) -> bool {
        self.has_failed_handshake
    }

    pub fn receive(&mut self, mut bytes: Vec<u8>, carried: Carried, now: SystemTime) -> Routed {
        bytes.drain(..bytes.len() - without_bom(&bytes).len());
        let (step, shape) = match hosting::parse(self.guard.config(), &bytes)
            .and_then(|json| Message::new(json).ok())
        {
            Some(message) => {
                let shape = replies::Shape::of(message.root());
                (
                    hosting::inspect_parsed(&mut self.session, Side::Server, message, 0, now),
                    Some(shape),
                )
            }
            None => (self.session.inspect(Side::Server, &bytes, now), None),
        };
        let mut routed = Routed::default();
        self.route(&mut routed, step, Cause { original: bytes, shape, carried }, now);
        routed
    }

    /// [`Session::refuse_oversized`], for a message from the server.
    pub fn refuse_oversized(&mut self, outline: Outline, now: SystemTime) -> Routed {
        self.drive(now, |session| session.refuse_oversized(Side::Server, outline, now))
    }

    pub fn resume(&mut self, ticket: Ticket, answer: Answer, now: SystemTime) -> Routed {
        self.drive(now, |session| session.resume(ticket, answer, now))
    }

    pub fn expire(&mut self, now: SystemTime) -> Routed {
        self.drive(now, |session| session.expire(now))
    }

    /// Ends every response.
    pub fn close(&mut self, now: SystemTime) -> Routed {
        let mut routed = self.drive(now, |session| session.close(now));
        self.routes.end_all(&mut routed);
        routed
    }

    fn drive(&mut self, now: SystemTime, act: impl FnOnce(&mut Session) -> Step) -> Routed {
        let (step, mut routed) = (act(&mut self.session), Routed::default());
        self.route(&mut routed, step, Cause::default(), now);
        routed
    }
}
