//! The open responses of one session. Each is one JSON answer, unless something has to be sent before
//! that; then it is an event stream, which in a session can be resumed.

use std::collections::HashMap;
use std::io::Write;
use std::time::Instant;

use bytes::Bytes;
use callward_gateway::http::{StreamId, ToClient};

use super::history::{EventId, History};
use super::reader::Reader;
use crate::remote::{Unread, into_line};

/// The stream that a client opens with GET.
const UNASKED: StreamId = 0;
/// A process that serves many clients cannot wait for one, so one who is this far behind is cut off.
const FURTHEST_BEHIND: usize = 32 << 20;

pub struct Streams {
    open: HashMap<StreamId, Stream>,
    /// Only a session has one.
    history: Option<History>,
    events: u64,
    /// The last event that a reader of the unasked stream was given.
    heard: u64,
    /// What a session's client has left unread, on all its streams.
    unread: Unread,
}

struct Stream {
    reader: Option<Reader>,
    has_begun: bool,
    unread: Unread,
}

impl Streams {
    pub fn new(is_session: bool) -> Self {
        let history = is_session.then(History::default);
        Self { open: HashMap::new(), history, events: 0, heard: 0, unread: Unread::default() }
    }

    pub fn unread(&self) -> Unread {
        self.unread.clone()
    }

    pub fn unread_of(&self, stream: StreamId) -> Option<Unread> {
        self.open.get(&stream).map(|stream| stream.unread.clone())
    }

    pub fn is_read(&self) -> bool {
        self.open.values().any(|stream| stream.reader.is_some())
    }

    /// Nothing if the client has left already.
    pub fn open(&mut self, reader: Reader) -> Option<StreamId> {
        let (stream, is_session) = (reader.number, self.history.is_some());
        if reader.has_left() && !is_session {
            return None;
        }
        let unread = if is_session { self.unread() } else { Unread::default() };
        let reader = Some(reader).filter(|reader| !reader.has_left());
        self.open.insert(stream, Stream { reader, has_begun: false, unread });
        Some(stream)
    }

    /// Turns a response that waits into an event stream.
    pub fn begin(&mut self, id: StreamId) {
        let Some(stream) = self.open.get_mut(&id).filter(|stream| !stream.has_begun) else {
            return;
        };
        stream.has_begun = true;
        let is_primed =
            self.history.is_some() && stream.reader.as_ref().is_some_and(|it| it.wants_priming);
        stream.write(if is_primed {
            format!("id: {}\ndata:\n\n", EventId { stream: id, number: self.events }).into()
        } else {
            Bytes::from_static(b":\n\n")
        });
    }

    /// Returns the stream if its client is too far behind.
    pub fn send(&mut self, message: ToClient) -> Option<StreamId> {
        match message {
            ToClient::Unasked(message) => self.event(UNASKED, message),
            ToClient::Event { stream, message } => {
                self.begin(stream);
                let is_behind = |it: &Stream| it.unread.bytes() > FURTHEST_BEHIND;
                if self.history.is_none() && self.open.get(&stream).is_some_and(is_behind) {
                    return self.open.remove(&stream).map(|_| stream);
                }
                self.event(stream, message);
            }
            ToClient::End { stream, status, message } => {
                if !self.open.get(&stream)?.has_begun {
                    self.open.remove(&stream)?.reader?.answer(status, message);
                    return None;
                }
                if let Some(message) = message {
                    self.event(stream, message);
                }
                self.open.remove(&stream);
            }
        }
        None
    }

    fn event(&mut self, stream: StreamId, message: Vec<u8>) {
        self.events += 1;
        let (id, mut event) =
            (EventId { stream, number: self.events }, Vec::with_capacity(message.len() + 64));
        if self.history.is_some() {
            let _ = writeln!(event, "id: {id}");
        }
        for part in [&b"event: message\ndata: "[..], &into_line(message), b"\n"] {
            event.extend_from_slice(part);
        }
        let event = Bytes::from(event);
        if let Some(history) = &mut self.history {
            history.keep(id, event.clone());
        }
        if self.open.get_mut(&stream).is_some_and(|open| open.write(event)) && stream == UNASKED {
            self.heard = self.events;
        }
    }

    /// A newcomer takes the stream over, since the earlier connection may be dead without our knowing.
    pub fn listen(&mut self, reader: Reader, after: Option<EventId>) {
        let after = after.unwrap_or(EventId { stream: UNASKED, number: self.heard });
        let missed: Vec<_> = self.history.iter().flat_map(|it| it.after(after)).cloned().collect();
        let goes_on = after.stream == UNASKED || self.open.contains_key(&after.stream);
        if missed.is_empty() && !goes_on {
            let why = callward_gateway::http::turned_away(
                "That stream cannot be resumed: Callward has no events after that Last-Event-ID.",
            );
            return reader.answer(400, Some(why.into()));
        }
        let mut stream = Stream { reader: Some(reader), has_begun: true, unread: self.unread() };
        for event in [Bytes::from_static(b":\n\n")].into_iter().chain(missed) {
            stream.write(event);
        }
        if after.stream == UNASKED {
            self.heard = self.events;
        }
        if goes_on {
            self.open.insert(after.stream, stream);
        }
    }

    pub fn leave(&mut self, reader: StreamId) {
        let is_its =
            |stream: &&mut Stream| stream.reader.as_ref().is_some_and(|it| it.number == reader);
        let stream = if self.open.contains_key(&reader) {
            self.open.get_mut(&reader).filter(is_its)
        } else {
            self.open.values_mut().find(is_its)
        };
        if let Some(stream) = stream {
            stream.reader = None;
        }
    }

    pub fn end_unasked(&mut self) {
        self.open.remove(&UNASKED);
    }

    pub fn next_to_forget(&self) -> Option<Instant> {
        self.history.as_ref()?.next_to_forget()
    }

    pub fn forget_old(&mut self) {
        if let Some(history) = &mut self.history {
            history.forget_old();
        }
    }
}

impl Stream {
    /// Says whether anyone is there to read it.
    fn write(&mut self, event: Bytes) -> bool {
        let charge = self.unread.charge(event.len());
        self.reader.as_mut().is_some_and(|reader| reader.write(event, charge))
    }
}
