//! What goes into a connection, and what comes out of it.

use callward_gateway::http::{Origin, StreamId};
use callward_wire::headers::Headers;
use callward_wire::json::Value;
use callward_wire::{Outline, Summary};

use super::unread::Unread;

/// How many messages may wait in each direction before their sender has to.
pub const QUEUED_MESSAGES: usize = 8;

/// A message or batch for the server.
pub struct Outbound {
    pub text: String,
    /// One for each message in it.
    pub summaries: Vec<Summary>,
    /// The headers that repeat the body, which only the modern era has.
    pub mirrored: Headers,
    /// Comes back with everything on this message's own stream.
    pub stream: Option<StreamId>,
    /// That stream is read no faster than this is.
    pub unread: Option<Unread>,
}

impl Outbound {
    /// `mirror` gives the headers that repeat a message.
    pub fn new(text: String, mirror: impl FnOnce(Value) -> Headers) -> Self {
        let (summaries, mirrored) = match &callward_wire::messages(text.as_bytes())[..] {
            [] => (Summary::salvaged(text.as_bytes()), Headers::new()),
            [only] if text.trim_start().starts_with('{') => {
                (vec![Summary::of(only)], mirror(only.root()))
            }
            batch => (batch.iter().map(Summary::of).collect(), Headers::new()),
        };
        Self { text, summaries, mirrored, stream: None, unread: None }
    }

    /// A message of the transport's own, which is always of the legacy era.
    pub fn own(text: String) -> Self {
        Self::new(text, |_| Headers::new())
    }
}

pub enum Inbound {
    Message(Vec<u8>, Origin),
    Oversized(Box<Outline>),
    /// The server answers the request of this stream with a stream, in a session.
    Streaming(StreamId),
}

/// The message on one line, with a line feed at its end.
///
/// A tab is white space between tokens and an error inside a string, exactly as a line break is.
pub fn into_line(mut message: Vec<u8>) -> Vec<u8> {
    let mut done = 0;
    while let Some(at) = memchr::memchr2(b'\n', b'\r', &message[done..]) {
        done += at;
        message[done] = b'\t';
    }
    message.push(b'\n');
    message
}
