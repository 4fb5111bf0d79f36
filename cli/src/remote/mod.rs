//! Carries messages to a server behind a URL, and back.
//!
//! It reads a message only to route it, and decides nothing about its contents. Whatever comes from
//! the server, an HTTP error's body included, reaches the client through the session.
//!
//! `connection` puts messages in order, `streams` sends them and reads the answers, `requests` knows
//! which are still owed one, and `legacy` keeps a session alive. `pipe` makes it all look like a
//! pipe to threads: lines in, lines out.

mod address;
mod connection;
mod event_parser;
mod events;
mod failure;
mod http;
mod legacy;
mod message;
pub mod oauth;
mod pipe;
mod requests;
mod streams;
mod unread;

use std::sync::Arc;

use callward::Outline;
use callward_gateway::http::{Carried, StreamId};
use tokio::sync::{mpsc, oneshot};

pub use address::{Address, private_url, web_url};
use connection::Connection;
pub use http::{Http, choose_cryptography, client, cryptography, read_body};
pub use message::{envelopes, into_line, member, parsed};
pub use pipe::{Guarded, Remote, Unlinked};
pub use unread::{Charge, Unread};

/// How many messages may wait in each direction before their sender has to.
pub const QUEUED_MESSAGES: usize = 8;

/// A message or batch for the server.
#[derive(Default)]
pub struct Outbound {
    pub text: String,
    /// The headers that repeat the body, which only the modern era has.
    pub mirrored: Vec<(String, String)>,
    /// Comes back with everything on this message's own stream.
    pub stream: Option<StreamId>,
    /// That stream is read no faster than this is.
    pub unread: Option<Unread>,
}

impl From<String> for Outbound {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

pub enum Inbound {
    Message(Vec<u8>, Carried),
    Oversized(Box<Outline>),
    /// The server answers the request of this stream with a stream, in a session.
    Streaming(StreamId),
}

/// Carries one connection until `outbox` has ended and all is answered, or until `stop` is dropped.
/// Nothing is contacted before the first message.
pub async fn carry(
    http: Arc<Http>,
    outbox: mpsc::Receiver<Outbound>,
    inbox: mpsc::Sender<Inbound>,
    stop: oneshot::Receiver<()>,
) {
    Arc::new(Connection::new(http, inbox)).serve(outbox, stop).await;
}
